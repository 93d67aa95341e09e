"""The stages of a multi-task fit, from parsed rows to a network and what the fit found."""

from dataclasses import replace
from typing import Any

import numpy as np

from lsl_jax.data.tables.features import Inputs
from lsl_jax.data.tables.positions import Positions
from lsl_jax.estimators.inputs.multitask import Prepared, Rows
from lsl_jax.estimators.metrics import calibration_curves, task_scores
from lsl_jax.estimators.settings.multitask import biased_tasks, fixed_weights, task_groups
from lsl_jax.methods.base import Batch, Params
from lsl_jax.methods.multitask import MultiTask
from lsl_jax.models.ranker import PositionTower
from lsl_jax.recipes.multitask.boosting import Boosting, grow_trees
from lsl_jax.recipes.multitask.early_stopping import Snapshot
from lsl_jax.recipes.multitask.explain import importances
from lsl_jax.recipes.multitask.featurizer import Featurizer
from lsl_jax.recipes.multitask.fit import as_batch, base_rates, fit_tasks, make_memory, take
from lsl_jax.recipes.multitask.networks import Design, build_ranker
from lsl_jax.recipes.multitask.plan import Plan, make_schedule
from lsl_jax.recipes.multitask.predictor import MultiTaskPredictor
from lsl_jax.recipes.multitask.trees import Trees
from lsl_jax.recipes.multitask.warm_start import first_members, kept_trees, shortened

Fit = tuple[MultiTaskPredictor, dict[str, Any]]
"""The fitted network, and as JSON values what `MultiTaskModel` shows as attributes."""


def _per_task(snapshots: list[Snapshot], values: list[Any]) -> np.ndarray:
    """One value for each snapshot, with the tasks on its last axis, as each task sees them."""
    return np.sum([s.factors * value for s, value in zip(snapshots, values, strict=True)], axis=0)


def _slots(positions: Positions) -> dict[tuple[str, str], tuple[int, int]]:
    """The codes of each position and device."""
    devices = list(enumerate(positions.devices, 1)) or [(0, "any")]
    slots = enumerate(positions.positions, 2)
    return {(position, device): (p, d) for p, position in slots for d, device in devices}


def _position_bias(
    positions: Positions, snapshots: list[Snapshot], biased: dict[str, int]
) -> list[dict[str, Any]]:
    """What the tower adds to each task's logit, by position and device."""
    towers = [snapshot.params["position"] for snapshot in snapshots]
    tables = [tower["position"][:, None] + tower["crossed"] for tower in towers]
    shifts = {
        name: _per_task(snapshots, [table[..., [index]] for table in tables])[..., task]
        for index, (name, task) in enumerate(biased.items())
    }
    return [
        {"position": position, "device": device} | {n: float(s[at]) for n, s in shifts.items()}
        for (position, device), at in _slots(positions).items()
    ]


def _tower(positions: Positions, bias: list[dict[str, Any]], names: list[str]) -> Params:
    """Weights that add what an earlier `_position_bias` lists."""
    crossed, slots = np.zeros((*positions.shape, len(names)), np.float32), _slots(positions)
    for row in bias:
        if at := slots.get((row["position"], row["device"])):
            crossed[at] = [row[name] for name in names]
    return {"position": np.zeros_like(crossed[:, 0]), "crossed": crossed}


def _without(
    prepared: Prepared, held: np.ndarray, encoders: Featurizer, inputs: Inputs
) -> tuple[Featurizer, Inputs]:
    """The scout's encoders and inputs, whose rates come from no label that is held out."""
    rest, others = (prepared.training.take(np.flatnonzero(x)) for x in (~held, held))
    features, rates = encoders.features, np.empty_like(inputs["rates"])
    fitted, rates[~held] = encoders.rates.taught(
        features, rest.table, prepared.tasks, rest.labels, prepared.folds[~held], rest.weights
    )
    rates[held] = fitted.encode(features, features.locate(others.table), held.sum())
    return replace(encoders, rates=fitted), inputs | {"rates": rates}


def fit_ranker(
    prepared: Prepared, design: Design, plan: Plan, settings: dict[str, Any], earlier: Fit | None
) -> Fit:
    """From random weights, or else from those of an `earlier` fit."""
    columns, tasks, training, validation, folds, split, leaks, hashes = prepared
    names, groups = [task.name for task in tasks], task_groups(settings, tasks)
    weights = fixed_weights(settings["task_weights"], tasks)
    biased = () if settings["position"] is None else biased_tasks(groups, tasks)
    swayed, rows = {names[k]: k for k in biased}, len(training.labels)

    if earlier:
        blank = earlier[0].featurizer.extended(training.table, rows)
        inputs = blank.encode(training.table, rows, fitting=True)
    else:
        blank, inputs = Featurizer.fit(columns, training.table, rows, settings["encoder"])
    rates, own_rates = blank.rates.taught(
        blank.features, training.table, tasks, training.labels, folds, training.weights
    )
    encoders = judged = replace(blank, rates=rates)
    network = build_ranker(design, encoders.features, tasks)
    positions = Positions.fit(training.position, training.device)
    if biased:
        tower = PositionTower(*positions.shape, len(biased))
        network = replace(network, position=tower, biased=biased)

    def batch_of(rows: Rows, inputs: Inputs) -> Batch:
        """Rounds are judged with the position, or those that absorb its effect would win."""
        where = positions.encode(rows.position, rows.device) if biased else {}
        return as_batch(inputs | where, rows.labels, rows.weights)

    batch, scouting = batch_of(training, inputs := inputs | {"rates": own_rates}), None
    if isinstance(validation, Rows):
        held_out = encoders.encode(validation.table, len(validation.labels), fitting=True)
    else:
        judged, inputs = _without(prepared, validation, blank, inputs)
        scouting = batch | {
            "inputs": batch["inputs"] | inputs,
            "known": batch["known"] & ~validation[:, None],
        }
        held = np.flatnonzero(validation)
        held_out, validation = take(inputs, held), training.take(held)
    method = MultiTask() if isinstance(settings["method"], str) else settings["method"]
    learned = method.learned_weights or isinstance(settings["task_weights"], str)
    kinds = tuple(task.loss or task.kind for task in tasks)
    method = replace(method, network=network, kinds=kinds, learned_weights=learned)

    if earlier:
        first, members = earlier[1]["first_fit"], first_members(earlier[0], encoders.features)
        if biased:
            old = _tower(positions, earlier[1]["position_bias"], list(swayed))
            members = [member | {"position": old} for member in members]
        plan, offsets = shortened(plan, first, rows), earlier[0].offsets
    else:
        (offsets, first), members = base_rates(tasks, batch), []
        schedule, size = make_schedule(plan, rows)
        first |= {"steps": schedule.steps, "batch_size": size}
    memory, checking = make_memory(offsets, first, weights), batch_of(validation, held_out)
    snapshots, validated, history = fit_tasks(
        method, memory, batch, checking, plan, scouting, members
    )

    ranker = MultiTaskPredictor(design, tasks, encoders, snapshots, offsets)
    judge = replace(ranker, featurizer=judged, snapshots=validated)
    trees: dict[str, Trees] = {}
    if plan.trees:  # They have no position tower, so they would learn a swayed task's bias.
        logits = [(k, x) for k, x in enumerate(judge.blend(held_out).logits) if k not in biased]
        jobs = {names[k]: Boosting(judge, checking, np.asarray(x), k, plan.seed) for k, x in logits}
        if earlier:
            kept = kept_trees(earlier[0], encoders.features)
            trees = checked = {name: jobs[name].weighed(x) for name, x in kept.items()}
        else:
            trees, checked = grow_trees(list(jobs.values()), batch, scouting)
        judge = replace(judge, trees=checked)
    predictions, utilization = judge.with_gates([held_out])
    if scouting is not None:
        utilization = ranker.with_gates([held_out])[1]
    if learned:
        weights = weights * _per_task(
            snapshots, [np.exp(-s.params["uncertainty"]) for s in snapshots]
        )
    steps = _per_task(snapshots, [snapshot.step for snapshot in snapshots])
    shares = {name: x.weight for name, x in trees.items()}
    return replace(ranker, trees=trees), {
        "groups": groups,
        "split": split,
        "leaks": [leak._asdict() for leak in leaks],
        "task_weights": dict(zip(names, weights.tolist(), strict=True)),
        "history": [
            row | {"losses": dict(zip(names, row["losses"], strict=True))} for row in history
        ],
        "validation": {
            task.name: task_scores(task, validation.labels[:, k], predictions[k], None, 0)
            | {"step": round(float(steps[k]))}
            | ({"trees": shares.get(task.name, 0.0)} if plan.trees else {})
            for k, task in enumerate(tasks)
        },
        "utilization": utilization.to_dict("index"),
        "calibration": calibration_curves(tasks, validation.labels, predictions),
        "position_bias": _position_bias(positions, snapshots, swayed) if swayed else [],
        "importances": importances(judge, validation.table, training.table, plan.seed),
        "first_fit": first,
        "data_hashes": hashes,
    }
