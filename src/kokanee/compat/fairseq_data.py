"""fairseq's binarised data sets, and its tokenised BLEU."""

import math
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from kokanee.checkpoints.tensors import reading
from kokanee.errors import ModelError

_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}
_HEADER = struct.Struct("<9sQBQ")


class Binarised:
    """A .idx and .bin pair of the mmap kind. Each sentence ends with its end token."""

    def __init__(self, prefix: Path) -> None:
        with reading(index := Path(f"{prefix}.idx")):
            raw = np.memmap(index, mode="r")
            magic, version, code, count = _HEADER.unpack_from(raw)  # type: ignore[arg-type]
            if magic != b"MMIDIDX\0\0" or version != 1:
                raise ModelError("it is not in fairseq's mmap format: run fairseq-preprocess --dataset-impl mmap")
            self._lengths = np.frombuffer(raw, "<i4", count, _HEADER.size)
            self._offsets = np.frombuffer(raw, "<i8", count, _HEADER.size + 4 * count)
        with reading(data := Path(f"{prefix}.bin")):
            self._tokens = np.memmap(data, _TYPES[code], "r").view(np.ndarray)
            if count and (self._offsets // self._tokens.itemsize + self._lengths).max() > len(self._tokens):
                raise ValueError("it is shorter than its index says")

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Iterator[list[int]]:
        for offset, length in zip(self._offsets, self._lengths, strict=True):
            yield self._tokens[offset // self._tokens.itemsize :][:length].tolist()


class TokenBleu:
    def __init__(self) -> None:
        self._matches, self._totals, self._reference_length = [0] * 4, [0] * 4, 0

    def add(self, reference: Sequence[str], output: Sequence[str]) -> None:
        self._reference_length += len(reference)
        for n in range(4):
            wanted, given = (
                Counter(zip(*(side[k:] for k in range(n + 1)), strict=False)) for side in (reference, output)
            )
            self._matches[n] += (wanted & given).total()
            self._totals[n] += given.total()

    def __str__(self) -> str:
        precisions = [matches / max(total, 1) for matches, total in zip(self._matches, self._totals, strict=True)]
        length, wanted = self._totals[0], self._reference_length
        brevity = min(1.0, math.exp(1 - wanted / max(length, 1)))
        percentages = "/".join(f"{100 * precision:.1f}" for precision in precisions)
        return (
            f"BLEU4 = {100 * brevity * math.prod(precisions) ** 0.25:.2f}, {percentages} "
            f"(BP={brevity:.3f}, ratio={length / max(wanted, 1):.3f}, syslen={length}, reflen={wanted})"
        )
