"""What the training loop needs from a method."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

AXIS = "batch"
"""The name of the device axis, for `psum` and `all_gather`."""

Params = dict[str, Any]
Memory = dict[str, Any]
"""Arrays that a method reads but does not learn, such as word lists. They change between rounds."""
Batch = Any
"""A pytree of arrays, each split over the devices by its first axis. All-zero rows are padding."""


class Term(NamedTuple):
    """A mean, kept as this device's numerator and count so that devices can be summed."""

    total: Array
    size: Array


class Terms(NamedTuple):
    """The loss is the sum of the means in `losses`. Those in `metrics` are only reported."""

    losses: dict[str, Term]
    metrics: dict[str, Term]


def masked_mean(values: Array, mask: Array) -> Term:
    """The mean of `values` where `mask` is true; a float mask weighs them. Empty means are 0."""
    return Term(jnp.where(mask, values * mask, 0).sum(), mask.sum(dtype=jnp.float32))


class Context(NamedTuple):
    """One step's random key, the same on every device, and how far the fit is, from 0 to 1."""

    key: Array
    progress: Array

    def row_keys(self, rows: int, stream: int = 0) -> Array:
        """A key for each of this device's rows that depends on its place in the global batch.

        Give each use within a step its own `stream`.
        """
        first = jax.lax.axis_index(AXIS) * rows
        key = jax.random.fold_in(self.key, stream)
        return jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(rows))


def all_rows(x: Array) -> Array:
    """The rows of every device, in global order, for a loss that couples rows."""
    return jax.lax.all_gather(x, AXIS, tiled=True)


class Method(Hashable, Protocol):
    """A frozen dataclass of settings. Equal methods share their compiled functions."""

    def loss(self, params: Params, memory: Memory, batch: Batch, context: Context) -> Terms:
        """The loss over this device's rows."""
