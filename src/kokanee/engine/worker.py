"""One thread's batch, and the loop that moves it on: admit, score, choose, retire."""

from collections.abc import Callable

from kokanee.backends.base import Lane
from kokanee.engine.job import Job
from kokanee.models.scorer import Scorer
from kokanee.results import Counters
from kokanee.search.batch import SearchBatch
from kokanee.search.running import Outcome

SLOTS = 256
REFILL_SHARE = 8  # admit when this fraction of the batch is free, so that the encoder gets several sources at once

Take = Callable[[Callable[[Job], bool], int], Job | None]
"""(whether a job fits, rows already running) -> the next job for this thread, if any."""


class Worker:
    def __init__(self, lane: Lane, scorer: Scorer, batch_rows: int, refill: bool) -> None:
        self.lane, self._scorer = lane, scorer
        self._batch_rows, self._refill = batch_rows, refill
        self._searches = SearchBatch(SLOTS)
        self._free = list(reversed(range(SLOTS)))
        self.jobs: dict[int, Job] = {}
        self.rows = 0  # live now, a new job counting as its full width
        self.full = False  # the memory budget turned the last job away
        self.counters = Counters()

    def step(self, take: Take) -> None:
        searches, scorer = self._searches, self._scorer
        self._admit(take)
        searches.ask()
        if searches.rows:
            rows = searches.rows
            logits = scorer.step(
                searches.spans, searches.requests, rows, searches.tokens, searches.positions, searches.parents
            )
            searches.advance(lambda: self.lane.select(logits, searches.queries, rows), scorer.attention)
            self.counters.steps += 1
            self.counters.rows += rows
        for slot, outcome in searches.ended():
            self._retire(slot, outcome)
        self.rows = searches.live_rows()

    def _admit(self, take: Take) -> None:
        if self.jobs and (not self._refill or self.rows > self._batch_rows - self._batch_rows // REFILL_SHARE):
            return
        while self._free and self.rows < self._batch_rows and (job := take(self._fits, self.rows)):
            slot = self._free.pop()
            self.jobs[slot] = job
            self._scorer.add(slot, job.source, job.most_tokens, job.plan.watches_source)
            self._searches.add(slot, job.plan, len(job.source))
            self.rows += job.plan.options.width

    def _fits(self, job: Job) -> bool:
        self.full = not self._scorer.fits(job.source, job.most_tokens)
        return not self.full

    def drop_cancelled(self) -> None:
        for slot in [slot for slot, job in self.jobs.items() if job.cancelled]:
            self._release(slot)
        self.rows = self._searches.live_rows()

    def _retire(self, slot: int, outcome: Outcome | Exception) -> None:
        if isinstance(outcome, Outcome):
            self.counters.sequences += 1
            self.counters.tokens += len(outcome.hypotheses[0].tokens)
        self._release(slot).end(outcome)

    def _release(self, slot: int) -> Job:
        self._scorer.remove(slot)
        self._searches.remove(slot)
        self._free.append(slot)
        return self.jobs.pop(slot)
