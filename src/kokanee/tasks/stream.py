"""Run one task per input, in bounded memory, and give the results back in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from kokanee.engine.engine import Engine
from kokanee.engine.job import Job
from kokanee.tasks.driver import Driver, Steps, Task

Item = TypeVar("Item")
T = TypeVar("T")

JOBS_PER_THREAD = 320  # enough to keep a batch full
READ_AHEAD = 32  # inputs read but not yet started
HELD_RESULTS = 8  # times the jobs in flight: results that may wait behind one slow input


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


def in_order(
    engine: Engine, items: Iterable[Item], steps: Callable[[Item], Steps[T]]
) -> Generator[Task[T], None, None]:
    """Each item's finished task. Closing the generator cancels all work that it has started."""
    events: SimpleQueue[Job[Any] | None] = SimpleQueue()
    driver, reader = Driver(engine, events.put), _Reader(items, lambda: events.put(None))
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
                for job in filter(None, _drain(events)):
                    driver.job_ended(job)
        if reader.error:
            raise reader.error
    finally:
        reader.stop()
        driver.cancel()


def _drain(events: SimpleQueue[Job[Any] | None]) -> Sequence[Job[Any] | None]:
    found = [events.get()]
    with suppress(Empty):
        while True:
            found.append(events.get_nowait())
    return found
