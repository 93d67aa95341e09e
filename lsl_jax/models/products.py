"""Matrix products in a narrow type, over float32 parameters."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

KEPT = jax.checkpoint_policies.save_only_these_names("kept")
"""Under this policy, the backward pass recomputes all that did not go through `kept`."""


def _dot(a: Array, b: Array, axis_a: int, axis_b: int) -> Array:
    batch = tuple(range(a.ndim - 2))
    dimensions = (((a.ndim + axis_a,), (b.ndim + axis_b,)), (batch, batch))
    return jax.lax.dot_general(a, b, dimensions, preferred_element_type=jnp.float32)


def _written_out(x: Array) -> Array:
    """`x` in row-major order, which XLA cannot fold into a neighboring product."""
    return jax.lax.optimization_barrier(x.ravel()).reshape(x.shape)


def _left_transposed(a: Array, b: Array) -> Array:
    """`a.mT @ b`, which JAX before 0.12 would multiply in float32 on a CPU."""
    if a.dtype == jnp.float32 or jax.default_backend() != "cpu" or jax.__version_info__ >= (0, 12):
        return _dot(a, b, -2, -2)
    if a.shape[-1] > b.shape[-1]:
        return _written_out(_left_transposed(b, a)).mT
    return _dot(_written_out(a.mT), b, -1, -2)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def product(x: Array, kernel: Array, dtype: str) -> Array:
    """`x[..., n, i] @ kernel[..., i, o]` for float32 arrays, multiplied in `dtype`.

    Autodiff alone would multiply the float32 cotangent in float32.
    """
    return _forward(x, kernel, dtype)[0]


def _forward(x: Array, kernel: Array, dtype: str) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = x.astype(dtype), kernel.astype(dtype)
    return _dot(x, kernel, -1, -2), (x, kernel)


def _backward(dtype: str, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    (x, kernel), cotangent = saved, cotangent.astype(dtype)
    return _dot(cotangent, kernel, -1, -1), _left_transposed(x, cotangent)


product.defvjp(_forward, _backward)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def kept(x: Array, dtype: str) -> Array:
    """`x`, which a gradient under `KEPT` stores in `dtype`."""
    return x


@kept.defjvp
def _keep(dtype: str, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # As integers, since a CPU would widen a scan's whole stack of bfloat16 to write one layer.
    bits = primals[0].astype(dtype).view(f"uint{jnp.finfo(dtype).bits}")
    return checkpoint_name(bits, "kept").view(dtype).astype(jnp.float32), tangents[0]


class Dense(nn.Module):
    """`nn.Dense` by way of `product`."""

    features: int
    dtype: str = "float32"
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.normal(0.02), (x.shape[-1], self.features))
        flat = product(x.reshape(-1, x.shape[-1]), kernel, self.dtype)
        if self.use_bias:
            flat += self.param("bias", nn.initializers.zeros, (self.features,))
        return kept(flat, self.dtype).reshape(*x.shape[:-1], self.features)
