import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from lsl_jax.linear.calibration import Accuracy, calibrating_scale, chance_wrong
from lsl_jax.linear.density_ratios import in_support
from lsl_jax.linear.priors import fit_mixture, prior_correction
from tests.toy import make_blobs

PRIORS = np.array([0.7, 0.2, 0.1])


def test_prior_correction_meets_the_priors_from_far_off():
    logits = np.random.default_rng(0).normal([60, 0, -40], 3, (500, 3)).astype("f")
    chances = softmax(logits + prior_correction(logits, PRIORS), axis=1)
    np.testing.assert_allclose(chances.mean(0), PRIORS, atol=1e-3)


def test_the_mixture_finds_the_priors_and_bayes_rule_at_any_offset_and_scale():
    points, _ = make_blobs(PRIORS, 4000, width=3, apart=4)
    scores = (points * 7 + [50, -20, 0]).astype("f")
    mixture = fit_mixture(scores, softmax(points - points.mean(0), axis=1), scores[:0], steps=40)
    np.testing.assert_allclose(mixture.priors, PRIORS, atol=0.05)
    ours = scores @ mixture.kernel + mixture.bias + np.log(mixture.priors)
    assert (ours.argmax(1) == (4 / 2**0.5 * points + np.log(PRIORS)).argmax(1)).mean() > 0.99


def test_a_calibrating_scale_gives_the_asked_confidence():
    logits = np.random.default_rng(0).normal(size=(300, 5))
    confidence = softmax(calibrating_scale(logits, 0.8) * logits, axis=1).max(1).mean()
    assert confidence == pytest.approx(0.8, abs=1e-3)


@pytest.mark.parametrize(("rows", "truth"), [(20, 0.85), (60, 0.45), (200, 0.9)])
def test_an_interval_holds_the_accuracy_about_nine_times_in_ten(rows, truth):
    def holds(right):
        marks, labels = np.arange(rows) < right, np.arange(rows) % 2
        low, high = Accuracy.of(marks, labels, np.full(2, 0.5)).interval
        return low <= truth <= high

    counts = np.arange(rows + 1)
    assert 0.87 < stats.binom.pmf(counts, rows, truth) @ list(map(holds, counts)) < 0.97


def test_accuracy_weighs_each_class_by_its_prior():
    labels = np.arange(40) % 2
    assert Accuracy.of(labels == 0, labels, np.array([0.9, 0.1])).share == pytest.approx(0.9)


def test_a_class_with_no_held_out_row_may_be_all_wrong():
    labels = np.zeros(400, int)
    low, high = Accuracy.of(labels == 0, labels, np.array([0.7, 0.3])).interval
    assert (low, high) == pytest.approx((0.7, 1), abs=0.02)


def test_the_chance_that_a_label_is_wrong_is_calibrated():
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(20_000, 4))
    truth, wrong = (logits + rng.gumbel(size=logits.shape)).argmax(1), rng.random(20_000) < 0.1
    labels = (truth + wrong * rng.integers(1, 4, 20_000)) % 4
    chance = chance_wrong(softmax(logits, axis=1), labels)
    for rows in (chance < 0.2, chance > 0.2):
        assert chance[rows].mean() == pytest.approx(wrong[rows].mean(), abs=0.02)


def test_a_few_known_vectors_tell_strays_from_their_own_kind():
    own, strays = (make_blobs([0.5, 0.5], 500, seed, width=30)[0] for seed in (0, 1))
    strays[:, 10:] += 2
    known = make_blobs([0.5, 0.5], 40, seed=2, width=30)[0]
    assert in_support(known, np.ones(40), own).mean() > 0.95
    kept = in_support(known, np.ones(40), np.vstack([own, strays]))
    assert kept[500:].mean() < 0.02 < 0.95 < kept[:500].mean()
