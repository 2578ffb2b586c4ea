"""For models that Kokanee has no loader for: build one from a description and weights, and pass it to `load`."""

from collections.abc import Mapping
from typing import Any

from kokanee.backends.base import DistanceBias, Heads, Linear, Norm, Table, Weight
from kokanee.checkpoints.checkpoint import Checkpoint
from kokanee.checkpoints.huggingface import Folder
from kokanee.checkpoints.tensors import Tensors
from kokanee.models.description import Description, Stack
from kokanee.text.codec import Codec
from kokanee.text.dictionary import DictionaryCodec
from kokanee.text.languages import Languages, Route

__all__ = [
    "Checkpoint", "Codec", "Description", "DictionaryCodec", "DistanceBias", "Folder", "Heads", "Languages", "Linear",
    "Norm", "Route", "Stack", "Table", "Tensors", "from_memory",
]  # fmt: skip


def from_memory(
    description: Description, weights: Mapping[str, Weight], source: Codec, target: Codec | None = None,
    *, start_token: int, end_token: int, **more: Any,
) -> Checkpoint:  # fmt: skip
    """Sources get the end token, and a language model's prompts the start token. `more` are fields of `Checkpoint`."""
    plain = Route(after=(end_token,)) if description.encoder else Route(before=(start_token,))
    languages = Languages(None, None, lambda *_: plain)
    return Checkpoint(
        description, weights.items, source, target or source, start_token, end_token, plain, languages, **more
    )
