"""What `embed` and `classify` share: reading inputs for one pass of the encoder, and keeping each in its place."""

from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from kokanee import options as declared
from kokanee.checkpoints.checkpoint import Checkpoint
from kokanee.errors import InputError, ModelError, OptionError
from kokanee.options import Options, Request
from kokanee.results import Result
from kokanee.tasks.driver import Steps
from kokanee.tasks.encoding_options import READING, EncodingOptions, declared_for
from kokanee.tasks.sources import Reader, Source

Run = Callable[[Iterable[Any], Callable[[Any], Steps[Any]]], Generator[Any, None, None]]  # Model.run


@dataclass(kw_only=True)
class Encoded:
    id: Any = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None  # why this input has no output


T = TypeVar("T", bound=Encoded)


class EncoderTask(Generic[T]):
    """One call's options, checked at once, and the steps for each of its inputs."""

    name: str
    outcome: Callable[..., T]

    def __init__(self, checkpoint: Checkpoint, run: Run, options: Mapping[str, Any]) -> None:
        encoder = checkpoint.description.encoder
        if encoder is None or encoder.features:
            raise ModelError(f"this model has no text encoder, so it cannot {self.name}")
        self.checkpoint, self.layers = checkpoint, encoder.layers
        self._run, self._reader, self._known = run, Reader(checkpoint), declared_for(self.name)
        given = declared.check(options, self._known)
        self._reading = Options(**{name: given.pop(name) for name in READING if name in given})
        self._reader.route(self._reading)
        self.options = EncodingOptions(**given)
        if self.options.pairs and "pair_separator" not in checkpoint.details:
            raise OptionError("pairs is only for models of the BERT family")

    def encode(self, source: Source) -> Steps[T]:
        raise NotImplementedError

    def each(self, inputs: Iterable[Any]) -> Generator[T, None, None]:
        """A result per input, in order and in bounded memory. A bad input gives a result with `error`."""
        return self._run(inputs, self._steps)

    def all(self, inputs: Any) -> Any:
        """A list for a list. One string or request gives one result, and raises its error."""
        if not isinstance(inputs, str | Request) and isinstance(inputs, Iterable):
            return list(self.each(list(inputs)))
        (result,) = self.each([inputs])
        if result.error:
            raise InputError(result.error)
        return result

    def _steps(self, item: Any) -> Steps[T]:
        try:
            if isinstance(item, Result):  # a reader's own error record
                raise InputError(item.error)
            source = self._read(item if isinstance(item, Request) else Request(item))
        except (InputError, OptionError) as error:
            return self.outcome(id=getattr(item, "id", None), warnings=[str(error)], error=str(error))
        result = yield from self.encode(source)
        result.id, result.warnings = source.id, source.warnings
        return result

    def _read(self, request: Request) -> Source:
        for name in request.options.keys() - (self._known.keys() & set(READING)):
            raise OptionError(f"{name} is not an option of a request to {self.name}")
        options = replace(self._reading, **request.options) if request.options else self._reading
        route, details = self._reader.route(options), self.checkpoint.details
        if self.options.pairs:
            if not isinstance(request.text, str) or request.text.count("\t") != 1:
                raise InputError("a pair is two texts with one tab between them")
            first, second = (self._reader.source(Request(text), route, options) for text in request.text.split("\t"))
            head = [*first.tokens[: first.content.stop], *details["pair_separator"]]
            source = self._reader.source(
                Request(head + second.tokens[second.content.start :], request.id), route, options
            )
            source.warnings = source.warnings[:1] + first.warnings + second.warnings
            boundary = len(head)
        else:
            source = self._reader.source(request, route, options)
            boundary = len(source.tokens)
        if "second_type" in details and self.checkpoint.description.source_factors:
            types = [0] * boundary + [details["second_type"]] * (len(source.tokens) - boundary)
            source.factors = [types[: len(source.tokens)]]
        return source
