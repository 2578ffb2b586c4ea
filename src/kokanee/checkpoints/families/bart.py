"""BART, and the shape that Marian and its other relatives share with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kokanee.backends.base import Heads, Linear, Table
from kokanee.checkpoints.checkpoint import Checkpoint, NamedWeights
from kokanee.checkpoints.huggingface import TIED_EMBEDDINGS, Folder, activation
from kokanee.checkpoints.layers import stack_weights
from kokanee.checkpoints.tensors import Tensors
from kokanee.models.description import Description, Stack, late_heads
from kokanee.text.languages import Route


@dataclass(frozen=True)
class Variant:
    norm_first: bool  # which also adds a final norm
    embedding_norm: bool
    sinusoids: Callable[[int, int], np.ndarray] | None = None  # by positions and width; None: learned


def describe(folder: Folder, variant: Variant) -> tuple[Description, Callable[[Tensors], NamedWeights]]:
    config, width = folder.config, folder.config["d_model"]

    def stack(side: str) -> Stack:
        heads = config[f"{side}_attention_heads"]
        return Stack(
            layers=config[f"{side}_layers"],
            heads=Heads(heads, width // heads, (width // heads) ** -0.5),
            activation=activation(config.get("activation_function", "gelu")),
            norm_first=variant.norm_first,
            embedding_scale=width**0.5 if config.get("scale_embedding") else 1.0,
            embedding_norm=variant.embedding_norm,
            final_norm=variant.norm_first,
            positions=config["max_position_embeddings"],
        )

    if config["model_type"] == "fsmt":
        shared, sizes = False, (config["src_vocab_size"], config["tgt_vocab_size"])
    else:
        shared = config.get("share_encoder_decoder_embeddings", True) and config.get("tie_word_embeddings", True)
        own = None if config.get("share_encoder_decoder_embeddings", True) else config.get("decoder_vocab_size")
        sizes = config["vocab_size"], own or config["vocab_size"]
    description = Description(stack("encoder"), stack("decoder"), *sizes, shared, late_heads(stack("decoder")))
    return description, partial(_weights, description, variant, width)


def _weights(description: Description, variant: Variant, width: int, tensors: Tensors) -> NamedWeights:
    for side, stack in description.stacks().items():
        if side == "encoder" or not description.shared_embedding:
            own = [] if description.shared_embedding else [f"{side}.embed_tokens.weight"]
            embedding = tensors.first(*own, *TIED_EMBEDDINGS, "decoder.output_projection.weight")
            yield f"{side}.embedding", Table(embedding)
        if variant.sinusoids and f"{side}.embed_positions.weight" not in tensors:
            yield f"{side}.positions", Table(variant.sinusoids(stack.positions or 0, width))
        else:  # some tables start with two rows for padding
            yield f"{side}.positions", Table(tensors[f"{side}.embed_positions.weight"][-(stack.positions or 0) :])
        yield from stack_weights(tensors, side, stack)
    own = [name for name in ("lm_head.weight", "decoder.output_projection.weight") if name in tensors]
    bias = tensors.get("final_logits_bias")
    yield "output", Linear(tensors[own[0]] if own else embedding, None if bias is None else bias.ravel())


def load(folder: Folder) -> Checkpoint:
    codec = folder.byte_level()
    plain = Route(before=(folder.token("bos_token_id", 0),), after=(folder.token("eos_token_id"),))
    shape = describe(folder, Variant(norm_first=False, embedding_norm=True))
    return replace(folder.checkpoint(*shape, (codec, codec), plain, None, start_token=2), target_before=plain.before)
