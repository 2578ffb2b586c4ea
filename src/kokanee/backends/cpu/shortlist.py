"""The output layer for requests with a shortlist: only the listed tokens' logits, side by side."""

import numpy as np

from kokanee.backends.base import SHORTLIST_PADDING, SPAN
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
def count_listed(run: Record) -> int:
    listed = 0
    for request in range(run.requests):
        listed += shortlist_of(run, pointer(run.spans.address, SPAN)[request].slot)[0] > 0
    return listed


def scratch_floats(vocabulary: int) -> int:
    return ALIGN + 3 * (vocabulary + SHORTLIST_PADDING)


@kernel
def listed_logits(run: Record, op: Record, part: int, parts: int, scratch: int, kind: np.dtype, item: int) -> None:
    """Common tokens are copied from `op.other`, and the others computed from their own weights."""
    room = op.target.width + SHORTLIST_PADDING
    rare, rare_places = pointer(scratch + 4 * ALIGN, I32), pointer(scratch + 4 * (ALIGN + room), I32)
    origins = pointer(scratch + 4 * (ALIGN + 2 * room), I32)
    for request in share(run.requests, part, parts):
        span = pointer(run.spans.address, SPAN)[request]
        tokens, rares = shortlist_of(run, span.slot), 0
        count, end = int64(tokens[0]), span.first + span.rows
        for place in range(count):
            origin = pointer(op.size, I32)[tokens[1 + place]] if op.size else -1
            origins[place], rare[rares], rare_places[rares] = max(origin, 0), tokens[1 + place], place
            rares += origin < 0
        for index in range(SHORTLIST_PADDING):
            rare[rares + index] = 0
        for row in range(span.first, end if op.size else 0):
            common, out = row_of(run, op.other, row), row_of(run, op.target, row)
            for place in range(count):
                out[place] = common[origins[place]]
        for start in range(0, rares, DOT_TOKENS):
            for first in range(span.first, end, DOT_ROWS):
                places = pointer(address_of(rare_places, start), I32)
                listed, rows = pointer(address_of(rare, start), I32), min(DOT_ROWS, end - first)
                _rare_logits(run, op, first, rows, listed, places, min(DOT_TOKENS, rares - start), scratch, kind, item)
        for row in range(span.first, end if count else 0):
            summarise_all(row_of(run, op.target, row), count)


@kernel
def _rare_logits(
    run: Record, op: Record, first: int, rows: int, tokens: Pointer, places: Pointer, count: int,
    sums: int, kind: np.dtype, item: int,
) -> None:  # fmt: skip
    depth, x = round_up(op.source.width, ALIGN), row_address(run, op.source, first)
    dot_tile(
        rows,
        pointer(x, kind),
        op.source.stride * 4 // item,
        pointer(op.weights, kind),
        tokens,
        depth,
        pointer(sums, F32),
    )
    for index in range(count):
        start = op.extra + 4 * (tokens[index] // PANEL * 2 * PANEL + tokens[index])
        columns = pointer(start, F32)
        for row in range(rows):
            value = pointer(sums, F32)[row * DOT_TOKENS + index]
            if item == 1:
                whole = pointer(sums, I32)[row * DOT_TOKENS + index] + pointer(start, I32)[0]
                value = float32(whole) * pointer(x + 4 * row * op.source.stride + depth, F32)[0]
            row_of(run, op.target, first + row)[places[index]] = value * columns[PANEL] + columns[2 * PANEL]
