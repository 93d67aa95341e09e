"""From fixed features to calibrated linear heads, with an accuracy estimate and suspect labels.

The whole fit is cross-validated, self-training included: a label that has shaped the pool's guesses
comes back through them, so leaving it out of the last head alone would flatter the model.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from lsl_jax.linear.calibration import LABEL_NOISE, Accuracy, calibrating_scale, chance_wrong
from lsl_jax.linear.density_ratios import in_support
from lsl_jax.linear.folds import folds_of
from lsl_jax.linear.heads import Heads, Views, balanced, blend, logistic, spread, stack, take
from lsl_jax.linear.priors import label_shares
from lsl_jax.linear.self_training import TEXT_PARTS, SelfTraining

_FOLDS, _C = 5, 10.0
_NAMES_PART, _POOL_PART = 0.4, 0.85
"""What the class names and self-training are taken to deserve, before any row is held out."""
_LEAST_ANCHOR, _TEXTS_PER_LABEL = 0.1, 10
"""The supervised heads' part in self-training, where a label or a name is worth so many texts."""
_LEAST_POOL, _POOL_PER_CLASS = 100, 5
"""A smaller pool says too little about the classes."""


class Checked(NamedTuple):
    """What models that lacked each labeled row make of it."""

    accuracy: Accuracy
    guesses: np.ndarray
    confidence: np.ndarray
    """The probability of each guess."""
    wrong: np.ndarray
    """The probability that each label is wrong."""


class Solution(NamedTuple):
    heads: Heads
    priors: np.ndarray
    checked: Checked
    parts: dict[str, float]
    """The names' part in the supervised heads, and self-training's in the final ones."""
    pool: np.ndarray
    """The rows that were self-trained on."""
    logits: np.ndarray
    """Of those rows, as if they were new."""
    word_logits: np.ndarray | None
    """The part of those logits that is due to the words."""


def supervised_head(vectors: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Heads:
    """Logistic regression on the rows that have a weight, at any offset and scale of theirs."""
    vectors, labels, weights = (x[weights > 0] for x in (vectors, labels, weights))
    mean, scale = vectors.mean(axis=0), np.sqrt(vectors.var(axis=0).sum()) + 1e-6
    kernels, bias = logistic("vectors", (vectors - mean) / scale, labels, weights, _C)
    kernel = kernels["vectors"] / scale
    return Heads({"vectors": kernel}, bias - mean @ kernel)


def _starts(
    labeled: np.ndarray,
    labels: np.ndarray,
    names: np.ndarray | None,
    texts: np.ndarray,
    weights: np.ndarray,
) -> list[Heads]:
    """A logistic head, to which each name is one more text; and a head from the names alone.

    The scores of each have unit spread over `texts`.
    """
    heads, mean = [], texts.mean(axis=0)
    if names is not None:
        kernel = names.T / ((texts @ names.T).std(axis=0) + 1e-6)
        heads.append(Heads({"vectors": kernel}, -mean @ kernel))
        as_texts = mean + np.sqrt(texts.var(axis=0).sum()) * normalize(names - mean)
        labeled, labels = np.vstack([labeled, as_texts]), np.append(labels, range(len(names)))
        weights = np.append(weights, np.ones(len(names)))
    heads = [supervised_head(labeled, labels, weights), *heads]
    return [head.adjusted(1 / spread(head({"vectors": texts}))) for head in heads]


def _stacked(scores: np.ndarray, labels: np.ndarray, parts: list[float]) -> np.ndarray:
    """The factor on each candidate's held-out scores, which start from these parts."""
    prior = np.array(parts[: len(scores)])
    if not len(labels):
        return prior
    prior *= 2 / spread(np.tensordot(prior, scores, 1))
    return stack(scores, labels, np.ones(len(labels)), prior, LABEL_NOISE)


def solve(
    views: Views,
    labels: np.ndarray,
    classes: int,
    names: np.ndarray | None = None,
    priors: np.ndarray | None = None,
    checked: Checked | None = None,
) -> Solution:
    """Fit to `views` of the labeled texts and then of the pool.

    Args:
        views: Unit `vectors`, and perhaps `words`.
        names: `[classes, width]`: the vectors of the classes' names. A class needs no label then.
        priors: The classes' shares of the pool, if they are known.
        checked: An earlier check, which stands if the vectors have since learned the labels.
    """
    known, vectors = np.arange(len(labels)), views["vectors"]
    pool = len(known) + np.flatnonzero(in_support(vectors[known], vectors[len(known) :]))
    pool = pool if len(pool) >= max(_LEAST_POOL, _POOL_PER_CLASS * classes) else pool[:0]
    labeled, views = take(views, known), take(views, np.append(known, pool))
    one_hot = np.eye(classes, dtype=np.float32)[labels]
    worth = _TEXTS_PER_LABEL * (len(labels) + classes)
    anchor = max(_LEAST_ANCHOR, worth / (worth + len(pool)))
    training = SelfTraining(views, TEXT_PARTS, anchor) if len(pool) else None
    texts = vectors[pool] if training else vectors if names is None else np.vstack([vectors, names])
    starts = partial(_starts, labeled["vectors"], labels, names, texts)

    folds = folds_of(labels, _FOLDS)
    held, masks = np.flatnonzero(folds >= 0), [folds == f for f in np.unique(folds[folds >= 0])]

    def held_out(by_fold: list[list[Heads]], count: int) -> np.ndarray:
        scores = np.zeros((count, *one_hot.shape), np.float32)
        for mask, candidates in zip(masks, by_fold, strict=True):
            scores[:, mask] = [head(take(labeled, known[mask])) for head in candidates]
        return scores[:, held]

    # Weigh the labels against the names.
    fold_starts = [starts(1.0 - mask) for mask in masks]
    first = held_out(fold_starts, 1 + (names is not None))
    even = balanced(labels[held], np.full(len(held), 1.0)) / max(len(held), 1)
    start_factors = _stacked(
        first - (even @ first)[:, None], labels[held], [1 - _NAMES_PART, _NAMES_PART]
    )

    def candidates(heads: list[Heads], weights: np.ndarray) -> tuple[list[Heads], Any]:
        """The supervised heads and any self-trained ones, on one scale and under equal priors."""
        start = blend(heads, start_factors)
        if training is None:
            return [start], None
        scores = start(views)
        scores[held] = np.tensordot(start_factors, first, 1)
        taught = training.run(start, scores, one_hot * weights[:, None].astype("f"), priors)
        return [start.adjusted(spread(taught.heads(views)) / spread(scores)), taught.heads], taught

    # Weigh those against self-training, and check the labels.
    by_fold = [candidates(x, 1.0 - mask)[0] for x, mask in zip(fold_starts, masks, strict=True)]
    second = held_out(by_fold, 1 + bool(training))
    factors = _stacked(second, labels[held], [1 - _POOL_PART, _POOL_PART])
    factors = factors / factors.sum() if training else factors
    logits = np.tensordot(factors, second, 1)
    guesses, confidence, wrong = checked[1:] if checked else _check_labels(logits, labels, held)

    # Fit on every label, as far as it is believed.
    weights = np.maximum(1 - wrong, 1e-3)
    final, taught = candidates(starts(weights), weights)
    priors = taught.priors if taught else label_shares(one_hot) if priors is None else priors
    heads, logits = blend(final, factors).adjusted(shift=np.log(priors)), logits + np.log(priors)
    right = logits.argmax(axis=1) == labels[held]
    checked = checked or Checked(
        Accuracy.of(right, labels[held], priors), guesses, confidence, wrong
    )

    word_logits = None
    if taught:
        logits = (heads(views) + factors[1] * sum(taught.held_out.values()))[len(known) :]
    scale = calibrating_scale(logits if len(logits) else heads(views), checked.accuracy.expected)
    heads = heads.adjusted(scale)
    if taught and "words" in views:
        words = views["words"] @ heads.kernels["words"]
        word_logits = (words + scale * factors[1] * taught.held_out["words"])[len(known) :]
    parts = {
        "names": float(start_factors[1:].sum() / start_factors.sum()),
        "pool": float(factors[1:].sum()),
    }
    return Solution(heads, priors, checked, parts, pool, scale * logits[: len(pool)], word_logits)


def _check_labels(logits: np.ndarray, labels: np.ndarray, held: np.ndarray) -> list[np.ndarray]:
    """The arrays of `Checked`, from the logits of the `held` rows. The others' labels stand."""
    guesses, confidence, wrong = labels.copy(), np.ones(len(labels)), np.zeros(len(labels))
    if len(held):
        guesses[held] = logits.argmax(axis=1)
        accuracy = Accuracy((guesses[held] == labels[held]).mean(), len(held)).expected
        chances = softmax(calibrating_scale(logits, accuracy) * logits, axis=1)
        confidence[held], wrong[held] = chances.max(axis=1), chance_wrong(chances, labels[held])
        # A class's lone label was never checked, and may be the wrong one of the two.
        wrong[~np.isin(guesses, labels[held]) | (guesses == labels)] = 0
    return [guesses, confidence, wrong]
