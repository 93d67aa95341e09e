"""Two Gaussian classes on a line, whose true log odds are `2 * distance * x` plus the prior's."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from lsl_jax.linear.pool_labels import LinearHead, balancing_bias
from lsl_jax.linear.trust import Trust
from lsl_jax.recipes.few_label.calibration import Accuracy, calibrated, corrected_shares
from lsl_jax.recipes.few_label.cotraining import Joint

EVEN, SKEWED, POOL = np.array([0.5, 0.5]), np.array([0.8, 0.2]), np.arange(20_000)


def forced_even(shares, distance, held_out):
    """An overconfident model that splits its pool in half; its pool; and its held-out rows."""
    rng = np.random.default_rng(0)
    pool, labels = rng.choice(2, len(POOL), p=shares), np.arange(held_out) % 2
    x, known = (rng.normal(distance * (2 * y - 1))[:, None] for y in (pool, labels))
    kernel = np.array([[-4.0, 4.0]])
    head = LinearHead(kernel, balancing_bias(x @ kernel, EVEN))
    return Joint(head, head(x), EVEN), x, pool, Trust(0, np.zeros(4), head(known), labels)


@pytest.mark.parametrize("shares", [EVEN, SKEWED])
def test_many_held_out_rows_reveal_the_shares_and_a_few_move_them_little(shares):
    many, few = (corrected_shares(EVEN, forced_even(shares, 0.7, n)[3]) for n in (4000, 6))
    np.testing.assert_allclose(many, shares, atol=0.04)
    np.testing.assert_allclose(few, EVEN, atol=0.15)


def test_a_weak_model_leans_on_the_shares_as_the_best_classifier_does():
    joint, x, pool, _ = forced_even(SKEWED, 0.7, 20)
    final = calibrated(joint, POOL, Accuracy(norm.cdf(0.7), norm.cdf(0.7)), SKEWED, 1.0)

    best = 0.7 * x * [-1, 1] + np.log(SKEWED)
    ours, before, most = ((s.argmax(1) == pool).mean() for s in (final.logits, joint.logits, best))
    assert ours > max(before + 0.1, most - 0.01)
    assert abs(softmax(final.logits, axis=1) - softmax(best, axis=1)).mean() < 0.04
    np.testing.assert_allclose(final.head(x), final.logits, atol=1e-4)


def test_wrong_shares_cost_little_where_no_held_out_row_is_missed():
    joint, _, pool, trust = forced_even(EVEN, 2.5, 6)
    accuracy = Accuracy.of(trust, 1.0)
    ours, timid = (
        (calibrated(joint, POOL, level, SKEWED, 0.0).logits.argmax(1) != pool).mean()
        for level in (accuracy, accuracy._replace(best=accuracy.expected))
    )
    assert ours < min(timid / 3, norm.sf(2.5) + 0.015)
