"""The pool stage on Gaussian classes, whose best classifier is known."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.preprocessing import normalize

from lsl_jax.linear.pool_labels import balancing_bias, calibrating_scale
from lsl_jax.linear.trust import Labeler, folds_of
from lsl_jax.recipes.few_label.suggest import cover

MEANS = 2.5 * np.eye(4, 64)


def sample(labels, seed):
    return MEANS[labels] + np.random.default_rng(seed).normal(size=(len(labels), 64)) + 0.5


def fit(shares, per_class=5, strays=0, names=None, spoil=None):
    """The accuracy with the pool, without it, and of the best classifier; the trust; the shares."""
    rng = np.random.default_rng(0)
    labels, pool, test = np.arange(4 * per_class) % 4, *rng.choice(4, (2, 2000), p=shares)
    unlabeled = sample(pool, 1) if spoil is None else spoil(sample(pool, 1))
    stray = rng.normal(size=(strays, 64)) + 0.5 + 2.5 * np.eye(64)[rng.integers(10, 14, strays)]
    labeler = Labeler(np.concatenate([sample(labels, 2), unlabeled, stray]), labels, 4, names, None)
    trust = labeler.judge()
    head, found = labeler.label(trust)
    x, alone = sample(test, 3), labeler.first_head(np.arange(len(labels)), trust.names)
    scores = (head(normalize(x)), alone(normalize(x)), (x - 0.5) @ MEANS.T + np.log(shares))
    return *[(s.argmax(1) == test).mean() for s in scores], trust, found


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.6, 0.25, 0.1, 0.05]])
def test_the_pool_brings_the_head_near_the_best_and_reveals_the_shares(shares):
    with_pool, alone, best, _, found = fit(shares)
    assert with_pool > max(alone + 0.05, best - 0.05)
    np.testing.assert_allclose(found, shares, atol=0.1)


def test_texts_of_no_class_do_not_undo_the_gain():
    with_pool, alone, *_ = fit([0.25] * 4, strays=1000)
    assert with_pool > alone + 0.03


def test_a_pool_that_clusters_by_something_else_is_distrusted():
    def regroup(x):
        return x - x[:, :4] @ np.eye(4, 64) + 4 * np.eye(64)[10 + np.arange(len(x)) % 4]

    with_pool, alone, _, trust, _ = fit([0.25] * 4, per_class=50, spoil=regroup)
    assert with_pool > alone - 0.01
    assert trust.pool < 0.5


def test_misleading_names_get_less_trust_than_true_ones():
    true, wrong = (fit([0.25] * 4, 10, names=names)[3].names for names in (MEANS, MEANS[::-1]))
    assert wrong < 0.1 < 0.3 < true


def test_scaling_reaches_the_shares_and_the_confidence_asked_for():
    logits, shares = np.random.default_rng(0).normal(size=(500, 3)), np.array([0.7, 0.2, 0.1])
    balanced = softmax(logits + balancing_bias(logits, shares), axis=1)
    np.testing.assert_allclose(balanced.mean(0), shares, atol=1e-4)
    scaled = softmax(calibrating_scale(logits, 0.9) * logits, axis=1)
    assert scaled.max(1).mean() == pytest.approx(0.9, abs=1e-3)


def test_no_fold_takes_a_whole_class():
    labels = np.array([0, 1, 1, 2, 2, 2])
    folds = folds_of(labels, 4)
    assert all(set(labels[folds != fold]) == {0, 1, 2} for fold in range(4))


def test_suggestions_equal_a_plain_greedy_search():
    x, weights = sample(np.arange(60) % 4, 0).astype("f"), np.linspace(0.5, 1, 55)
    unit = normalize(normalize(x) - normalize(x)[:55].mean(0))
    similarity, chosen = np.maximum(unit @ unit[:55].T, 0) * weights, list(range(55, 60))
    for _ in range(8):
        chosen.append(max(range(55), key=lambda i: similarity[[*chosen, i]].max(0).sum()))
    assert cover(x[:55], x[55:], weights, 8) == chosen[5:]
