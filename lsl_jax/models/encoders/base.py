"""What the text architectures have in common: their interface, attention, and scanned layers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from lsl_jax.models.products import KEPT, product

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5))),
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
}


@dataclass(frozen=True)
class Config:
    vocabulary: int
    width: int
    depth: int
    heads: int
    hidden: int
    positions: int

    @property
    def max_tokens(self) -> int:
        return self.positions


class Output(NamedTuple):
    hidden: Array
    """`[rows, length, width]`, from the last layer."""
    attention: Array | None
    """`[rows, layers, queries, keys]`, averaged over the heads, if it was asked for."""


class Layer(nn.Module):
    """Is called with `(x, index, *shared)`, and returns the new `x` and `attend`'s weights."""

    config: Any
    dtype: str
    fused_attention: bool
    keep_attention: bool
    after_layer: Callable[[Array, Array], Array] | None

    @nn.nowrap
    def attend(
        self, query: Array, key: Array, value: Array, mask: Array, bias: Array | None = None
    ) -> tuple[Array, Array | None]:
        """Over `[rows, length, heads, size]` arrays. The weights are None unless they are kept."""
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


class Transformer(nn.Module):
    """A bidirectional transformer over packed rows. An architecture gives `encode`.

    Its layers are scanned, so depth adds no compile time. Dropout acts on the hidden states and not
    on the attention weights, which a fused kernel never writes out. A gradient keeps each layer's
    input and the results of its large products, and recomputes the rest.

    Attributes:
        dtype: The type of the matrix products. Parameters, norms and outputs are float32.
        fused_attention: Use cuDNN's kernel, which needs bfloat16 and an Ampere GPU or later.
    """

    config: Any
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
    ) -> Output:
        """Encode `ids[rows, length]`, whose `positions` count from 0 in each text.

        Args:
            mask: `[rows, queries, keys]`, true where a token may attend to another.
            row_keys: A random key for each row, which turns dropout on.
            edit_words: Changes the word embeddings before anything else reads them.
            after_layer: Changes the hidden states after each layer; it also gets the layer's index.
        """

        def layers(layer: type[Layer], x: Array, *shared: Any) -> Output:
            stack = nn.scan(
                nn.remat(layer, policy=KEPT, prevent_cse=False),
                variable_axes={"params": 0},
                split_rngs={"params": True},
                in_axes=(0, *[nn.broadcast] * len(shared)),
                check_constancy_invariants=False,
            )
            options = (self.dtype, self.fused_attention, keep_attention, after_layer)
            indices = jnp.arange(self.config.depth)
            x, attention = stack(self.config, *options, name="layers")(x, indices, *shared)
            return Output(x, None if attention is None else attention.swapaxes(0, 1))

        words = self.table("words", self.config.vocabulary, self.config.width)[ids]
        words = edit_words(words) if edit_words else words
        return self.encode(words, positions, mask[:, None], row_keys, layers)

    def table(self, name: str, rows: int, width: int) -> Array:
        return jnp.asarray(self.param(name, nn.initializers.normal(0.02), (rows, width)))

    def encode(
        self,
        words: Array,
        positions: Array,
        mask: Array,
        row_keys: Array | None,
        layers: Callable[..., Output],
    ) -> Output:
        """All after the word embeddings. `layers(a Layer class, x, *shared)` runs the stack."""
        raise NotImplementedError
