"""The layers of fairseq's Transformer, whose tensor names BART and its relatives keep."""

import numpy as np

from kokanee.checkpoints.checkpoint import NamedWeights
from kokanee.checkpoints.tensors import Tensors
from kokanee.models.description import Stack


def sinusoids(positions: int, width: int, first: int = 0, as_fairseq: bool = False) -> np.ndarray:
    """All the sines, then all the cosines. fairseq's slowest frequency is exactly 1 / 10000."""
    half = width // 2 if as_fairseq else (width + 1) // 2
    exponents = np.arange(half) / (half - 1 if as_fairseq else width / 2)
    angles = np.arange(first, first + positions)[:, None] * 10000.0**-exponents
    table = np.concatenate([np.sin(angles), np.cos(angles), np.zeros((positions, 1))], axis=1)
    return table[:, :width].astype(np.float32)


def stack_weights(tensors: Tensors, side: str, stack: Stack) -> NamedWeights:
    """Everything but the embeddings."""
    if stack.embedding_norm:
        yield f"{side}.embedding_norm", tensors.norm(f"{side}.layernorm_embedding")
    if stack.final_norm:
        yield f"{side}.final_norm", tensors.norm(f"{side}.layer_norm")
    for layer in range(stack.layers):
        ours, theirs = f"{side}.{layer}", f"{side}.layers.{layer}"
        attentions = {"self": ("self_attn", ["qkv"])}
        if f"{theirs}.encoder_attn.out_proj.weight" in tensors:
            attentions["source"] = "encoder_attn", ["q", "kv"]
        for block, (module, groups) in attentions.items():
            for group in groups:
                yield f"{ours}.{block}.{group}", tensors.linear(*(f"{theirs}.{module}.{part}_proj" for part in group))
            yield f"{ours}.{block}.out", tensors.linear(f"{theirs}.{module}.out_proj")
            yield f"{ours}.{block}.norm", tensors.norm(f"{theirs}.{module}_layer_norm")
        yield f"{ours}.feed.in", tensors.linear(f"{theirs}.fc1")
        yield f"{ours}.feed.out", tensors.linear(f"{theirs}.fc2")
        yield f"{ours}.feed.norm", tensors.norm(f"{theirs}.final_layer_norm")
