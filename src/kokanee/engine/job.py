"""The unit of work that every front door hands to the engine."""

from collections.abc import Callable
from dataclasses import dataclass

from kokanee.search.plan import Plan
from kokanee.search.running import Outcome


@dataclass(eq=False)
class Job:
    source: list[int]
    plan: Plan
    on_end: Callable[["Job"], None] | None = None  # called on an engine thread, unless the job was cancelled
    outcome: Outcome | Exception | None = None
    cancelled: bool = False

    @property
    def most_tokens(self) -> int:
        """The most output tokens that its hypotheses can hold at once."""
        return self.plan.most_rows * self.plan.max_length

    def result(self) -> Outcome:
        if not isinstance(self.outcome, Outcome):
            raise self.outcome or RuntimeError("the job has not ended")
        return self.outcome

    def end(self, outcome: Outcome | Exception) -> None:
        self.outcome = outcome
        if self.on_end and not self.cancelled:
            self.on_end(self)
