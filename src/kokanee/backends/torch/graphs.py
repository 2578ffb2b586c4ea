"""Capture work once and replay it. The CPU has no graphs, so there a replay runs the work again."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

Work = Callable[[], list[Tensor]]  # reads only tensors that stay where they are

_capturing = threading.Lock()  # torch allows one capture at a time in a process


class CudaGraph:
    """Graphs that are `beside` each other share memory, so replaying one may overwrite the results of another."""

    def __init__(self, work: Work, beside: Any) -> None:
        # A capture cannot compile kernels, send weights or make this thread's cuBLAS handle. Running the work
        # first does those, and running it twice is harmless: it writes the same values to the same cells.
        work()
        self.graph = torch.cuda.CUDAGraph()
        with _capturing, _collector_paused():
            torch.cuda.empty_cache()  # the allocator cannot do this for itself during a capture
            self.graph.capture_begin(beside.graph.pool() if beside else None, capture_error_mode="thread_local")
            try:
                self._results = work()
            except BaseException:
                with suppress(RuntimeError):  # the stream must leave capture, and the first error is the cause
                    self.graph.capture_end()
                raise
            self.graph.capture_end()

    def replay(self) -> list[Tensor]:
        self.graph.replay()
        return self._results


class Rerun:
    """A graph's behaviour on the CPU: it keeps the inputs that it was made with, and overwrites its last results."""

    def __init__(self, work: Work, beside: Any) -> None:
        self._work, self._results = work, work()

    def replay(self) -> list[Tensor]:
        return [result.copy_(new) for result, new in zip(self._results, self._work(), strict=True)]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Collecting a dropped model's graphs in the middle of a capture would spoil it."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()
