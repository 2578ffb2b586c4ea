"""Lexical shortlists: for each source token, the target tokens worth scoring."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from kokanee.errors import ModelError
from kokanee.text.codec import Codec

FORMAT_VERSION = 1
_CHUNK = 4_000_000  # token pairs at a time while building


class Shortlist:
    def __init__(self, table: np.ndarray, common: Iterable[int] = (), copies: bool = False) -> None:
        """`table` is [source tokens, k], best first. `common` is always listed, and so is the source if it `copies`."""
        self.table, self.copies = table.astype(np.int32), copies
        self.common = np.unique(np.fromiter(common, np.int32))
        self._common = frozenset(self.common.tolist())

    def rare_tokens(self, source: Sequence[int], needed: Sequence[int]) -> np.ndarray:
        """What a request lists beside the common tokens, sorted."""
        listed = {*self.table[source].ravel().tolist(), *needed, *(source if self.copies else ())}
        return np.array(sorted(listed - self._common), np.int32)

    def save(self, file: IO[bytes]) -> None:
        np.savez_compressed(file, version=FORMAT_VERSION, table=self.table, common=self.common, copies=self.copies)

    @classmethod
    def read(cls, path: Path, source: Codec, target: Codec, sizes: tuple[int, int], top_k: int) -> "Shortlist":
        """Kokanee's .npz, Sockeye's top-k lexicon, or a fast_align table. `top_k` 0 keeps all, or 200 of a table."""
        with path.open("rb") as file:
            magic = file.read(2)
        common: Iterable[int] = sorted(token for token in target.special if 0 <= token < sizes[1])
        copies = False
        if magic == b"PK":
            saved = np.load(path)
            if saved["version"] > FORMAT_VERSION:
                raise ModelError("it was written by a newer Kokanee")
            table, common, copies = saved["table"], saved["common"], bool(saved["copies"])
        else:
            table = (
                np.load(path) if magic == b"\x93N" else _read_fast_align(path, source, target, sizes[0], top_k or 200)
            )
        ids = np.concatenate([table.ravel(), np.fromiter(common, int)])
        if (
            table.ndim != 2
            or len(table) != sizes[0]
            or not 0 <= ids.min() <= ids.max() < sizes[1]
            or (copies and sizes[0] > sizes[1])
        ):
            raise ModelError(f"it was made for other vocabularies than this model's {sizes[0]} and {sizes[1]} tokens")
        return cls(table[:, : top_k or None], common, copies)


def _read_fast_align(path: Path, source: Codec, target: Codec, size: int, top_k: int) -> np.ndarray:
    choices: dict[int, list[tuple[float, int]]] = defaultdict(list)
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not (fields := line.split()):
                continue
            try:
                word, translation, score = source.token_id(fields[0]), target.token_id(fields[1]), float(fields[2])
            except (IndexError, ValueError):
                raise ModelError(
                    f"line {number} is not source, target and log-probability, with tabs between"
                ) from None
            if word is not None and translation is not None and word < size:
                choices[word].append((-score, translation))
    if not choices:
        raise ModelError("none of its tokens are in the model's vocabularies")
    table = np.zeros((size, top_k), np.int32)
    for word, scored in choices.items():
        best = [translation for _, translation in sorted(scored)[:top_k]]
        table[word, : len(best)] = best
    return table


def build_shortlist(
    pairs: Iterable[tuple[Sequence[int], Sequence[int]]], sizes: tuple[int, int], top_k: int, common: int, copies: bool
) -> Shortlist:
    """The most frequent targets are always listed. Each source token adds the others that it is most tied to."""
    source_counts, target_counts = np.zeros(sizes[0]), np.zeros(sizes[1])
    keys: np.ndarray = np.zeros(0, np.int64)
    counts, waiting, size = np.zeros(0), list[np.ndarray](), 0

    def merge() -> tuple[np.ndarray, np.ndarray]:
        merged, which = np.unique(np.concatenate([keys, *waiting]), return_inverse=True)
        return merged, np.bincount(which, np.concatenate([counts, np.ones(size)]))

    for source, target in pairs:
        sources, targets = np.unique(source).astype(np.int64), np.unique(target).astype(np.int64)
        source_counts[sources] += 1
        target_counts[targets] += 1
        waiting.append((sources[:, None] * sizes[1] + targets).ravel())
        size += len(waiting[-1])
        if size > max(_CHUNK, len(keys)):
            (keys, counts), waiting, size = merge(), [], 0
    keys, counts = merge()
    frequent = np.argsort(-target_counts, kind="stable")[: min(common, np.count_nonzero(target_counts))]
    rare = ~np.isin(keys % sizes[1], frequent)
    sources, targets = np.divmod(keys[rare], sizes[1])
    dice = counts[rare] / (source_counts[sources] + target_counts[targets])
    order = np.lexsort((-dice, sources))
    sources, targets = sources[order], targets[order]
    ranks = np.arange(len(sources)) - np.searchsorted(sources, sources)
    table = np.full((sizes[0], top_k), frequent[0] if len(frequent) else 0, np.int32)
    table[sources[ranks < top_k], ranks[ranks < top_k]] = targets[ranks < top_k]
    return Shortlist(table, frequent, copies)
