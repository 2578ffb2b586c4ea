"""One thread's batch, and the loop that moves it on: admit, score, choose, retire."""

from collections.abc import Callable
from typing import Any

from kokanee.backends.base import Lane
from kokanee.engine.job import Job, PassJob, SearchJob
from kokanee.models.passes import PASS_ROWS
from kokanee.models.scorer import Scorer, Step
from kokanee.results import Counters
from kokanee.search.batch import SearchBatch
from kokanee.search.running import Outcome

SLOTS = 1024
REFILL_SHARE = 8  # admit when this fraction of the batch is free, so that the encoder gets several sources at once

Take = Callable[[Callable[[Job[Any]], bool], int], Job[Any] | None]
"""(whether a job fits, rows already taken) -> the next job for this thread, if any."""


class Worker:
    def __init__(self, lane: Lane, scorer: Scorer, batch_rows: int, refill: bool) -> None:
        self.lane, self._scorer = lane, scorer
        self.batch_rows, self._refill = batch_rows, refill
        self._searches = SearchBatch(SLOTS)
        self._free = list(reversed(range(SLOTS)))
        self._running: dict[int, SearchJob] = {}
        self._passing: list[PassJob[Any]] = []
        self.rows = 0  # live now, a new job counting as its full width
        self.full = False  # the memory budget turned the last job away
        self.pass_rows = PASS_ROWS
        self.counters = Counters()

    @property
    def busy(self) -> bool:
        return bool(self._running)

    @property
    def jobs(self) -> list[Job[Any]]:
        return [*self._running.values(), *self._passing]

    def step(self, take: Take) -> None:
        searches, scorer = self._searches, self._scorer
        self._admit(take)
        if self._passing:
            self._run_pass()
        searches.ask()
        if rows := searches.rows:
            step = Step(searches.spans, searches.requests, rows, searches.tokens, searches.positions, searches.parents)
            logits = scorer.step(step)
            searches.advance(lambda: self.lane.select(logits, searches.queries, rows), scorer.attention, scorer.factors)
            self.counters.steps += 1
            self.counters.rows += rows
        for slot, outcome in searches.ended():
            self._retire(slot, outcome)
        self.rows = searches.live_rows()

    def _admit(self, take: Take) -> None:
        if self._running and (not self._refill or self.rows > self.batch_rows - self.batch_rows // REFILL_SHARE):
            return
        while job := take(self._fits, self.rows):
            self.rows += job.rows
            if isinstance(job, PassJob):
                self._passing.append(job)
            elif isinstance(job, SearchJob):
                slot = self._free.pop()
                self._running[slot] = job
                self._scorer.add(slot, job.entry)
                self._searches.add(slot, job.plan, len(job.entry.source.tokens))

    def _fits(self, job: Job[Any]) -> bool:
        if isinstance(job, PassJob):
            return not self._passing or (job.run == self._passing[0].run and self.rows + job.rows <= self.pass_rows)
        assert isinstance(job, SearchJob)
        self.full = not self._scorer.fits(job.entry)
        return bool(self._free) and self.rows < self.batch_rows and not self.full

    def _run_pass(self) -> None:
        results = self._passing[0].run(self._scorer, [job.item for job in self._passing])
        jobs, self._passing = self._passing, []
        for job, result in zip(jobs, results, strict=True):
            self.counters.sequences += 1
            self.counters.tokens += job.rows
            job.end(result)

    def drop_cancelled(self) -> None:
        for slot in [slot for slot, job in self._running.items() if job.cancelled]:
            self._release(slot)
        self.rows = self._searches.live_rows()

    def _retire(self, slot: int, outcome: Outcome | Exception) -> None:
        if isinstance(outcome, Outcome):
            self.counters.sequences += 1
            self.counters.tokens += len(outcome.hypotheses[0].tokens)
        self._release(slot).end(outcome)

    def _release(self, slot: int) -> SearchJob:
        self._scorer.remove(slot)
        self._searches.remove(slot)
        self._free.append(slot)
        return self._running.pop(slot)
