"""Boosted trees over a network's inputs, whose logits are blended with the network's.

Trees err in other places than a network does, so the blend is usually better than either.
scikit-learn grows them. They are then plain arrays, which are saved and exported like any weights.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lsl_jax.data.tables.features import Inputs

CODES = {"codes": False, "attribute_codes": True}
"""The inputs that hold codes, and whether they are those of attributes."""
_STEPS, _SHIFT = 4096, 0.4993
"""Trees see each input rounded to a grid, so that a limit is no cell and seldom close to one."""
_ROWS_AT_ONCE = 64


def tree_inputs(inputs: Inputs, means: dict[str, np.ndarray]) -> Any:
    """`[rows, columns]`: rates, dense features, ranks, and the mean label of each code."""
    xp = inputs["dense"].__array_namespace__()
    numbers = [inputs[name] for name in ("rates", "dense", "ranks", "attribute_ranks")]
    coded = [xp.asarray(means[name])[inputs[name]] for name in CODES if name in means]
    return xp.concat(numbers + coded, axis=1)


def on_grid(inputs: np.ndarray) -> np.ndarray:
    return np.floor(inputs.astype(np.float64) * _STEPS + _SHIFT)


@dataclass(frozen=True)
class Trees:
    """One task's trees, with their nodes end to end.

    A row goes on to the next node if its input in the node's column is below the node's limit, and
    else to the node in `rights`. For a leaf, that is always itself.

    Attributes:
        weight: Their share of the task's logits.
        means: For each kind of `CODES` that the table has, what stands for each code.
        roots: `[rounds, outputs]`.
    """

    weight: float
    means: dict[str, np.ndarray]
    depth: int
    roots: np.ndarray
    columns: np.ndarray
    limits: np.ndarray
    rights: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, model: Any, rounds: int, used: np.ndarray, means: dict[str, np.ndarray]) -> Self:
        """The first rounds of histogram boosting that was fitted `on_grid`, on the `used` columns.

        scikit-learn shows its nodes only as private attributes, so a test compares the results.
        """
        trees = [tree.nodes for trees in model._predictors[:rounds] for tree in trees]
        sizes, first = list(map(len, trees)), model._baseline_prediction[0]
        nodes, roots = np.concatenate(trees), np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        leaves = nodes["is_leaf"] > 0
        limits = (np.floor(nodes["num_threshold"]) + 1 - _SHIFT) / _STEPS
        rights = np.where(leaves, np.arange(len(nodes)), nodes["right"] + np.repeat(roots, sizes))
        nodes["value"] += np.repeat(np.pad(first, (0, len(trees) - len(first))), sizes)
        return cls(
            weight=0.5,
            means=means,
            depth=int(nodes["depth"].max()),
            roots=roots.reshape(-1, len(first)),
            columns=used[nodes["feature_idx"]].astype(np.int32),
            limits=np.where(leaves, -np.inf, limits).astype(np.float32),
            rights=rights.astype(np.int32),
            values=nodes["value"].astype(np.float32),
        )

    def logits(self, inputs: Inputs) -> Any:
        """`[rows, outputs]`, in NumPy with nothing to compile, or in JAX for an export."""
        xp = (table := tree_inputs(inputs, self.means)).__array_namespace__()
        roots, columns, rights = (
            xp.asarray(x, dtype=int) for x in (self.roots, self.columns, self.rights)
        )
        limits, values = xp.asarray(self.limits), xp.asarray(self.values)

        def descend(rows: Any) -> Any:
            starts = np.arange(0, rows.size, rows.shape[1])[:, None, None]
            nodes = xp.broadcast_to(roots.T, (len(rows), *roots.T.shape))
            for _ in range(self.depth):
                left = rows.ravel()[starts + columns[nodes]] < limits[nodes]
                right = rights[nodes]
                nodes = right + left * (nodes + 1 - right)  # Twice as fast as NumPy's `where`.
            return values[nodes].sum(axis=2)

        starts = range(0, len(table), _ROWS_AT_ONCE)
        return xp.concat([descend(table[start : start + _ROWS_AT_ONCE]) for start in starts])

    def blended(self, logits: Any, inputs: Inputs) -> Any:
        return logits + self.weight * (self.logits(inputs) - logits) if self.weight else logits
