"""What the server's benchmarks share: start a server on loopback, and send it requests from many clients."""

import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from common import T5_SMALL, test_set

MODEL = T5_SMALL
KOKANEE = ["-m", "kokanee", "serve", "-m", MODEL, "--port", "0"]


class Answer(NamedTuple):
    status: int
    body: bytes
    seconds: float


def news(count):
    """Lines spread evenly over newstest2014."""
    return test_set("newstest2014.en-de", count)[0]


@contextmanager
def started(*arguments):
    """Runs Python with these arguments, and gives the port that it names."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen([sys.executable, *map(str, arguments)], stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + 300
            while not (found := re.search(r"http://127\.0\.0\.1:(\d+)", said := Path(log.name).read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"the server did not start:\n{said}")
                time.sleep(0.05)
            yield int(found[1])
        finally:
            process.terminate()


def connect(port):
    return closing(HTTPConnection("127.0.0.1", port, timeout=120))


def ask(connection, path, body=None, leave=False):
    """With `leave`, hang up without waiting for the answer."""
    start = time.perf_counter()
    connection.request("GET" if body is None else "POST", path, body, {"Content-Type": "application/json"})
    if leave:
        connection.close()
        return Answer(499, b"", 0)
    response = connection.getresponse()
    return Answer(response.status, response.read(), time.perf_counter() - start)


def send_all(port, requests, clients):
    """Each client sends its next request as soon as it has an answer. Gives the answers in order, and the time."""
    waiting, answers = deque(enumerate(requests)), [None] * len(requests)

    def client(_):
        with connect(port) as connection, suppress(IndexError):
            while True:
                index, request = waiting.popleft()
                answers[index] = ask(connection, *request)

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    return answers, time.perf_counter() - start
