"""The jobs that wait for a thread."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
from typing import Any

from kokanee.engine.job import Job


class FairQueue:
    """First in, first out for each client. Clients take turns, so a long document starves no short request."""

    def __init__(self) -> None:
        self._clients: OrderedDict[Hashable, deque[Job[Any]]] = OrderedDict()
        self.rows = 0

    def __bool__(self) -> bool:
        return bool(self._clients)

    def __iter__(self) -> Iterator[Job[Any]]:
        return (job for jobs in self._clients.values() for job in jobs)

    def add(self, job: Job[Any]) -> None:
        self._clients.setdefault(job.client, deque()).append(job)
        self.rows += job.rows

    def peek(self) -> Job[Any]:
        return next(iter(self._clients.values()))[0]

    def pop(self) -> Job[Any]:
        client, jobs = self._clients.popitem(last=False)
        job = jobs.popleft()
        if jobs:
            self._clients[client] = jobs
        self.rows -= job.rows
        return job

    def drop_cancelled(self, client: Hashable) -> None:
        for job in self._clients.pop(client, ()):
            self.rows -= job.rows
            if not job.cancelled:
                self.add(job)
