"""Training several tasks at once, where each task keeps the weights from its own best rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from lsl_jax.data.order import shuffled_rows
from lsl_jax.data.tables.features import Inputs
from lsl_jax.data.targets import Task
from lsl_jax.methods.base import Batch, Memory, Params
from lsl_jax.methods.multitask import MultiTask
from lsl_jax.models.mmoe import Mixed
from lsl_jax.recipes.inference import per_row
from lsl_jax.training.hosts import own_rows, spread
from lsl_jax.training.inference import first_params
from lsl_jax.training.loop import Feed, train
from lsl_jax.training.optimizer import Schedule
from lsl_jax.training.step import State

_ROUNDS, _PATIENCE = 10, 3
_EPOCHS, _FEWEST_STEPS = 8, 500


@dataclass(frozen=True)
class Plan:
    """How long and how fast to train. None suits the choice to the number of rows."""

    epochs: float | None = None
    batch_size: int | None = None
    learning_rate: float = 5e-3
    ensemble: int = 1
    seed: int = 0


class Snapshot(NamedTuple):
    params: Params
    shares: np.ndarray
    """Its share in each task's logits."""
    step: int
    """The mean step of the rounds that it averages."""


def as_batch(inputs: Inputs, labels: np.ndarray) -> Batch:
    return {"inputs": inputs, "labels": np.nan_to_num(labels), "known": ~np.isnan(labels)}


def _take(batch: Batch, rows: np.ndarray) -> Batch:
    return jax.tree.map(lambda x: x.take(rows, axis=0), batch)


def make_memory(tasks: list[Task], labels: np.ndarray, weights: np.ndarray) -> Memory:
    """Each head's base rate, the ridge strengths, and `weights` raised for sparse tasks.

    A task with few labels, or with one rare class, has a small loss and would be crowded out of the
    shared layers. Evening that out in full would let its noise in, so the factor is a root.
    """
    offsets, entropies = [], []
    for task, column in zip(tasks, labels.T, strict=True):
        if task.kind == "regression":
            offsets.append(np.zeros(1, np.float32))
            entropies.append(0.5)
            continue
        counts = np.bincount(column[~np.isnan(column)].astype(int), minlength=len(task.classes))
        logs = np.log((counts + 0.5) / (counts + 0.5).sum(), dtype=np.float32)
        offsets.append(np.diff(logs) if task.kind == "binary" else logs)
        entropies.append(-np.exp(logs) @ logs)
    rows = len(labels)
    labeled = (~np.isnan(labels)).sum(axis=0).clip(min=1) / rows
    ridge = {  # Priors, which more rows outweigh. The caps let a small log still use its ids.
        "attributes": min(1000 / rows, 5e-3),
        "ids": min(600 / rows, 5e-3),
        "linear": 30 / rows,
        "kernel": 3 / rows,
    }
    return {
        "offsets": offsets,
        "weights": (weights / np.sqrt(labeled * entropies)).astype(np.float32),
        "ridge": jax.tree.map(np.float32, ridge),
    }


def shuffled(batch: Batch, size: int, seed: int) -> Feed:
    """`size` rows a step, pass after pass over the rows that have a label, each in a new order."""
    rows_at = shuffled_rows(np.flatnonzero(batch["known"].any(axis=1)) + 1, size, seed)

    def feed(step: int) -> Batch:
        rows = own_rows(rows_at(step))
        part = _take(batch, rows - 1)
        return part | {"known": part["known"] & (rows > 0)[:, None]}

    return feed


def score(method: MultiTask, params: Params, memory: Memory, batch: Batch) -> tuple[Mixed, Any]:
    """`method.score` over any number of rows."""
    constants = params, {"offsets": memory["offsets"]}
    return per_row(method.score, constants, partial(_take, batch), len(batch["known"]))


def blended(snapshots: list[Snapshot], outputs: Callable[[Params], Mixed]) -> Mixed:
    """Each task's logits and gates, from the `outputs` of its own snapshots."""
    parts = []
    for params, shares, _ in snapshots:
        mixed = outputs(params)
        logits = tuple(x * share for x, share in zip(mixed.logits, shares, strict=True))
        parts.append(Mixed(logits, mixed.gates * shares[:, None]))
    return jax.tree.map(lambda *xs: sum(xs), *parts)


def predict(method: MultiTask, snapshots: list[Snapshot], memory: Memory, inputs: Inputs) -> Mixed:
    batch = as_batch(inputs, np.full((len(inputs["dense"]), len(method.kinds)), np.nan, np.float32))
    return blended(snapshots, lambda params: score(method, params, memory, batch)[0])


class BestRounds:
    """Gives each task the mean weights of the rounds that are not clearly worse than its best.

    With few validation labels the best round is mostly luck. "Clearly" is by a standard error of
    the row-by-row difference, so many labels pick a round or two, and few average over more.
    """

    def __init__(self, known: np.ndarray, rounds: list[tuple[int, Params, np.ndarray]]) -> None:
        """`rounds` holds each one's last step, weights and `[rows, tasks]` validation losses."""
        self._known, self._rounds = known, rounds

    def _good(self, task: int) -> tuple[int, ...]:
        known = self._known[:, task]
        if known.sum() < 2:
            return tuple(range(len(self._rounds)))
        losses = np.array([losses[known, task] for _, _, losses in self._rounds], np.float64)
        gaps = losses - losses[losses.mean(axis=1).argmin()]
        return tuple(np.flatnonzero(gaps.mean(axis=1) <= gaps.std(axis=1) / np.sqrt(known.sum())))

    def all_past(self) -> bool:
        """Whether every task has been clearly past its best for some rounds."""
        latest = max(self._good(task)[-1] for task in range(self._known.shape[1]))
        return len(self._rounds) - 1 - latest >= _PATIENCE

    def snapshots(self, share: float) -> list[Snapshot]:
        choices, snapshots = [self._good(task) for task in range(self._known.shape[1])], []
        for choice in dict.fromkeys(choices):
            chosen = [tuple(self._rounds[index][:2]) for index in choice]
            step, params = jax.tree.map(lambda *xs: np.mean(xs, axis=0), *chosen)
            shares = np.array([share * (other == choice) for other in choices], np.float32)
            snapshots.append(Snapshot(params, shares, round(step)))
        return snapshots


def make_schedule(plan: Plan, rows: int) -> tuple[Schedule, int]:
    """The schedule and the batch size. The steps are rounded so that the loop scans ten a call."""
    size = min(rows, plan.batch_size or int(np.clip(2 ** np.round(np.log2(rows / 200)), 32, 512)))
    steps = max(1, round((plan.epochs or _EPOCHS) * rows / size))
    steps = max(steps, _FEWEST_STEPS) if plan.epochs is None else steps
    schedule = Schedule(
        steps=round(steps, -2 if steps >= 500 else -1 if steps >= 50 else 0),
        learning_rate=plan.learning_rate,
        group_rates=(("position", 10 * plan.learning_rate), ("uncertainty", 0.02)),
        rounds=_ROUNDS,
        warmup=0.03,
        final_rate=0.2,
        weight_decay=0.1,
        average_from=0.0,
        average_power=3.0,
    )
    return schedule, size


def fit_tasks(
    method: MultiTask, memory: Memory, training: Batch, validation: Batch, plan: Plan
) -> tuple[list[Snapshot], list[dict[str, Any]]]:
    """The snapshots to predict with, and each round's mean validation loss by task."""
    schedule, size = make_schedule(plan, int(training["known"].any(axis=1).sum()))
    known, snapshots, history = validation["known"], [], []

    def observe(state: State) -> tuple[int, Params, np.ndarray]:
        params = jax.tree.map(np.array, state.weights)
        losses = spread(
            lambda rows: score(method, params, memory, _take(validation, rows))[1],
            np.arange(len(known)),
        )
        return int(state.step), params, losses

    def fit_member(member: int) -> list[Any]:
        seed = int(np.random.SeedSequence([plan.seed, member]).generate_state(1)[0] // 2)
        feed = shuffled(training, size, seed)
        return train(
            method,
            schedule,
            first_params(method, seed, _take(training["inputs"], np.arange(1))),
            lambda _: feed,
            seed=seed,
            memory=memory,
            observe=observe,
            stop=lambda rounds: BestRounds(known, rounds).all_past(),
        ).rounds

    for member in range(plan.ensemble):
        rounds = fit_member(member)
        snapshots += BestRounds(known, rounds).snapshots(1 / plan.ensemble)
        for step, _, losses in rounds:
            sums = zip(losses.sum(axis=0), known.sum(axis=0), strict=True)
            means = [float(total / count) if count else None for total, count in sums]
            history.append({"member": member, "step": step, "losses": means})
    return snapshots, history
