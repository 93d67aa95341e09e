"""Growing each task's trees, and choosing their share of its logits on the validation rows."""

from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from lsl_jax.data.tables.features import Inputs
from lsl_jax.data.tables.rates import rate_tasks
from lsl_jax.data.targets.tasks import Task
from lsl_jax.methods.base import Batch
from lsl_jax.methods.multitask import amount_loss
from lsl_jax.recipes.multitask.early_stopping import block_means, is_clear
from lsl_jax.recipes.multitask.fit import take
from lsl_jax.recipes.multitask.predictor import MultiTaskPredictor
from lsl_jax.recipes.multitask.trees import CODES, Trees, on_grid, tree_inputs
from lsl_jax.training.progress import track

_FEWEST_LABELS, _FEWEST_TO_JUDGE, _MOST_CLASSES = 1000, 100, 10
_MOST_LABELS = 1_500_000
"""Over all tasks, and counted once for each class of a multiclass one."""
_WEIGHTS = np.linspace(0, 0.5, 5)
"""Validation flatters the trees, as it sets them against one network and picks their rounds."""
_PRIOR_ROWS = 20
_GROWTH = {"max_depth": 6, "max_features": 0.5, "l2_regularization": 5, "n_iter_no_change": 20}
_MOST_ROUNDS = 1000


class _Labeled(NamedTuple):
    inputs: Inputs
    labels: np.ndarray
    weights: np.ndarray | None
    places: np.ndarray


def _losses(task: Task, logits: np.ndarray, rows: _Labeled) -> np.ndarray:
    if task.kind == "regression":
        losses = amount_loss(task.loss or task.kind, logits[:, 0], rows.labels)
    else:
        logits = np.pad(logits, [(0, 0), (int(task.kind == "binary"), 0)])
        losses = -log_softmax(logits, axis=1)[np.arange(len(logits)), rows.labels.astype(int)]
    return losses if rows.weights is None else losses * rows.weights


def _booster(task: Task, **settings: Any) -> Any:
    """Where scikit-learn lacks the task's loss, one with the same link and the same optimum."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    threadpool_limits(1, "openmp")  # For this thread alone, as each core has a task of its own.
    if task.classes:
        return HistGradientBoostingClassifier(**_GROWTH, **settings)
    name, _, detail = str(task.loss).partition(":")
    if name == "quantile":
        settings |= {"loss": name, "quantile": float(detail)}
    elif task.log_link:
        settings |= {"loss": "poisson"}
    return HistGradientBoostingRegressor(**_GROWTH, **settings)


@dataclass(frozen=True)
class Boosting:
    """The trees of task `k`.

    Attributes:
        logits: Of the `validation` rows, from networks that have not learned from them.
    """

    ranker: MultiTaskPredictor
    validation: Batch
    logits: np.ndarray
    k: int
    seed: int

    @property
    def task(self) -> Task:
        return self.ranker.tasks[self.k]

    def _labeled(self, batch: Batch) -> _Labeled:
        """The rows with a label that the task can predict, or its share of `_MOST_LABELS`."""
        labels, classes = batch["labels"][:, self.k], len(self.task.classes) or np.inf
        rows = np.flatnonzero(batch["known"][:, self.k] & (labels < classes))
        most = _MOST_LABELS // sum(min(task.outputs, _MOST_CLASSES) for task in self.ranker.tasks)
        rows = np.sort(np.random.default_rng(self.seed).permutation(rows)[:most])
        weights = batch["sample_weight"][rows, self.k] if "sample_weight" in batch else None
        return _Labeled(take(batch["inputs"], rows), labels[rows].astype(np.float64), weights, rows)

    def _means(self, rows: _Labeled) -> dict[str, np.ndarray]:
        """Each code's mean label in standard scores, shrunk toward 0."""
        weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
        scores = (rows.labels - np.average(rows.labels, weights=weights)) / rows.labels.std()
        means = {}
        for name, attribute in CODES.items():
            if size := sum(self.ranker.featurizer.features.code_counts(attribute)):
                sums, counts = (
                    sum(np.bincount(codes, x, size) for codes in rows.inputs[name].T)
                    for x in (scores * weights, weights)
                )
                means[name] = np.divide(sums, counts + _PRIOR_ROWS).astype(np.float32)
        return means

    def _columns(self, inputs: Inputs) -> np.ndarray:
        """Those of `tree_inputs` to split on: a number's rank if it has one, and no text vector."""
        features, alone = (
            self.ranker.featurizer.features,
            self.ranker.design.method == "single-task",
        )
        rates = [not alone or k in (self.k, -1) for k in rate_tasks(features, self.ranker.tasks)]
        dense = [not scale.binned for scale in features.scales if scale.varies]
        dense += [False] * (inputs["dense"].shape[1] - len(dense))
        rest = sum(inputs[name].shape[1] for name in ("ranks", "attribute_ranks", *CODES))
        return np.flatnonzero(rates + dense + [True] * rest)

    def _grown(self, rows: _Labeled, stop: _Labeled | int) -> Trees:
        """For so many rounds, or for as many as are best on other rows."""
        means, used = self._means(rows), self._columns(rows.inputs)

        def table(part: _Labeled) -> np.ndarray:
            return on_grid(tree_inputs(part.inputs, means)[:, used])

        data = table(rows), rows.labels, rows.weights
        booster = partial(_booster, self.task, random_state=self.seed)
        if isinstance(stop, int):
            model = booster(max_iter=stop, early_stopping=False)
            return Trees.of(model.fit(*data), stop, used, means)
        model = booster(max_iter=_MOST_ROUNDS, early_stopping=True)
        model.fit(*data, X_val=table(stop), y_val=stop.labels, sample_weight_val=stop.weights)
        return Trees.of(model, 1 + int(model.validation_score_[1:].argmax()), used, means)

    def weighed(self, trees: Trees) -> Trees:
        """With the best weight on the validation rows, if it is clearly better than their own."""
        if len((rows := self._labeled(self.validation)).labels) < 2:
            return trees
        network, own = self.logits[rows.places], trees.logits(rows.inputs)
        before, *losses = (
            _losses(self.task, network + x * (own - network), rows)
            for x in (trees.weight, *_WEIGHTS)
        )
        best = np.sum(losses, axis=1).argmin()
        clear = is_clear(block_means(before - losses[best]))
        return replace(trees, weight=float(_WEIGHTS[best])) if clear else trees

    def fit(self, training: Batch, scouting: Batch | None) -> tuple[Trees, Trees] | None:
        """The trees to predict with and those that were validated, unless they add nothing.

        `scouting` is what the latter learn from, if the validation rows are among the `training`.
        """
        rows, held = self._labeled(scouting or training), self._labeled(self.validation)
        commonest = np.unique(held.labels, return_counts=True)[1].max(initial=0)
        if (
            self.task.outputs > _MOST_CLASSES
            or len(rows.labels) < _FEWEST_LABELS
            or len(held.labels) - commonest < _FEWEST_TO_JUDGE
            or len(np.unique(rows.labels)) < max(len(self.task.classes), 2)
            or not len(self._columns(rows.inputs))
        ):
            return None
        if not (judged := self.weighed(self._grown(rows, held))).weight:
            return None
        final = self._grown(self._labeled(training), len(judged.roots)) if scouting else judged
        return replace(final, weight=judged.weight), judged


def grow_trees(
    jobs: list[Boosting], training: Batch, scouting: Batch | None
) -> tuple[dict[str, Trees], dict[str, Trees]]:
    """By task, both results of `Boosting.fit`. Each core takes one task at a time."""
    trees, judged = {}, {}
    with track("Growing trees", len(jobs)) as advance, ThreadPool() as pool:
        results = pool.imap(lambda job: job.fit(training, scouting), jobs)
        for job, grown in zip(jobs, results, strict=True):
            if grown:
                trees[job.task.name], judged[job.task.name] = grown
            advance(1)
    return trees, judged
