"""Each task's metrics, over the rows that have its label. None marks an undefined one."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score, root_mean_squared_error

from lsl_jax.data.targets import Task
from lsl_jax.estimators.scores import calibration_curve, calibration_error

_TINY = 1e-12


def query_auc(truth: np.ndarray, scores: np.ndarray, queries: np.ndarray) -> float | None:
    """The mean AUC within a query, over the queries that have both labels."""
    ranks = pd.Series(scores).groupby(queries).rank().to_numpy()
    positives, negatives = np.bincount(queries, truth), np.bincount(queries, 1 - truth)
    wins = np.bincount(queries, ranks * truth) - positives * (positives + 1) / 2
    pairs = positives * negatives
    return float((wins[pairs > 0] / pairs[pairs > 0]).mean()) if pairs.any() else None


def query_ndcg(
    gains: np.ndarray, scores: np.ndarray, queries: np.ndarray, top: int
) -> float | None:
    """The mean NDCG at `top`, over the queries that have a gain and several rows.

    Rows with equal scores share their discounts, so their order in the table does not count.
    """

    def gained(order_by: np.ndarray) -> np.ndarray:
        ranks = pd.Series(order_by).groupby(queries).rank(method="first", ascending=False)
        discounts = ((ranks <= top) / np.log2(ranks + 1)).groupby([queries, order_by])
        return np.bincount(queries, gains * discounts.transform("mean"))

    best = gained(gains)
    usable = (best > 0) & (np.bincount(queries) > 1)
    return float((gained(scores)[usable] / best[usable]).mean()) if usable.any() else None


def _binary(truth: np.ndarray, chances: np.ndarray) -> dict[str, Any]:
    likelihoods = np.where(truth == 1, chances, 1 - chances)
    return {
        "auc": float(roc_auc_score(truth, chances)) if 0 < truth.mean() < 1 else None,
        "log_loss": float(-np.log(likelihoods.clip(min=_TINY)).mean()),
        "ece": calibration_error(chances, truth),
        "calibration": float(chances.sum() / truth.sum()) if truth.any() else None,
    }


def _multiclass(truth: np.ndarray, chances: np.ndarray) -> dict[str, Any]:
    """A class that the model lacks is always an error."""
    classes = truth.astype(int)
    likelihoods = np.pad(chances, [(0, 0), (0, 1)])[np.arange(len(truth)), classes]
    present = np.unique(classes[classes < chances.shape[1]])
    each = [roc_auc_score(classes == k, chances[:, k]) for k in present if (classes != k).any()]
    correct = chances.argmax(axis=1) == classes
    return {
        "auc": float(np.mean(each)) if each else None,
        "log_loss": float(-np.log(likelihoods.clip(min=_TINY)).mean()),
        "ece": calibration_error(chances.max(axis=1), correct),
        "accuracy": float(correct.mean()),
    }


def task_scores(
    task: Task, labels: np.ndarray, predicted: np.ndarray, queries: np.ndarray | None, top: int
) -> dict[str, Any]:
    """`labels` are from `Task.read`. `predicted` holds probabilities or amounts."""
    known = ~np.isnan(labels)
    truth, first = labels[known].astype(np.float64), predicted[known, 0]
    scores: dict[str, Any] = {"labels": len(truth)}
    if not len(truth):
        return scores
    if task.kind == "multiclass":
        return scores | _multiclass(truth, predicted[known])
    if task.kind == "binary":
        scores |= _binary(truth, first)
    else:
        truth = truth * task.deviation + task.mean
        scores["rmse"] = float(root_mean_squared_error(truth, first))
        scores["r2"] = float(r2_score(truth, first)) if np.ptp(truth) else None
    if queries is not None:
        if task.kind == "binary":
            scores["query_auc"] = query_auc(truth, first, queries[known])
        gains = np.where(truth > 1e-6 * task.deviation, truth, 0)
        scores[f"ndcg@{top}"] = query_ndcg(gains, first, queries[known], top)
    return scores


def calibration_curves(
    tasks: list[Task], labels: np.ndarray, predictions: list[np.ndarray]
) -> dict[str, list[list[float]]]:
    """For each task that has labels; a multiclass task's is of its likeliest class."""
    curves = {}
    for task, column, predicted in zip(tasks, labels.T, predictions, strict=True):
        truth, predicted = column[~np.isnan(column)], predicted[~np.isnan(column)]
        if task.kind == "multiclass":
            truth = predicted.argmax(axis=1) == truth
        if len(truth):
            observed = truth * task.deviation + task.mean
            curves[task.name] = calibration_curve(predicted.max(axis=1), observed)
    return curves
