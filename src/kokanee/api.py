"""`load` and `Model`: the only place where the parts are wired together."""

import os
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, overload

from kokanee import options as declared
from kokanee.backends.cpu.backend import CpuBackend
from kokanee.checkpoints.cache import packed_weights
from kokanee.checkpoints.checkpoint import Checkpoint
from kokanee.checkpoints.hub import locate
from kokanee.checkpoints.loading import read_checkpoint
from kokanee.engine.engine import Engine
from kokanee.engine.worker import Worker
from kokanee.errors import InputError, ModelError, OptionError
from kokanee.models.scorer import TransformerScorer
from kokanee.models.transformer import Transformer
from kokanee.options import Given, Options, Request
from kokanee.results import Counters, Result
from kokanee.runtime import Runtime
from kokanee.tasks import translate
from kokanee.tasks.driver import Steps
from kokanee.tasks.generate import generate
from kokanee.tasks.planning import Planner
from kokanee.tasks.stream import in_order
from kokanee.text.languages import code_of

Input = str | Request | Sequence[int]
Run = Callable[[Request, Options], Steps[Result]]


def load(
    model: str | os.PathLike[str] | None = None, *, source: str | None = None, target: str | None = None, **runtime: Any
) -> "Model":
    """Load a model by its Hugging Face name, folder or file, or else the OPUS-MT model from `source` to `target`.

    `runtime` takes the fields of `Runtime`: precision, device, threads and so on.
    """
    settings = Runtime.checked(runtime)
    if model is None:
        return Model(read_checkpoint(_opus_mt(source, target)), settings)
    if source or target:
        raise OptionError("source and target choose a model when none is named; here, give them to translate")
    return Model(read_checkpoint(locate(os.fspath(model))), settings)


def _opus_mt(source: str | None, target: str | None) -> Path:
    if not source or not target:
        raise OptionError("name a model (-m), or give both languages (--from, --to) to use their OPUS-MT model")
    pair = [code_of(option, language).split("-")[0] for option, language in (("source", source), ("target", target))]
    try:
        return locate("Helsinki-NLP/opus-mt-{}-{}".format(*pair))
    except ModelError as error:
        raise ModelError(
            f"no OPUS-MT model from {pair[0]} to {pair[1]} can be had, so name a model with -m; {error}"
        ) from error


class Model:
    """Safe to share between threads: their requests then run in the same batches."""

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.checkpoint, self.runtime = checkpoint, runtime
        backend = CpuBackend(runtime.precision, runtime.threads)
        transformer = Transformer(checkpoint.description, packed_weights(checkpoint, backend))

        def make_worker() -> Worker:
            lane = backend.lane()
            scorer = TransformerScorer(transformer, backend, lane, (runtime.memory_mb << 20) // runtime.threads)
            return Worker(lane, scorer, runtime.batch_rows, runtime.refill)

        self._planner = Planner(checkpoint)
        self._direction = lru_cache(maxsize=256)(partial(translate.Direction, self._planner))
        self._defaults = {"generate": declared.check(checkpoint.generation)}
        self._defaults["translate"] = translate.defaults(self._defaults["generate"])
        self._engine = Engine(make_worker, runtime.threads)
        self._engine.warm_up(
            self._planner.job(self._planner.source([0], checkpoint.plain), Options(max_length=1, max_length_ratio=0))
        )
        self._finalizer = weakref.finalize(self, self._engine.close)

    @overload
    def translate(self, inputs: str | Request, **options: Any) -> Result: ...
    @overload
    def translate(self, inputs: Iterable[Input], **options: Any) -> list[Result]: ...
    def translate(self, inputs: Any, **options: Any) -> Result | list[Result]:
        """Translate people's text: a list gives a list of results in order, and one string gives one result."""
        return self._eager("translate", inputs, options)

    @overload
    def generate(self, inputs: str | Request, **options: Any) -> Result: ...
    @overload
    def generate(self, inputs: Iterable[Input], **options: Any) -> list[Result]: ...
    def generate(self, inputs: Any, **options: Any) -> Result | list[Result]:
        """Run the bare model: one input, one sequence, with the checkpoint's own generation settings."""
        return self._eager("generate", inputs, options)

    def translate_iter(self, inputs: Iterable[Input | Result], **options: Any) -> Generator[Result, None, None]:
        """`translate` for any iterable, in bounded memory. Closing the generator cancels its work."""
        return self._lazy("translate", inputs, declared.check(options), (InputError, OptionError))

    def generate_iter(self, inputs: Iterable[Input | Result], **options: Any) -> Generator[Result, None, None]:
        """`generate` for any iterable, in bounded memory. Closing the generator cancels its work."""
        return self._lazy("generate", inputs, declared.check(options), (InputError, OptionError))

    def options(self, task: str, **options: Any) -> Options:
        """What "translate" or "generate" would use, given these options."""
        return declared.resolve(task, self._defaults[task], declared.check(options))

    def tokenize(self, text: str, side: str = "target") -> list[int]:
        """Token ids of the "source" or the "target" vocabulary, without start or end tokens."""
        return {"source": self.checkpoint.source, "target": self.checkpoint.target}[side].encode(text)

    def detokenize(self, tokens: Sequence[int], side: str = "target") -> str:
        return {"source": self.checkpoint.source, "target": self.checkpoint.target}[side].decode(tokens)

    @property
    def end_token(self) -> int:
        return self.checkpoint.end_token

    @property
    def counters(self) -> Counters:
        return self._engine.counters

    def close(self) -> None:
        """Stop the model's threads. Calls that are still running raise `Cancelled`."""
        self._finalizer()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _runner(self, task: str) -> Run:
        if task == "translate":
            return translate.Translator(self._planner, self._direction).translate

        def run(request: Request, options: Options) -> Steps[Result]:
            source = self._planner.source(request.text, self.checkpoint.plain, request.id, options.truncate)
            return generate(self._planner, source, options)

        return run

    def _eager(self, task: str, inputs: Any, options: Mapping[str, Any]) -> Result | list[Result]:
        alone = isinstance(inputs, str | Request) or not isinstance(inputs, Iterable)
        with closing(
            self._lazy(
                task, [inputs] if alone else list(inputs), declared.check(options), () if alone else (InputError,)
            )
        ) as results:
            return next(results) if alone else list(results)

    def _lazy(
        self, task: str, inputs: Iterable[Input | Result], given: Given, recorded: tuple[type[Exception], ...]
    ) -> Generator[Result, None, None]:
        """Errors of the `recorded` kinds become that input's result; others are raised."""
        run, defaults = self._runner(task), self._defaults[task]
        shared: list[Options] = []

        def steps(item: Input | Result) -> Steps[Result]:
            if isinstance(item, Result):  # a reader's own error record keeps its place
                return item
            try:
                request = item if isinstance(item, Request) else Request(item)
                if request.options:
                    options = declared.resolve(task, defaults, declared.merge(given, request.options))
                else:
                    shared[:] = shared or [declared.resolve(task, defaults, given)]
                    options = shared[0]
                return (yield from run(request, options))
            except recorded as error:
                if isinstance(error, OptionError) and not getattr(item, "options", None):
                    raise  # the call is at fault, not this input
                return Result.failure(error, getattr(item, "id", None))

        with closing(in_order(self._engine, [inputs] if isinstance(inputs, str) else inputs, steps)) as tasks:
            for finished in tasks:
                yield finished.result()
