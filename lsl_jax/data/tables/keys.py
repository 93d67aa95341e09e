"""Counting and matching the keys of category, id and list columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from lsl_jax.data.tables.parsing import Cells

MAX_EMBEDDED = 50_000
"""The most ids of one vocabulary that get an embedding. The rest still have their label rates."""


@dataclass(frozen=True)
class Vocabulary:
    """The keys seen in training, most frequent first. The first `embedded` are not pooled."""

    keys: pd.Index
    embedded: int

    @classmethod
    def fit(cls, columns: list[Cells], least: int) -> Self:
        tallies = [
            pd.Series(np.bincount(c.values[c.values >= 0], minlength=len(c.levels)), c.levels)
            for c in columns
        ]
        counts = pd.concat(tallies).groupby(level=0).sum()
        counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
        return cls(counts.index, min(int((counts >= least).sum()), MAX_EMBEDDED))


def row_hashes(values: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row of list positions, which ignores the padding."""
    weights = pd.util.hash_array(np.arange(1, values.shape[1] + 1))
    return np.einsum("rw,w->r", values + 1, weights, dtype=np.uint64, casting="unsafe")


def distinct_lists(lists: Cells) -> Cells:
    """Each list once, so that a history that is joined to many rows counts as one."""
    return lists.take(~pd.Index(row_hashes(lists.values)).duplicated())


def same_id_pairs(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sample of pairs of rows that have one id."""
    order = np.argsort(places, kind="stable")
    same = (places[order[1:]] == places[order[:-1]]) & (places[order[1:]] >= 0)
    step = same.sum() // 5000 + 1
    return order[1:][same][::step], order[:-1][same][::step]


def follows_an_id(values: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]) -> bool:
    """Whether rows with one id, of some id column, agree far more often than any two rows do."""
    for first, second in pairs:
        ours, theirs = np.nan_to_num(values[first]), np.nan_to_num(values[second])
        if (ours != theirs).sum() + 1 < 0.02 * (ours != np.roll(theirs, len(theirs) // 2)).sum():
            return True
    return False


def occurrences(keys: Cells, lists: Cells) -> np.ndarray:
    """How often each row's key is in that row's list."""
    place = keys.positions(lists.levels)[:, None]
    return ((lists.values == place) & (place >= 0)).sum(axis=1)
