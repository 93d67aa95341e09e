"""Training an ensemble on several tasks, where each task keeps the weights of its own best rounds.

Rounds are judged on validation rows. Where those are training rows too, one more network, the
scout, trains beside the members without them, and its rounds stand for theirs.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from lsl_jax.data.order import shuffled_rows
from lsl_jax.data.tables.features import Inputs
from lsl_jax.data.targets.tasks import Task
from lsl_jax.methods.base import Batch, Memory, Params
from lsl_jax.methods.ensemble import Ensemble, member_of, stacked
from lsl_jax.methods.flattened import Flattened
from lsl_jax.methods.multitask import MultiTask, amount_loss
from lsl_jax.recipes.inference import per_row
from lsl_jax.recipes.multitask.early_stopping import BestRounds, Snapshot
from lsl_jax.recipes.multitask.plan import Plan, make_schedule
from lsl_jax.training.devices import on_host
from lsl_jax.training.hosts import own_rows, spread
from lsl_jax.training.inference import first_params
from lsl_jax.training.loop import Feed, train
from lsl_jax.training.step import State

_AMPLE_INFORMATION = 10_000


class Fitted(NamedTuple):
    snapshots: list[Snapshot]
    """The members' weights, to predict with."""
    validated: list[Snapshot]
    """The scout's, or else the same."""
    history: list[dict[str, Any]]
    """Each round's mean validation loss by task."""


def as_batch(inputs: Inputs, labels: np.ndarray, weights: np.ndarray | None = None) -> Batch:
    batch = {"inputs": inputs, "labels": np.nan_to_num(labels), "known": ~np.isnan(labels)}
    return batch if weights is None else batch | {"sample_weight": weights}


def take(batch: Batch, rows: np.ndarray) -> Batch:
    return jax.tree.map(lambda x: x.take(rows, axis=0), batch)


def _base_rate(task: Task, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The logits of the best constant, and its loss."""
    if task.kind == "regression":
        loss, best = task.loss or task.kind, np.average(labels, weights=weights)
        if loss.startswith("quantile"):
            level = float(loss.partition(":")[2])
            best = np.quantile(labels, level, method="inverted_cdf", weights=weights)
        offset = np.array([np.log(best) if task.log_link else best], np.float32)
        return offset, max(np.average(amount_loss(loss, offset, labels), weights=weights), 1e-6)
    counts = np.bincount(labels.astype(int), weights, minlength=len(task.classes)) + 0.5
    logs = np.log(shares := counts / counts.sum(), dtype=np.float32)
    if task.loss == "ordinal":
        below = shares.cumsum()[:-1]
        shares = np.append(below, 1 - below)
    return np.diff(logs) if task.kind == "binary" else logs, -shares @ np.log(shares)


def base_rates(tasks: list[Task], batch: Batch) -> tuple[list[np.ndarray], dict[str, Any]]:
    """Each head's offset; and as JSON values the `rows`, and each task's `blind` loss and factor.

    Their `information` is the total entropy of the labels of the task that has the least.

    A task with few labels, or with one rare class, has a small loss and would be crowded out of the
    shared layers. Correcting that in full would let its noise in, so the factor is a root. An
    amount's loss has no unit of its own, and is scaled so that a constant scores 0.5.
    """
    known, weights = batch["known"], batch.get("sample_weight", batch["known"])
    columns = zip(tasks, batch["labels"].T, weights.T, known.T, strict=True)
    offsets, losses = zip(*(_base_rate(t, y[k], w[k]) for t, y, w, k in columns), strict=True)
    blind = np.array(losses, np.float64)
    scaled = np.where([task.kind == "regression" for task in tasks], 0.5, blind)
    factors = scaled / blind / np.sqrt(known.mean(axis=0) * scaled)
    facts = {"rows": len(known), "information": float((known.sum(axis=0) * scaled).min())}
    return list(offsets), facts | {"blind": blind.tolist(), "factors": factors.tolist()}


def make_memory(offsets: list[np.ndarray], facts: dict[str, Any], weights: Any = 1.0) -> Memory:
    """From `base_rates` and the tasks' own weights.

    Where every task has ample labels, a penalty on the layers would only keep them from detail, and
    make an ensemble's members alike. So it fades faster there than a fixed prior would.
    """
    layers = 50 * min(_AMPLE_INFORMATION / facts["information"], 1) ** 2
    priors = {  # More rows outweigh them. The caps let a small table still use its columns.
        "attributes": (1000, 5e-3),
        "ids": (600, 5e-3),
        "own": (layers, 0.012),
        "linear": (30, 1.0),
        "kernel": (layers, 0.012),
    }
    return {
        "offsets": offsets,
        "weights": (weights * np.array(facts["factors"])).astype(np.float32),
        "blind": np.array(facts["blind"], np.float32),
        "ridge": {name: min(rows / facts["rows"], cap) for name, (rows, cap) in priors.items()},
    }


def _side_by_side(batches: list[Batch], size: int, seeds: list[int]) -> Feed:
    """`[size, members, ...]` rows a step, of those that have a label. Each epoch has a new order.

    Only the last member's batch may differ from the others'.
    """
    labeled = (np.flatnonzero(batch["known"].any(axis=1)) + 1 for batch in batches)
    orders = [shuffled_rows(rows, size, seed) for rows, seed in zip(labeled, seeds, strict=True)]

    def feed(step: int) -> Batch:
        rows = own_rows(np.stack([rows_at(step) for rows_at in orders], axis=1))  # 0 is padding.

        def taken(first: np.ndarray, last: np.ndarray) -> np.ndarray:
            part = first.take(rows - 1, axis=0)
            if last is not first:
                part[:, -1] = last.take(rows[:, -1] - 1, axis=0)
            return part

        batch = jax.tree.map(taken, batches[0], batches[-1])
        return batch | {"known": batch["known"] & (rows > 0)[..., None]}

    return feed


def shuffled(batch: Batch, size: int, seed: int) -> Feed:
    """The same for one network, without the members' axis."""
    feed = _side_by_side([batch], size, [seed])
    return lambda step: jax.tree.map(lambda x: x[:, 0], feed(step))


def _mean_losses(method: MultiTask, networks: list[Params], memory: Memory, batch: Batch) -> Any:
    """The `[rows, tasks]` losses of the networks' mean logits."""
    offsets, count = {"offsets": memory["offsets"]}, len(batch["known"])
    # Without weights, it is the function that predicts, which so compiles once.
    rows = partial(take, {name: batch[name] for name in ("inputs", "labels", "known")})
    each = [per_row(method.score, (params, offsets), rows, count) for params in networks]
    if len(each) == 1:
        return each[0][1] * batch.get("sample_weight", np.float32(1))
    logits = jax.tree.map(lambda *xs: np.mean(xs, axis=0), *(mixed.logits for mixed, _ in each))
    return per_row(
        method.losses, (), partial(take, batch | {"inputs": (), "logits": logits}), count
    )


def fit_tasks(
    method: MultiTask,
    memory: Memory,
    training: Batch,
    validation: Batch,
    plan: Plan,
    scouting: Batch | None,
    start: list[Params],
) -> Fitted:
    """Train the members, from random weights unless `start` has theirs.

    `scouting` is what the scout trains on, if `validation` is among the training rows.
    """
    schedule, size = make_schedule(plan, len(training["known"]))
    known, example = validation["known"], take(training["inputs"], np.arange(1))
    batches = [training] * plan.ensemble + [scouting] * (scouting is not None)
    members = list(range(plan.ensemble))
    judged = members if scouting is None else [plan.ensemble]
    ensemble = Ensemble(method, len(batches))
    seed, *seeds = (
        np.random.SeedSequence(plan.seed).generate_state(len(batches) + 1) // 2
    ).tolist()
    feed = _side_by_side(batches, size, seeds)
    # The members' ridge penalties span a factor of four around the scout's.
    strengths = [*2 ** np.linspace(-1, 1, 2 * plan.ensemble + 1)[1::2], 1.0][: len(batches)]
    memories = [
        memory | {"ridge": {name: np.float32(x * strength) for name, x in memory["ridge"].items()}}
        for strength in strengths
    ]
    # The rounds are judged by the usual losses, and keep only what that method has.
    plain = MultiTask(method.network, method.kinds, method.learned_weights)
    own_method = type(method) is not MultiTask
    params = first_params(ensemble, seed, example) if own_method or not start else {}
    if start:
        params = params | stacked([*start, start[0]][: len(batches)])
    kept = jax.eval_shape(plain.init, jax.random.key(0), example) if own_method else list(params)
    flat = Flattened.of(ensemble, params, apart=tuple(dict(schedule.group_rates)))

    def observe(state: State) -> tuple[int, Params, np.ndarray]:
        params = {name: x for name, x in flat.split(on_host(state.weights)).items() if name in kept}
        networks = [member_of(params, index) for index in judged]
        losses = spread(
            lambda rows: _mean_losses(plain, networks, memory, take(validation, rows)),
            np.arange(len(known)),
        )
        return int(state.step), params, losses

    rounds = train(
        flat,
        schedule,
        flat.join(params),
        lambda _: feed,
        seed=seed,
        memory=stacked(memories),
        observe=observe,
    ).rounds

    def snapshots(indices: list[int]) -> list[Snapshot]:
        chosen = BestRounds(known, rounds).snapshots(1 / len(indices))
        return [s._replace(params=member_of(s.params, i)) for i in indices for s in chosen]

    history = []
    for step, _, losses in rounds:
        sums = zip(losses.sum(axis=0), known.sum(axis=0), strict=True)
        history.append({"step": step, "losses": [float(x / n) if n else None for x, n in sums]})
    return Fitted(snapshots(members), snapshots(judged), history)
