"""The output layer for requests with a shortlist: only the listed tokens' logits, side by side."""

import numpy as np

from kokanee.backends.base import SPAN
from kokanee.backends.cpu.isa import ISA
from kokanee.backends.cpu.logits import summarise_all
from kokanee.backends.cpu.tape import ALIGN, F32, I32, round_up, row_address, row_of, share
from kokanee.backends.cpu.tiles import DOT_ROWS, DOT_TOKENS, dot_tile
from kokanee.compiled import Pointer, Record, address_of, float32, int64, kernel, pointer

PANEL = ISA.panel


@kernel
def shortlist_of(run: Record, slot: int) -> Pointer:
    """A count, or 0 for no shortlist; then the sorted tokens."""
    return pointer(run.shortlists.address + slot * run.shortlists.stride, I32)


@kernel
def all_listed(run: Record) -> bool:
    listed = True
    for request in range(run.requests):
        listed &= shortlist_of(run, pointer(run.spans.address, SPAN)[request].slot)[0] > 0
    return listed


@kernel
def listed_logits(run: Record, op: Record, part: int, parts: int, scratch: int, kind: np.dtype, item: int) -> None:
    depth, sums = round_up(op.source.width, ALIGN), pointer(scratch, F32)
    for request in share(run.requests, part, parts):
        span = pointer(run.spans.address, SPAN)[request]
        tokens = shortlist_of(run, span.slot)
        count, end = tokens[0], span.first + span.rows
        for place in range(0, count, DOT_TOKENS):
            for first in range(span.first, end, DOT_ROWS):
                rows, x = min(DOT_ROWS, end - first), row_address(run, op.source, first)
                listed = pointer(address_of(tokens, 1 + place), I32)
                dot_tile(
                    rows, pointer(x, kind), op.source.stride * 4 // item, pointer(op.weights, kind), listed, depth, sums
                )
                for index in range(DOT_TOKENS):
                    columns = pointer(op.extra + 4 * (listed[index] // PANEL * 2 * PANEL + listed[index]), F32)
                    for row in range(rows):
                        value = sums[row * DOT_TOKENS + index]
                        if item == 1:
                            whole = (
                                pointer(scratch, I32)[row * DOT_TOKENS + index]
                                + pointer(address_of(columns, 0), I32)[0]
                            )
                            value = float32(whole) * pointer(x + 4 * row * op.source.stride + depth, F32)[0]
                        row_of(run, op.target, first + row)[place + index] = value * columns[PANEL] + columns[2 * PANEL]
        for row in range(span.first, end if count else 0):
            summarise_all(row_of(run, op.target, row), int64(count))
