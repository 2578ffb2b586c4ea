"""Vocabularies, batches and the order in which to visit them, on NumPy alone."""

from kokanee.data.buckets import Buckets, restore_order
from kokanee.data.devices import to_device, to_half
from kokanee.data.dialogues import dialogue_batch, turn_batches
from kokanee.data.fields import Batch, Collate, Field, Label, in_halves, pad
from kokanee.data.loading import batches, buffered, paired_batches
from kokanee.data.shards import prepare_shards, read_shards, write_shards
from kokanee.data.vocabulary import Vocabulary
from kokanee.data.windows import Window, bptt, buffered_bptt, sliding_windows

__all__ = [
    "Batch", "Buckets", "Collate", "Field", "Label", "Vocabulary", "Window", "batches", "bptt", "buffered",
    "buffered_bptt", "dialogue_batch", "in_halves", "pad", "paired_batches", "prepare_shards", "read_shards",
    "restore_order", "sliding_windows", "to_device", "to_half", "turn_batches", "write_shards",
]  # fmt: skip
