"""Windows over one long stream of tokens, for language models."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle, islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kokanee.data.checks import at_least
from kokanee.data.fields import Batch
from kokanee.errors import OptionError


class Window(NamedTuple):
    """Tokens `start` to `first` are context, and `first` to `end` are predicted."""

    start: int
    first: int
    end: int


def sliding_windows(length: int, width: int, stride: int) -> Iterator[Window]:
    """Each token after the first is predicted once: `stride` new ones per window, which reads at most `width`."""
    at_least(1, width=width, stride=stride)
    if stride > width:
        raise OptionError(f"stride={stride} would skip tokens: use {width}, the size of the window, or less")
    first, end = 1, min(width + 1, length)
    while first < length:
        yield Window(max(0, end - 1 - width), first, end)
        first, end = end, min(end + stride, length)


def _widths(width: Any) -> Iterator[int]:
    return (
        cycle([int(width)]) if isinstance(width, Integral) else width if isinstance(width, Iterator) else cycle(width)
    )


def bptt(
    tokens: Sequence[int] | np.ndarray, batch_size: int, width: int | Iterable[int], padding: int = 0,
    batch_first: bool = False,
) -> Iterator[Batch]:  # fmt: skip
    """`text`, `target` and its `mask`, each [width, batch_size]; a column goes on where it stopped in the batch before.

    `width` may be a list that is used in turn, or an iterator, such as one of random widths.
    """
    at_least(1, batch_size=batch_size)
    stream = np.pad(np.asarray(tokens, np.int64), (0, -len(tokens) % batch_size), constant_values=padding)
    columns, real = (array.reshape(batch_size, -1) for array in (stream, np.arange(len(stream)) < len(tokens)))
    start, last, widths = 0, columns.shape[1] - 1, _widths(width)
    while start < last:
        size = next(widths, 0)
        at_least(1, width=size)
        end = min(start + size, last)
        arrays = {
            "text": columns[:, start:end],
            "target": columns[:, start + 1 : end + 1],
            "mask": real[:, start + 1 : end + 1],
        }
        yield Batch({name: (array if batch_first else array.T).copy() for name, array in arrays.items()})
        start = end


def buffered_bptt(
    texts: Iterable[Iterable[int]], batch_size: int, width: int | Iterable[int], buffer: int = 1_000_000,
    padding: int = 0, batch_first: bool = False,
) -> Iterator[Batch]:  # fmt: skip
    """`bptt` over a lazy corpus, `buffer` tokens at a time. Columns start afresh where a batch's `reset` is true."""
    at_least(2 * batch_size, buffer=buffer)
    tokens, widths = chain.from_iterable(texts), _widths(width)
    while len(held := np.fromiter(islice(tokens, buffer - buffer % batch_size), np.int64)):
        for number, batch in enumerate(bptt(held, batch_size, widths, padding, batch_first)):
            yield Batch(batch, reset=number == 0)
