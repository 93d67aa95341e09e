"""An earlier model made ready for later rows: room for their new keys, and first weights."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from lsl_jax.data.tables.features import TableFeatures
from lsl_jax.methods.base import Params
from lsl_jax.recipes.multitask.networks import roomy
from lsl_jax.recipes.multitask.plan import Plan
from lsl_jax.recipes.multitask.predictor import MultiTaskPredictor
from lsl_jax.recipes.multitask.trees import CODES, Trees

_SHARE_OF_STEPS, _SHARE_OF_RATE, _EPOCHS = 0.125, 0.2, 2


def _sources(old: TableFeatures, new: TableFeatures) -> dict[str, np.ndarray]:
    """For each table of embeddings, the old row that each new one starts from.

    A new category starts as a rare one, and a new id as none, which is how they were predicted.
    """

    def rows(before: list[int], after: list[int], first: int, pooled: bool) -> np.ndarray:
        starts = first + np.cumsum([0, *before])
        blocks = [
            np.where(np.arange(m) < n, start + np.arange(m), start * pooled)
            for start, n, m in zip(starts, before, after, strict=False)
        ]
        found = np.concatenate([np.zeros(first, int), *blocks])
        return np.pad(found, (0, roomy(len(found)) - len(found)))

    ids = ([x.vocabularies[owner].embedded for owner in x.id_starts] for x in (old, new))
    return {
        "own": rows(old.code_counts(False), new.code_counts(False), 0, True),
        "attributes": rows(old.code_counts(True), new.code_counts(True), 0, True),
        "ids": rows(next(ids), next(ids), 1, False),
    }


def first_members(old: MultiTaskPredictor, features: TableFeatures) -> list[Params]:
    """Each member's weights, averaged over its tasks' snapshots, with rows for the new keys."""
    sources = _sources(old.featurizer.features, features)

    def grown(path: tuple[Any, ...], x: np.ndarray) -> np.ndarray:
        table, name = ["", *(part.key for part in path)][-2:]
        if name != "kernel" or table not in sources:
            return x
        rows = sources[table]
        return x[rows] * (rows[:, None] > 0) if table == "ids" else x[rows]

    members, each = [], len(old.snapshots) // old.members
    for start in range(0, len(old.snapshots), each):
        own = old.snapshots[start : start + each]
        shares = [snapshot.factors.sum() for snapshot in own]
        mean = jax.tree.map(
            lambda *xs, w=shares: np.average(xs, 0, w).astype(np.float32), *(s.params for s in own)
        )
        members.append(jax.tree.map_with_path(grown, mean))
    return members


def kept_trees(old: MultiTaskPredictor, features: TableFeatures) -> dict[str, Trees]:
    """The same trees, to which a new category is a rare one."""
    sources = _sources(old.featurizer.features, features)
    rows = {name: sources["attributes" if other else "own"] for name, other in CODES.items()}
    return {
        task: replace(trees, means={name: x[rows[name]] for name, x in trees.means.items()})
        for task, trees in old.trees.items()
    }


def shortened(plan: Plan, first: dict[str, Any], rows: int) -> Plan:
    """Two gentle passes over the rows, within an eighth of the `first` fit's steps."""
    size = plan.batch_size or first["batch_size"]
    steps = min(2 ** np.round(np.log2(_EPOCHS * rows / size)), _SHARE_OF_STEPS * first["steps"])
    return replace(
        plan,
        epochs=plan.epochs or float(max(steps, 1)) * min(size, rows) / rows,
        batch_size=size,
        learning_rate=_SHARE_OF_RATE * plan.learning_rate,
    )
