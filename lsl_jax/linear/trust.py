"""How far to trust class names and the pool, as judged on labeled rows held out in turn.

A dozen rows resolve only large differences, so no choice is all or nothing: each candidate is
weighed by a fixed prior and by how many held-out rows it gets right.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from lsl_jax.linear.pool_labels import (
    SHARPNESS,
    LinearHead,
    Space,
    class_means,
    cosine_head,
    evening_bias,
    mix,
    trusted_shares,
)

_NAME_WEIGHTS = np.array([0, 0.15, 0.3, 0.5, 0.7])
_ANCHORS = np.array([0.1, 0.3, 0.6, 1])
"""The labeled rows' part in the head. At 1 the pool is not used."""
_ANCHOR_PRIOR = np.array([0.5, 0.3, 0.15, 0.05])
_FOLDS, _ENOUGH_ROWS = 4, 400
"""With many labels, only as many folds are run as it takes to hold out enough rows."""
_POOL_PER_CLASS = 5
"""A smaller pool says too little about the classes."""


class Trust(NamedTuple):
    names: float
    """The class names' part in the first head."""
    anchors: np.ndarray
    """The weight of each of `_ANCHORS`."""
    logits: np.ndarray
    """Of the held-out rows, under equal class shares."""
    labels: np.ndarray
    """Those rows' classes."""

    @property
    def pool(self) -> float:
        return float(1 - self.anchors @ _ANCHORS)


class Labeling(NamedTuple):
    head: LinearHead
    """Gives logits."""
    shares: np.ndarray


def is_pool(texts: int, classes: int) -> bool:
    return texts >= _POOL_PER_CLASS * classes


def folds_of(labels: np.ndarray, count: int) -> np.ndarray:
    """Each row's fold, or -1 for the only row of a class, which cannot be held out."""
    folds = np.empty(len(labels), int)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % count
    return np.where(np.bincount(labels)[labels] > 1, folds, -1)


def posterior(candidates: list[np.ndarray], labels: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The weight of each candidate, from its scores of held-out rows, which have unit spread.

    Each row that a candidate gets right about doubles its weight. A near miss counts in part.
    """
    rows = np.arange(len(labels))
    right = [softmax(2 * SHARPNESS * scores, axis=1)[rows, labels].sum() for scores in candidates]
    return softmax(np.where(prior > 0, np.log(prior + 1e-12) + 0.7 * np.array(right), -np.inf))


class Labeler:
    """Finds a linear head for one space of vectors, from its labels, class names and pool."""

    name_prior = np.array([0.2, 0.2, 0.3, 0.2, 0.1])
    """The weight of each of `_NAME_WEIGHTS`, before the labeled rows are seen."""

    def __init__(
        self,
        vectors: np.ndarray,
        labels: np.ndarray,
        classes: int,
        names: np.ndarray | None,
        shares: np.ndarray | None,
    ) -> None:
        self.space, self.labels, self.classes = Space(vectors), labels, classes
        self._names, self._given_shares = names, shares
        self._all = np.arange(len(labels))
        self.has_pool = is_pool(len(vectors) - len(labels), classes)

    def _toward(self, means: np.ndarray, origin: np.ndarray) -> LinearHead:
        return cosine_head(means, origin)

    def first_head(self, known: np.ndarray, names: float) -> LinearHead:
        """From the `known` labeled rows and the class names alone."""
        vectors = self.space.vectors
        means = class_means(vectors[known], self.labels[known], self.classes)
        # The lone text of a class may be its name, and names lie apart from real texts.
        origin = means.mean(0) if len(known) > self.classes else vectors.mean(0)
        head = self._toward(means, origin).standardized(vectors)
        if self._names is None:
            return head
        by_name = self._toward(self._names, origin).standardized(vectors)
        return mix([head, by_name], [1 - names, names]).standardized(vectors)

    def shares(self, start: LinearHead) -> np.ndarray:
        if self._given_shares is not None:
            return self._given_shares
        if not self.has_pool:
            return np.bincount(self.labels) / len(self.labels)
        scores = self.space.smooth(start(self.space.vectors))
        _, found = self.space.self_train(start, scores, self._all, self.labels, 0.3, None)
        return trusted_shares(found, len(scores) - len(self.labels))

    def _heads(self, known: np.ndarray, names: float, shares: np.ndarray) -> list[LinearHead]:
        """One for each anchor, as logits under equal class shares."""
        space, start = self.space, self.first_head(known, names)
        if not self.has_pool:
            return [mix([start], [SHARPNESS])] * len(_ANCHORS)
        scores, heads = space.smooth(start(space.vectors)), []
        for anchor in _ANCHORS[:-1]:
            head, _ = space.self_train(start, scores, known, self.labels[known], anchor, shares)
            kernel, bias = mix([head], [SHARPNESS])
            logits = space.vectors[len(self.labels) :] @ kernel + bias
            heads.append(LinearHead(kernel, bias + evening_bias(logits, shares)))
        return [*heads, mix([start], [SHARPNESS])]

    def _candidates(self, known: np.ndarray, names: float, shares: np.ndarray) -> list[np.ndarray]:
        """For each anchor, the labeled rows' logits under equal class shares."""
        return [head(self.space.vectors[self._all]) for head in self._heads(known, names, shares)]

    def judge(self) -> Trust:
        """Cross-validate. The vectors' encoder must never have trained on the labels."""
        folds, vectors = folds_of(self.labels, _FOLDS), self.space.vectors
        splits = [
            (self._all[folds != f], self._all[folds == f]) for f in np.unique(folds[folds >= 0])
        ]
        splits = splits[: 1 + _ENOUGH_ROWS * _FOLDS // len(folds)]
        prior = self.name_prior if self._names is not None else _NAME_WEIGHTS == 0
        anchors = _ANCHOR_PRIOR if self.has_pool else _ANCHORS == 1
        if not splits:
            no_rows = np.zeros((0, self.classes)), self.labels[:0]
            return Trust(float(prior @ _NAME_WEIGHTS), anchors, *no_rows)
        truth = np.concatenate([self.labels[held] for _, held in splits])
        named = [
            np.concatenate(
                [self.first_head(known, weight)(vectors[held]) for known, held in splits]
            )
            for weight in _NAME_WEIGHTS
        ]
        names = float(posterior(named, truth, prior) @ _NAME_WEIGHTS)
        shares = self.shares(self.first_head(self._all, names))
        by_fold = [
            [logits[held] / SHARPNESS for logits in self._candidates(known, names, shares)]
            for known, held in splits
        ]
        scores = [np.concatenate(parts) for parts in zip(*by_fold, strict=True)]
        anchors = posterior(scores, truth, anchors)
        return Trust(names, anchors, SHARPNESS * np.tensordot(anchors, scores, 1), truth)

    def label(self, trust: Trust) -> Labeling:
        shares = self.shares(self.first_head(self._all, trust.names))
        kernel, bias = mix(self._heads(self._all, trust.names, shares), trust.anchors)
        return Labeling(LinearHead(kernel, (bias + np.log(shares)).astype(np.float32)), shares)
