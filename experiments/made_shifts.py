"""Made pairs of domains, whose kind of shift is known."""

import numpy as np
from scipy.special import logsumexp, softmax

SHAPES = {"long": (10, 2000), "small": (12, 250), "wide": (300, 500), "narrow": (4, 600)}
"""The columns, and the source's rows."""
SHIFTS = ["none", "priors", "inputs", "drift", "inputs+priors", "drift+priors"]
SHIFTS += ["offsets", "offsets+priors", "causes"]
TARGET_ROWS, _POOL, _FACTORS = 1000, 8, 12


def made_pair(shape, shift, draw):
    """The source's rows and labels, and the target's.

    Each class is two Gaussian clusters in a few factors, which the columns mix and add noise to. A
    draw has 2, 3 or 6 classes, and its own class priors, difficulty and strength of shift.

    priors   The target has other class priors, and each class looks as it did.
    inputs   The target's rows are picked by their columns alone, so `P(y | x)` is as it was.
    drift    The target's columns are mixed another way and moved, and the labels move with them.
    offsets  A fifth of the columns read high or low, as from a new instrument.
    causes   Those columns have truly moved, so `P(y | x)` is as it was. No fit can tell it from
             `offsets`.
    """
    rng, (columns, rows) = np.random.default_rng([draw, SHIFTS.index(shift)]), SHAPES[shape]
    classes, apart, strength = rng.choice([2, 2, 3, 6]), rng.uniform(0.2, 0.8), rng.uniform(0.2, 1)
    centers = apart * rng.normal(size=(classes, 1, _FACTORS))
    centers = centers + 0.3 * rng.normal(size=(classes, 2, _FACTORS))
    mixing, other = rng.normal(size=(2, _FACTORS, columns)) / _FACTORS**0.5
    priors, changed = (0.2 / classes + 0.8 * rng.dirichlet([x] * classes) for x in (5, 1))
    noise = 0.15 * columns**0.5

    def sample(count, priors, mixing):
        labels = rng.choice(classes, count, p=priors)
        factors = centers[labels, rng.integers(2, size=count)] + rng.normal(size=(count, _FACTORS))
        return factors @ mixing + noise * rng.normal(size=(count, columns)), labels

    source, labels = sample(rows, priors, mixing)
    if "drift" in shift:
        mixing = np.cos(strength) * mixing + np.sin(strength) * other
    target, truth = sample(_POOL * TARGET_ROWS, changed if "priors" in shift else priors, mixing)
    if "drift" in shift:
        target += 2 * strength * rng.normal(size=_FACTORS) @ (mixing + other) / 2**0.5
    tilt = target @ rng.normal(size=_FACTORS).dot(mixing)
    chances = softmax(("inputs" in shift) * 2 * strength * tilt / tilt.std())
    picked = rng.choice(len(truth), TARGET_ROWS, replace=False, p=chances)
    target, truth = target[picked], truth[picked]
    if "offsets" in shift or shift == "causes":
        moved = rng.choice(columns, round(columns / 5), replace=False)
        target[:, moved] += (0.5 + strength) * rng.choice([-1, 1], len(moved)) * source.std()
    if shift == "causes":
        means = centers @ mixing
        slopes = means @ np.linalg.inv(mixing.T @ mixing + noise**2 * np.eye(columns))
        clusters = np.tensordot(target, slopes, (1, 2)) - (slopes * means).sum(axis=2) / 2
        logits = logsumexp(clusters, axis=2) + np.log(priors)
        truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return source, labels, target, truth
