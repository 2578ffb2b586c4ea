"""Tokens and their ids, built from text."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from kokanee.data.checks import at_least
from kokanee.errors import InputError

PAD, UNKNOWN, START, END = SPECIALS = ("<pad>", "<unk>", "<s>", "</s>")
Text = str | Sequence[str]  # a string is split at white space


def _tokens(text: Text) -> Sequence[str]:
    return text.split() if isinstance(text, str) else text


class Vocabulary:
    def __init__(self, tokens: Iterable[str], unknown: str | None = UNKNOWN) -> None:
        """Tokens that are not listed get the id of `unknown`. If that is not listed either, they are errors."""
        self.tokens = list(tokens)
        self.ids = {token: id for id, token in enumerate(self.tokens)}
        if len(self.ids) < len(self.tokens):
            raise InputError(f"the vocabulary lists {Counter(self.tokens).most_common(1)[0][0]!r} more than once")
        self.unknown = unknown if unknown in self.ids else None

    @classmethod
    def build(
        cls, texts: Iterable[Text], min_count: int = 1, max_size: int | None = None,
        specials: Sequence[str] = SPECIALS, unknown: str | None = UNKNOWN,
    ) -> "Vocabulary":  # fmt: skip
        """The special tokens, then the rest by falling count and by spelling. `max_size` counts them all."""
        at_least(1, min_count=min_count)
        at_least(len(specials), max_size=max_size)
        counts = Counter(token for text in ([texts] if isinstance(texts, str) else texts) for token in _tokens(text))
        kept = sorted(token for token, count in counts.items() if count >= min_count and token not in specials)
        return cls([*specials, *sorted(kept, key=counts.__getitem__, reverse=True)][:max_size], unknown)

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, token: str) -> bool:
        return token in self.ids

    def __getitem__(self, token: str) -> int:
        if token in self.ids:
            return self.ids[token]
        if self.unknown is None:
            raise InputError(f"{token!r} is not in the vocabulary, which has no unknown token")
        return self.ids[self.unknown]

    def encode(self, text: Text) -> list[int]:
        return [self[token] for token in _tokens(text)]

    def decode(self, ids: Iterable[int], skip: Sequence[str] = (PAD, START, END)) -> list[str]:
        return [token for id in ids if (token := self.tokens[id]) not in skip]

    def remap(self, other: "Vocabulary") -> np.ndarray:
        """A table that turns ids of this vocabulary into the other's: `table[ids]`."""
        return np.array(other.encode(self.tokens), np.int64)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(json.dumps({"itos": self.tokens, "stoi": self.ids, "unknown": self.unknown}), "utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Vocabulary":
        try:
            saved = json.loads(Path(path).read_bytes())
            return cls(saved["itos"], saved.get("unknown", UNKNOWN))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a saved vocabulary: {error}") from None
