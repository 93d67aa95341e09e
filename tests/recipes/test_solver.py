"""The solver on Gaussian classes, whose best classifier is known."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from lsl_jax.recipes.few_label.solver import solve

CLASSES, WIDTH = 4, 60
MEANS = 2.4 * np.eye(CLASSES, WIDTH)
EVEN, SKEWED = np.full(4, 0.25), np.array([0.6, 0.25, 0.1, 0.05])


def sample(labels, rng, telling=0.0):
    """A share `telling` of each text's ten words is from its class's own part of the vocabulary."""
    words = np.where(
        rng.random((len(labels), 10)) < telling,
        100 * labels[:, None] + rng.integers(100, size=(len(labels), 10)),
        rng.integers(400, size=(len(labels), 10)),
    )
    rows = np.arange(words.size) // 10
    return {
        "vectors": (MEANS[labels] + rng.normal(size=(len(labels), WIDTH))).astype("f"),
        "words": sparse.csr_array((np.full(words.size, 0.3, "f"), (rows, words.ravel()))),
    }


def fit(seed=0, pool=4000, shares=EVEN, telling=0.0, strays=0, wrong=0, per_class=10, **options):
    """The solution, its test accuracy, and that of Bayes' rule on the vectors."""
    rng, labels = np.random.default_rng(seed), np.arange(CLASSES).repeat(per_class)
    truth = rng.choice(CLASSES, 3000, p=shares)
    test = sample(truth, rng, telling)
    views = sample(np.append(labels, rng.choice(CLASSES, pool + strays, p=shares)), rng, telling)
    if strays:
        views["vectors"][-strays:] = rng.normal(1.5, 1, (strays, WIDTH))
    labels[:wrong] = 1
    solution = solve(views, labels, CLASSES, **options)
    chances, best = (
        softmax(solution.heads(test), axis=1),
        test["vectors"] @ MEANS.T + np.log(shares),
    )
    return solution, (chances.argmax(1) == truth).mean(), (best.argmax(1) == truth).mean()


@pytest.mark.parametrize("priors", [EVEN, SKEWED])
def test_the_pool_brings_a_few_labels_near_bayes_rule(priors):
    solution, accuracy, best = fit(shares=priors)
    assert accuracy > max(best - 0.025, fit(pool=0, shares=priors)[1] + 0.05)
    np.testing.assert_allclose(solution.priors, priors, atol=0.1)


def test_given_priors_are_met_on_the_pool():
    solution, accuracy, best = fit(shares=SKEWED, priors=SKEWED)
    np.testing.assert_allclose(
        softmax(sum(solution.pool_logits.values(), solution.heads.bias), 1).mean(0),
        SKEWED,
        atol=0.04,
    )
    assert accuracy > best - 0.02


def test_words_add_what_they_tell():
    _, accuracy, best = fit(telling=0.4)
    assert accuracy > best + 0.02


def test_a_pool_of_mostly_strays_loses_only_them():
    solution, accuracy, best = fit(strays=6000)
    assert 3700 < len(solution.pool) <= 4000
    assert accuracy > best - 0.025


@pytest.mark.parametrize("counts", [[10, 10, 10, 0], [300, 2, 1, 1]])
def test_a_class_with_few_labels_or_none_does_not_pass_for_strays(counts):
    rng, labels = np.random.default_rng(0), np.arange(CLASSES).repeat(counts)
    truth = np.append(labels, np.arange(1000) % CLASSES)
    vectors = (3 * MEANS[truth] + rng.normal(size=(len(truth), WIDTH))).astype("f")
    assert len(solve({"vectors": vectors}, labels, CLASSES, MEANS.astype("f")).pool) > 950


def test_wrong_labels_in_one_class_cost_under_a_point_and_are_found():
    solution, accuracy, _ = fit(wrong=4)
    assert accuracy > fit()[1] - 0.01
    assert len({*np.argsort(-solution.check.wrong)[:6]} & {0, 1, 2, 3}) >= 3


def test_names_alone_are_enough_and_misleading_ones_are_outvoted():
    solution, accuracy, best = fit(per_class=0, names=MEANS.astype("f"))
    assert (accuracy > best - 0.025, solution.accuracy.rows) == (True, 0)
    solution, accuracy, best = fit(names=np.roll(MEANS, 1, axis=0).astype("f"))
    assert (accuracy > best - 0.025, solution.parts["names"] < 0.25) == (True, True)


def test_labels_that_mean_nothing_promise_nothing():
    """Were a label left out of the last head alone, the pool would hand it back."""
    shares = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        views = {"vectors": rng.normal(size=(640, WIDTH)).astype("f")}
        shares.append(solve(views, np.arange(40) % 4, CLASSES, priors=EVEN).accuracy.share)
    assert np.mean(shares) < 0.25 + 0.05
