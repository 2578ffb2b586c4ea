"""Which cache pages and cells belong to whom. The back end holds their contents."""

import numpy as np

from kokanee.backends.base import PAGE, SPAN, Keys, Layout, PagePool
from kokanee.compiled import entry, grown

FULL_PAGE = (1 << PAGE) - 1


def pages_for(cells: int) -> int:
    return -(-cells // PAGE)


class PageTable:
    """Pages are taken as a request grows and returned when it ends; dead branches' cells are reused at once.

    Admission counts a request's worst case, so a running request never finds the pool empty.
    """

    def __init__(self, pool: PagePool, budget_bytes: int) -> None:
        self._pool = pool
        self._budget = max(1, budget_bytes // pool.page_bytes)
        self._promised: dict[int, int] = {}  # slot: pages
        self._promised_total = 0
        self._free = np.zeros(1, np.int32)  # a count, then a stack: pages used last are used again first

        def ints(dimensions: int) -> np.ndarray:
            return np.zeros((0,) * dimensions, np.int32)

        self._spare_masks = np.zeros((0, 0), np.uint16)
        self.layout = Layout(
            np.zeros(0, SPAN), ints(1), ints(1), ints(1), np.zeros((0, 0), np.uint16), ints(2),
            Keys(ints(2), ints(1)), Keys(ints(2), ints(1)), np.zeros(0, np.uint8), np.zeros((0, 0), np.float32),
        )  # fmt: skip

    def fits(self, source_cells: int, own_cells: int) -> bool:
        """A request that exceeds the whole budget fits when it is alone."""
        needed = pages_for(source_cells) + pages_for(own_cells)
        return not self._promised or self._promised_total + needed <= self._budget

    def add(self, slot: int, source_cells: int, own_cells: int) -> None:
        source_pages, own_pages = pages_for(source_cells), pages_for(own_cells)
        capacity = max(self._budget, source_pages + own_pages)
        if capacity >= len(self._free):  # the pool is empty, or the request would not fit
            self._pool.resize(capacity)
            self._free = np.arange(capacity, -1, -1, dtype=np.int32)
        self._promised[slot] = source_pages + own_pages
        self._promised_total += source_pages + own_pages

        old, slots = self.layout, slot + 1
        if slots > len(old.watched) or own_pages > old.own.pages.shape[1] or source_pages > old.source.pages.shape[1]:
            own = Keys(grown(old.own.pages, slots, own_pages), grown(old.own.lengths, slots))
            self.layout = old._replace(
                own=own,
                source=Keys(grown(old.source.pages, slots, source_pages), grown(old.source.lengths, slots)),
                cell_positions=grown(old.cell_positions, slots, PAGE * own.pages.shape[1]),
                watched=grown(old.watched, slots),
            )
        top = self._free[0] = self._free[0] - source_pages
        self.layout.source.pages[slot, :source_pages] = self._free[top + source_pages : top : -1]
        self.layout.source.lengths[slot], self.layout.own.lengths[slot] = source_cells, 0

    def remove(self, slot: int) -> None:
        self._promised_total -= self._promised.pop(slot)
        for keys in self.layout.source, self.layout.own:
            count, top = pages_for(int(keys.lengths[slot])), int(self._free[0])
            self._free[top + count : top : -1] = keys.pages[slot, :count]
            self._free[0] += count

    def for_sources(self, slots: list[int], sources: list[list[int]]) -> Layout:
        """The rows of an encoder pass."""
        lengths = np.array([len(source) for source in sources])
        spans = np.zeros(len(slots), SPAN)
        spans["slot"], spans["first"], spans["rows"] = slots, lengths.cumsum() - lengths, lengths
        positions = (np.arange(lengths.sum()) - np.repeat(spans["first"], lengths)).astype(np.int32)
        tokens = np.concatenate(sources, dtype=np.int32)
        return self.layout._replace(spans=spans, tokens=tokens, positions=positions, cells=positions)

    def for_step(
        self, spans: np.ndarray, requests: int, tokens: np.ndarray, positions: np.ndarray, parents: np.ndarray
    ) -> Layout:
        """The rows of a decoder step. Each inherits the view of its parent, a row of the step before."""
        old = self.layout
        masks, self._spare_masks = grown(self._spare_masks, len(tokens), old.own.pages.shape[1]), old.masks
        cells = grown(old.cells, len(tokens))
        self.layout = Layout(spans, tokens, positions, cells, masks, *old[5:])
        _place_rows(
            spans[:requests], positions, parents, old.masks, masks, cells, old.cell_positions, *old.own, self._free
        )
        return self.layout


@entry
def _place_rows(
    spans: np.ndarray, positions: np.ndarray, parents: np.ndarray, old_masks: np.ndarray, masks: np.ndarray,
    cells: np.ndarray, cell_positions: np.ndarray, pages: np.ndarray, lengths: np.ndarray, free: np.ndarray,
) -> None:  # fmt: skip
    """Give each row the lowest cell that no live row sees. The choice depends on the request alone."""
    for span in spans:
        slot, end = span.slot, span.first + span.rows
        held = (lengths[slot] + PAGE - 1) // PAGE
        for row in range(span.first, end):
            for page in range(held):
                masks[row, page] = old_masks[parents[row], page]
        row, page = span.first, 0
        while row < end:
            if page == held:
                pages[slot, page] = free[free[0]]
                free[0] -= 1
                held += 1
                for other in range(span.first, end):
                    masks[other, page] = 0
            used = 0
            for other in range(span.first, end):
                used |= masks[other, page]
            for lane in range(PAGE if used != FULL_PAGE else 0):
                if row < end and not used >> lane & 1:
                    cell = cells[row] = page * PAGE + lane
                    masks[row, page] |= 1 << lane
                    cell_positions[slot, cell] = positions[row]
                    lengths[slot] = max(lengths[slot], cell + 1)
                    row += 1
            page += 1
