"""A codec over a plain list of tokens, as fairseq and Sockeye models have."""

import html
from collections.abc import Mapping, Sequence
from functools import cached_property

from kokanee.text import processing
from kokanee.text.codec import Codec, Span
from kokanee.text.processing import Step


class DictionaryCodec(Codec):
    """Text is split at spaces after `before`, and joined with spaces before `after`."""

    def __init__(self, tokens: Sequence[str], before: Step = str, after: Step = str) -> None:
        self._tokens, self._before, self._after = tokens, before, after
        self._ids = {token: id for id, token in enumerate(tokens)}
        self.size, self.unknown = len(tokens), self._ids.get("<unk>", -1)
        self.special = frozenset(self._ids[token] for token in ("<s>", "<pad>", "</s>", "<unk>") if token in self._ids)

    @classmethod
    def for_side(
        cls,
        tokens: Sequence[str],
        preprocess: Sequence[str | Step],
        postprocess: Sequence[str | Step],
        language: str | None,
    ) -> "DictionaryCodec":
        before = [processing.preprocessor(step, language) for step in preprocess]
        after = [processing.postprocessor(step, language) for step in postprocess or processing.undoing(preprocess)]
        return cls(tokens, processing.chain(before), processing.chain(after))

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(token, self.unknown) for token in self._before(text).split()]

    def encode_attached(self, text: str) -> None:
        return None

    def decode(self, ids: Sequence[int]) -> str:
        return self.decode_with(ids, {})

    def decode_with(self, ids: Sequence[int], replacements: Mapping[Span, str]) -> str:
        tokens = ["" if id in self.special else self.token(id) for id in ids]
        for (start, end), text in replacements.items():
            tokens[start:end] = ["▁" * tokens[start].startswith("▁") + text] + [""] * (end - start - 1)
        return self._after(" ".join(filter(None, tokens)))

    def token(self, id: int) -> str:
        return self._tokens[id] if id < self.size else ""

    def token_id(self, token: str) -> int | None:
        return self._ids.get(token)

    @cached_property
    def _marks_spaces(self) -> bool:
        return any(token.startswith("▁") for token in self._tokens[:2000])

    def spell(self, token: str) -> bytes:
        if self._marks_spaces:
            return super().spell(token)
        return html.unescape(token[:-2] if token.endswith("@@") else token.replace("@-@", "-") + " ").encode()

    def piece(self, id: int) -> bytes:
        return super().piece(id) + b" " * (id == self.unknown and not self._marks_spaces)
