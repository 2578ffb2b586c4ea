"""Reading lines and writing output without losing, shifting or overwriting anything."""

import codecs
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from kokanee.errors import InputError, OptionError

MAX_LINE = 32_000_000  # characters

_unfinished: set[Path] = set()


class Line(NamedTuple):
    number: int
    text: str
    end: str  # "\n" or "\r\n"
    fault: str | None  # why it cannot be used


def open_text(path: str, encoding: str = "utf-8") -> IO[str]:
    """Only a line feed ends a line. "-" is standard input."""
    try:
        name = codecs.lookup(encoding).name
        return open(
            sys.stdin.fileno() if path == "-" else path,
            encoding="utf-8-sig" if name == "utf-8" else name,
            errors="surrogateescape",
            newline="\n",
            closefd=path != "-",
        )
    except LookupError:
        raise OptionError(f"--encoding: {encoding!r} is not a text encoding") from None


def read_lines(file: IO[str]) -> Iterator[Line]:
    number, end = 0, "\n"
    try:
        while text := file.readline(MAX_LINE + 2):
            number, fault = number + 1, None
            if len(text) > MAX_LINE:
                while text and not text.endswith("\n"):
                    text = file.readline(MAX_LINE)
                text, fault = "\n", f"it is longer than {MAX_LINE} characters"
            if text.endswith("\n"):
                end = "\r\n" if text.endswith("\r\n") else "\n"
                text = text[: -len(end)]
            if "\0" in text or not is_text(text):
                text, fault = (
                    "",
                    f"it is not {file.encoding.removesuffix('-sig')} text; name its encoding with --encoding",
                )  # type: ignore[attr-defined]
            yield Line(number, text, end, fault)
    except UnicodeError as error:
        raise InputError(f"the input after line {number} is not in the given encoding: {error}") from None


def is_text(text: str) -> bool:
    """Undecodable bytes arrive as lone surrogates."""
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError:
        return False
    return True


def read_texts(path: str, encoding: str = "utf-8") -> list[str]:
    """A whole file in which one bad line is fatal."""
    with open_text(path, encoding) as file:
        lines = list(read_lines(file))
    for line in lines:
        if line.fault:
            raise InputError(f"{path}, line {line.number}: {line.fault}")
    return [line.text for line in lines]


def read_phrases(path: str, encoding: str) -> list[str]:
    return [phrase for text in read_texts(path, encoding) for phrase in text.split("\r") if phrase.strip()]


def _same_file(path: str, other: str) -> bool:
    try:
        output, source = os.stat(path), os.fstat(sys.stdin.fileno()) if other == "-" else os.stat(other)
    except OSError:
        return False
    return stat.S_ISREG(output.st_mode) and os.path.samestat(output, source)


@contextmanager
def open_output(path: str, inputs: Sequence[str | None]) -> Iterator[IO[bytes]]:
    """A regular file is written under another name, and takes its own only when it is complete."""
    if path != "-" and any(_same_file(path, other) for other in inputs if other):
        raise OptionError(f"the output {path} is also an input: choose another name")
    if path == "-" or (os.path.exists(path) and not os.path.isfile(path)) or path.startswith("/dev/"):
        with _naming(path), open(sys.stdout.fileno() if path == "-" else path, "wb", closefd=path != "-") as file:
            yield file
        return
    final = Path(path).resolve()
    partial = final.with_name(f".{final.name[:200]}.{os.getpid()}.partial")
    _unfinished.add(partial)
    try:
        with _naming(path, partial):
            with partial.open("wb") as file:
                if final.exists():
                    partial.chmod(stat.S_IMODE(final.stat().st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(final)
    finally:
        with suppress(OSError):
            partial.unlink()
        _unfinished.discard(partial)


@contextmanager
def _naming(path: str, stand_in: Path | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename in (None, str(stand_in)):
            error.filename = "cannot write " + ("the output" if path == "-" else path)
        raise


def discard_unfinished() -> None:
    for path in _unfinished:
        with suppress(OSError):
            path.unlink()
