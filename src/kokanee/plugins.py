"""Base classes for rules and searches written in Python. Only the requests that use them pay for them."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Rule:
    """An automaton that runs beside each hypothesis. States are shared, so never change one in place."""

    def start(self, request_id: Any) -> Any:
        """The state before any token."""
        return ()

    def advance(self, state: Any, token: int) -> Any:
        """The state after one more token. By default, the tokens so far."""
        return (*state, token)

    def allowed(self, state: Any) -> Iterable[int] | None:
        """The only tokens that may come next, or None for any."""
        return None

    def banned(self, state: Any) -> Iterable[int]:
        """Tokens that may not come next."""
        return ()


class Candidate(NamedTuple):
    """One way to continue a hypothesis."""

    row: int  # the hypothesis's place in the beam
    tokens: tuple[int, ...]  # the hypothesis, then the new token
    token_score: float  # the new token's log-probability
    total: float  # the sum over `tokens`


class Search:
    """Replaces the ranking of beam search. Rules, length limits, scoring and the stop rule still apply."""

    def choose(self, request_id: Any, candidates: list[Candidate]) -> Iterable[Candidate]:
        """The candidates to keep, most wanted first. They come sorted by `total`, best first."""
        raise NotImplementedError
