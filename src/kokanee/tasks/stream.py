"""Run one task per input, in bounded memory, and give the results back in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from kokanee.engine.engine import Engine
from kokanee.engine.job import Job
from kokanee.tasks.driver import Driver, Steps, Task

Item = TypeVar("Item")
T = TypeVar("T")

JOBS_PER_THREAD = 320  # enough to keep a batch full
READ_AHEAD = 32  # inputs read but not yet started
HELD_RESULTS = 8  # times the jobs in flight: results that may wait behind one slow input
# The kernels leave Python's caches cold, so ended jobs cost about half as much when they are taken in groups.
ENDED_TOGETHER = 16
LONGEST_WAIT = 0.1  # seconds


class _Reader:
    """Reads on its own thread, so that a source that blocks, like a pipe, holds up no finished result."""

    def __init__(self, items: Iterable[Any], wake: Callable[[], None]) -> None:
        self.items: deque[Any] = deque()
        self.finished = False
        self.error: BaseException | None = None
        self._wake, self._room, self._stopped = wake, threading.Event(), False
        if isinstance(items, list | tuple):
            self.items, self.finished = deque(items), True
        else:
            threading.Thread(target=self._read, args=[items], daemon=True).start()

    def _read(self, items: Iterable[Any]) -> None:
        try:
            for item in items:
                self.items.append(item)
                if len(self.items) == 1:
                    self._wake()
                while len(self.items) >= READ_AHEAD and not self._stopped:
                    self._room.wait()
                    self._room.clear()
                if self._stopped:
                    break
        except BaseException as error:  # raised again once the results before it are out
            self.error = error
        self.finished = True
        self._wake()

    def take(self) -> Any:
        item = self.items.popleft()
        if len(self.items) <= READ_AHEAD // 2 and not self.finished:
            self._room.set()
        return item

    def stop(self) -> None:
        self._stopped = True
        self._room.set()


class _Inbox:
    """The jobs that have ended, on their way from the engine's threads to the caller's."""

    def __init__(self) -> None:
        self._jobs: deque[Job[Any]] = deque()
        self._woken, self._wanted = threading.Event(), 1
        self.wake = self._woken.set

    def put(self, job: Job[Any]) -> None:
        self._jobs.append(job)
        if len(self._jobs) >= self._wanted:
            self.wake()

    def take(self, wanted: int) -> list[Job[Any]]:
        """Wait for so many, or to be woken. For more than one, wait only briefly."""
        self._wanted = max(wanted, 1)
        if len(self._jobs) < self._wanted:
            self._woken.wait(LONGEST_WAIT if wanted > 1 else None)
        self._woken.clear()
        return [self._jobs.popleft() for _ in range(len(self._jobs))]


def in_order(
    engine: Engine, items: Iterable[Item], steps: Callable[[Item], Steps[T]]
) -> Generator[Task[T], None, None]:
    """Each item's finished task. Closing the generator cancels all work that it has started."""
    inbox = _Inbox()
    driver, reader = Driver(engine, inbox.put), _Reader(items, inbox.wake)
    tasks: deque[Task[T]] = deque()
    most_jobs = JOBS_PER_THREAD * engine.threads
    try:
        while True:
            while reader.items and driver.jobs_running < most_jobs and len(tasks) < HELD_RESULTS * most_jobs:
                tasks.append(Task(steps(reader.take())))
                driver.start(tasks[-1])
            driver.send()
            if tasks and tasks[0].done:
                while tasks and tasks[0].done:
                    yield tasks.popleft()
            elif not tasks and reader.finished and not reader.items:
                break
            else:
                for job in inbox.take(min(ENDED_TOGETHER, driver.jobs_running // ENDED_TOGETHER)):
                    driver.job_ended(job)
        if reader.error:
            raise reader.error
    finally:
        reader.stop()
        driver.cancel()
