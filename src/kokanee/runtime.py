"""How a loaded model runs. Only `precision` can change a result."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from kokanee.options import check, declare
from kokanee.values import Choice, Flag, Number


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Runtime:
    precision: str = declare("int8", Choice(("int8", "float32")), "Number format of the matrix products.")
    device: str = declare("cpu", Choice(("cpu",)), "Where the model runs.")
    threads: int = declare(0, Number(int, 1, 1024), "Threads for this model; by default, one per core.")
    memory_mb: int = declare(4096, Number(int, 1, 2**24), "Budget for the attention cache; less admits fewer requests.")
    batch_rows: int = declare(96, Number(int, 1, 8192), "Hypotheses that each thread runs at once.")
    refill: bool = declare(True, Flag(), "Give a finished request's place to the next at once.")

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "Runtime":
        return cls(**{"threads": usable_cores()} | check(given, RUNTIME_DECLARED))


RUNTIME_DECLARED = {setting.name: setting.metadata for setting in fields(Runtime)}
