"""Which texts each step reads. The order follows from the seed, so there is no iterator to save."""

from collections.abc import Sequence

import numpy as np

from lsl_jax.data.packing import Layout, plan_rows


class RowStream:
    """Packed rows without end: pass after pass over `members`, each in a new order.

    Every member is in each pass once, so long texts are drawn as often as short ones.
    """

    def __init__(
        self, members: np.ndarray, lengths: np.ndarray, layout: Layout, seed: Sequence[int]
    ) -> None:
        if not len(members):
            raise ValueError("A stream needs at least one text.")
        rng = np.random.default_rng(seed)
        self._next_pass = lambda: plan_rows(rng.permutation(members), lengths, layout)
        self._rows: list[np.ndarray] = []

    def rows(self, step: int, count: int) -> np.ndarray:
        """The plan for a step, if each step takes `count` rows."""
        while len(self._rows) < (step + 1) * count:
            self._rows.extend(self._next_pass())
        return np.stack(self._rows[step * count : (step + 1) * count])
