"""The interface of language models, and how the compiled search gets their scores."""

from collections.abc import Container, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from kokanee.search.ctc.arcs import empty_arcs, unpack

QUESTIONS = 2048  # in one batch
REMEMBERED = 1 << 16  # answers, and so states, that one search holds


@runtime_checkable
class LanguageModel(Protocol):
    """Scores are logs of probabilities, so never above 0. A state is any object, and is never changed."""

    def start(self) -> Any:
        """The state at the start of a sentence."""

    def score(self, states: Sequence[Any], words: Sequence[str]) -> tuple[Sequence[Any], Sequence[float]]:
        """For each state and its word: the state after the word, and the word's score."""

    def finish(self, states: Sequence[Any]) -> Sequence[float]:
        """The score of the sentence ending in each state."""


def in_case_of(lm: LanguageModel | None, words: Sequence[str]) -> list[str]:
    """The words in the letter case in which the model knows most of them, if it can say what it knows."""
    if not isinstance(lm, Container):
        return list(words)
    sample = words[:: len(words) // 1000 + 1]
    case = max((str, str.lower, str.upper), key=lambda case: sum(case(word) in lm for word in sample))
    return [word if word in lm else case(word) for word in words]


class Answers:
    """What a language model in Python has told one search. The search knows a state by its place in `states`."""

    def __init__(self, lm: LanguageModel, words: Sequence[str]) -> None:
        self._lm, self._words = lm, words
        self.states, self.questions = [lm.start()], np.zeros(QUESTIONS, np.int32)
        self._room, self._cleared_at = REMEMBERED, -1
        self.arcs = empty_arcs(self._room + QUESTIONS)

    def answer(self, count: int, hypotheses: np.ndarray, frame: int) -> None:
        if len(self.states) > self._room:
            self._forget(hypotheses, frame)
            return
        slots = self.questions[:count]
        states, words = (numbers.tolist() for numbers in unpack(self.arcs["key"][slots]))
        after, scores = self._lm.score([self.states[state] for state in states], [self._words[word] for word in words])
        self.arcs["score"][slots], self.arcs["state"][slots] = scores, len(self.states) + np.arange(count)
        self.states += after

    def _forget(self, hypotheses: np.ndarray, frame: int) -> None:
        """Keep only the live states. The search then asks its questions again."""
        if frame == self._cleared_at:  # one frame alone needs more room
            self._room *= 2
        live, hypotheses["lm_state"] = np.unique(hypotheses["lm_state"], return_inverse=True)
        self.states, self._cleared_at = [self.states[state] for state in live], frame
        self.arcs = empty_arcs(self._room + QUESTIONS)
