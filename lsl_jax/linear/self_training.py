"""Class-aware self-training of linear heads on the target, and a check that it has not drifted."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import Ridge

from lsl_jax.data.tables.matrices import Matrix
from lsl_jax.linear.heads import Heads, Views, blend, evened, take
from lsl_jax.linear.pool_labels import LinearHead, spread_of
from lsl_jax.linear.priors import to_shares

_ROUNDS, _FOLDS = 6, 3
_SHARPNESS, _RIDGE = 3.0, 0.003
_SOURCE_WEIGHT = 0.3
"""Of all the source's rows together, beside 1 for the target's."""
_ANCHOR = 0.2
"""The source model's part in each round's scores."""


def _ridge(view: Matrix, targets: np.ndarray, weights: np.ndarray) -> LinearHead:
    """Strongly shrunk, so that it follows the classes' means and not single rows."""
    model = Ridge(_RIDGE * weights.sum(), tol=1e-2).fit(view, targets.astype("f"), weights)
    return LinearHead(model.coef_.T, model.intercept_)


def spread(scores: np.ndarray) -> float:
    """Of the scores about their class's and their row's means."""
    return spread_of(scores - scores.mean(axis=0))


def pseudo_labels(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Sharpened class probabilities, whose mean is `shares`."""
    scores = _SHARPNESS * scores / spread(scores)
    return softmax(scores + to_shares(scores, shares), axis=1)


@dataclass(frozen=True)
class SelfTraining:
    """The views hold the labeled rows, and then the target's.

    Attributes:
        parts: Each view's part in the scores.
    """

    views: Views
    parts: dict[str, float]
    labels: np.ndarray
    weights: np.ndarray
    classes: int

    @property
    def target(self) -> np.ndarray:
        return np.arange(len(self.labels), next(iter(self.views.values())).shape[0])

    def _fit(self, guesses: np.ndarray, taught: np.ndarray, source_weight: float) -> Heads:
        """Heads from the labels, and from the guesses for the target's `taught` rows."""
        known = np.arange(len(self.labels) if source_weight else 0)
        weights = source_weight * evened(self.labels, self.weights)[known] / len(self.labels)
        weights = np.append(weights, np.full(len(taught), 1 / len(taught)))
        targets = np.vstack([np.eye(self.classes, dtype="f")[self.labels[known]], guesses[taught]])
        rows, heads, scales = np.append(known, self.target[taught]), {}, {}
        for name, view in self.views.items():
            heads[name] = _ridge(view[rows], targets, weights)
            scales[name] = self.parts[name] / spread(heads[name](view[self.target]))
        return blend(heads, scales)

    def run(self, start: Heads, shares: np.ndarray) -> Heads:
        """New heads, from guesses that keep to the target's class `shares`.

        Each row's new guess comes from heads that did not learn its old one, or they would only
        confirm it.
        """
        target = take(self.views, self.target)
        start = start.adjusted(_ANCHOR / spread(start(target)))
        scores, everyone = start(target), np.arange(len(self.target))

        def anchored(heads: Heads) -> Heads:
            heads = heads.adjusted((1 - _ANCHOR) / spread(heads(target)))
            kernels = {name: k + start.kernels[name] for name, k in heads.kernels.items()}
            return Heads(kernels, heads.bias + start.bias)

        for turn in range(_ROUNDS):
            guesses = pseudo_labels(scores, shares)
            folds = np.random.default_rng(turn).permutation(everyone) % _FOLDS
            for fold in range(_FOLDS):
                heads = anchored(self._fit(guesses, everyone[folds != fold], _SOURCE_WEIGHT))
                found = heads(target)
                scores[folds == fold] = (found - found.mean(axis=0))[folds == fold]
        return anchored(self._fit(pseudo_labels(scores, shares), everyone, _SOURCE_WEIGHT))

    def reverse_skill(self, scores: np.ndarray, shares: np.ndarray) -> float:
        """How far above chance the labeled rows are classified, by heads that only `scores` taught.

        This is reverse validation (Zhong et al., 2010). Scores of the target that follow something
        other than the classes teach nothing about the source.
        """
        known, own = np.arange(len(self.labels)), np.bincount(self.labels) / len(self.labels)
        heads = self._fit(pseudo_labels(scores, shares), np.arange(len(scores)), source_weight=0)
        right = pseudo_labels(heads(take(self.views, known)), own)[known, self.labels]
        weights = evened(self.labels, self.weights)
        return float(np.average(right - own[self.labels], weights=weights))
