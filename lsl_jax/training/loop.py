"""The one training loop. It never asks which method it runs."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lsl_jax.errors import TrainingError
from lsl_jax.methods.base import AXIS, Batch, Memory, Method, Params
from lsl_jax.training.devices import make_mesh, replicate, shard_rows
from lsl_jax.training.optimizer import Schedule
from lsl_jax.training.progress import track
from lsl_jax.training.step import Metrics, State, init_state, make_step

Feed = Callable[[int], Batch]
"""The global batch of a step, as NumPy arrays whose shapes never change."""


class Trained(NamedTuple):
    state: State
    history: list[dict[str, float]]
    """The step reached and the mean of each metric, for each call to the device."""


@lru_cache(maxsize=16)
def compile_steps(method: Method, schedule: Schedule, mesh: Mesh) -> Any:
    """`(state, batches) -> (state, metrics)`: a scan of the step, with the state donated."""
    whole, split = PartitionSpec(), PartitionSpec(None, AXIS)
    scanned = partial(jax.lax.scan, make_step(method, schedule))
    mapped = jax.shard_map(
        scanned, mesh=mesh, in_specs=(whole, split), out_specs=whole, check_vma=False
    )
    return jax.jit(mapped, donate_argnums=0)


@lru_cache(maxsize=16)
def _compile_init(schedule: Schedule, mesh: Mesh) -> Any:
    """Builds the state in buffers of its own, so that donation spares the caller's arrays."""
    whole = NamedSharding(mesh, PartitionSpec())
    return jax.jit(partial(init_state, schedule), out_shardings=whole)


def _rounds(schedule: Schedule) -> Iterator[range]:
    """The first step of each call, by round. All calls are of one size, so they compile once."""
    rounds = min(schedule.rounds, schedule.steps)
    most = min(schedule.steps_per_call, schedule.steps // rounds)
    size = max(n for n in range(1, most + 1) if schedule.steps % n == 0)
    edges = np.linspace(0, schedule.steps // size, rounds + 1).round().astype(int) * size
    return (range(start, end, size) for start, end in pairwise(edges))


def _record(step: int, metrics: Metrics) -> dict[str, float]:
    means = {name: float(np.asarray(values).mean()) for name, values in metrics.items()}
    if not np.isfinite(means["loss"]):
        broken = ", ".join(name for name, value in means.items() if not np.isfinite(value))
        raise TrainingError(
            f"Training diverged by step {step} (not finite: {broken}); lower the learning rate."
        )
    return {"step": step} | means


def train(
    method: Method,
    schedule: Schedule,
    params: Params,
    feed: Callable[[State], Feed],
    *,
    seed: int,
    memory: Memory | None = None,
    refresh: Callable[[State], Memory] | None = None,
    stop: Callable[[State], bool] | None = None,
    mesh: Mesh | None = None,
    title: str | None = "Training",
) -> Trained:
    """Minimize a method's loss, on all local devices unless `mesh` is given.

    Args:
        feed: Called at the start of each round. Its batches must follow from the state and the
            step alone, so that the state is all there is to save.
        refresh: Called between rounds. Returns the new memory, in the same shapes and types. The
            state's buffers are donated afterwards, so copy any parameters that you keep.
        stop: Called after `refresh`; true ends the fit.
    """
    mesh = mesh or make_mesh()
    run = compile_steps(method, schedule, mesh)
    state = _compile_init(schedule, mesh)(*replicate((params, memory or {}, np.uint32(seed)), mesh))
    history = []

    def prepare(batch_at: Feed, start: int, size: int) -> Batch:
        batches = [batch_at(step) for step in range(start, start + size)]
        return shard_rows(jax.tree.map(lambda *xs: np.stack(xs), *batches), mesh, axis=1)

    with track(title, schedule.steps) as advance:
        for calls in _rounds(schedule):
            if calls.start and refresh:
                state = state._replace(memory=replicate(refresh(state), mesh))
            if calls.start and stop and stop(state):
                break
            batch_at, size = feed(state), calls.step
            batches = prepare(batch_at, calls.start, size)
            for start in calls:
                state, metrics = run(state, batches)
                if start + size < calls.stop:  # The device is busy meanwhile.
                    batches = prepare(batch_at, start + size, size)
                history.append(_record(start + size, metrics))
                advance(size)
    return Trained(state, history)
