"""Reading the text files that decoders are made from."""

import gzip
import os
import zlib
from collections.abc import Iterator

from kokanee.errors import InputError

FileName = str | os.PathLike[str]


def numbered_lines(path: FileName) -> Iterator[tuple[int, str]]:
    """The lines of a UTF-8 file, gzipped if its name says so, without the blank ones."""
    try:
        with (gzip.open if os.fspath(path).lower().endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if not line.isspace():
                    yield number, line
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
