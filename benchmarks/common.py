"""What the benchmarks share: test data, timing, and peers in processes of their own."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"
WORK = Path(os.environ.get("KOKANEE_BENCHMARK_FOLDER", Path(tempfile.gettempdir()) / "kokanee-benchmarks"))
T5_SMALL = "google-t5/t5-small"
THREADS = 2


def lines(name, count=None):
    """`count` lines, evenly spread over the file."""
    found = (SHARED / name).read_text().split("\n")[:-1]
    return found if count is None else found[:: max(1, len(found) // count)][:count]


def test_set(name, count=None):
    """The sources and references of, for example, "newstest2014.en-de"."""
    return [lines(f"data/wmt/{name}.{language}", count) for language in name.split(".")[1].split("-")]


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def bleu(outputs, references):
    import sacrebleu

    return sacrebleu.corpus_bleu([getattr(output, "text", output) for output in outputs], [references]).score


def measured(command, **settings):
    """Run a command; its seconds, its peak memory in MB, and its output. Start it from a small process."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, **settings)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output


def in_child(script, *arguments, environment=None):
    """The JSON that a script prints last, with its peak memory."""
    _, megabytes, output = measured([sys.executable, script, *arguments], env=os.environ | (environment or {}))
    return json.loads(output.splitlines()[-1]) | {"megabytes": megabytes}


def table(heading, rows):
    print(f"| {' | '.join(heading)} |\n|{'---|' * len(heading)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def describe_machine():
    import llvmlite.binding as llvm

    print(
        f"{llvm.get_host_cpu_name()}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}\n"
    )
