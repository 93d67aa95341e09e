"""Labels for the pool, from fixed vectors: graph smoothing, class shares and a linear head.

Everything here is linear algebra on the host. The first rows of the vectors are the labeled ones.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

SHARPNESS = 4.0
"""Turns scores of unit spread into logits."""
_NEIGHBORS, _SMOOTHING = 15, 0.8
_LARGEST_GRAPH = 50_000
"""Finding neighbors takes quadratic time, and so many texts do without."""
_SHRINKAGE = 1.0
_SHARE_NOISE = 0.3
"""The spread of estimated log shares that a pool of equal shares may show."""
_SHARE_STRETCH = 1.4
"""Wrong labels flow from large classes to small ones, so estimated shares are too even."""


class LinearHead(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.kernel + self.bias

    def standardized(self, vectors: np.ndarray) -> "LinearHead":
        """Scaled so that its scores of these vectors have unit spread."""
        return mix([self], [1 / spread_of(self(vectors))])


def spread_of(scores: np.ndarray) -> float:
    return float((scores - scores.mean(1, keepdims=True)).std()) + 1e-6


def mix(heads: list[LinearHead], weights: "list[float] | np.ndarray") -> LinearHead:
    scale = np.asarray(weights, np.float32)
    return LinearHead(*(np.tensordot(scale, parts, 1) for parts in zip(*heads, strict=True)))


def class_means(vectors: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    members = sparse.csr_array(
        (np.ones(len(labels)), (labels, np.arange(len(labels)))), (classes, len(labels))
    )
    return (members @ vectors / np.maximum(members.sum(1), 1)[:, None]).astype(np.float32)


def cosine_head(means: np.ndarray, origin: np.ndarray) -> LinearHead:
    """Scores a vector, seen from `origin`, by the direction in which each mean stands out."""
    kernel = normalize(means - means.mean(0)).T
    return LinearHead(kernel, -origin @ kernel)


def balancing_bias(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Sinkhorn scaling: the bias under which the mean of the probabilities is `shares`."""
    table = softmax(logits, axis=1) + 1e-12
    wanted, scale = (shares * len(table)).astype(table.dtype), np.ones(len(shares), table.dtype)
    for _ in range(20):
        scale = wanted / (table.T @ (1 / (table @ scale)))
    return np.log(scale)


def evening_bias(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The bias that makes a pool's logits those of equal class shares."""
    return balancing_bias(logits, shares) - np.log(shares)


def calibrating_scale(logits: np.ndarray, accuracy: float) -> float:
    """The factor on the logits at which their mean confidence equals the expected accuracy."""

    def excess(power: float) -> float:
        return softmax(np.exp(power) * logits, axis=1).max(1).mean() - accuracy

    low, high = -4.0, 3.0
    if excess(low) >= 0 or excess(high) <= 0:
        return float(np.exp(low if excess(low) >= 0 else high))
    return float(np.exp(brentq(excess, low, high, xtol=1e-3)))


def memberships_of(logits: np.ndarray, known: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each text's class probabilities. The `known` texts have their `labels`."""
    memberships = softmax(logits, axis=1)
    memberships[known] = 0
    memberships[known, labels] = 1
    return memberships


class Space:
    """The unit vectors of the labeled texts and the pool, and what does not depend on labels."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = normalize(vectors).astype(np.float32)
        self._mean = self.vectors.mean(0)
        self._centered = self.vectors - self._mean
        self._scatter = self._centered.T @ self._centered

    @cached_property
    def _graph(self) -> sparse.csr_array:
        index = NearestNeighbors(
            n_neighbors=min(_NEIGHBORS, len(self.vectors) - 1), algorithm="brute"
        )
        edges = sparse.csr_array(
            index.fit(normalize(self._centered)).kneighbors_graph(mode="distance")
        )
        edges.data = np.maximum(1 - edges.data**2 / 2, 0) ** 3
        edges = edges + edges.T
        scale = sparse.diags_array((edges.sum(1) + 1e-9) ** -0.5)
        return (scale @ edges @ scale).astype(np.float32)

    def smooth(self, scores: np.ndarray) -> np.ndarray:
        """Spread scores over the nearest-neighbor graph (Zhou et al., 2004)."""
        smoothed = scores = scores - scores.mean(1, keepdims=True)
        for _ in range(10 if len(scores) <= _LARGEST_GRAPH else 0):
            smoothed = _SMOOTHING * (self._graph @ smoothed) + (1 - _SMOOTHING) * scores
        return smoothed / spread_of(smoothed)

    def whitened(self, kernel: np.ndarray, shrinkage: float) -> np.ndarray:
        """With less weight on the axes whose variance is over `shrinkage` times the mean."""
        ridge = shrinkage * self._scatter.diagonal().mean() + 1e-6
        return np.linalg.solve(self._scatter / ridge + np.eye(len(kernel), dtype="f"), kernel)

    def discriminant(self, memberships: np.ndarray) -> LinearHead:
        """Shrunken LDA for `memberships[texts, classes]`, with equal class shares."""
        sizes = memberships.sum(0) + 1e-6
        means = memberships.T @ self._centered / sizes[:, None]
        within = (self._scatter - (means.T * sizes) @ means) / len(memberships)
        within[np.diag_indices_from(within)] += _SHRINKAGE * within.diagonal().mean() + 1e-6
        kernel = np.linalg.solve(within, means.T)
        bias = -(means.T * kernel).sum(0) / 2 - self._mean @ kernel
        return LinearHead(kernel, bias).standardized(self.vectors)

    def self_train(
        self,
        start: LinearHead,
        scores: np.ndarray,
        known: np.ndarray,
        labels: np.ndarray,
        anchor: float,
        shares: np.ndarray | None,
    ) -> tuple[LinearHead, np.ndarray]:
        """Label the texts, refit the head and repeat, from `scores`. Returns it and the shares.

        The `known` texts keep their `labels`, and each head keeps an `anchor` part of `start`. The
        pool is scaled to `shares`; without them they are estimated, by a damped EM.
        """
        pool = np.setdiff1d(np.arange(len(scores)), known)
        bias = np.zeros(scores.shape[1], np.float32)
        for _ in range(8):
            if shares is not None and len(pool):
                bias = balancing_bias(SHARPNESS * scores[pool], shares)
            memberships = memberships_of(SHARPNESS * scores + bias, known, labels)
            found = memberships[pool].sum(0) + 1
            found, bias = found / found.sum(), 0.7 * np.log(found)
            head = mix([self.discriminant(memberships), start], [1 - anchor, anchor])
            head = head.standardized(self.vectors)
            scores = head(self.vectors)
        return head, found


def trusted_shares(estimate: np.ndarray, pool: int) -> np.ndarray:
    """An estimate of the class shares, shrunk to equal shares unless it is far from them."""
    deviations = np.log(estimate) - np.log(estimate).mean()
    noise = _SHARE_NOISE**2 * (1 - 1 / len(estimate)) + len(estimate) / max(pool, 1)
    belief = max(1 - (noise / max(deviations.var(), 1e-9)) ** 2, 0)
    # Where the estimate is far from even already, few labels can have flowed.
    stretch = 1 + (_SHARE_STRETCH - 1) * max(1 - deviations.var(), 0)
    return softmax(deviations * belief * stretch)
