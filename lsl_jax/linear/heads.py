"""Linear heads on several views of the same rows, blended and calibrated on held-out rows.

A view is a matrix whose rows have about unit length: a table's columns, a text's words, or an
encoder's vectors.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

from lsl_jax.data.tables.matrices import Matrix
from lsl_jax.linear.pool_labels import LinearHead
from lsl_jax.linear.trust import folds_of

Views = dict[str, Matrix]
_FOLDS, _C = 3, 3.0
_THREADS = ThreadpoolController()
"""L-BFGS switches between NumPy's and SciPy's BLAS, whose idle threads spin against each other."""


def take(views: Views, rows: np.ndarray) -> Views:
    return {name: view[rows] for name, view in views.items()}


class Heads(NamedTuple):
    """The sum of a linear map of each view."""

    kernels: dict[str, np.ndarray]
    bias: np.ndarray

    def __call__(self, views: Views) -> np.ndarray:
        return sum((views[name] @ kernel for name, kernel in self.kernels.items()), self.bias)

    def adjusted(self, scale: float = 1.0, shift: np.ndarray | float = 0.0) -> "Heads":
        kernels = {name: (scale * k).astype(np.float32) for name, k in self.kernels.items()}
        return Heads(kernels, (scale * self.bias + shift).astype(np.float32))


def blend(heads: dict[str, LinearHead], scales: dict[str, float]) -> Heads:
    kernels = {name: scales[name] * head.kernel for name, head in heads.items()}
    return Heads(
        kernels, np.sum([scales[name] * h.bias for name, h in heads.items()], 0)
    ).adjusted()


class CrossFit(NamedTuple):
    """Heads whose logits assume equal class shares."""

    heads: Heads
    rows: np.ndarray
    logits: np.ndarray
    """Of `rows`, from heads that were not fitted on them."""
    parts: dict[str, float]
    """Each view's share in the spread of those logits."""


def evened(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weights of mean 1 under which each class weighs the same."""
    weights = weights / np.maximum(np.bincount(labels, weights), 1e-12)[labels]
    return weights / weights.mean()


def _logistic(view: Matrix, labels: np.ndarray, weights: np.ndarray) -> LinearHead:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=_C).fit(view, labels, evened(labels, weights))
    kernel, bias = model.coef_.T, model.intercept_
    if len(bias) == 1:
        kernel, bias = kernel * [-0.5, 0.5], bias * [-0.5, 0.5]
    return LinearHead(kernel, bias)


def _stack(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The factor on each view's `[views, rows, classes]` logits that best predicts the labels.

    Smoothed labels keep the factors finite, and a prior keeps them near an even blend. A rare
    class's few rows count as few, however much they weigh.
    """
    views, rows, classes = logits.shape
    weights = weights * weights.sum() / (weights @ weights)
    targets = (np.eye(classes)[labels] * rows + 1) / (rows + classes)

    def loss(scales: np.ndarray) -> tuple[float, np.ndarray]:
        logs, off = log_softmax(np.tensordot(scales, logits, 1), axis=1), np.log(scales * views)
        slope = np.tensordot(logits, weights[:, None] * (np.exp(logs) - targets), 2)
        return -weights @ (targets * logs).sum(1) + 2 * off @ off, slope + 4 * off / scales

    return minimize(loss, np.full(views, 1 / views), jac=True, bounds=[(0.02, 30)] * views).x


@_THREADS.wrap(limits=1)
def cross_fit(
    views: Views, labels: np.ndarray, weights: np.ndarray, judged: np.ndarray | None = None
) -> CrossFit:
    """Logistic regression on each view. Only `judged` rows calibrate it, by default all."""
    folds = folds_of(labels, _FOLDS)
    rows = np.arange(len(labels)) if judged is None else judged
    heads = {name: _logistic(view, labels, weights) for name, view in views.items()}
    logits = np.stack([heads[name](view[rows]) for name, view in views.items()])
    for fold in np.unique(folds[rows][folds[rows] >= 0]):
        held = folds[rows] == fold
        known = np.setdiff1d(np.arange(len(labels)), rows[held])
        for place, view in enumerate(views.values()):
            head = _logistic(view[known], labels[known], weights[known])
            logits[place, held] = head(view[rows[held]])
    scales = _stack(logits, labels[rows], evened(labels[rows], weights[rows]))
    spreads = scales * logits.std(axis=1).mean(axis=1) + 1e-9
    return CrossFit(
        blend(heads, dict(zip(views, scales, strict=True))),
        rows,
        np.tensordot(scales, logits, 1),
        dict(zip(views, (spreads / spreads.sum()).tolist(), strict=True)),
    )
