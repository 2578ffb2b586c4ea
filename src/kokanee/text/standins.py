"""Replace protected spans by short names that models copy well, and put them back afterwards."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from kokanee.text.codec import Span
from kokanee.text.words import is_word_character, occurrences


class Stretch(NamedTuple):
    """Part of a translation, at `place` in the model's output."""

    place: Span
    original: Span | None  # set for a stand-in: the source characters that take its place


class Masked:
    def __init__(self, original: str, protected: Sequence[Span]) -> None:
        self.original = original
        taken = set(re.findall(r"X\d+", original.upper())) if protected else set()
        names = (name for number in count(1) if (name := f"X{number}") not in taken)
        self.standins = dict(zip(names, protected, strict=False))
        self.text, cursor = "", 0
        self._shifts = [(0, 0)]  # (place in text, place in original) after each stand-in's start and end
        self._spaced: dict[str, tuple[bool, bool]] = {}  # sides on which a space was added, to be taken out again
        for name, (start, end) in self.standins.items():
            self.text += original[cursor:start]
            before, after = is_word_character(self.text[-1:]), is_word_character(original[end : end + 1])
            self._spaced[name] = before, after
            self.text += " " * before
            self._shifts.append((len(self.text), start))
            self.text += name + " " * after
            self._shifts.append((len(self.text), end))
            cursor = end
        self.text += original[cursor:]

    def place_in_original(self, place: int) -> int:
        index = max(n for n, (here, _) in enumerate(self._shifts) if here <= place)
        here, there = self._shifts[index]
        return there if index % 2 else there + place - here

    def places(self, output: str) -> dict[str, list[Span]]:
        return {name: list(occurrences(name, output)) for name in self.standins}

    def stretches(self, output: str) -> Iterator[Stretch]:
        """The output in order. A stand-in that is repeated counts once; one that is missing goes at the end."""
        places, cursor = self.places(output), 0
        found = sorted((span, name, n) for name, spans in places.items() for n, span in enumerate(spans))
        for (start, end), name, repeat in found:
            before, after = self._spaced[name]
            before = repeat > 0 or (before and is_word_character(output[start - 2 : start - 1]))
            yield Stretch((cursor, start - (before and output[cursor:start].endswith(" "))), None)
            if not repeat:
                yield Stretch((start, end), self.standins[name])
            after = after and not repeat and is_word_character(output[end + 1 : end + 2])
            cursor = end + (after and output[end] == " ")
        yield Stretch((cursor, len(output)), None)
        for name in (name for name, spans in places.items() if not spans):
            yield Stretch((len(output), len(output)), self.standins[name])

    def restore_names(self, message: str) -> str:
        """A message about stand-ins, in the user's own terms."""
        for name, (start, end) in self.standins.items():
            message = message.replace(repr(name), repr(self.original[start : min(end, start + 40)]))
        return message

    def restore(self, output: str) -> str:
        if not self.standins:
            return output
        return "".join(
            " " * (place[0] == place[1] > 0) + self.original[slice(*original)] if original else output[slice(*place)]
            for place, original in self.stretches(output)
        )
