"""The small networks that turn an encoder's output into class scores."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


class Head(nn.Module):
    """Two layers with a tanh between them."""

    outputs: int
    width: int = 128

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return nn.Dense(self.outputs, name="out")(jnp.tanh(nn.Dense(self.width, name="hidden")(x)))
