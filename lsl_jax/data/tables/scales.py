"""How one numeric feature reaches a network: its rank, its size, and its frequent values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

BINS = 16
_FREQUENT, _MOST_FREQUENT = 20, 100


@dataclass(frozen=True)
class Scale:
    """Learned from the training values. Later values are clipped to their range.

    Attributes:
        edges: Ascending values, whose ranks are evenly spaced from 0 to 1.
        frequent: Ascending values that each get an embedding, which also serves integer codes.
        has_gaps: Whether any value was missing, and so whether "missing" gets an embedding.
        attribute: Whether it says little more than which id a row has; see `TableFeatures`.
    """

    edges: list[float]
    frequent: list[float]
    has_gaps: bool
    mean: float
    deviation: float
    attribute: bool

    @classmethod
    def fit(cls, values: np.ndarray, attribute: bool = False) -> Self:
        present = values[~np.isnan(values)].astype(np.float64)
        if not len(present):
            return cls([0.0], [], False, 0.0, 1.0, attribute)
        distinct, counts = np.unique(present, return_counts=True)
        # A value that fills many bins counts as one, which leaves the others for the rest.
        mass = counts.astype(np.float64)
        for _ in range(8):
            mass = np.minimum(mass, mass.sum() / BINS)
        cuts = np.searchsorted(mass.cumsum(), np.linspace(0, mass.sum(), BINS + 1)[1:-1])
        edges = distinct[np.unique([0, *cuts, len(distinct) - 1])]
        top = np.sort(np.argsort(-counts, kind="stable")[:_MOST_FREQUENT])
        top = top[counts[top] >= _FREQUENT]
        repeats = len(distinct) > 2 and counts[top].sum() > 0.25 * len(present)
        frequent = distinct[top].tolist() if repeats else []
        has_gaps = len(present) < len(values)
        mean, deviation = float(present.mean()), float(present.std()) or 1.0
        return cls(edges.tolist(), frequent, has_gaps, mean, deviation, attribute)

    @property
    def varies(self) -> bool:
        return len(self.edges) > 1

    @property
    def binned(self) -> bool:
        return len(self.edges) > BINS // 2

    @property
    def codes(self) -> int:
        """The number of embeddings: other, missing, then the frequent values."""
        return 2 + len(self.frequent) if self.frequent or self.has_gaps else 0

    def rank(self, values: np.ndarray) -> np.ndarray:
        ranks = np.interp(values, self.edges, np.linspace(0, 1, len(self.edges)))
        return np.nan_to_num(ranks, nan=0.5)

    def standardize(self, values: np.ndarray) -> np.ndarray:
        """Standard scores, with long tails drawn in."""
        scores = (values.clip(self.edges[0], self.edges[-1]) - self.mean) / self.deviation
        return 3 * np.arcsinh(np.nan_to_num(scores) / 3)

    def code(self, values: np.ndarray) -> np.ndarray:
        frequent = np.append(self.frequent, np.inf)
        places = np.searchsorted(frequent, values).clip(max=len(frequent) - 1)
        return np.where(frequent[places] == values, places + 2, np.isnan(values) & self.has_gaps)
