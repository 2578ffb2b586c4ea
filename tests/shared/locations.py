from pathlib import Path

SHARED = Path(__file__).parents[3] / "shared"


def lines(name):
    return (SHARED / name).read_text().split("\n")[:-1]
