"""Parsing as fairseq and Sockeye do, with argparse, so that their scripts run unchanged."""

import argparse
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import IO, Any, NoReturn, Protocol

from kokanee.errors import OptionError


class Files(Protocol):
    """How the command line reads and writes."""

    def lines(self, path: str) -> Iterator[tuple[str, str | None]]:
        """Each line's text, and why it cannot be used, if it cannot."""

    def output(self, path: str, inputs: Iterable[str | None]) -> AbstractContextManager[IO[bytes]]: ...


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"kokanee {command}", description=description)
        ours = self.add_argument_group("Kokanee's own")
        ours.add_argument("--precision", help="int8 (default), or float32 to reproduce the toolkit's output")
        ours.add_argument("--threads", type=int)
        ours.add_argument("--device", help="cpu (default), cuda or auto")

    def flags(self, defaults: Mapping[str, Any]) -> None:
        """Flags whose type is their default's; False makes a switch, and a type one with no default."""
        for names, default in defaults.items():
            if default is False:
                self.add_argument(*names.split(), action="store_true")
            elif isinstance(default, type):
                self.add_argument(*names.split(), type=default)
            else:
                self.add_argument(*names.split(), type=type(default), default=default, help=f"default: {default}")

    def without_effect(self, switches: str, valued: str) -> None:
        group = self.add_argument_group("Accepted without effect: these only steered batching, devices or logging")
        for name in switches.split():
            group.add_argument(name, action="store_true")
        for name in valued.split():
            group.add_argument(name, metavar="X", nargs="+" if name == "--device-ids" else None)

    def error(self, message: str) -> NoReturn:
        raise OptionError(message.replace("unrecognized arguments", "these flags are not supported"))


def runtime_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("precision", "threads", "device")}


def complain(line: int, message: str) -> None:
    print(f"kokanee: line {line}: {message}", file=sys.stderr)
