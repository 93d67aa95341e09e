"""Closed-form heads from soft labels, which score each row without its own label.

A head that had learned a row's guessed label would only confirm it.
"""

from typing import Protocol

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from lsl_jax.data.tables.matrices import Matrix

_WIDEST = 1024
_TOPICS, _ROWS_PER_TOPIC = 100, 20
_FOLDS = 3


class Learner(Protocol):
    def fit(self, memberships: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From `[rows, classes]` soft labels: a kernel, and `view @ kernel` as if held out."""


class Discriminant:
    """Scores a row by the direction of each class's mean, in a partly whitened space.

    A sparse or very wide view is first reduced to its main topics, as in latent semantic analysis.
    """

    def __init__(self, view: Matrix) -> None:
        self._mean, shrinkage, topics = view.mean(axis=0), 1.0, None
        if sparse.issparse(view) or view.shape[1] > _WIDEST:
            count = min(view.shape[0] // _ROWS_PER_TOPIC + 1, _TOPICS)
            topics = randomized_svd(view, count, n_iter=3, random_state=0)[2].T
            view, shrinkage = view @ topics, 0.2
        centered = view - view.mean(axis=0)
        variances, axes = np.linalg.eigh(centered.T @ centered / len(centered))
        axes = axes / np.sqrt(variances + shrinkage * variances.mean() + 1e-9)
        self._axes, self._white = axes if topics is None else topics @ axes, centered @ axes
        self._own = np.square(self._white).sum(axis=1, keepdims=True)

    def fit(self, memberships: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Uncentered, a row's own term would also shift the commoner classes' scores down.
        memberships = memberships - memberships.mean(axis=0)
        sums = self._white.T @ memberships
        lengths = np.linalg.norm(sums, axis=0) + 1e-9
        kernel = self._axes @ (sums / lengths)
        scores = (self._white @ sums - memberships * self._own) / lengths
        return kernel, scores + self._mean @ kernel


class NaiveBayes:
    """Multinomial naive Bayes, which makes use of the rare words that topics miss."""

    def __init__(self, counts: sparse.csr_array) -> None:
        self._folds = [counts[fold::_FOLDS] for fold in range(_FOLDS)]
        self._smoothing = counts.data.mean()

    def fit(self, memberships: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = [rows.T @ memberships[fold::_FOLDS] for fold, rows in enumerate(self._folds)]
        total, scores, kernels = sum(sums), np.empty_like(memberships), []
        for fold, rows in enumerate(self._folds):
            others = np.maximum(total - sums[fold], 0)
            sizes = others.sum(axis=0) + 1e-9
            logs = np.log(others * (sizes.mean() / sizes) + self._smoothing)
            kernels.append(logs - logs.mean(axis=1, keepdims=True))
            scores[fold::_FOLDS] = rows @ kernels[-1]
        return np.mean(kernels, axis=0), scores
