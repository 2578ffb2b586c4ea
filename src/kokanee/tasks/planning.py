"""From an input and its options to a job for the engine."""

import math
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from kokanee.checkpoints.checkpoint import Checkpoint
from kokanee.engine.job import Job
from kokanee.errors import InputError, OptionError
from kokanee.options import MAX_TOKENS, Options
from kokanee.plugins import Rule
from kokanee.search.plan import Plan, Vocabulary
from kokanee.search.state import NONE
from kokanee.search.terms import RequiredTerm, RequiredTerms
from kokanee.tasks.phrases import PhraseCompiler, Verbatim
from kokanee.text import words
from kokanee.text.codec import Codec, Span
from kokanee.text.languages import Route
from kokanee.values import Term

MAX_BEAM_TOKENS = 1 << 19  # beam times output length: about 6 GB of cache for a small model


@dataclass
class Source:
    """One sequence for the encoder."""

    codec: Codec
    text: str  # without the route's prompt; empty if the caller gave token ids
    tokens: list[int]
    content: range  # the tokens of `text`, without prompt, tags or end token
    route: Route = Route()
    id: Any = None
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def spans(self) -> list[Span]:
        """The characters of each token in `content`."""
        return self.codec.spans(self.text, self.tokens[self.content.start : self.content.stop])

    def tokens_of(self, start: int, end: int) -> tuple[int, int]:
        """The tokens that hold these characters; (0, 0) if none."""
        inside = [n for n, (first, last) in enumerate(self.spans) if first < end and last > start]
        return (self.content.start + inside[0], self.content.start + inside[-1] + 1) if inside else (0, 0)


class _CallbackRule(Rule):
    def __init__(self, options: Options, request_id: Any) -> None:
        self._callback, self._id = options.allowed_tokens, request_id

    def allowed(self, state: Any) -> Any:
        return self._callback(self._id, list(state)) if self._callback else None


class Planner:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.phrases = checkpoint, PhraseCompiler(checkpoint)
        description = checkpoint.description
        banned = np.array([self.phrases.token("bad_words_ids", r[0]) for r in checkpoint.banned if len(r) == 1], "i4")
        end, unknown = self.phrases.token("end token", checkpoint.end_token), checkpoint.target.unknown
        size = description.target_vocabulary
        self.vocabulary = Vocabulary(size, end, unknown if unknown < size else NONE, banned)
        self.longest_source = description.encoder.positions or MAX_TOKENS
        self._longest_output = description.decoder.positions or MAX_TOKENS
        self._prompts: dict[str, list[int]] = {}

    def source(self, given: str | Sequence[int], route: Route, id: Any = None, truncate: bool = False) -> Source:
        """Token ids are taken as they are, with nothing added."""
        codec, size, limit = self.checkpoint.source, self.checkpoint.description.source_vocabulary, self.longest_source
        if isinstance(given, str):
            if route.prompt not in self._prompts:
                self._prompts[route.prompt] = codec.encode(route.prompt.rstrip())
            before, after = [*route.before, *self._prompts[route.prompt]], list(route.after)
            if not given.isascii() and re.search("[\ud800-\udfff]", given):
                raise InputError("the text holds half of a surrogate pair")
            if len(given) > 100 * limit and not truncate:  # no need to tokenize it
                raise InputError(
                    f"the input has {len(given)} characters and the model takes {limit} tokens: shorten it, or use truncate"
                )
            text, content = given, codec.encode(" " + given if route.prompt else given)
        else:
            text, before, content = "", [], list(given)
            after = [content.pop()] if content and content[-1] in route.after else []
        warnings, length = [], len(before) + len(content) + len(after)
        if length > limit:
            if not truncate:
                raise InputError(
                    f"the input has {length} tokens and the model takes {limit}: shorten it, or use truncate"
                )
            warnings.append(f"the input was cut from {length} tokens to {limit}")
            content = content[: limit - len(before) - len(after)]
        tokens = before + content + after
        if not tokens:
            raise InputError("the input has no tokens")
        if not 0 <= min(tokens) <= max(tokens) < size:
            raise InputError(
                f"the input has token {max(tokens, key=lambda t: not 0 <= t < size)}, but ids run from 0 to {size - 1}"
            )
        return Source(codec, text, tokens, range(len(before), len(before) + len(content)), route, id, warnings)

    def prefix(self, options: Options) -> tuple[int, ...]:
        if isinstance(options.prefix, str):
            return self.phrases.opening(options.prefix) if options.prefix else ()
        return tuple(self.phrases.token("prefix", token) for token in options.prefix)

    def verbatim(self, options: Options) -> list[Verbatim]:
        """Where output tokens stand for the user's own text."""
        found = []
        if options.prefix and isinstance(options.prefix, str):
            found += self.phrases.verbatim(options.prefix, [self.prefix(options)])
        for form in (form for term in options.require for form in term.forms) if options.match == "words" else ():
            found += self.phrases.verbatim(form, self.phrases.forms(form, by_words=True))
        return found

    def terms(self, source: Source, options: Options, anchored: bool = False, in_place: bool = False) -> RequiredTerms:
        """`anchored` terms are forced only where the model attends to their source words."""
        by_words = options.match == "words"
        terms = [
            RequiredTerm(
                [tokens for form in term.forms for tokens in self.phrases.forms(form, by_words)],
                _source_span(source, term) if anchored else (0, 0),
            )
            for term in (dict.fromkeys(options.require) if by_words and not options.ordered else options.require)
        ]
        return RequiredTerms(terms, by_words, self.vocabulary.unknown, in_place)

    def job(self, source: Source, options: Options, terms: RequiredTerms | None = None) -> Job:
        by_words, route = options.match == "words", source.route
        start = self._token("start_token", options.start_token, route.start_token, self.checkpoint.start_token)
        first = self._token("first_token", route.first_token, options.first_token, NONE)
        prefix, allowed = self.prefix(options), options.allowed and self.phrases.allowed(options.allowed).outputs
        least, most = self._lengths(
            source, options, int(first != NONE), len(prefix), terms, allowed.longest if allowed else 0
        )
        last = (
            self.vocabulary.end if options.match_source_length else self._token("last_token", options.last_token, NONE)
        )
        plan = Plan(
            options, self.vocabulary, start, most, least, source.content, first, last, prefix, terms,
            avoid=self.phrases.avoid(options.avoid, options.require, by_words),
            allowed=allowed or None,
            spelling=self.phrases.spelling if by_words and (terms or options.avoid) else None,
            rules=(*options.rules, _CallbackRule(options, source.id)) if options.allowed_tokens else options.rules,
            seed=_seed(options, source) if options.samples else 0,
            request_id=source.id,
        )  # fmt: skip
        return Job(source.tokens, plan)

    def _token(self, option: str, *choices: int | str | None) -> int:
        token = next(choice for choice in choices if choice is not None)
        return NONE if token == NONE else self.phrases.token(option, token)

    def _lengths(
        self,
        source: Source,
        options: Options,
        forced: int,
        prefix: int,
        terms: RequiredTerms | None,
        longest_allowed: int,
    ) -> tuple[int, int]:
        """A limit that the caller set is kept to; a default one makes room for whatever is demanded."""
        count, required = len(source.content), terms.fewest_tokens if terms else 0
        least = math.floor(options.min_length + options.min_length_ratio * count)
        most = max(1, math.floor(options.max_length + options.max_length_ratio * count))
        if options.match_source_length:
            least, most = count + forced, count + forced + 1
        elif not options.limit_given:
            most = max(most + required, 2 * (prefix + required), longest_allowed + forced, least + 1)
        most = min(most, self._longest_output)
        for option, needed in ("prefix", prefix), ("require", required):
            if needed and forced + needed >= most:
                raise OptionError(
                    f"{option} needs {forced + needed + 1} tokens with the end token, but the limit is {most}: "
                    f"raise max_length to {forced + needed + 1} or more, or shorten it"
                )
        if options.width * most > MAX_BEAM_TOKENS:
            raise OptionError(
                f"beam or samples times max_length is {options.width * most}: keep it to {MAX_BEAM_TOKENS}"
            )
        return least, most


def _source_span(source: Source, term: Term) -> tuple[int, int]:
    if term.source is None:
        return 0, 0
    phrase, text = words.lower(term.source), words.lower(source.text)
    start = next(words.occurrences(phrase, text), (text.find(phrase),))[0]
    return source.tokens_of(start, start + len(phrase)) if start >= 0 else (0, 0)


def _seed(options: Options, source: Source) -> int:
    """Mixed with the source, or all inputs of a call would make the same lucky and unlucky draws."""
    seed = secrets.randbits(64) if options.seed is None else options.seed
    return xxhash.xxh3_64_intdigest(np.array(source.tokens, "<i4").tobytes(), seed)
