"""Dialogues as contexts and responses."""

from collections.abc import Iterator, Sequence

import numpy as np

from kokanee.data.checks import at_least
from kokanee.data.fields import Batch, pad

Dialogue = Sequence[Sequence[int]]  # turns of token ids, each with its start and end tokens


def dialogue_batch(dialogues: Sequence[Dialogue], padding: int = 0) -> Batch:
    """Arrays of [turn, token, dialogue], where `response[t]` answers `context[t]` and `target` is one token ahead."""
    turns = max(map(len, dialogues), default=0)
    rows = [dialogue[turn] if turn < len(dialogue) else () for turn in range(turns) for dialogue in dialogues]
    ids, mask = (array.reshape(turns, len(dialogues), array.shape[1]).swapaxes(1, 2) for array in pad(rows, padding))
    arrays = {
        "context": ids[:-1], "context_mask": mask[:-1],
        "response": ids[1:, :-1], "target": ids[1:, 1:], "target_mask": mask[1:, 1:],
    }  # fmt: skip
    return Batch({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def turn_batches(batch: Batch, max_context: int | None = None) -> Iterator[Batch]:
    """For each turn of a `dialogue_batch`: all the turns so far, and a response of [token, dialogue].

    A turn is left out if it has no target, or if its context has more than `max_context` elements.
    """
    at_least(1, max_context=max_context)
    for turn in range(len(batch.context)):
        part = Batch({name: a[: turn + 1] if name.startswith("context") else a[turn] for name, a in batch.items()})
        if part.target_mask.any() and (max_context is None or part.context.size <= max_context):
            yield part
