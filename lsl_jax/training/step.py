"""The one training step: pure, and written for a single device on a named axis."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from lsl_jax.methods.base import AXIS, Batch, Context, Memory, Method, Params, Term
from lsl_jax.training.optimizer import Schedule, make_optimizer

Metrics = dict[str, Array]


class State(NamedTuple):
    """Everything that the next step depends on. Every device holds the same copy."""

    step: Array
    seed: Array
    params: Params
    optimizer: optax.OptState
    average: Params | None
    memory: Memory

    @property
    def weights(self) -> Params:
        """The parameters to predict with: their running mean, if the schedule keeps one."""
        return self.params if self.average is None else self.average


def init_state(schedule: Schedule, params: Params, memory: Memory, seed: int | Array) -> State:
    return State(
        step=jnp.zeros((), jnp.int32),
        seed=jnp.asarray(seed, jnp.uint32),
        params=params,
        optimizer=make_optimizer(schedule).init(params),
        average=None if schedule.average_from is None else jax.tree.map(jnp.copy, params),
        memory=memory,
    )


def gradients(
    method: Method, params: Params, memory: Memory, batch: Batch, context: Context
) -> tuple[Params, Metrics]:
    """The gradient of the global loss, and the global mean of each term.

    Each device differentiates its own numerators over the global counts, and the results are
    summed. Under `shard_map` this needs `check_vma=False`, or the sum would happen twice.
    """

    def share(term: Term) -> Array:
        size = jax.lax.psum(jax.lax.stop_gradient(term.size), AXIS)
        return term.total / jnp.where(size > 0, size, 1)

    def local_loss(params: Params) -> tuple[Array, Metrics]:
        terms = method.loss(params, memory, batch, context)
        shares = {name: share(term) for name, term in (terms.losses | terms.metrics).items()}
        loss = sum((shares[name] for name in terms.losses), jnp.zeros(()))
        return loss, shares | {"loss": loss}

    local = jax.grad(local_loss, has_aux=True)(params)
    # A sum over one device would still copy every gradient.
    return local if jax.lax.axis_size(AXIS) == 1 else jax.lax.psum(local, AXIS)


def make_step(
    method: Method, schedule: Schedule
) -> Callable[[State, Batch], tuple[State, Metrics]]:
    """`step(state, batch)`, for `jax.shard_map` or `jax.pmap` over the axis `AXIS`."""
    optimizer = make_optimizer(schedule)

    def step(state: State, batch: Batch) -> tuple[State, Metrics]:
        key = jax.random.fold_in(jax.random.key(state.seed), state.step)
        context = Context(key, state.step / schedule.steps)
        grads, metrics = gradients(method, state.params, state.memory, batch, context)
        metrics["gradient_norm"] = optax.tree.norm(grads)
        updates, moments = optimizer.update(grads, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        average = None
        if schedule.average_from is not None:
            averaged = state.step + 1 - int(schedule.average_from * schedule.steps)
            power = schedule.average_power
            weight = (1 + power) / (jnp.maximum(averaged, 1) + power)
            average = optax.incremental_update(params, state.average, weight)
        return State(state.step + 1, state.seed, params, moments, average, state.memory), metrics

    return step
