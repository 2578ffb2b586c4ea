"""Attention over the paged cache, one request and one head at a time.

Within a page and layer, each head has its keys as [size, 16 cells] and then its values as
[16 cells, size]. Both products then run across vector lanes, and a request's rows share every load.
"""

import numpy as np

from kokanee.backends.base import PAGE, SPAN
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
    row_of,
    share,
)
from kokanee.backends.cpu.tiles import QUERY_ROWS, narrow_value_tile, score_tile, wide_value_tile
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
    store_column,
)
from kokanee.compiled import Pointer, Record, kernel, pointer

WIDE = ISA.panel


def scratch_floats(head_size: int, cells: int) -> int:
    return QUERY_ROWS * (2 * (head_size + LANES) + cells + PAGE) + LANES


@kernel
def _store(run: Record, op: Record, row: int, head: int, block: Pointer, lane: int) -> None:
    """Copy one head of the row's key and value, which are its last columns, into a cell."""
    x, size, inner = row_of(run, op.source, row), round_up(op.size, LANES), op.heads * op.size
    key = op.source.width - 2 * inner + head * op.size
    for i in range(0, size, LANES):
        store_column(block, i * PAGE + lane, keep_first(load(x, key + i), op.size - i, 0))
        store(block, (PAGE + lane) * size + i, keep_first(load(x, key + inner + i), op.size - i, 0))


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
def _attend_head(run: Record, op: Record, span: Record, head: int, scratch: int, stored: np.dtype, item: int) -> None:
    causal = op.mode & CAUSAL
    table, lengths = (run.own_pages, run.own_lengths) if causal else (run.source_pages, run.source_lengths)
    pages, length = pointer(table.address + span.slot * table.stride, I32), pointer(lengths.address, I32)[span.slot]
    size = round_up(op.size, LANES)
    block, page_bytes = 2 * PAGE * size, run.page_elements * item
    base = run.cache + (op.layer * run.layer_elements + head * block) * item
    end = span.first + span.rows

    if op.mode & STORE:
        for row in range(span.first, end):
            cell = pointer(run.cells.address, I32)[row]
            _store(run, op, row, head, pointer(base + pages[cell // PAGE] * page_bytes, stored), cell % PAGE)
    if not op.mode & (MIX | WATCH):
        return

    stride = round_up(length, PAGE)
    mixed = scratch + 4 * QUERY_ROWS * size
    totals = mixed + 4 * QUERY_ROWS * size
    scores = totals + 4 * LANES
    queries = pointer(scratch, F32)
    for first in range(span.first, end, QUERY_ROWS):
        rows = min(QUERY_ROWS, end - first)
        ahead = block if first + rows == end else 0
        for row in range(rows):
            x = row_of(run, op.source, first + row)
            for i in range(0, size, LANES):
                store(queries, row * size + i, keep_first(load(x, head * op.size + i) * op.scale, op.size - i, 0))
                store(pointer(mixed, F32), row * size + i, 0)
        for page in range(stride // PAGE):
            if not (causal and _unseen(run, first, rows, page)):
                keys = pointer(base + pages[page] * page_bytes, stored)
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
            while i < size:
                values, sums = pointer(start + i * item, stored), pointer(mixed + 4 * i, F32)
                if size - i >= WIDE:
                    wide_value_tile(rows, shares, stride, values, count, size, sums, ahead)
                    i += WIDE
                else:
                    narrow_value_tile(rows, shares, stride, values, count, size, sums, ahead)
                    i += LANES
        for row in range(rows):
            factor = np.float32(1) / pointer(totals, F32)[row]
            _write(run, op, first + row, head, pointer(mixed + 4 * row * size, F32), factor)


@kernel
def attend(run: Record, op: Record, part: int, parts: int, scratch: int, stored: np.dtype, item: int) -> None:
    spans = pointer(run.spans.address, SPAN)
    # Watching sums over heads, so one thread takes all the heads of a request, in order.
    by_request = op.mode & WATCH
    for request in share(run.requests, part, parts) if by_request else range(run.requests):
        span = spans[request]
        if by_request and not pointer(run.watched.address, U8)[span.slot]:
            continue
        for head in range(op.heads) if by_request else share(op.heads, part, parts):
            if not by_request or pointer(op.extra, F32)[head]:
                _attend_head(run, op, span, head, scratch, stored, item)


@kernel
def _state(run: Record, op: Record, slot: int, cell: int, stored: np.dtype, item: int) -> Pointer:
    page = pointer(run.own_pages.address + slot * run.own_pages.stride, I32)[cell // PAGE]
    place = page * run.page_elements + op.layer * run.layer_elements + cell % PAGE * (run.layer_elements // PAGE)
    return pointer(run.cache + place * item, stored)


@kernel
def recur(run: Record, op: Record, request: int, stored: np.dtype, item: int) -> None:
    """An SSRU keeps its state where attention would keep the token's key and value."""
    span = pointer(run.spans.address, SPAN)[request]
    for row in range(span.first, span.first + span.rows):
        forget, inputs, out = row_of(run, op.source, row), row_of(run, op.other, row), row_of(run, op.target, row)
        cell, before = pointer(run.cells.address, I32)[row], pointer(run.previous_cells.address, I32)[row]
        new = _state(run, op, span.slot, np.int64(cell), stored, item)
        old = _state(run, op, span.slot, max(before, 0), stored, item)
        for i in range(0, op.target.width, LANES):
            kept = 1 / (1 + exp(0 - larger(load(forget, i), -60)))
            state = (1 - kept) * load(inputs, i) + kept * (load(old, i) if before >= 0 else splat(0))
            store(new, i, state)
            store(out, i, load(out, i) + larger(state, 0))
