"""What decoding gives back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kokanee.results import Hypothesis, Result


class Word(NamedTuple):
    text: str
    start: float  # seconds, or frames if their length is not known
    end: float


@dataclass
class Reading(Hypothesis):
    """Its `tokens` are the units written, and `token_scores` their emissions in the frames where they start."""

    frames: list[int] = field(default_factory=list)  # where each unit starts
    words: list[Word] = field(default_factory=list)


@dataclass
class Transcript(Result):
    words: list[Word] = field(default_factory=list)  # of the best hypothesis
    emissions: Any = field(default=None, repr=False, compare=False)  # on request: [frames, units], natural logs
    features: Any = field(default=None, repr=False, compare=False)  # on request: [frames, width]
