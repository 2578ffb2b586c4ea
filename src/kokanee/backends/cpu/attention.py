"""Attention over the paged cache, one request and one head at a time. cells.py has the layout."""

import numpy as np

from kokanee.backends.base import PAGE, SPAN
from kokanee.backends.cpu.cells import head_bytes, write_cell, write_query
from kokanee.backends.cpu.emit import LANES
from kokanee.backends.cpu.isa import ISA
from kokanee.backends.cpu.tape import (
    ALIGN,
    CAUSAL,
    F32,
    I32,
    MIX,
    STORE,
    U8,
    U16,
    WATCH,
    round_up,
    row_address,
    row_of,
    share,
)
from kokanee.backends.cpu.tiles import QUERY_ROWS, SCALE_BYTES, narrow_value_tile, score_tile, wide_value_tile
from kokanee.backends.cpu.vectors import (
    exp,
    keep_bits,
    keep_first,
    lane_max,
    lane_sum,
    larger,
    load,
    look_up,
    splat,
    store,
)
from kokanee.compiled import Pointer, Record, float32, kernel, pointer

WIDE = ISA.panel
HEADS_AHEAD = 2  # how far the cache is prefetched


def scratch_floats(head_size: int, cells: int) -> int:
    return QUERY_ROWS * (2 * (head_size + LANES) + cells + PAGE) + LANES


@kernel
def _soften(run: Record, op: Record, slot: int, row: int, head: int, scores: Pointer, length: int) -> float:
    """Turn a row's scores into unnormalised weights, with its bias and mask. Returns their sum."""
    causal, reach, biased = op.mode & CAUSAL, op.reach, op.weights != 0
    position = pointer(run.positions.address, I32)[row]
    # Points at distance zero; the table has 16 more entries on each side.
    bias = pointer(op.weights + 4 * (head * (2 * (reach + LANES) + 1) + reach + LANES), F32)
    masks = pointer(run.masks.address + row * run.masks.stride, U16)
    places = pointer(run.cell_positions.address + slot * run.cell_positions.stride, I32)
    top = splat(-np.inf)
    for cell in range(0, length, PAGE):
        value = load(scores, cell)
        if causal:
            if biased and masks[cell // PAGE]:
                value = value + look_up(bias, places, cell, position, reach)
            value = keep_bits(value, masks[cell // PAGE], -np.inf)
        else:
            if biased:
                value = value + load(bias, min(max(cell - position, -reach - LANES), reach))
            value = keep_first(value, length - cell, -np.inf)
        store(scores, cell, value)
        top = larger(value, top)
    top, total = splat(lane_max(top)), splat(0)
    for cell in range(0, length, PAGE):
        value = exp(load(scores, cell) - top)
        store(scores, cell, value)
        total = total + value
    return lane_sum(total)


@kernel
def _write(run: Record, op: Record, row: int, head: int, mixed: Pointer, factor: float) -> None:
    out, start = row_of(run, op.target, row), head * op.size
    whole = op.size // LANES * LANES
    for i in range(0, whole, LANES):
        store(out, start + i, load(mixed, i) * factor)
    for i in range(whole, op.size):
        out[start + i] = mixed[i] * factor
    if head == op.heads - 1:
        for i in range(op.target.width, round_up(op.target.width, ALIGN)):
            out[i] = 0


@kernel
def _unseen(run: Record, first: int, rows: int, page: int) -> bool:
    """Whether none of these rows sees any cell of the page, as is common in wide beams."""
    seen = 0
    for row in range(first, first + rows):
        seen |= pointer(run.masks.address + row * run.masks.stride, U16)[page]
    return seen == 0


@kernel
def _attend_head(
    run: Record, op: Record, span: Record, following: Record, head: int, scratch: int, kind: np.dtype, item: int
) -> None:
    causal = op.mode & CAUSAL
    table, lengths = (run.own_pages, run.own_lengths) if causal else (run.source_pages, run.source_lengths)
    pages, length = pointer(table.address + span.slot * table.stride, I32), pointer(lengths.address, I32)[span.slot]
    size, page_bytes, end = round_up(op.size, LANES), run.page_bytes, span.first + span.rows
    block = head_bytes(size, item)
    base = run.cache + op.layer * run.layer_bytes + head * block + SCALE_BYTES * (item == 1)  # of a page's keys

    if op.mode & STORE:
        inner = op.heads * op.size
        key = op.source.width - 2 * inner + head * op.size  # the keys and values are the row's last columns
        for row in range(span.first, end):
            cell, x = pointer(run.cells.address, I32)[row], row_address(run, op.source, row) + 4 * key
            write_cell(
                pointer(x, F32), inner, op.size, base + pages[cell // PAGE] * page_bytes, cell % PAGE, item, scratch
            )
    if not op.mode & (MIX | WATCH):
        return

    # The last heads prefetch the first heads of the following request.
    wraps = head + HEADS_AHEAD >= op.heads
    later = pointer(table.address + following.slot * table.stride, I32) if wraps else pages
    later_pages = (pointer(lengths.address, I32)[following.slot if wraps else span.slot] - 1) // PAGE
    step = (HEADS_AHEAD - op.heads * wraps) * block

    stride = round_up(length, PAGE)
    mixed = scratch + 4 * QUERY_ROWS * size
    totals = mixed + 4 * QUERY_ROWS * size
    scores = totals + 4 * LANES
    queries = pointer(scratch, F32)
    for first in range(span.first, end, QUERY_ROWS):
        rows = min(QUERY_ROWS, end - first)
        last = first + rows == end
        for row in range(rows):
            x = pointer(row_address(run, op.source, first + row) + 4 * head * op.size, F32)
            write_query(x, op.size, op.scale, scratch + 4 * row * size, item, mixed)
        for i in range(0, rows * size, LANES):
            store(pointer(mixed, F32), i, 0)
        for page in range(stride // PAGE):
            if not (causal and _unseen(run, first, rows, page)):
                keys = pointer(base + pages[page] * page_bytes, kind)
                ahead = last * (step + (later[min(page, later_pages)] - pages[page]) * page_bytes) // item
                score_tile(rows, queries, keys, size, pointer(scores + 4 * page * PAGE, F32), stride, ahead)
        for row in range(rows):
            weights = pointer(scores + 4 * row * stride, F32)
            total = pointer(totals, F32)[row] = _soften(run, op, span.slot, first + row, head, weights, length)
            if op.mode & WATCH:
                watched = pointer(run.attention.address + (first + row) * run.attention.stride, F32)
                factor = pointer(op.extra, F32)[head] / total
                for cell in range(length):
                    watched[cell] += weights[cell] * factor
        if not op.mode & MIX:
            continue
        for page in range(stride // PAGE):
            if causal and _unseen(run, first, rows, page):
                continue
            shares, count = pointer(scores + 4 * page * PAGE, F32), min(PAGE, length - page * PAGE)
            start, i = base + pages[page] * page_bytes + PAGE * size * item, 0
            for row in range(rows if item == 1 else 0):
                scales = pointer(base + pages[page] * page_bytes - SCALE_BYTES // 2, F32)
                store(shares, row * stride, load(shares, row * stride) * load(scales, 0))
            ahead = last * (step + (later[min(page, later_pages)] - pages[page]) * page_bytes) // item
            while i < size:
                values, sums = pointer(start + i * item, kind), pointer(mixed + 4 * i, F32)
                if size - i >= WIDE:
                    wide_value_tile(rows, shares, stride, values, count, size, sums, ahead)
                    i += WIDE
                else:
                    narrow_value_tile(rows, shares, stride, values, count, size, sums, ahead)
                    i += LANES
        for row in range(rows):
            factor = float32(1) / pointer(totals, F32)[row]
            _write(run, op, first + row, head, pointer(mixed + 4 * row * size, F32), factor)


@kernel
def attend(run: Record, op: Record, part: int, parts: int, scratch: int, kind: np.dtype, item: int) -> None:
    spans = pointer(run.spans.address, SPAN)
    # Watching sums over heads, so one thread takes all the heads of a request, in order.
    by_request = op.mode & WATCH
    for request in share(run.requests, part, parts) if by_request else range(run.requests):
        span = spans[request]
        if by_request and not pointer(run.watched.address, U8)[span.slot]:
            continue
        for head in range(op.heads) if by_request else share(op.heads, part, parts):
            if not by_request or pointer(op.extra, F32)[head]:
                _attend_head(run, op, span, spans[min(request + 1, run.requests - 1)], head, scratch, kind, item)
