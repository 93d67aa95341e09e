"""The multi-gate mixture of experts (Ma et al., KDD 2018), and the baselines that it contains."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from lsl_jax.models.dropout import dropout, dropout_keys, keep_mask

_Dense = partial(nn.Dense, kernel_init=nn.initializers.lecun_uniform())
"""Uniform weights compile in half the time of Flax's truncated normal ones."""


class Mixed(NamedTuple):
    logits: tuple[Array, ...]
    """`[rows, outputs]` for each task."""
    gates: Array
    """`[rows, tasks, experts]`, summing to 1 over the experts."""


class Layers(nn.Module):
    """Dense layers, each followed by a ReLU."""

    sizes: Sequence[int]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for size in self.sizes:
            x = nn.relu(_Dense(size)(x))
        return x


def _stacked(count: int, in_axes: int | None) -> type[Layers]:
    """`count` copies of `Layers` as one: stacked parameters, each drawn from its own key."""
    return nn.vmap(
        Layers,
        variable_axes={"params": 0},
        split_rngs={"params": True},
        in_axes=in_axes,
        out_axes=1,
        axis_size=count,
    )


class MMoE(nn.Module):
    """`y_k = tower_k(sum_e softmax(W_k x)_e expert_e(x))` for each task `k` (Ma et al., 2018).

    One expert gives Shared-Bottom, `shared_gate` gives OMoE, and `private_experts` gives PLE with
    one extraction level (Tang et al., RecSys 2020).

    Attributes:
        outputs: The number of logits of each task.
        experts: How many experts all tasks share.
        private_experts: How many more each task has to itself. They follow the shared ones.
        gate_dropout: The chance that a gate loses an expert while training. The others are
            renormalized, and a gate that would lose them all keeps them all.
        dropout: The rate on each task's mixture.

    >>> import jax
    >>> network, x = MMoE(outputs=(1, 3), experts=4), jnp.ones((8, 10))
    >>> (logits, gates), _ = jax.jit(network.init_with_output)(jax.random.key(0), x)
    >>> logits[1].shape, gates.shape
    ((8, 3), (8, 2, 4))
    """

    outputs: Sequence[int]
    experts: int = 8
    expert_sizes: Sequence[int] = (16,)
    tower_sizes: Sequence[int] = (8,)
    private_experts: int = 0
    shared_gate: bool = False
    gate_dropout: float = 0.1
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: Array, row_keys: Array | None = None) -> Mixed:
        """Of `x[rows, features]`. `rngs={"dropout": key}` or `row_keys` turns dropout on."""
        tasks, row_keys = len(self.outputs), dropout_keys(self, x.shape[0], row_keys)
        count = self.experts + tasks * self.private_experts
        experts = _stacked(count, None)(self.expert_sizes, name="experts")(x)
        gates = self._gates(x, count, row_keys)
        mixed = dropout(jnp.einsum("rke,reh->rkh", gates, experts), self.dropout, row_keys, site=1)
        towers = _stacked(tasks, 1)(self.tower_sizes, name="towers")(mixed)
        logits = (_Dense(n, name=f"head_{k}")(towers[:, k]) for k, n in enumerate(self.outputs))
        return Mixed(tuple(logits), gates)

    def _gates(self, x: Array, count: int, row_keys: Array | None) -> Array:
        tasks = len(self.outputs)
        if count == 1:
            return jnp.ones((len(x), tasks, 1))
        owners = np.repeat(np.arange(-1, tasks), [self.experts] + [self.private_experts] * tasks)
        allowed = jnp.asarray((owners == -1) | (owners == np.arange(tasks)[:, None]))
        shape = (len(x), 1 if self.shared_gate else tasks, count)
        logits = _Dense(shape[1] * count, name="gates")(x).reshape(shape)
        if row_keys is not None and self.gate_dropout:
            kept = allowed & keep_mask(row_keys, shape, self.gate_dropout, site=2)
            allowed = jnp.where(kept.any(axis=-1, keepdims=True), kept, allowed)
        return nn.softmax(jnp.where(allowed, logits, -jnp.inf))
