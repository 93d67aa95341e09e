"""Class priors: estimating them from a pool's scores, and making logits meet given ones."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, softmax

from lsl_jax.linear.calibration import LABEL_NOISE
from lsl_jax.linear.heads import spread

_POOL_ROWS, _PRIOR_ROWS = 30, 3
"""For each class: how many rows the whole pool counts as, and what is assumed before it is seen.

No scores are truly Gaussian, and at its full weight the pool would fit that misfit.
"""
_RIDGE = 0.1
_FULL_CLASSES = 8
"""With more classes the full covariance does harm, and the kernel shrinks toward a plain scale."""


def prior_correction(logits: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """The bias under which the mean of the probabilities is `priors`, by Sinkhorn's scaling."""
    bias = (np.log(priors) - logits.mean(axis=0)).astype(logits.dtype)
    for _ in range(3):  # Probabilities that start far off would underflow in one pass.
        table = softmax(logits + bias, axis=1) + 1e-12
        wanted, scale = (priors * len(table)).astype(table.dtype), np.ones_like(bias)
        for _ in range(20):
            scale = wanted / (table.T @ (1 / (table @ scale)))
        bias += np.log(scale)
    return bias


def likeliest_priors(logits: np.ndarray) -> np.ndarray:
    """From calibrated logits that assume equal priors, by EM (Saerens et al., 2002)."""
    likelihoods = softmax(logits, axis=1).astype(np.float64)
    priors = np.full(logits.shape[1], 1 / logits.shape[1])
    for _ in range(200):
        counts = priors * (likelihoods.T @ (1 / (likelihoods @ priors))) + 1
        priors = counts / counts.sum()
    return priors


class Mixture(NamedTuple):
    """The logits are `scores @ kernel + bias + log(priors)`."""

    kernel: np.ndarray
    bias: np.ndarray
    priors: np.ndarray
    memberships: np.ndarray


def fit_mixture(
    scores: np.ndarray,
    memberships: np.ndarray,
    targets: np.ndarray,
    priors: np.ndarray | None = None,
    steps: int = 5,
    pool_rows: float = _POOL_ROWS,
) -> Mixture:
    """Steps of EM for Gaussian classes with one covariance, which is blind to offsets and scales.

    Args:
        scores, memberships: `[rows, classes]`; the memberships are where EM starts.
        targets: The first rows' one-hot labels times their weights. The other rows are the pool.
            A label is evidence and no certainty, so a wrong one hardly moves its class.
        priors: Those of the pool, if they are known.
        pool_rows: The most rows of each class that the pool counts as.
    """
    (rows, classes), labeled = scores.shape, len(targets)
    pool_weight = min(pool_rows * classes / (rows - labeled), 1)
    weights = np.append(targets.sum(axis=1), np.full(rows - labeled, pool_weight)).astype("f")
    evidence = np.log(np.where(targets > 0, 1 - LABEL_NOISE, 0) + LABEL_NOISE / classes)
    assumed = _PRIOR_ROWS * classes * label_priors(targets)
    center, eye = scores.mean(axis=0), np.eye(classes, dtype=np.float32)
    scores = scores - center
    weighted = scores * weights[:, None]
    scatter = weighted.T @ scores
    for _ in range(steps):
        sizes = weights @ memberships + 1e-6
        means = memberships.T @ weighted / sizes[:, None]
        within = (scatter - (means.T * sizes) @ means) / weights.sum()
        kernel = np.linalg.solve(within + (_RIDGE * within.diagonal().mean() + 1e-6) * eye, means.T)
        bias = -(means.T * kernel).sum(axis=0) / 2
        counts = pool_weight * memberships[labeled:].sum(axis=0) + assumed
        found = (counts / counts.sum() if priors is None else priors).astype(np.float32)
        logits = scores @ kernel + bias
        logits[:labeled] += evidence
        logits[labeled:] += np.log(found)
        memberships = softmax(logits, axis=1)
    full = min(_FULL_CLASSES / classes, 1)
    scale = (1 - full) * spread(logits[labeled:])
    kernel, bias = full * kernel + scale * eye, full * bias - scale * means.mean(axis=0)
    if priors is not None:
        bias = prior_correction(scores[labeled:] @ kernel, found) - np.log(found)
        memberships[labeled:] = softmax(scores[labeled:] @ kernel + bias + np.log(found), axis=1)
    return Mixture(kernel, bias - center @ kernel, found, memberships)


def separation(
    scores: np.ndarray, mixture: Mixture, targets: np.ndarray, pool_rows: float = _POOL_ROWS
) -> float:
    """The log-likelihood of a pool's scores under the mixture, less that under a single Gaussian.

    It compares fits whose scores differ. The pool counts as `pool_rows` of each class, and the
    labels' log-likelihood is added.
    """
    (labeled, classes), members = targets.shape, mixture.memberships[len(targets) :]
    pool, priors = scores[labeled:] - scores[labeled:].mean(axis=0), members.mean(axis=0) + 1e-9
    sums, total = members.T @ pool / len(pool), pool.T @ pool / len(pool)
    total = total + (1e-3 * total.diagonal().mean() + 1e-9) * np.eye(classes)
    logs = [np.linalg.slogdet(x)[1] for x in (total, total - sums.T / priors @ sums)]
    gain = (logs[0] - logs[1]) / 2 - entr(priors).sum() + entr(members).sum() / len(pool)
    chances = softmax(scores[:labeled] @ mixture.kernel + mixture.bias, axis=1)
    labels = (targets * np.log((1 - LABEL_NOISE) * chances + LABEL_NOISE / classes)).sum()
    return float(gain * pool_rows * classes + labels)


def label_priors(targets: np.ndarray) -> np.ndarray:
    """The classes' shares of some one-hot labels, with one row of each class added."""
    counts = targets.sum(axis=0) + 1
    return counts / counts.sum()
