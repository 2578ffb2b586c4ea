"""A scorer gives next-token logits for live rows, and owns the caches behind them."""

from typing import Protocol

import numpy as np

from kokanee.backends.base import Backend, Heads, Lane, Rows
from kokanee.compiled import grown
from kokanee.models.pages import PageTable
from kokanee.models.transformer import Transformer


class Scorer(Protocol):
    """One per engine thread. Requests are known by their slot, a small number that is reused."""

    attention: np.ndarray  # [rows, source tokens] of the last step, for requests that are watched

    def fits(self, source: list[int], tokens: int) -> bool:
        """Whether the memory budget admits a request that may keep this many output tokens alive."""

    def add(self, slot: int, source: list[int], tokens: int, watched: bool) -> None: ...

    def step(
        self,
        spans: np.ndarray,
        requests: int,
        rows: int,
        tokens: np.ndarray,
        positions: np.ndarray,
        parents: np.ndarray,
    ) -> Rows:
        """Logits after each row's token. `parents` are rows of the step before."""

    def remove(self, slot: int) -> None: ...


class TransformerScorer:
    ENCODER_ROWS = 384  # per pass: enough to hide the weights' memory traffic, few enough to stay in cache

    def __init__(self, model: Transformer, backend: Backend, lane: Lane, budget_bytes: int) -> None:
        stacks = model.description.encoder, model.description.decoder
        # The encoder borrows the first layer of the source's pages, so that must fit its heads too.
        heads = Heads(max(stack.heads.number for stack in stacks), max(stack.heads.size for stack in stacks), 1.0)
        pool = backend.page_pool(model.description.decoder.layers, heads)
        self._table = PageTable(pool, budget_bytes)
        self._encode, self._decode = lane.record(model.encode, pool), lane.record(model.decode, pool)
        self._unread: dict[int, list[int]] = {}
        self._watched: dict[int, int] = {}  # slot: source length
        self.attention = self._table.layout.attention

    def fits(self, source: list[int], tokens: int) -> bool:
        return self._table.fits(len(source), tokens)

    def add(self, slot: int, source: list[int], tokens: int, watched: bool) -> None:
        self._table.add(slot, len(source), tokens)
        self._table.layout.watched[slot] = watched
        self._unread[slot] = source
        if watched:
            self._watched[slot] = len(source)

    def remove(self, slot: int) -> None:
        self._table.remove(slot)
        self._unread.pop(slot, None)
        self._watched.pop(slot, None)

    def step(
        self,
        spans: np.ndarray,
        requests: int,
        rows: int,
        tokens: np.ndarray,
        positions: np.ndarray,
        parents: np.ndarray,
    ) -> Rows:
        while self._unread:
            self._read_some_sources()
        layout = self._table.for_step(spans, requests, tokens, positions, parents)
        if self._watched:
            self.attention = grown(self.attention, rows, max(self._watched.values()))
            self.attention[:rows] = 0
            layout = layout._replace(attention=self.attention)
        return self._decode(layout, requests, rows)

    def _read_some_sources(self) -> None:
        waiting = sum(map(len, self._unread.values()))
        even_share = waiting / -(-waiting // self.ENCODER_ROWS)
        slots, rows = [], 0
        for slot, source in self._unread.items():
            slots.append(slot)
            rows += len(source)
            if rows >= even_share:
                break
        self._encode(self._table.for_sources(slots, [self._unread.pop(slot) for slot in slots]), len(slots), rows)
