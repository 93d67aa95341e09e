"""The tests that `auto` decides by. None reads a label of the target."""

import numpy as np
from scipy.special import softmax
from scipy.stats import chi2, norm
from sklearn.metrics import roc_auc_score

from lsl_jax.linear.density_ratios import effective_size, find_overlap
from lsl_jax.linear.heads import CrossFit, Views, balanced, spread
from lsl_jax.linear.priors import fit_mixture, likeliest_priors, prior_correction, separation
from lsl_jax.linear.self_training import SHARPNESS

ALIKE, APART = 0.6, 0.85
"""The domain AUCs below which the domains look alike, and from which they barely overlap."""
CLEAR = 0.8
"""The `confidence` above which rows fall clearly into the classes."""
LEAST_SHARE = 1 / 3
"""Of their share in the source, what classes are believed to keep without other evidence."""
_TO_ACT, _TO_REFRAIN = 0.001, 0.01
"""The significance levels of evidence for a change, and of evidence against one."""
_LEAST_SKILL, _HARMLESS = 1 / 3, 0.01
_LEAST_OFFSET = 0.5
"""In standard deviations."""


def _significant(classes: int) -> float:
    """The chi-square from which some class priors differ from others."""
    return float(chi2.isf(_TO_ACT, classes - 1))


def _above_chance(scores: np.ndarray, is_target: np.ndarray, weights: np.ndarray) -> float:
    """By how many standard errors the scores' AUC for the target is above chance."""
    variance = sum(1 / effective_size(weights[rows]) for rows in (is_target, ~is_target)) / 12
    return float((roc_auc_score(is_target, scores, sample_weight=weights) - 0.5) / variance**0.5)


def new_priors(
    source: np.ndarray, target: np.ndarray, priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """EM's priors for the `target` logits; and the same, a standard error nearer to the `priors`.

    None unless the density ratio that they imply tells the target from the held-out `source`
    logits. Both logits assume equal priors.
    """
    estimate, chances = likeliest_priors(target), softmax(np.vstack([source, target]), axis=1)
    ratios = chances @ estimate / (chances @ priors)
    errors = _above_chance(ratios, np.arange(len(ratios)) >= len(source), np.ones(len(ratios)))
    if errors < _significant(len(priors)) ** 0.5:
        return None
    return estimate, estimate + (priors - estimate) / errors


def still_differ(views: Views, is_target: np.ndarray, weights: np.ndarray) -> bool:
    """Whether a classifier can tell the weighted rows' domains apart."""
    scores = find_overlap(views, is_target, weights).scores
    return bool(_above_chance(scores, is_target, weights) > norm.isf(_TO_REFRAIN))


def column_offsets(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray, numbers: int
) -> np.ndarray:
    """How far each column has moved beyond what new class priors explain, if only a few have.

    New priors move every column's mean along its class means. Columns that are far off that fit
    are set aside one by one: up to a quarter of them, and only the first `numbers` can be. The rest
    must show new priors even without the one that shows them most. Otherwise all offsets are 0.
    """
    classes, width = np.unique(labels), source.shape[1]
    errors = np.sqrt(source.var(0) / len(source) + target.var(0) / len(target)) + 1e-9
    means = np.array([source[labels == label].mean(0) for label in classes], float)
    slopes = ((means[1:] - means[0]) / errors).T
    moves = (target.mean(0) - source.mean(0)) / errors
    least = np.maximum(_LEAST_OFFSET * source.std(0) / errors, norm.isf(_TO_REFRAIN / 2 / width))
    kept = np.ones(width, bool)
    while len(classes) > 1 and (~kept).sum() <= width / 4:
        inverse = np.linalg.pinv(slopes * kept[:, None])
        residuals = moves - slopes @ (inverse @ moves)
        # A column's residual has this variance; divided by it, it is what the others leave over.
        variances = np.maximum(1 - (slopes * inverse.T).sum(axis=1), 1e-6)
        squares = kept * residuals**2 / variances
        if abs(residuals / variances)[worst := squares.argmax()] < least[worst]:
            shown = kept @ (moves**2 - residuals**2) - (moves**2 - squares)[kept].max()
            offsets = residuals * errors * ~kept * (shown > _significant(len(classes)))
            return offsets.astype(np.float32)
        if worst >= numbers or not kept[worst]:
            break
        kept[worst] = False
    return np.zeros(width, np.float32)


def fails_rehearsal(before: np.ndarray, after: np.ndarray, labels: np.ndarray) -> bool:
    """Whether some held-out rows' classes are guessed clearly worse `after` self-training."""
    losses = 1.0 * (before == labels) - (after == labels)
    error = losses.std() / np.sqrt(len(losses))
    return bool(losses.mean() > _HARMLESS + norm.isf(_TO_REFRAIN) * error)


def has_skill(fit: CrossFit, labels: np.ndarray) -> bool:
    """Whether its balanced accuracy is a third of the way from chance to perfect."""
    right, chance = fit.logits.argmax(1) == labels, 1 / fit.logits.shape[1]
    accuracy = np.average(right, weights=balanced(labels, np.ones(len(labels))))
    return bool(accuracy - chance >= _LEAST_SKILL * (1 - chance))


def confidence(logits: np.ndarray) -> float:
    """The mean of the highest probability, without any offset that makes all rows look sure."""
    return float(softmax(logits - logits.mean(axis=0), axis=1).max(axis=1).mean())


def collapse(source: np.ndarray, target: np.ndarray, skilled: bool) -> float:
    """From 0 to 1: how far all classes but one fall short of their `LEAST_SHARE` in the `target`.

    A model near chance gives its commonest class nearly every row on the slightest change. So
    unless it is `skilled`, its logits must also have moved by a standard deviation.
    """
    top = np.bincount(target.argmax(1)).argmax()
    before, after = ((logits.argmax(1) != top).mean() for logits in (source, target))
    moved = (target.mean(axis=0) - source.mean(axis=0)).std() > spread(target)
    least = LEAST_SHARE * before
    return float(1 - after / least) if after < least and (skilled or moved) else 0.0


def step_between(scores: np.ndarray, before: np.ndarray, after: np.ndarray) -> float:
    """How far to move from some class shares toward others, which fit the scores' clusters better.

    The step starts where the fit is significantly better, and grows as a James-Stein factor does.
    Since no clusters are truly Gaussian, it is at most a half.
    The scores must not be self-trained ones, which form clusters that confirm their own shares.
    """
    deviance = 2 * (_log_likelihood(scores, after) - _log_likelihood(scores, before))
    return float(np.clip(1 - _significant(len(after)) / max(deviance, 1e-9), 0, 0.5))


def _log_likelihood(scores: np.ndarray, shares: np.ndarray) -> float:
    """Of Gaussian classes with these shares, up to a constant."""
    sharp = SHARPNESS / spread(scores) * scores
    guesses = softmax(sharp + prior_correction(sharp, shares), axis=1)
    mixture = fit_mixture(scores, guesses, scores[:0], shares)
    return separation(scores, mixture, scores[:0], len(scores) / len(shares))
