"""Loops and accumulators for tiles, which are unrolled so that their sums stay in registers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product

from llvmlite.ir import IRBuilder as Builder
from numba.core import cgutils

from kokanee.backends.cpu.emit import I64, Value, at, load_floats, store_as


def for_each_height(builder: Builder, rows: Value, most: int, body: Callable[[int], None]) -> None:
    """Emit `body(height)` for each height up to `most`, and run the one that `rows` names."""
    done = builder.append_basic_block()
    switch = builder.switch(rows, done)
    for height in range(1, most + 1):
        block = builder.append_basic_block()
        switch.add_case(I64(height), block)
        builder.position_at_end(block)
        body(height)
        builder.branch(done)
    builder.position_at_end(done)


class Sums:
    """A grid of vector accumulators, [height, vectors]."""

    def __init__(self, builder: Builder, height: int, vectors: int, start: Callable[[int, int], Value]) -> None:
        self._builder = builder
        self.places = list(product(range(height), range(vectors)))
        self._cells = {place: cgutils.alloca_once_value(builder, start(*place)) for place in self.places}

    def __getitem__(self, place: tuple[int, int]) -> Value:
        return self._builder.load(self._cells[place])

    def __setitem__(self, place: tuple[int, int], value: Value) -> None:
        self._builder.store(value, self._cells[place])


@contextmanager
def steps(builder: Builder, stop: Value, step: int) -> Iterator[Value]:
    with cgutils.for_range_slice(builder, I64(0), stop, I64(step)) as (index, _):
        yield index


def row_starts(builder: Builder, first: Value, stride: Value, height: int) -> list[Value]:
    return [at(builder, first, builder.mul(stride, I64(row))) for row in range(height)]


def write_or_add(builder: Builder, accumulate: Value, results: Callable[[], Iterator[tuple[Value, Value]]]) -> None:
    """Store each (place, floats) that `results` emits, on top of what is there if `accumulate`."""
    with builder.if_else(accumulate) as branches:
        for branch, adding in zip(branches, (True, False), strict=True):
            with branch:
                for place, value in results():
                    store_as(builder, place, builder.fadd(value, load_floats(builder, place)) if adding else value)
