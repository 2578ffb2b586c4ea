"""The shape of a Transformer, with nothing of the toolkit that trained it."""

from dataclasses import dataclass

from kokanee.backends.base import Activation, Heads


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder. docs/architecture.md lists the weights that go with each field."""

    layers: int
    heads: Heads
    activation: Activation
    gated: bool = False  # the activation multiplies a second projection
    norm_first: bool = False  # norms come before each block, not after its residual
    centred_norm: bool = True  # layer norm; otherwise RMS norm
    norm_epsilon: float = 1e-5
    embedding_scale: float = 1.0
    embedding_norm: bool = False
    final_norm: bool = False
    positions: int | None = None  # rows of the position table; None: a bias by distance instead


@dataclass(frozen=True)
class Description:
    encoder: Stack
    decoder: Stack
    source_vocabulary: int
    target_vocabulary: int
    shared_embedding: bool
    alignment_heads: tuple[tuple[int, int], ...]  # (layer, head) pairs whose mean attention aligns words


def late_heads(decoder: Stack) -> tuple[tuple[int, int], ...]:
    """Every head of the two layers before the last, which align best in T5 and Flan-T5."""
    layers = range(max(decoder.layers - 3, 0), max(decoder.layers - 1, 1))
    return tuple((layer, head) for layer in layers for head in range(decoder.heads.number))
