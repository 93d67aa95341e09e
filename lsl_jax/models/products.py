"""Matrix products in a narrow type, over float32 parameters."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


def _dot(a: Array, b: Array, axis_a: int, axis_b: int) -> Array:
    dimensions = (((axis_a,), (axis_b,)), ((), ()))
    return jax.lax.dot_general(a, b, dimensions, preferred_element_type=jnp.float32)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def product(x: Array, kernel: Array, dtype: str) -> Array:
    """`x[n, i] @ kernel[i, o]` for float32 arrays, multiplied in `dtype` and summed in float32.

    Autodiff alone would multiply the float32 cotangent in float32.
    """
    return _forward(x, kernel, dtype)[0]


def _forward(x: Array, kernel: Array, dtype: str) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = x.astype(dtype), kernel.astype(dtype)
    return _dot(x, kernel, 1, 0), (x, kernel)


def _backward(dtype: str, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    (x, kernel), cotangent = saved, cotangent.astype(dtype)
    return _dot(cotangent, kernel, 1, 1), _dot(x, cotangent, 0, 0)


product.defvjp(_forward, _backward)


class Dense(nn.Module):
    """`nn.Dense` by way of `product`."""

    features: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.normal(0.02), (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        flat = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
        return (product(flat, kernel, self.dtype) + bias).reshape(*x.shape[:-1], self.features)
