"""The jobs that wait for a thread."""

import heapq
import itertools
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Any

from kokanee.engine.job import Job


class FairQueue:
    """By rank, then by arrival, for each client. Clients take turns, so a long document starves no short request."""

    def __init__(self) -> None:
        self._clients: OrderedDict[Hashable, list[tuple[int, int, Job[Any]]]] = OrderedDict()
        self._arrivals = itertools.count()
        self.rows = 0

    def __bool__(self) -> bool:
        return bool(self._clients)

    def __iter__(self) -> Iterator[Job[Any]]:
        return (job for jobs in self._clients.values() for *_, job in jobs)

    def add(self, job: Job[Any]) -> None:
        heapq.heappush(self._clients.setdefault(job.client, []), (job.rank, next(self._arrivals), job))
        self.rows += job.rows

    def peek(self) -> Job[Any]:
        return next(iter(self._clients.values()))[0][2]

    def pop(self) -> Job[Any]:
        client, jobs = self._clients.popitem(last=False)
        job = heapq.heappop(jobs)[2]
        if jobs:
            self._clients[client] = jobs
        self.rows -= job.rows
        return job

    def drop_cancelled(self, client: Hashable) -> None:
        for *_, job in sorted(self._clients.pop(client, ())):
            self.rows -= job.rows
            if not job.cancelled:
                self.add(job)
