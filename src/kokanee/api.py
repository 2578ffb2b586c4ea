"""`load` and `Model`: what users of the library call."""

import os
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar, overload

from kokanee import options as declared
from kokanee import wiring
from kokanee.backends.choice import open_backend
from kokanee.checkpoints.checkpoint import Checkpoint
from kokanee.checkpoints.loading import opus_mt, read_checkpoint
from kokanee.engine.job import PassJob
from kokanee.errors import InputError, OptionError
from kokanee.options import Options, Request
from kokanee.results import Counters, Result
from kokanee.runtime import Runtime
from kokanee.tasks import translate
from kokanee.tasks.classify import Classification, Classifier
from kokanee.tasks.driver import Steps
from kokanee.tasks.embed import Embedder, Embedding
from kokanee.tasks.generate import generate
from kokanee.tasks.planning import Planner
from kokanee.tasks.score import Target, score
from kokanee.tasks.stream import in_order

Input = str | Request | Sequence[int]
Pair = tuple[Input, Sequence[Target]]  # a source and the targets to score for it
ModelName = str | os.PathLike[str] | Checkpoint
Item = TypeVar("Item")
T = TypeVar("T")


def load(
    model: ModelName | Sequence[ModelName] | None = None,
    *,
    source: str | None = None,
    target: str | None = None,
    **runtime: Any,
) -> "Model":
    """Load a model by its Hugging Face name, folder or file; a list is an ensemble.

    `source` and `target` choose a fairseq model's dictionaries or, with no model, the pair's OPUS-MT
    model. `runtime` takes the options of `Runtime`: precision, device, threads and so on.
    """
    settings = Runtime.checked(runtime, source, target)
    names = [opus_mt(source, target)] if model is None else list(model) if isinstance(model, list | tuple) else [model]
    members = [read_checkpoint(name, settings) for name in (*names, *settings.ensemble)]
    if not members:
        raise OptionError("the list of models is empty")
    return Model(members, settings)


class Model:
    """Safe to share between threads: their requests then run in the same batches."""

    def __init__(self, members: Sequence[Checkpoint], runtime: Runtime) -> None:
        self.checkpoint, self.runtime = members[0], runtime
        backend = open_backend(runtime.device, runtime.precision, runtime.threads)
        self.precision = backend.precision
        lm = read_checkpoint(runtime.lm, runtime, beside=self.checkpoint) if runtime.lm else None
        self._shortlists = wiring.read_shortlists(self.checkpoint, runtime)
        self.engine = wiring.build_engine(members, lm, backend, runtime, self._shortlists.values())
        self._finalizer = weakref.finalize(self, self.engine.close)
        languages = {name: value for name in ("source", "target") if (value := getattr(runtime, name))}
        generation = declared.check(self.checkpoint.generation)
        self._defaults = {
            "generate": generation,
            "translate": translate.defaults(generation) | languages,
            "score": languages,
        }
        if self.checkpoint.description.decoder:
            request = Request([0], factors=["<unk>"] * len(self.checkpoint.source_factors))
            brief = Options(max_length=1, max_length_ratio=0, **request.options)
            self.engine.warm_up(self.planner.job(self.planner.source(request, self.checkpoint.plain, brief), brief))
        else:
            self.engine.warm_up(PassJob(lambda scorer, _: scorer.passes.warm_up(), None, 1))

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.checkpoint, self._shortlists)

    @cached_property
    def _direction(self) -> Callable[[str | None, str | None], translate.Direction]:
        return lru_cache(maxsize=256)(partial(translate.Direction, self.planner))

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

    def score(self, sources: Any, targets: Any = None, **options: Any) -> Any:
        """The total log-probability of each target after its source. A language model may be given texts alone."""
        alone = isinstance(sources, str | Request)
        sources, targets = ([sources], [targets]) if alone else (list(sources), targets)
        if targets is None or (alone and targets[0] is None):
            if self.checkpoint.description.encoder:
                raise InputError("score needs a target for each source")
            sources, targets = [Request("", getattr(text, "id", None)) for text in sources], sources
        targets = [targets] if isinstance(targets, str) else list(targets)
        if len(sources) != len(targets):
            raise InputError(f"there are {len(sources)} sources and {len(targets)} targets")
        pairs = [(source, [target]) for source, target in zip(sources, targets, strict=True)]
        results = list(self.run(pairs, self.task("score", options, () if alone else (InputError,))))
        return results[0] if alone else results

    def translate_iter(self, inputs: Iterable[Input | Result], **options: Any) -> Generator[Result, None, None]:
        """`translate` for any iterable, in bounded memory. Closing the generator cancels its work."""
        return self.run(inputs, self.task("translate", options))

    def generate_iter(self, inputs: Iterable[Input | Result], **options: Any) -> Generator[Result, None, None]:
        return self.run(inputs, self.task("generate", options))

    def score_iter(self, pairs: Iterable[Pair | Result], **options: Any) -> Generator[Result, None, None]:
        """For (source, targets) pairs: a result with one hypothesis per target. Each source is encoded once."""
        return self.run(pairs, self.task("score", options))

    def embed(self, inputs: Any, **options: Any) -> Any:
        """The encoder's states, per token or pooled: an `Embedding`, or a list of them."""
        return Embedder(self.checkpoint, self.run, options).all(inputs)

    def embed_iter(self, inputs: Iterable[Input], **options: Any) -> Generator[Embedding, None, None]:
        return Embedder(self.checkpoint, self.run, options).each(inputs)

    def classify(self, inputs: Any, **options: Any) -> Any:
        """The labels of each text or of its tokens: a `Classification`, or a list of them."""
        return Classifier(self.checkpoint, self.run, options).all(inputs)

    def classify_iter(self, inputs: Iterable[Input], **options: Any) -> Generator[Classification, None, None]:
        return Classifier(self.checkpoint, self.run, options).each(inputs)

    def transcribe(self, audio: Any, **options: Any) -> Any:
        """Speech to text with a CTC model, from paths or arrays."""
        from kokanee.tasks.transcribe import transcribe

        return transcribe(self.checkpoint, self.run, audio, **options)

    def options(self, task: str, **options: Any) -> Options:
        """What "translate", "generate" or "score" would use, given these options."""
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
        return self.engine.counters

    def close(self) -> None:
        """Stop the model's threads. Calls that are still running raise `Cancelled`."""
        self._finalizer()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, items: Iterable[Item], steps: Callable[[Item], Steps[T]]) -> Generator[T, None, None]:
        """Run a task on each item, many at once, and give their results in order."""
        if isinstance(items, str):
            raise InputError("expected several inputs, not one string: put it in a list")
        with closing(in_order(self.engine, items, steps)) as tasks:
            for finished in tasks:
                yield finished.result()

    def task(
        self, name: str, options: Mapping[str, Any], recorded: tuple[type[Exception], ...] = (InputError, OptionError)
    ) -> Callable[[Any], Steps[Result]]:
        """The steps of "translate", "generate" or "score" for one input. For use by one thread at a time.

        Errors of the `recorded` kinds become that input's result, unless the call's own options are at fault.
        """
        planner, given, shared = self.planner, declared.check(options), list[Options]()
        translator = translate.Translator(planner, self._direction)

        def steps(item: Any) -> Steps[Result]:
            if isinstance(item, Result):  # a reader's own error record keeps its place
                return item
            item, targets = item if name == "score" else (item, ())
            try:
                request = item if isinstance(item, Request) else Request(item)
                if request.options:
                    chosen = declared.resolve(name, self._defaults[name], declared.merge(given, request.options))
                else:
                    shared[:] = shared or [declared.resolve(name, self._defaults[name], given)]
                    chosen = shared[0]
                if name == "translate":
                    return (yield from translator.translate(request, chosen))
                if name == "score":
                    return (yield from score(planner, self.precision, request, targets, chosen))
                return (yield from generate(planner, planner.source(request, planner.route(chosen), chosen), chosen))
            except recorded as error:
                if isinstance(error, OptionError) and not getattr(item, "options", None):
                    raise
                return Result.failure(error, getattr(item, "id", None))

        return steps

    def _eager(self, name: str, inputs: Any, options: Mapping[str, Any]) -> Result | list[Result]:
        if isinstance(inputs, str | Request) or not isinstance(inputs, Iterable):
            return next(iter(list(self.run([inputs], self.task(name, options, recorded=())))))
        return list(self.run(list(inputs), self.task(name, options, recorded=(InputError,))))
