"""The units of work that every front door hands to the engine."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

from kokanee.models.scorer import Entry, Scorer
from kokanee.search.plan import Plan
from kokanee.search.running import Outcome

T = TypeVar("T")
LEAD_PER_TOKEN, MOST_LEAD = 3, 384


class Job(Generic[T]):
    def __init__(self, rows: int) -> None:
        self.rows = rows  # its load on a batch
        self.client: Hashable = None  # clients take turns
        self.rank = 0  # of one client's jobs, the lowest goes first
        self.lead = 0  # how many inputs it starts ahead of its turn
        self.on_end: Callable[[Job[Any]], None] | None = None  # called on an engine thread, unless it is cancelled
        self.cancelled = self.ended = False
        self._outcome: T | Exception = RuntimeError("the job has not ended")

    def result(self) -> T:
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def end(self, outcome: T | Exception) -> None:
        self._outcome, self.ended = outcome, True
        if self.on_end and not self.cancelled:
            self.on_end(self)


class SearchJob(Job[Outcome]):
    """Stays in a batch, step after step, until its search is over."""

    def __init__(self, entry: Entry, plan: Plan) -> None:
        super().__init__(plan.options.width)
        self.entry, self.plan = entry, plan
        # A long source starts early, so that it ends with its neighbours and does not run on alone after them.
        self.lead = min(LEAD_PER_TOKEN * len(entry.source.tokens), MOST_LEAD)


class PassJob(Job[T]):
    """Retires after one pass, shared with waiting jobs of an equal `run`, which maps their items to their results."""

    def __init__(self, run: Callable[[Scorer, list[Any]], Sequence[T]], item: Any, rows: int) -> None:
        super().__init__(rows)
        self.run, self.item = run, item
