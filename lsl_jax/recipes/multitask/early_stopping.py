"""Early stopping for each task by itself, since rare tasks peak later than common ones."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.special import stdtrit

from lsl_jax.methods.base import Params

_BLOCKS, _CONFIDENCE = 20, 0.99


class Snapshot(NamedTuple):
    """Weights that some tasks predict with."""

    params: Params
    factors: np.ndarray
    """The factor on its part of each task's logits."""
    step: int
    """The mean step of the rounds that it averages."""


def block_means(losses: np.ndarray) -> np.ndarray:
    """`[..., rows]` as `[..., blocks]`, since neighboring rows may err together."""
    blocks = np.array_split(losses, min(_BLOCKS, losses.shape[-1]), axis=-1)
    return np.stack([block.mean(axis=-1) for block in blocks], axis=-1)


def _standard_errors(gaps: np.ndarray) -> np.ndarray:
    return gaps.std(axis=-1, ddof=1) / np.sqrt(gaps.shape[-1])


def is_clear(gaps: np.ndarray) -> bool:
    """Whether a t-test finds the blocks' mean gap above 0."""
    return bool(gaps.mean() > _standard_errors(gaps) * stdtrit(len(gaps) - 1, _CONFIDENCE))


class BestRounds:
    """Gives each task the weights of the last round, unless an earlier one is clearly better.

    With few validation labels the best round is mostly luck, and the last one the safer choice.
    "Clearly" is by a paired t-test over blocks of rows.
    The task then gets the mean weights of its best round and its neighbors within a standard error.
    """

    def __init__(self, known: np.ndarray, rounds: list[tuple[int, Params, np.ndarray]]) -> None:
        """`rounds` holds each one's last step, weights and `[rows, tasks]` validation losses."""
        self._known, self._rounds = known, rounds

    def _good(self, task: int) -> tuple[int, ...]:
        known = self._known[:, task]
        if known.sum() < 2:
            return (len(self._rounds) - 1,)
        losses = np.array([losses[known, task] for _, _, losses in self._rounds], np.float64)
        losses = block_means(losses)
        gaps = losses - losses[losses.mean(axis=1).argmin()]
        means, errors = gaps.mean(axis=1), _standard_errors(gaps)
        if not is_clear(gaps[-1]):
            return (len(self._rounds) - 1,)
        close, runs = means <= errors, np.cumsum(means > errors)  # Distant weights do not average.
        return tuple(np.flatnonzero(close & (runs == runs[means.argmin()])))

    def snapshots(self, factor: float) -> list[Snapshot]:
        choices, snapshots = [self._good(task) for task in range(self._known.shape[1])], []
        for choice in dict.fromkeys(choices):
            chosen = [tuple(self._rounds[index][:2]) for index in choice]
            step, params = jax.tree.map(lambda *xs: np.mean(xs, axis=0), *chosen)
            factors = np.array([factor * (other == choice) for other in choices], np.float32)
            snapshots.append(Snapshot(params, factors, round(step)))
        return snapshots
