import json
import subprocess
import sys

KOKANEE = [sys.executable, "-m", "kokanee"]


def kokanee(*arguments, input="", **settings):
    """Runs the command, and checks that it never shows a traceback."""
    settings = {"stdout": subprocess.PIPE} | settings
    data = input if isinstance(input, bytes) else input.encode()
    done = subprocess.run([*KOKANEE, *map(str, arguments)], input=data, stderr=subprocess.PIPE, timeout=400, **settings)
    done.stdout, done.stderr = (done.stdout or b"").decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def records(text):
    return [json.loads(line) for line in text.splitlines()]
