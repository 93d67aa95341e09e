"""A linear head on the words and word pairs of every text, with or without a vector."""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from lsl_jax.linear.pool_labels import LinearHead, mix, spread_of

_FOLDS = 3
_TOPICS, _TEXTS_PER_TOPIC, _TOPIC_KEYS = 100, 20, 20_000
_SHRINKAGE = 0.2


class WordView:
    """`features[texts, keys]`, as from `Ngrams`, and what does not depend on labels."""

    def __init__(self, features: sparse.csr_array) -> None:
        self.features, (count, keys) = features, features.shape
        folds = np.array_split(np.random.default_rng(0).permutation(count), _FOLDS)
        self._parts = [(rows, features[rows]) for rows in folds]
        self._mean = features.mean(0)
        counts = np.bincount(features.indices, minlength=keys)
        self._common = np.argsort(-counts, kind="stable")[:_TOPIC_KEYS]
        common, size = features[:, self._common], min(count // _TEXTS_PER_TOPIC + 1, _TOPICS)
        axes = randomized_svd(common, size, n_iter=3, random_state=0)[2].T
        variances, turn = np.linalg.eigh(np.atleast_2d(np.cov((common @ axes).T)))
        scale = (variances + _SHRINKAGE * variances.mean() + 1e-9) ** -0.5
        self._topics = (axes @ turn * scale).astype(np.float32)

    def _kernels(self, sums: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
        """Naive Bayes, which uses rare words, and a discriminant on whitened topics (LSA)."""
        totals = sums.sum(0) + 1e-9
        bayes = np.log(sums * (totals.mean() / totals) + self.features.data.mean())
        means = self._topics.T @ (sums[self._common] / sizes - self._mean[self._common, None])
        topical = np.zeros_like(bayes)
        topical[self._common] = self._topics @ means
        return [bayes, topical]

    def fit(self, memberships: np.ndarray) -> tuple[LinearHead, np.ndarray]:
        """From `memberships[texts, classes]` of the first texts: a head, and all texts' scores.

        Each text is scored without its own membership, or it would only confirm it.
        """
        shares = np.zeros((self.features.shape[0], memberships.shape[1]), np.float32)
        shares[: len(memberships)] = memberships
        sums = [part.T @ shares[rows] for rows, part in self._parts]
        total, sizes = sum(sums), shares.sum(0)
        scores = np.empty((2, *shares.shape), np.float32)
        kernels = np.zeros((2, *sums[0].shape), np.float32)
        for (rows, part), own in zip(self._parts, sums, strict=True):
            others = np.maximum(total - own, 0), sizes - shares[rows].sum(0) + 1e-3
            for kind, kernel in enumerate(self._kernels(*others)):
                scores[kind, rows] = part @ kernel - self._mean @ kernel
                kernels[kind] += kernel / _FOLDS
        weights = np.array([1 / spread_of(x) for x in scores], np.float32)
        weights /= spread_of(np.tensordot(weights, scores, 1))
        heads = [LinearHead(kernel, -self._mean @ kernel) for kernel in kernels]
        return mix(heads, weights), np.tensordot(weights, scores, 1)
