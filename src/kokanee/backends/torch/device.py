"""One model's access to a device: its turn to use it, copies to it, and the weights that live there."""

import re
import threading
import traceback
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

# torch.OutOfMemoryError comes only from torch's GPU allocator. CUDA, cuBLAS and Triton have their own words.
_NO_MEMORY = re.compile("out of memory|ALLOC_FAILED|can't allocate memory")


class _Queue:
    """All the models on a device take turns on one stream, so none can add work to a graph that another captures."""

    def __init__(self, where: torch.device) -> None:
        self.turn = threading.RLock()
        self.stream = torch.cuda.Stream(where) if where.type == "cuda" else None


_queue_of = cache(_Queue)


class Device:
    def __init__(self, where: torch.device, precision: str) -> None:
        self.where, self._queue = where, _queue_of(where)
        self.dtype: torch.dtype = getattr(torch, precision)
        self._resident: dict[Hashable, tuple[np.ndarray, Tensor]] = {}

    @contextmanager
    def working(self) -> Iterator[None]:
        """Surrounds all use of the device. What it sets belongs to the calling thread, and is put back."""
        try:
            with self._queue.turn, torch.inference_mode(), ExitStack() as stack:
                if torch.is_autocast_enabled(self.where.type):
                    stack.enter_context(torch.autocast(self.where.type, enabled=False))
                if self._queue.stream is not None:
                    stack.enter_context(torch.cuda.device(self.where))
                    stack.enter_context(torch.cuda.stream(self._queue.stream))
                yield
        except RuntimeError as error:
            if not isinstance(error, torch.OutOfMemoryError) and not _NO_MEMORY.search(str(error)):
                raise
            traceback.clear_frames(error.__traceback__)  # or they would keep their tensors
            raise MemoryError(f"{self.where} is out of memory: use a smaller beam, input or model") from error

    def send(self, array: np.ndarray) -> Tensor:
        """A contiguous copy on the device. CUDA has read unpinned memory by the time that the call returns."""
        return torch.from_numpy(np.array(array, order="C")).to(self.where, non_blocking=True)

    def resident(self, array: np.ndarray, key: Hashable = None) -> Tensor:
        """An array that never changes, sent on first use. It is known by its identity, or by `key`."""
        key = id(array) if key is None else key
        if key not in self._resident:
            bits = array.dtype == np.uint16
            tensor = self.send(array.view(np.int16)).view(torch.bfloat16) if bits else self.send(array)
            # The CPU has no product of halves that gives float32, so it holds the rounded values widened.
            self._resident[key] = array, tensor.float() if self.where.type == "cpu" else tensor
        return self._resident[key][1]

    def multiply(self, x: Tensor, matrix: Tensor) -> Tensor:
        """`x` times the transpose of `matrix`, summed and returned in float32 whatever they are."""
        if matrix.dtype == torch.float32:
            return torch.mm(x.float(), matrix.T)
        return torch.mm(x, matrix.T, out_dtype=torch.float32)
