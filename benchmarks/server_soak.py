"""Send 10,000 mixed good and bad requests. Fails on a wrong status, or if the server's memory keeps growing."""

import json
import random
import re
import string
import sys
from collections import Counter

from server_load import KOKANEE, ask, connect, news, send_all, started

ROUNDS, EACH, CLIENTS = 10, 1000, 16
MAX_BODY = 50_000
MOST_GROWTH = 0.03  # of resident memory, over the second half


def mixed(draw, words):
    """One (expected status, request) of each kind. Texts and lists are new each time, as they would fill a cache."""

    def text(count=4):
        return " ".join(draw.choices(words, k=count))

    def letters(count):
        return "".join(draw.choices(string.ascii_lowercase, k=count))

    def native(task="translate", leave=False, **fields):
        usual = {"input": text(), "target": "de"} | ({} if task == "score" else {"max_length": 12})
        return f"/v1/{task}", json.dumps(usual | fields).encode(), leave

    def libre(path="/translate", **fields):
        return path, json.dumps({"q": text(2), "source": "en", "target": "fr"} | fields).encode()

    return [
        (200, native()),
        (200, native(input=[text(), {"text": text(), "nbest": 9}], alignment="soft", record_beam=True)),
        (200, native(stream=True)),
        (200, native(avoid=[letters(7) for _ in range(100)], glossary={letters(8): letters(6) for _ in range(100)})),
        (200, native(avoid=words[:50], require=[draw.choice(words)], max_length=20)),
        (200, native(allowed=[text(2) for _ in range(20)])),
        (200, native(input=f"<p>{text(2)} <b>{text(1)}</b> {chr(draw.randrange(0x4E00, 0x9FFF))}</p>", format="html")),
        (200, native("generate", samples=2)),
        (200, native("score", input={"text": text(), "references": [text(), text()]})),
        (200, libre()),
        (200, libre("/detect")),
        (200, ("/metrics",)),
        (499, native(input=". ".join(text() for _ in range(50)), leave=True)),
        (400, libre(q="")),
        (400, libre(target=letters(9))),
        (404, (f"/{letters(12)}",)),
        (413, native(input="x" * MAX_BODY)),
        (422, ("/v1/generate", draw.randbytes(200))),
        (422, native(beam=draw.randrange(17, 10**6))),
        (422, native(**{letters(12): 1})),
        (422, native(glossary=f"{letters(8)}.tsv")),
        (422, native(model=letters(8))),
        (422, native(target=f"ja-x-{letters(8)}")),
        (422, native(input={"text": [draw.randrange(10**5, 10**6)]})),
        (422, native("generate", input="a " * 2100)),
    ]


def resident_megabytes(port):
    with connect(port) as connection:
        return float(re.search(rb"\nprocess_resident_memory_bytes (\S+)", ask(connection, "/metrics").body)[1]) / 1e6


def main():
    draw, statuses, wrong, memory = random.Random(0), Counter(), 0, []
    words = sorted(set(re.findall(r"\b[a-z]{3,8}\b", " ".join(news(3003)))))
    with started(*KOKANEE, "--max-body-bytes", MAX_BODY) as port:
        for _ in range(ROUNDS):
            cases = []
            while len(cases) < EACH:
                cases += mixed(draw, words)
            expected, requests = zip(*draw.sample(cases, EACH), strict=True)
            answers, _ = send_all(port, requests, CLIENTS)
            statuses.update(answer.status for answer in answers)
            wrong += sum(answer.status != status for answer, status in zip(answers, expected, strict=True))
            memory.append(resident_megabytes(port))
            print(f"{statuses.total():6} requests   {wrong} with a wrong status   {memory[-1]:.1f} MB", flush=True)
        with connect(port) as connection:  # this count includes the requests whose clients left
            faults = re.findall(rb'status="5\d\d"', ask(connection, "/metrics").body)
    growth = memory[-1] / memory[ROUNDS // 2 - 1] - 1
    print(f"statuses: {dict(sorted(statuses.items()))}; growth over the second half: {growth:.1%}")
    return int(bool(wrong or faults) or growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
