"""A fitted multi-task network with its featurizer."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from lsl_jax.data.tables.columns import take_rows
from lsl_jax.data.targets.tasks import Task
from lsl_jax.methods.base import Batch, Params
from lsl_jax.methods.multitask import MultiTask
from lsl_jax.models.mmoe import Mixed
from lsl_jax.recipes.multitask.early_stopping import Snapshot
from lsl_jax.recipes.multitask.featurizer import Featurizer
from lsl_jax.recipes.multitask.networks import Design, build_ranker, expert_names
from lsl_jax.recipes.multitask.trees import Trees
from lsl_jax.recipes.prediction import Arrays, Predictor, over_rows
from lsl_jax.training.devices import make_mesh, replicate

_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class MultiTaskPredictor(Predictor):
    design: Design
    tasks: list[Task]
    featurizer: Featurizer
    snapshots: list[Snapshot]
    offsets: list[np.ndarray]
    trees: dict[str, Trees] = field(default_factory=dict)
    """By task, for those that have any."""

    @property
    def members(self) -> int:
        """The size of the ensemble. Each member's snapshots are together."""
        return round(1 / self.snapshots[0].factors.max())

    @cached_property
    def method(self) -> MultiTask:
        network = build_ranker(self.design, self.featurizer.features, self.tasks)
        return MultiTask(network, tuple(task.loss or task.kind for task in self.tasks))

    @cached_property
    def params(self) -> Params:
        networks = [snapshot.params for snapshot in self.snapshots]
        return replicate({"networks": networks, "offsets": self.offsets}, make_mesh())

    def prepare(self, rows: pd.DataFrame) -> Arrays:
        return self.featurizer.encode(self.featurizer.features.read(rows), len(rows))

    def apply(self, params: Params, arrays: Arrays) -> dict[str, Any]:
        """Each task's `[rows, outputs]` probabilities or amounts."""
        return self._predictions(self.blend(arrays, params))

    def in_float32(self) -> Self:
        encoder = self.featurizer.encoder and replace(self.featurizer.encoder, precision="float32")
        return replace(self, featurizer=replace(self.featurizer, encoder=encoder))

    def _unlabeled(self, inputs: Arrays) -> Batch:
        """For `method.score`, which a fit has compiled already."""
        xp = (dense := inputs["dense"]).__array_namespace__()
        labels = xp.zeros((dense.shape[0], len(self.tasks)), dtype=xp.float32)
        return {"inputs": inputs, "labels": labels, "known": labels > 0}

    def blend(self, arrays: Arrays, params: Params | None = None) -> Mixed:
        """Each task's logits and gates, from its own snapshots and trees."""
        parts, params = [], params or self.params
        for network, (_, factors, _) in zip(params["networks"], self.snapshots, strict=True):
            constants = network, {"offsets": params["offsets"]}
            mixed, _ = over_rows(self.method.score, constants, arrays, self._unlabeled)
            logits = tuple(x * factor for x, factor in zip(mixed.logits, factors, strict=True))
            parts.append(Mixed(logits, mixed.gates * factors[:, None]))
        mixed = jax.tree.map(lambda *xs: sum(xs), *parts)
        logits = tuple(
            self.trees[task.name].blended(x, arrays) if task.name in self.trees else x
            for task, x in zip(self.tasks, mixed.logits, strict=True)
        )
        return Mixed(logits, mixed.gates)

    def _predictions(self, mixed: Mixed) -> dict[str, Any]:
        pairs = zip(self.tasks, mixed.logits, strict=True)
        if isinstance(mixed.gates, jax.Array):
            return {task.name: task.predicted(x, jax.scipy.special) for task, x in pairs}
        return {task.name: task.predicted(x.astype(float)) for task, x in pairs}

    def with_gates(self, parts: Iterable[Arrays]) -> tuple[list[np.ndarray], pd.DataFrame]:
        """As `apply` for some parts' rows, in the order of `tasks`; and their mean gate weights."""
        blends = [self.blend(arrays) for arrays in parts]
        if not blends:
            return [np.zeros((0, task.outputs)) for task in self.tasks], pd.DataFrame()
        mixed = jax.tree.map(lambda *xs: np.concatenate(xs), *blends)
        names = [task.name for task in self.tasks], expert_names(self.design, self.tasks)
        gates = pd.DataFrame(mixed.gates.mean(axis=0, dtype=float), *names)
        return list(self._predictions(mixed).values()), gates

    def predict_with_gates(self, rows: pd.DataFrame) -> tuple[list[np.ndarray], pd.DataFrame]:
        """`with_gates` for raw rows. All are checked at once, and encoded a part at a time."""
        table, count = self.featurizer.features.read(rows), len(rows)
        parts = (slice(i, min(i + _ROWS_AT_ONCE, count)) for i in range(0, count, _ROWS_AT_ONCE))
        encode = self.featurizer.encode
        return self.with_gates(encode(take_rows(table, x), x.stop - x.start) for x in parts)
