"""Guess the language of a text."""

import threading
from collections.abc import Collection
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier
from typing_extensions import TypedDict

SAMPLE_CHARACTERS = 2000
# Odds in favour of a language that is served. A word or two say little, and would else often be taken for a rare one.
SERVED_ODDS = 20

_loading = threading.Lock()


class Guess(TypedDict):
    language: str
    confidence: float  # from 0 to 100


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def guesses(text: str, served: Collection[str]) -> list[Guess]:
    """The likeliest language, then up to two more that have at least one chance in a hundred."""
    with _loading:
        identifier = _identifier()
    favoured = {code.partition("-")[0] for code in served}
    ranked = identifier.rank(text[:SAMPLE_CHARACTERS])
    weights = {code: share * (SERVED_ODDS if code in favoured else 1) for code, share in ranked}
    total = sum(weights.values())
    best, *others = (
        Guess(language=code, confidence=round(100 * weights[code] / total, 1))
        for code in sorted(weights, key=weights.__getitem__, reverse=True)[:3]
    )
    return [best, *(guess for guess in others if guess["confidence"] >= 1)]
