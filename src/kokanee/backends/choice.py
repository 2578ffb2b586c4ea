"""Choose a back end, and import only that one."""

from kokanee.backends.base import Backend
from kokanee.errors import OptionError


def open_backend(device: str, precision: str | None, threads: int) -> Backend:
    if device != "cpu":
        raise OptionError(f"device must be cpu, not {device!r}")
    if precision not in (None, "int8", "float32"):
        raise OptionError(f"precision={precision} is for a GPU: on the CPU use int8 or float32")
    from kokanee.backends.cpu.backend import CpuBackend

    return CpuBackend(precision or "int8", threads)
