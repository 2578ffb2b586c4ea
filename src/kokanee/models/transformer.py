"""The one Transformer, written over a back end's operations."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from kokanee.backends.base import Operations, Packed, Rows
from kokanee.errors import ModelError
from kokanee.models.description import Description, Stack


class Transformer:
    """Cache layer n holds decoder layer n's keys and values: the source's, or a hypothesis's own."""

    def __init__(self, description: Description, weights: Mapping[str, Packed]) -> None:
        self.description, self.weights = description, weights
        for name, size in (
            (self.embedding_name("encoder"), description.source_vocabulary),
            (self.embedding_name("decoder"), description.target_vocabulary),
            ("output", description.target_vocabulary),
        ):
            if weights[name]["shape"][0] != size:
                raise ModelError(f"the configuration has {size} tokens, but the {name} has {weights[name]['shape'][0]}")

    def embedding_name(self, side: str) -> str:
        return "encoder.embedding" if self.description.shared_embedding else f"{side}.embedding"

    def encode(self, ops: Operations) -> None:
        """Read the source, and leave in the cache what the decoder attends to."""
        encoder, decoder = _Pass(self, ops, "encoder"), self.description.decoder
        x = encoder.embed()
        for layer in range(encoder.stack.layers):
            x = encoder.block(x, layer, "self", partial(encoder.attend_self, cache_layer=0))
            x = encoder.block(x, layer, "feed", encoder.feed_forward)
        x = encoder.finish(x)
        for layer in range(decoder.layers):
            ops.remember(ops.linear(x, self.weights[f"decoder.{layer}.source.kv"]), decoder.heads, layer)

    def decode(self, ops: Operations) -> Rows:
        """The logits of each row's next token."""
        decoder = _Pass(self, ops, "decoder")
        x = decoder.embed()
        for layer in range(decoder.stack.layers):
            x = decoder.block(x, layer, "self", partial(decoder.attend_self, cache_layer=layer))
            x = decoder.block(x, layer, "source", partial(decoder.attend_source, layer=layer))
            x = decoder.block(x, layer, "feed", decoder.feed_forward)
        return ops.logits(decoder.finish(x), self.weights["output"])


class _Pass:
    """The parts of one stack."""

    def __init__(self, model: Transformer, ops: Operations, side: str) -> None:
        self.description, self.weights, self.ops, self.side = model.description, model.weights, ops, side
        self.stack: Stack = getattr(model.description, side)
        self.table = model.weights[model.embedding_name(side)]

    def norm(self, x: Rows, name: str) -> Rows:
        return self.ops.norm(x, self.weights[name], self.stack.norm_epsilon, self.stack.centred_norm)

    def embed(self) -> Rows:
        positions = self.weights[f"{self.side}.positions"] if self.stack.positions else None
        x = self.ops.embed(self.table, self.stack.embedding_scale, positions)
        return self.norm(x, f"{self.side}.embedding_norm") if self.stack.embedding_norm else x

    def finish(self, x: Rows) -> Rows:
        return self.norm(x, f"{self.side}.final_norm") if self.stack.final_norm else x

    def block(self, x: Rows, layer: int, kind: str, inner: Callable[[Rows, str], Rows]) -> Rows:
        """A residual block: its norm, `inner`, and the projection back onto `x`."""
        name = f"{self.side}.{layer}.{kind}"
        hidden = inner(self.norm(x, f"{name}.norm") if self.stack.norm_first else x, name)
        x = self.ops.linear(hidden, self.weights[f"{name}.out"], add_to=x)
        return x if self.stack.norm_first else self.norm(x, f"{name}.norm")

    def attend_self(self, x: Rows, name: str, cache_layer: int) -> Rows:
        bias = None if self.stack.positions else self.weights[f"{self.side}.distance_bias"]
        qkv = self.ops.linear(x, self.weights[f"{name}.qkv"])
        return self.ops.attend_self(qkv, self.stack.heads, cache_layer, bias, causal=self.side == "decoder")

    def attend_source(self, x: Rows, name: str, layer: int) -> Rows:
        queries, heads = self.ops.linear(x, self.weights[f"{name}.q"]), self.stack.heads
        aligning = self.description.alignment_heads
        shares = np.array([(layer, head) in aligning for head in range(heads.number)]) / len(aligning)
        if shares.any():
            self.ops.watch(queries, heads, layer, shares)
        return self.ops.attend_source(queries, heads, layer)

    def feed_forward(self, x: Rows, name: str) -> Rows:
        hidden = self.ops.linear(x, self.weights[f"{name}.in"])
        times = self.ops.linear(x, self.weights[f"{name}.gated"]) if self.stack.gated else None
        return self.ops.activate(hidden, self.stack.activation, times)
