"""One encoder for BERT, DistilBERT, RoBERTa, XLM-RoBERTa and MPNet, over packed rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lsl_jax.models.dropout import dropout
from lsl_jax.models.products import KEPT, Dense, kept, product

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5))),
    "gelu_new": jax.nn.gelu,
    "relu": jax.nn.relu,
}


@dataclass(frozen=True)
class BertConfig:
    vocabulary: int
    width: int
    depth: int
    heads: int
    hidden: int
    positions: int
    first_position: int = 0
    """RoBERTa and MPNet count positions from 2."""
    token_types: int = 0
    relative_buckets: int = 0
    """MPNet adds a learned bias to the attention scores, by the distance between two tokens."""
    activation: str = "gelu"
    norm_epsilon: float = 1e-12
    dropout: float = 0.1


class BertOutput(NamedTuple):
    hidden: Array
    """`[rows, length, width]`, from the last layer."""
    attention: Array | None
    """`[rows, layers, queries, keys]`, averaged over the heads, if it was asked for."""


def _relative_buckets(positions: Array, buckets: int, reach: int = 128) -> Array:
    """T5's buckets of `key - query`: one for each short distance, then logarithmic to `reach`."""
    half, exact = buckets // 2, buckets // 4
    distance = np.arange(reach + 1)
    octaves = np.log2(np.maximum(distance, exact) / exact) / np.log2(reach / exact)
    far = np.minimum(exact + (octaves * (half - exact)).astype(int), half - 1)
    table = jnp.asarray(np.where(distance < exact, distance, far))
    offset = positions[:, None, :] - positions[:, :, None]
    return table[jnp.minimum(abs(offset), reach)] + half * (offset > 0)


class Layer(nn.Module):
    """One post-norm transformer layer."""

    config: BertConfig
    dtype: str
    fused_attention: bool
    keep_attention: bool
    after_layer: Callable[[Array, Array], Array] | None

    @nn.compact
    def __call__(
        self, x: Array, index: Array, mask: Array, bias: Array | None, row_keys: Array | None
    ) -> tuple[Array, Array | None]:
        config = self.config

        def add(name: str, x: Array, inner: Array, site: Array) -> Array:
            update = Dense(config.width, self.dtype, name=f"{name}_out")(inner)
            norm = nn.LayerNorm(config.norm_epsilon, name=f"{name}_norm")
            return norm(x + dropout(update, config.dropout, row_keys, site))

        query, key, value = (
            Dense(config.width, self.dtype, name=name)(x).reshape(*x.shape[:2], config.heads, -1)
            for name in ("query", "key", "value")
        )
        mixed, weights = self._attend(query, key, value, mask, bias)
        x = add("attention", x, kept(mixed.reshape(x.shape), self.dtype), 2 * index + 1)
        inner = ACTIVATIONS[config.activation](Dense(config.hidden, self.dtype, name="mlp_in")(x))
        x = add("mlp", x, inner, 2 * index + 2)
        return (self.after_layer(x, index) if self.after_layer else x), weights

    def _attend(
        self, query: Array, key: Array, value: Array, mask: Array, bias: Array | None
    ) -> tuple[Array, Array | None]:
        if self.fused_attention and bias is None and not self.keep_attention:
            q, k, v = (x.astype(self.dtype) for x in (query, key, value))
            fused = jax.nn.dot_product_attention(q, k, v, mask=mask, implementation="cudnn")
            return fused.astype(jnp.float32), None
        # On a CPU, products as small as a head's take longer to narrow than to multiply.
        dtype = "float32" if jax.default_backend() == "cpu" else self.dtype
        query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
        scores = product(query * query.shape[-1] ** -0.5, key.mT, dtype)
        scores += jnp.where(mask, 0.0 if bias is None else bias, -1e30)
        # Dividing after the product spares a pass over the weights, the layer's largest array.
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
        totals = weights.sum(-1, keepdims=True)
        mixed = product(weights, value, dtype) / totals
        return mixed.swapaxes(1, 2), (weights / totals).mean(1) if self.keep_attention else None


class Bert(nn.Module):
    """A bidirectional transformer. Its layers are scanned, so depth adds no compile time.

    Dropout acts on the hidden states and not on the attention weights, which a fused kernel never
    writes out. A gradient keeps each layer's input and the results of its large products, and
    recomputes the rest.

    Attributes:
        dtype: The type of the matrix products. Parameters, norms and outputs are float32.
        fused_attention: Use cuDNN's kernel, which needs bfloat16 and an Ampere GPU or later.
    """

    config: BertConfig
    dtype: str = "float32"
    fused_attention: bool = False

    @nn.compact
    def __call__(
        self,
        ids: Array,
        positions: Array,
        mask: Array,
        *,
        row_keys: Array | None = None,
        edit_words: Callable[[Array], Array] | None = None,
        after_layer: Callable[[Array, Array], Array] | None = None,
        keep_attention: bool = False,
    ) -> BertOutput:
        """Encode `ids[rows, length]`, whose `positions` count from 0 in each text.

        Args:
            mask: `[rows, queries, keys]`, true where a token may attend to another.
            row_keys: A random key for each row, which turns dropout on.
            edit_words: Changes the word embeddings before positions are added.
            after_layer: Changes the hidden states after each layer; it also gets the layer's index.
        """
        config = self.config

        def table(name: str, rows: int, width: int = config.width) -> Array:
            return jnp.asarray(self.param(name, nn.initializers.normal(0.02), (rows, width)))

        x = table("words", config.vocabulary)[ids]
        x = edit_words(x) if edit_words else x
        x += table("positions", config.positions)[positions + config.first_position]
        if config.token_types:
            x += table("token_types", config.token_types)[0]
        x = dropout(nn.LayerNorm(config.norm_epsilon, name="norm")(x), config.dropout, row_keys)
        bias = None
        if config.relative_buckets:
            buckets = _relative_buckets(positions, config.relative_buckets)
            bias = table("relative", config.relative_buckets, config.heads)[buckets]
            bias = bias.transpose(0, 3, 1, 2)
        layers = nn.scan(
            nn.remat(Layer, policy=KEPT, prevent_cse=False),
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=(0, nn.broadcast, nn.broadcast, nn.broadcast),
            check_constancy_invariants=False,
        )(config, self.dtype, self.fused_attention, keep_attention, after_layer, name="layers")
        x, attention = layers(x, jnp.arange(config.depth), mask[:, None], bias, row_keys)
        return BertOutput(x, None if attention is None else attention.swapaxes(0, 1))
