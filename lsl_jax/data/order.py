"""Which rows each step reads. The order follows from the seed, so there is no iterator to save."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

import numpy as np

from lsl_jax.data.packing import WINDOW, Layout, plan_rows


class RowStream:
    """Packed rows without end: pass after pass over `members`, each in a new order.

    Every member is in each pass once, so long texts are drawn as often as short ones.
    """

    def __init__(
        self, members: np.ndarray, lengths: np.ndarray, layout: Layout, seed: Sequence[int]
    ) -> None:
        if not len(members):
            raise ValueError("A stream needs at least one text.")
        self._members, self._lengths, self._layout, self._seed = members, lengths, layout, seed
        self._rewind()

    def _plans(self) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(self._seed)
        while True:
            order = rng.permutation(self._members)
            for first in range(0, len(order), WINDOW):
                yield plan_rows(order[first : first + WINDOW], self._lengths, self._layout)

    def _rewind(self) -> None:
        self._rows, self._place = chain.from_iterable(self._plans()), 0

    def rows(self, step: int, count: int) -> np.ndarray:
        """The plan for a step, if each step takes `count` rows. Ascending steps are quickest."""
        if step * count < self._place:
            self._rewind()
        skipped, self._place = step * count - self._place, (step + 1) * count
        return np.stack(list(islice(self._rows, skipped, skipped + count)))


def shuffled_rows(members: np.ndarray, size: int, seed: int) -> Callable[[int], np.ndarray]:
    """`size` of a table's rows for each step: pass after pass over them, each in a new order."""

    @lru_cache(maxsize=2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(members)

    def rows(step: int) -> np.ndarray:
        epoch, start = divmod(step * size, len(members))
        found = order(epoch)[start : start + size]
        while len(found) < size:
            found = np.append(found, order(epoch := epoch + 1)[: size - len(found)])
        return found

    return rows
