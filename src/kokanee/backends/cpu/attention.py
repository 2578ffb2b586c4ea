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
CACHED_CELLS = 256  # rows times heads whose keys and values stay in the first-level cache together


def scratch_floats(heads: int, head_size: int, cells: int) -> int:
    return heads * QUERY_ROWS * (2 * (head_size + LANES) + cells + PAGE + 1) + 3 * (head_size + LANES)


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
def _store_cells(
    run: Record, op: Record, span: Record, heads: range, pages: Pointer, base: int, spare: int, item: int
) -> None:
    inner, block = op.heads * op.size, head_bytes(round_up(op.size, LANES), item)
    for row in range(span.first, span.first + span.rows):
        cell = pointer(run.cells.address, I32)[row]
        keys = row_address(run, op.source, row) + 4 * (op.source.width - 2 * inner)  # the row's last columns
        for head in heads:
            place = base + pages[cell // PAGE] * run.page_bytes + head * block
            write_cell(pointer(keys + 4 * head * op.size, F32), inner, op.size, place, cell % PAGE, item, spare)


@kernel
def _attend_heads(
    run: Record, op: Record, span: Record, following: Record, heads: range, scratch: int, kind: np.dtype, item: int
) -> None:
    """Each stage runs over all the heads before the next begins, so that their long chains of steps overlap."""
    causal, size, count = op.mode & CAUSAL, round_up(op.size, LANES), len(heads)
    table, lengths = (run.own_pages, run.own_lengths) if causal else (run.source_pages, run.source_lengths)
    pages, length = pointer(table.address + span.slot * table.stride, I32), pointer(lengths.address, I32)[span.slot]
    later = pointer(table.address + following.slot * table.stride, I32)
    last_later = (pointer(lengths.address, I32)[following.slot] - 1) // PAGE
    block, stride, end = head_bytes(size, item), round_up(length, PAGE), span.first + span.rows
    base = run.cache + op.layer * run.layer_bytes + SCALE_BYTES * (item == 1)  # of a page's first keys

    # Scratch space, each part [heads, QUERY_ROWS, ...].
    tile = count * QUERY_ROWS
    queries, mixed, scores = scratch, scratch + 4 * tile * size, scratch + 8 * tile * size
    spare = scores + 4 * tile * stride
    totals = pointer(spare + 8 * size, F32)

    if op.mode & STORE:
        _store_cells(run, op, span, heads, pages, base, spare, item)
    for first in range(span.first, end if op.mode & (MIX | WATCH) else 0, QUERY_ROWS):
        rows = min(QUERY_ROWS, end - first)
        for row in range(rows):
            x = row_address(run, op.source, first + row) + 4 * heads.start * op.size
            for index in range(count):
                place = 4 * (index * QUERY_ROWS + row) * size
                write_query(
                    pointer(x + 4 * index * op.size, F32), op.size, op.scale, queries + place, item, mixed + place
                )
                for i in range(0, size, LANES):
                    store(pointer(mixed + place, F32), i, 0)

        for page in range(stride // PAGE):
            if causal and _unseen(run, first, rows, page):
                continue
            for index in range(count):  # while reading keys, prefetch their values
                keys = pointer(base + pages[page] * run.page_bytes + (heads.start + index) * block, kind)
                out = pointer(scores + 4 * (index * QUERY_ROWS * stride + page * PAGE), F32)
                score_tile(
                    rows, pointer(queries + 4 * index * QUERY_ROWS * size, F32), keys, size, out, stride, PAGE * size
                )

        for row in range(rows):
            for index in range(count):
                place, head = index * QUERY_ROWS + row, heads.start + index
                weights = pointer(scores + 4 * place * stride, F32)
                totals[place] = _soften(run, op, span.slot, first + row, head, weights, length)
                if op.mode & WATCH:
                    watched = pointer(run.attention.address + (first + row) * run.attention.stride, F32)
                    factor = pointer(op.extra, F32)[head] / totals[place]
                    for cell in range(length):
                        watched[cell] += weights[cell] * factor
        if not op.mode & MIX:
            continue

        for page in range(stride // PAGE):
            if causal and _unseen(run, first, rows, page):
                continue
            # While reading values, prefetch the following request's keys.
            ahead = (later[min(page, last_later)] - pages[page]) * run.page_bytes // item - PAGE * size
            for index in range(count):
                keys = base + pages[page] * run.page_bytes + (heads.start + index) * block
                shares = pointer(scores + 4 * (index * QUERY_ROWS * stride + page * PAGE), F32)
                sums = mixed + 4 * index * QUERY_ROWS * size
                _mix_page(rows, shares, stride, keys, min(PAGE, length - page * PAGE), size, sums, ahead, kind, item)

        for row in range(rows):
            for index in range(count):
                place = index * QUERY_ROWS + row
                _write(
                    run,
                    op,
                    first + row,
                    heads.start + index,
                    pointer(mixed + 4 * place * size, F32),
                    float32(1) / totals[place],
                )


@kernel
def _mix_page(
    rows: int,
    shares: Pointer,
    stride: int,
    keys: int,
    cells: int,
    size: int,
    sums: int,
    ahead: int,
    kind: np.dtype,
    item: int,
) -> None:
    for row in range(rows if item == 1 else 0):
        store(shares, row * stride, load(shares, row * stride) * load(pointer(keys - SCALE_BYTES // 2, F32), 0))
    i = 0
    while i < size:
        values, out = pointer(keys + (PAGE * size + i) * item, kind), pointer(sums + 4 * i, F32)
        if size - i >= WIDE:
            wide_value_tile(rows, shares, stride, values, cells, size, out, ahead)
            i += WIDE
        else:
            narrow_value_tile(rows, shares, stride, values, cells, size, out, ahead)
            i += LANES


@kernel
def attend(run: Record, op: Record, part: int, parts: int, scratch: int, kind: np.dtype, item: int) -> None:
    spans = pointer(run.spans.address, SPAN)
    # Watching sums over heads, so one thread takes all the heads of a request, in order.
    by_request = op.mode & WATCH
    mine = range(op.heads) if by_request else share(op.heads, part, parts)
    for request in share(run.requests, part, parts) if by_request else range(run.requests):
        span, following = spans[request], spans[min(request + 1, run.requests - 1)]
        if by_request and not pointer(run.watched.address, U8)[span.slot]:
            continue
        together = max(1, min(op.heads, CACHED_CELLS // span.rows))
        for head in range(mine.start, mine.stop, together):
            _attend_heads(run, op, span, following, range(head, min(head + together, mine.stop)), scratch, kind, item)
