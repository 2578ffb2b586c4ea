"""Batches from a corpus: one that can be indexed, two that are aligned, or one that can only be read through."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, TypeVar

from kokanee.data.buckets import Buckets
from kokanee.data.checks import at_least
from kokanee.errors import InputError, OptionError

Example = TypeVar("Example")
T = TypeVar("T")


def _check_size(name: str, examples: Sequence[Any], buckets: Buckets) -> None:
    if len(examples) != len(buckets.lengths):
        raise InputError(f"there are {len(examples)} {name} and {len(buckets.lengths)} lengths")


def batches(examples: Sequence[Example], buckets: Buckets, collate: Callable[[list[Example]], T]) -> Iterator[T]:
    _check_size("examples", examples, buckets)
    return (collate([examples[n] for n in indices]) for indices in buckets)


def paired_batches(
    positives: Sequence[Example], negatives: Sequence[Example], buckets: Buckets, collate: Callable[[list[Example]], T]
) -> Iterator[tuple[T, T]]:
    """Row n of the first batch belongs with row n of the second."""
    _check_size("positives", positives, buckets)
    _check_size("negatives", negatives, buckets)
    return ((collate([positives[n] for n in rows]), collate([negatives[n] for n in rows])) for rows in buckets)


def buffered(
    examples: Iterable[Example],
    length: Callable[[Example], Any],
    buffer: int = 10_000,
    *,
    seed: int = 0,
    **settings: Any,
) -> Iterator[list[Example]]:
    """Lists of examples from a lazy corpus, of which `buffer` are held at a time. `settings` are those of `Buckets`."""
    at_least(1, buffer=buffer)
    if settings.get("repeat"):
        raise OptionError("a lazy corpus is read once: leave out repeat")
    remaining = iter(examples)
    for number in count():
        held = list(islice(remaining, buffer))
        try:
            buckets = Buckets([length(example) for example in held], seed=seed, **settings)
        except InputError as error:
            raise InputError(f"in the buffer that starts at example {number * buffer}, {error}") from None
        buckets.epoch = number  # so that each buffer is shuffled in its own way
        yield from batches(held, buckets, list)
        if len(held) < buffer:
            return
        held.clear()
