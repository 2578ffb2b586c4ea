"""Combine several models' next-token distributions, one model at a time."""

from kokanee.backends.base import SPAN
from kokanee.backends.cpu.emit import LANES
from kokanee.backends.cpu.logits import BLOCK, blocks_of, log_sum, summarise
from kokanee.backends.cpu.shortlist import shortlist_of
from kokanee.backends.cpu.tape import AVERAGE, F32, FIRST, LAST, NORMALISED, row_of
from kokanee.backends.cpu.vectors import exp, fma, larger, load, log, splat, store
from kokanee.compiled import Record, float32, int64, kernel, pointer


@kernel
def mix(run: Record, op: Record, request: int) -> None:
    """Add a member, whose rows are at `op.weights`, to the target. The first member may be the target itself."""
    span = pointer(run.spans.address, SPAN)[request]
    size = int64(shortlist_of(run, span.slot)[0] or op.target.width)
    weight, mode = splat(op.scale), op.mode
    for row in range(span.first, span.first + span.rows):
        member, out = pointer(op.weights + 4 * row * op.size, F32), row_of(run, op.target, row)
        normaliser = splat(float32(0) if mode & NORMALISED else log_sum(member, size))
        for block in range(blocks_of(size)):
            for i in range(block * BLOCK, (block + 1) * BLOCK, LANES):
                value = load(member, i) - normaliser
                value = exp(larger(value, -63)) if mode & AVERAGE else value
                value = value * weight if mode & FIRST else fma(value, weight, load(out, i))
                store(out, i, log(value) if mode & AVERAGE and mode & LAST else value)
            if mode & LAST:
                summarise(out, size, block, block + 1)
