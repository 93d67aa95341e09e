"""What an adaptation fit is given, and what it gives back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lsl_jax.linear.density_ratios import Overlap
from lsl_jax.linear.heads import Heads, Views
from lsl_jax.recipes.adapt.featurizer import Featurizer, Rows
from lsl_jax.recipes.adapt.networks import History, TrainingPlan

TARGET = 1
"""The target's number among the domains. The sources' follow."""
_LEAST_TARGET_PER_CLASS = 10


@dataclass(frozen=True)
class Problem:
    """The labeled rows of any domain come first, and then the target's unlabeled ones."""

    rows: Rows
    labels: np.ndarray
    """Class numbers, or amounts."""
    classes: int
    """1 for an amount."""
    domains: np.ndarray

    @property
    def is_regression(self) -> bool:
        return self.classes == 1

    @property
    def targets(self) -> np.ndarray:
        """What a network learns: one-hot labels, or standard scores."""
        if self.is_regression:
            return ((self.labels - self.labels.mean()) / self.labels.std())[:, None]
        return np.eye(self.classes, dtype=np.float32)[self.labels]

    @property
    def labeled(self) -> np.ndarray:
        return np.arange(len(self.labels))

    @property
    def unlabeled(self) -> np.ndarray:
        return np.arange(len(self.labels), len(self.domains))

    @property
    def is_target(self) -> np.ndarray:
        return self.domains == TARGET

    @property
    def has_small_target(self) -> bool:
        return len(self.unlabeled) < _LEAST_TARGET_PER_CLASS * self.classes

    def weights(self, importance: np.ndarray | float = 1.0) -> np.ndarray:
        """Of the labeled rows. Those from the target weigh up to ten times as much."""
        own = self.is_target[self.labeled]
        weights = np.full(len(own), np.clip(0.5 * (~own).sum() / max(own.sum(), 1), 1, 10))
        weights[~own] = importance
        return weights

    def priors(self, weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(self.labels, weights) + 0.5
        return counts / counts.sum()


class Choices(NamedTuple):
    method: str
    """A name in `METHODS`, or `aligned` for a method object, which is in the `plan`."""
    plan: TrainingPlan
    network: bool
    """Whether to train one: the text encoder if `fine_tune`, and else a perceptron."""
    fine_tune: bool
    class_prior: np.ndarray | None


class Estimate(NamedTuple):
    """The target's class shares."""

    shares: np.ndarray
    basis: str
    """Completes "They are"."""


class Outcome(NamedTuple):
    """A classifier's final heads."""

    heads: Heads
    priors: np.ndarray
    """Those in the heads' bias."""
    estimate: Estimate | None = None
    """None if the fit has no other than the heads' mean probabilities."""
    stayed: str | None = None
    """Why `auto` kept the source's heads, if it did."""


class Adapted(NamedTuple):
    featurizer: Featurizer
    heads: Heads
    views: Views
    """Of all the problem's rows."""
    overlap: Overlap
    """Before any network was trained."""
    history: History
    findings: dict[str, Any]
    outcome: Outcome | None = None
    """None for an amount."""
    floor: float | None = None
