"""Two views of made-up texts: Gaussian vectors, and words drawn from each class's own rates."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize

from lsl_jax.linear.trust import Labeler
from lsl_jax.recipes.corpus import Corpus
from lsl_jax.recipes.encoder import Encoder
from lsl_jax.recipes.few_label import class_names
from lsl_jax.recipes.few_label.cotraining import Cotrainer
from lsl_jax.recipes.few_label.word_view import WordView
from lsl_jax.recipes.word_head import WordHead
from tests.toy import TOPICS, make_texts

LABELED, EMBEDDED, POOL = 15, 400, 2000
LEANINGS = np.random.default_rng(0).normal(size=(3, 300))


def views(labels, seed, telling):
    rng = np.random.default_rng(seed)
    vectors = 1.8 * np.eye(3, 32)[labels] + rng.normal(size=(len(labels), 32))
    words = rng.random((len(labels), 300)) < 20 * softmax(telling * LEANINGS, axis=1)[labels]
    return normalize(vectors), normalize(sparse.csr_array(words.astype("f")))


def accuracies(telling):
    """With both views, and with the vectors alone."""
    labels = np.arange(POOL) % 3
    (vectors, words), (new_vectors, new_words) = (views(labels, seed, telling) for seed in (1, 2))
    arguments = vectors[:EMBEDDED], labels[:LABELED], 3, None, None
    both, alone = Cotrainer(*arguments, WordView(words)), Labeler(*arguments)
    joint = both.label_jointly(both.judge())
    logits = joint.head(new_vectors) + joint.word_factor * joint.taught.words(new_words)
    plain = alone.label(alone.judge()).head(new_vectors)
    return [(x.argmax(1) == labels).mean() for x in (logits, plain)]


def test_words_that_tell_the_classes_add_to_weak_vectors():
    both, alone = accuracies(telling=0.6)
    assert both > max(alone + 0.1, 0.9)


def test_words_that_tell_nothing_cost_nothing():
    both, alone = accuracies(telling=0)
    assert both > alone - 0.01


def test_a_texts_word_scores_do_not_know_its_own_label():
    labels = np.random.default_rng(3).integers(3, size=600)
    words = views(labels, 1, telling=0)[1]
    head, scores = WordView(words).fit(np.eye(3)[labels])
    assert (
        (scores.argmax(1) == labels).mean() < 0.4 < 0.6 < (head(words).argmax(1) == labels).mean()
    )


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


def test_a_name_is_widened_by_the_words_of_its_topic(tiny_encoder, one_device, monkeypatch):
    monkeypatch.setattr(class_names, "_LEAST_CANDIDATES", 10)
    monkeypatch.setattr(class_names, "_NEIGHBORS", 3)
    encoder = Encoder.load(tiny_encoder)
    corpus = Corpus.build(encoder, make_texts(20)[0], np.arange(3), 3, names=list(TOPICS))
    names = class_names.ClassNames.of(corpus)

    words = [[corpus.pieces[i].strip() for i in ids] for ids in names.neighbors]
    assert all(len({*own} & {*TOPICS[name]}) >= 2 for own, name in zip(words, TOPICS, strict=True))
    means = np.array([normalize(encoder.embed(own)).mean(0) for own in words])
    found = normalize(names(corpus.encoder.params))
    assert (normalize(means - means.mean(0)) * found).sum(1).min() > 0.95
