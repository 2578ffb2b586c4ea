"""What each token looks like to a reader, so that rules can work on words whatever the pieces."""

import codecs
import re
from collections.abc import Callable, Sequence

import numpy as np

from kokanee.backends.base import BREAKS, JOINS

ENDS_WORD = 4  # a further token class: its last character is a word character

# A spelling is case-folded UTF-8, each run of characters led by a byte that gives its kind.
BOUNDARY, WORD, OTHER, SPACE = 0, 1, 2, 32
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Spelling:
    def __init__(self, pieces: Sequence[bytes], end: int, mark_words: Callable[[str, str], str]) -> None:
        """`pieces` is each token's text; `mark_words(template, text)` rewrites each word, as re.sub does."""
        self._mark_words = mark_words
        spelled = self._spell_all(pieces)
        spelled[end] = bytes([OTHER])
        self.starts = np.cumsum([0, *map(len, spelled)], dtype=np.int32)
        self.bytes = np.frombuffer(b"".join(spelled), np.uint8)
        opening = {bytes([WORD]): JOINS, bytes([OTHER]): BREAKS}
        self.classes = np.array(
            [opening.get(text[:1], 0) | ENDS_WORD * (text.rfind(WORD) > text.rfind(OTHER)) for text in spelled],
            np.uint8,
        )

    def patterns(self, phrases: Sequence[str]) -> list[bytes]:
        """The bytes that a hypothesis spells, boundaries included, where it holds each phrase as whole words."""
        return [part.encode() for part in self._fold(phrases, chr(BOUNDARY) + r"\g<0>" + chr(BOUNDARY))]

    def _fold(self, texts: Sequence[str], template: str) -> list[str]:
        # One pass over all the texts; \3 separates them.
        joined = "\3".join(re.sub("[\0-\3]", "\4", text) if not text.isprintable() else text for text in texts)
        return self._mark_words(template, re.sub(r"\s+", " ", joined.lower())).split("\3")

    def _spell_all(self, pieces: Sequence[bytes]) -> list[bytes]:
        heads, texts, fillers = [], [], []
        for piece in pieces:  # byte-level tokens can start or end inside a character
            rest = piece.lstrip(_CONTINUATION_BYTES)
            used = codecs.utf_8_decode(rest, "replace", False)[1]
            missing = 0 if used == len(rest) else 2 + (rest[used] >= 0xE0) + (rest[used] >= 0xF0) - len(rest[used:])
            heads.append(piece[: len(piece) - len(rest)])
            texts.append((rest + b"\xa0" * missing).decode(errors="replace"))  # a neighbour stands in for its kind
            fillers.append(missing)
        spelled = []
        for head, text, missing in zip(heads, self._fold(texts, "\1\\g<0>\2"), fillers, strict=True):
            body = (text if text[:1] in "\1" else "\2" + text).removesuffix("\2").encode()
            spelled.append(head + body[: len(body) - missing])
        return spelled
