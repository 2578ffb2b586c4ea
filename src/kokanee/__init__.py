"""Kokanee runs trained sequence-to-sequence models: it translates, summarises, scores and transcribes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kokanee.errors import Cancelled, InputError, KokaneeError, ModelError, OptionError
from kokanee.options import Request
from kokanee.plugins import Candidate, Rule, Search
from kokanee.results import Hypothesis, Piece, Result
from kokanee.values import Glossary, Phrases, Term

if TYPE_CHECKING:
    from kokanee.api import Model, load

__version__ = "0.1.0"

# These bring in NumPy and Numba, which `kokanee --help` should not wait for.
_ON_DEMAND = {"load": "api", "Model": "api"}

__all__ = [
    "Cancelled", "Candidate", "Glossary", "Hypothesis", "InputError", "KokaneeError", "Model", "ModelError",
    "OptionError",
    "Phrases", "Piece", "Request", "Result", "Rule", "Search", "Term", "load",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'kokanee' has no attribute {name!r}")
    return getattr(import_module(f"kokanee.{_ON_DEMAND[name]}"), name)
