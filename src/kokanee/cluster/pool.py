"""An ordered map over a stream of any length, on a pool of Ray Data actors. Ray schedules and retries the work."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from kokanee.errors import KokaneeError, OptionError

Item = TypeVar("Item")
T = TypeVar("T")

# Ray Data cannot draw on a generator in the driver, so the stream goes to it in windows, each with a pool of its own.
WINDOW_ITEMS_PER_ACTOR = 2048
WINDOW_BYTES = 128 << 20
ITEMS_AT_ONCE = 2  # in one actor, so that one item fills the model's batch while another drains


class _Actor:
    """Errors that a user can mend come back as values, because Ray would bury them in tracebacks."""

    def __init__(self, start: Callable[[], Callable[[Any], Any]]) -> None:
        self._function = _outcome(start)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[bytes]]:
        return {"result": [pickle.dumps(self._answer(pickle.loads(item))) for item in batch["item"]]}

    def _answer(self, item: Any) -> Any:
        return self._function if isinstance(self._function, Exception) else _outcome(self._function, item)


def _outcome(function: Callable[..., T], *arguments: Any) -> T | Exception:
    try:
        return function(*arguments)
    except (KokaneeError, OSError, MemoryError) as error:
        return error


def uses_gpu(device: str) -> bool:
    import ray

    return device.startswith("cuda") or (device == "auto" and "GPU" in ray.cluster_resources())


def _pool_size(needs: Mapping[str, int], wanted: int | None) -> int:
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    room = sum(min(int(node.get(name, 0) // amount) for name, amount in needs.items()) for node in nodes)
    if room < (wanted or 1):
        each = " and ".join(f"{amount} {name}" for name, amount in needs.items())
        raise OptionError(f"the cluster has room for {room} workers with {each} each, not for {wanted or 1}")
    return wanted or room


def _window(items: Iterator[Any], most: int) -> list[dict[str, bytes]]:
    rows, size = [], 0
    for item in items:
        rows.append({"item": pickle.dumps(item)})
        size += len(rows[-1]["item"])
        if len(rows) >= most or size >= WINDOW_BYTES:
            break
    return rows


def _configure() -> None:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def map_in_order(
    start: Callable[[], Callable[[Item], T]], items: Iterable[Item], needs: Mapping[str, int], actors: int | None = None
) -> Iterator[T]:
    """Each actor calls `start` once, for a function that it then applies to items, from several threads.

    `needs` is one actor's "CPU" and "GPU". By default there are as many actors as fit.
    """
    import ray.data

    _configure()
    remaining = iter(items)
    while rows := _window(remaining, WINDOW_ITEMS_PER_ACTOR * (size := _pool_size(needs, actors))):
        strategy = ray.data.ActorPoolStrategy(
            size=min(size, len(rows)),
            max_concurrent_calls_per_actor=ITEMS_AT_ONCE,
            max_tasks_in_flight_per_actor=ITEMS_AT_ONCE,
            enable_true_multi_threading=True,
        )
        results = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
            _Actor, fn_constructor_args=[start], compute=strategy, batch_size=None,
            num_cpus=needs["CPU"], num_gpus=needs.get("GPU", 0),
        )  # fmt: skip
        del rows
        try:
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for result in map(pickle.loads, batch["result"]):
                    if isinstance(result, Exception):
                        raise result
                    yield result
        except ray.exceptions.RayError as error:
            raise KokaneeError(f"the job failed on Ray: {str(error).strip().splitlines()[-1]}") from error
