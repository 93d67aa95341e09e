import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from lsl_jax.linear.discriminants import Discriminant, NaiveBayes
from lsl_jax.linear.folds import folds_of
from lsl_jax.linear.heads import stack
from lsl_jax.linear.word_head import WordHead


def test_no_fold_takes_a_whole_class():
    labels = np.array([0, 1, 1, 2, 2, 2])
    folds = folds_of(labels, 4)
    assert all(set(labels[folds != fold]) == {0, 1, 2} for fold in range(4))


def test_stacking_recovers_the_factors_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 6000, 4))
    labels = (np.tensordot([2, 0.5, 0], scores, 1) + rng.gumbel(size=(6000, 4))).argmax(1)
    factors = stack(scores, labels, np.ones(6000), np.ones(3), noise=1e-4)
    np.testing.assert_allclose(factors, [2, 0.5, 0], atol=0.1)


def test_a_discriminant_scores_a_row_as_if_its_label_were_missing():
    rng = np.random.default_rng(0)
    view, memberships = rng.normal(size=(40, 5)), rng.dirichlet(np.ones(3), 40)
    kernel, scores = Discriminant(view).fit(memberships)

    centered, memberships = view - view.mean(0), memberships - memberships.mean(0)
    covariance = np.cov(view.T, bias=True)
    inverse = np.linalg.inv(covariance + covariance.diagonal().mean() * np.eye(5))
    sums, others = centered.T @ memberships, centered[1:].T @ memberships[1:]
    lengths = np.sqrt(np.diag(sums.T @ inverse @ sums))
    np.testing.assert_allclose(kernel, inverse @ sums / lengths, atol=1e-6)
    expected = centered[0] @ inverse @ others / lengths + view.mean(0) @ kernel
    np.testing.assert_allclose(scores[0], expected, atol=1e-6)


def test_held_out_scores_lie_where_new_rows_will_though_the_classes_are_uneven():
    rng = np.random.default_rng(0)
    view, new = rng.normal(size=(2, 600, 200))
    kernel, scores = Discriminant(view).fit(np.eye(2)[(rng.random(600) < 0.2).astype(int)])
    np.testing.assert_allclose(scores.mean(0), (new @ kernel).mean(0), atol=0.15 * scores.std())


@pytest.mark.parametrize("learner", [NaiveBayes, Discriminant])
def test_word_scores_do_not_know_their_own_random_labels(learner):
    rng = np.random.default_rng(0)
    words, labels = (
        sparse.random_array((900, 2000), density=0.01, rng=rng),
        rng.integers(3, size=900),
    )
    kernel, scores = learner(words.tocsr()).fit(np.eye(3)[labels])
    held_out, seen = (
        ((x - x.mean(0)).argmax(1) == labels).mean() for x in (scores, words @ kernel)
    )
    assert held_out < 0.38 < 0.42 < seen


@pytest.mark.parametrize(("texts", "least", "most"), [(5000, 0.3, 0.9), (300, 0, 0)])
def test_words_settle_only_where_the_pool_shows_that_they_agree(texts, least, most):
    rng = np.random.default_rng(0)
    (alone, new), (encoded, new_encoded) = rng.normal(size=(2, 2, texts, 3)) * [[[[3]]], [[[1]]]]
    empty = np.zeros(0)
    head = WordHead(empty, empty, np.ones(1), empty, 1.0).settling(alone, alone + encoded)

    scaled = head.kernel * new
    settled, logits = head.settles(scaled, np), head.joined(scaled, new_encoded, np)
    assert least <= settled.mean() <= most
    assert (logits.argmax(1) != (new + new_encoded).argmax(1)).mean() < 0.006
    np.testing.assert_allclose(logits[~settled], (new + new_encoded)[~settled], atol=1e-4)
    confidences = [softmax(x, axis=1).max(1).mean() for x in (logits, new + new_encoded)]
    assert confidences[0] == pytest.approx(confidences[1], abs=0.005)


def test_words_never_settle_a_rare_class_away():
    alone = np.stack([np.linspace(9, 1, 5000), np.zeros(5000)], axis=1)
    whole = np.where(np.arange(5000)[:, None] % 500 == 499, -alone, alone)
    empty = np.zeros(0)
    head = WordHead(empty, empty, np.ones(1), empty, 1.0).settling(alone, whole)
    assert head.settles(head.kernel * alone, np).sum() in (498, 499)
