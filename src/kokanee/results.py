"""What a call gives back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass
class Hypothesis:
    text: str
    tokens: list[int]  # with the end token, without the start token
    score: float  # natural log, normalised for length as the search ranked it
    token_scores: list[float]  # one log-probability per token
    # Per token: the source token that it attended to most (hard), or its weight on each (soft).
    alignment: list[int] | list[list[float]] | None = None
    factors: list[list[str]] | None = None  # of a model with target factors: [factor][word]
    factor_scores: list[float] | None = None  # the total log-probability of each factor


class BeamEntry(NamedTuple):
    token: int
    parent: int  # index in the step before
    total: float  # log-probability of the hypothesis up to here
    finished: bool


@dataclass
class Result:
    text: str
    score: float
    hypotheses: list[Hypothesis]  # best first
    warnings: list[str] = field(default_factory=list)
    id: Any = None
    error: str | None = None  # why this input has no output
    source_tokens: list[int] = field(default_factory=list)  # what alignments index
    beam_record: list[list[BeamEntry]] | None = None  # [step][entry]

    @classmethod
    def failure(cls, error: Exception, id: Any = None) -> "Result":
        return cls("", float("-inf"), [], [str(error)], id, str(error))


class Piece(NamedTuple):
    """New text from a running request."""

    id: Any
    sample: int
    text: str


@dataclass
class Counters:
    """Work done by a model since it was loaded."""

    sequences: int = 0  # searches run to their end
    tokens: int = 0  # in their best hypotheses
    steps: int = 0  # decoder passes
    rows: int = 0  # hypotheses expanded, summed over those passes
