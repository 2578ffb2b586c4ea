"""Tokenised batches on disk: one .npz file each, read without pickle."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kokanee.data.buckets import Buckets
from kokanee.data.fields import Batch, Collate, Field
from kokanee.data.loading import batches
from kokanee.data.vocabulary import END, START, Text, Vocabulary
from kokanee.errors import InputError

Folder = str | os.PathLike[str]
SIDES = "src", "tar"


def _paths(folder: Folder, split: str) -> list[Path]:
    matches = (re.fullmatch(re.escape(split) + r"_(\d+)\.npz", name) for name in os.listdir(folder))
    return [Path(folder, name) for _, name in sorted((int(match[1]), match[0]) for match in matches if match)]


def write_shards(folder: Folder, split: str, batches: Iterable[Mapping[str, Any]]) -> int:
    """Write SPLIT_00.npz and onwards, and give their number."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    if old := _paths(folder, split):  # they would be read along with the new ones
        raise InputError(f"{old[0]} exists: remove the shards of {split!r}, or choose another folder")
    count = 0
    for count, batch in enumerate(batches, 1):
        np.savez_compressed(Path(folder, f"{split}_{count - 1:02}.npz"), allow_pickle=False, **batch)
    return count


def read_shards(folder: Folder, split: str, seed: int | None = None) -> Iterator[Batch]:
    """One file at a time: by number or, with a seed, shuffled."""
    paths = _paths(folder, split)
    if not paths:
        raise InputError(f"{folder} has no shards named {split}_NN.npz")
    for number in range(len(paths)) if seed is None else np.random.default_rng(seed).permutation(len(paths)):
        try:
            with np.load(paths[number], allow_pickle=False) as arrays:
                batch = Batch(arrays)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{paths[number]} is not an .npz file of plain arrays: {error}") from None
        yield batch


def prepare_shards(
    folder: Folder, splits: Mapping[str, tuple[Sequence[Text], Sequence[Text]]], batch_size: int | None = None,
    max_tokens: int | None = None, **building: Any,
) -> tuple[Vocabulary, Vocabulary]:  # fmt: skip
    """Shards with `src` and `tar` for each split of (sources, targets), and the vocabularies of "train".

    `building` is for `Vocabulary.build`. The vocabularies are also saved, as vocab.src.json and vocab.tar.json.
    """
    if "train" not in splits:
        raise InputError('the vocabularies are built from the split "train", which is missing')
    for split, (sources, targets) in splits.items():
        if len(sources) != len(targets):
            raise InputError(f"{split} has {len(sources)} sources and {len(targets)} targets")
    source, target = (Vocabulary.build(texts, **building) for texts in splits["train"])
    sides = dict(zip(SIDES, (source, target), strict=True))
    collate = Collate({side: Field(known, known[START], known[END]) for side, known in sides.items()})
    for split, texts in splits.items():
        pairs = [(source.encode(first), target.encode(second)) for first, second in zip(*texts, strict=True)]
        buckets = Buckets([max(map(len, pair)) + 2 for pair in pairs], batch_size, max_tokens, shuffle=False)
        write_shards(folder, split, batches(pairs, buckets, collate))
    for side, known in sides.items():
        known.save(Path(folder, f"vocab.{side}.json"))
    return source, target
