"""Seconds to bucket a million lines, and the share of the batches that is padding.

python benchmarks/batching.py LINES.txt
"""

import sys
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from kokanee.data import Buckets, buffered

lines = list(islice(cycle(Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()), 1_000_000))


def words(line):
    return len(line.split())


for settings in {"batch_size": 32}, {"max_tokens": 4096}, {"max_tokens": 4096, "shards": 8, "multiple": 8}:
    start = time.perf_counter()
    lengths = np.array([words(line) for line in lines])
    batches = list(Buckets(lengths, **settings))
    seconds = time.perf_counter() - start
    real = sum(lengths[batch].sum() for batch in batches) / sum(lengths[batch].max() * len(batch) for batch in batches)
    print(f"{settings}: {seconds:.2f} s with counting words, {len(batches)} batches, {1 - real:.1%} padding")

start = time.perf_counter()
count = sum(1 for _ in buffered(iter(lines), words, max_tokens=4096))
print(f"lazily, 10000 lines at a time: {time.perf_counter() - start:.2f} s, {count} batches")
