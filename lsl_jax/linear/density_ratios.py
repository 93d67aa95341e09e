"""How much more likely each source row is in the target: `P(target | x) / P(source | x)`."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import roc_auc_score

from lsl_jax.linear.heads import Views, cross_fit

LEAST_EFFECTIVE = 0.1
_LEAST_KNOWN, _DEVIATIONS = 6, 2.5
_FEW_COLUMNS = 32
"""Among so few, domains may differ in ways that no plane shows."""


class Overlap(NamedTuple):
    scores: np.ndarray
    """The log odds that a row is from the target, from a classifier that was not fitted on it."""
    is_target: np.ndarray

    def auc(self, source: np.ndarray | bool = True) -> float:
        """How well the target is told from the masked source rows: 0.5 not at all, 1 always."""
        rows = self.is_target | source
        return float(roc_auc_score(self.is_target[rows], self.scores[rows]))

    def weights(self, least_effective: float = LEAST_EFFECTIVE) -> np.ndarray:
        """A weight for each source row, with mean 1.

        They are tempered until their effective size is at least this share of the rows.
        """
        scores = self.scores[~self.is_target].astype(np.float64)

        def surplus(power: float) -> float:
            return effective_size(softmax(power * scores)) / len(scores) - least_effective

        power = 1.0 if surplus(1) >= 0 else 0.0 if surplus(0) <= 0 else brentq(surplus, 0, 1)
        return softmax(power * scores) * len(scores)


def effective_size(weights: np.ndarray) -> float:
    """Kish's: the number of equally weighted rows whose mean would be as precise."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _curved(view: np.ndarray) -> Views:
    """With the squares, which show a change of spread, and with radial features for the rest."""
    squares = np.square(view - view.mean(axis=0))
    squares -= squares.mean(axis=0)
    radial = Nystroem(gamma=2.0, n_components=min(len(view), 100), random_state=0)
    return {
        "squares": np.hstack([view, squares / (np.sqrt(squares.var(axis=0).sum()) + 1e-9)]),
        "radial": radial.fit_transform(view),
    }


def find_overlap(views: Views, is_target: np.ndarray, weights: np.ndarray | None = None) -> Overlap:
    columns = views.get("columns")
    if isinstance(columns, np.ndarray) and columns.shape[1] <= _FEW_COLUMNS:
        views = {name: x for name, x in views.items() if name != "columns"} | _curved(columns)
    weights = np.ones(len(is_target)) if weights is None else weights
    logits = cross_fit(views, is_target.astype(int), weights).logits
    return Overlap(logits[:, 1] - logits[:, 0], is_target)


def in_support(known: np.ndarray, weights: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each of the `others` could be one of the weighted `known` vectors, which may be few.

    Both are scored along the line from the others' mean to the known's, each known one without
    itself. If the two are alike that line is noise, and next to none of the others fall short.
    """
    if len(known) < _LEAST_KNOWN or not len(others):
        return np.ones(len(others), bool)
    known, others = known - others.mean(axis=0), others - others.mean(axis=0)
    mean = (weights := weights / weights.sum()) @ known
    own = (known @ mean - weights * np.square(known).sum(axis=1)) / (1 - weights)
    deviation = np.sqrt(weights @ np.square(own - weights @ own))
    return others @ mean.astype(others.dtype) >= weights @ own - _DEVIATIONS * deviation
