"""Words with their spellings in units, and the trie that the search walks."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kokanee.errors import InputError, OptionError
from kokanee.search.ctc.files import numbered_lines
from kokanee.search.ctc.layout import ENDING, NODE, ROOT
from kokanee.search.ctc.units import Units

log = logging.getLogger("kokanee")
Spelling = tuple[int, ...]
UNKNOWN_WORD = "<unk>"


class Lexicon:
    """Word 0 stands for every unknown word."""

    def __init__(self, units: Units) -> None:
        self._units = units
        self.words = {UNKNOWN_WORD: 0}
        self.entries: dict[tuple[Spelling, int], None] = {}  # (spelling, word), without repeats
        self.boosted: set[int] = set()
        self.spelled_by_letter = False  # whether its words came with no spellings

    def _add(self, word: str, labels: Sequence[str]) -> str | None:
        """With no labels, the word is spelled by its letters and silence. Returns a label that is no unit."""
        units = self._units
        spelling = tuple(map(units.find, labels or word))
        if -1 in spelling:
            return (labels or word)[spelling.index(-1)]
        if not labels and units.silence >= 0:
            spelling += (units.silence,)
        self.entries[spelling, self.words.setdefault(word, len(self.words))] = None
        return None

    def add_all(self, source: Any, name: str = "the lexicon") -> None:
        """From a file, its lines, or a mapping from words to spellings. Entries with unknown units are left out."""
        faults, by_letter = [], True
        if isinstance(source, str | os.PathLike):
            name = str(source)
        for number, (word, *labels) in _rows(source):
            if word != UNKNOWN_WORD and (unknown := self._add(word, labels)) is not None:
                faults.append(f"line {number}: {word!r} has the unknown unit {unknown!r}")
            by_letter = by_letter and not labels
        if not self.entries:
            raise InputError(f"{name} has no usable words" + (f"; {faults[0]}" if faults else ""))
        if faults:
            log.warning(f"{name}, {faults[0]}; left out {len(faults)} such entr{'y' if len(faults) == 1 else 'ies'}")
        self.spelled_by_letter = by_letter

    def boost(self, phrases: Iterable[str]) -> None:
        wanted = {word.casefold(): word for phrase in phrases for word in phrase.split()}
        listed = {word.casefold() for word in self.words} if wanted else set()
        for word in (word for folded, word in wanted.items() if folded not in listed):
            if (unknown := self._add(word, ())) is not None:
                raise OptionError(f"boost: {word!r} has the letter {unknown!r}, which is not one of the units")
        self.boosted = {number for word, number in self.words.items() if word.casefold() in wanted}

    def trie(
        self, guesses: np.ndarray, lm_weight: float, lm_words: np.ndarray, bonuses: np.ndarray, boost: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """NODEs and ENDINGs, the unknown word's last. `guesses` are each word's LM score at a sentence's start."""
        prefixes = {spelling[:length] for spelling, _ in self.entries for length in range(1, len(spelling) + 1)}
        ordered = sorted(sorted(prefixes | {()}), key=len)  # breadth first, so that siblings are neighbours
        numbers = {prefix: number for number, prefix in enumerate(ordered)}
        parents = np.array([numbers[prefix[:-1]] for prefix in ordered[1:]], np.int64)
        ends, words = np.array(sorted((numbers[s], word) for s, word in self.entries), np.int64).reshape(-1, 2).T

        nodes = np.zeros(len(ordered), NODE)
        nodes["unit"][1:] = [prefix[-1] for prefix in ordered[1:]]
        nodes["children"], nodes["endings"] = (np.bincount(owners, minlength=len(nodes)) for owners in (parents, ends))
        nodes["child"] = 1 + np.cumsum(nodes["children"]) - nodes["children"]
        nodes["ending"] = np.cumsum(nodes["endings"]) - nodes["endings"]

        look_ahead, depths = np.full(len(nodes), -np.inf), np.array([len(prefix) for prefix in ordered])
        np.logaddexp.at(look_ahead, ends, guesses[words])  # words that are spelled alike add up, as in flashlight
        look_ahead[ends] *= lm_weight
        for depth in range(depths[-1], 0, -1):
            level = np.flatnonzero(depths == depth)
            np.maximum.at(look_ahead, parents[level - 1], look_ahead[level])
        for spelling, word in (entry for entry in self.entries if entry[1] in self.boosted):
            for length in range(1, len(spelling)):  # the boost is paid unit by unit, or the word would be pruned first
                node = numbers[spelling[:length]]
                look_ahead[node] = max(look_ahead[node], lm_weight * guesses[word] + boost * length / len(spelling))
        look_ahead[ROOT] = 0
        nodes["look_ahead"] = look_ahead

        endings = np.zeros(len(words) + 1, ENDING)
        endings["word"][:-1] = words
        endings["lm_word"] = lm_words[endings["word"]]
        endings["bonus"] = bonuses[endings["word"]] + boost * np.isin(endings["word"], list(self.boosted))
        return nodes, endings


def _rows(source: Any) -> Iterator[tuple[int, list[str]]]:
    lines: Iterable[tuple[int, Any]]
    if isinstance(source, str | os.PathLike):
        lines = numbered_lines(source)
    elif isinstance(source, Mapping):
        lines = (
            (number, f"{word} {spelling if isinstance(spelling, str) else ' '.join(spelling)}")
            for number, (word, spellings) in enumerate(source.items(), 1)
            for spelling in ([spellings] if isinstance(spellings, str) else spellings)
        )
    else:
        lines = enumerate(source if isinstance(source, Iterable) else [source], 1)
    for number, line in lines:
        if not isinstance(line, str):
            raise OptionError("lexicon must be a file, a list of its lines, or a mapping from words to spellings")
        if row := line.split():
            yield number, row
