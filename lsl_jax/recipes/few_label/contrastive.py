"""The contrastive stage, which turns the encoder toward the task on the labeled texts."""

from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.preprocessing import normalize

from lsl_jax.linear.pool_labels import class_means, cosine_head, spread_of
from lsl_jax.linear.trust import folds_of, posterior
from lsl_jax.methods.base import Memory, Params
from lsl_jax.methods.contrastive import Contrastive
from lsl_jax.recipes.corpus import Corpus
from lsl_jax.recipes.finetuning import Batches, Budget, finish
from lsl_jax.training.loop import Feed, Round
from lsl_jax.training.step import State

_ROUNDS = 3
_EVEN_BITS = 80
"""With labels that hold this much information, turning is as likely to help as to harm."""
_LEAST_ODDS = 1 / 9
_EPOCHS, _LEAST_EPOCHS = 30, 3
_TRIAL_TEXTS = 1024


class Turned(NamedTuple):
    params: Params
    trust: float
    """How far the weights were moved from the pretrained toward the trained ones."""
    error_ratio: float
    """The errors on held-out rows after turning, over those before."""
    history: tuple[dict[str, Any], ...]


def between(start: Params, end: Params, share: float) -> Params:
    """Weights on the line from `start` to `end`, as in WiSE-FT (Wortsman et al., 2022)."""
    return jax.tree.map(lambda a, b: a + np.float32(share) * (b - a), start, end)


def prior_trust(corpus: Corpus) -> float:
    """A few labels of a few classes are told apart by chance words, to the encoder's harm."""
    if len(corpus.labels) <= corpus.classes:
        return 0.0
    odds = (len(corpus.labels) * np.log2(corpus.classes) / _EVEN_BITS) ** 4
    return float(odds / (1 + odds)) if odds > _LEAST_ODDS else 0.0


def _budget(corpus: Corpus, tokens: int) -> Budget:
    """About `tokens` of training: more for many labels, and less if a few would be overlearned."""
    count, length = len(corpus.labels), corpus.mean_length(corpus.labeled)
    texts = np.clip(
        tokens * max(count / 100, 1) ** 0.6 / length, _LEAST_EPOCHS * count, _EPOCHS * count
    )
    batch = int(np.clip(texts // 24, min(count, 8), 32))
    steps = int(np.clip(texts / batch // _ROUNDS, 4, 1000)) * _ROUNDS
    rate = 1e-4 * 384 / corpus.encoder.config.width
    return Budget(steps, batch, learning_rate=rate, rounds=_ROUNDS)


def turn(corpus: Corpus, frozen: np.ndarray, tokens: int, seed: int) -> Turned:
    """Train on half the labeled texts for a round, judge on the other half, then train on all.

    `frozen` holds the pretrained encoder's vectors of the labeled texts.
    """
    labels, pretrained = corpus.labels, corpus.encoder.params
    if not (prior := prior_trust(corpus)):
        return Turned(pretrained, 0.0, 1.0, ())
    held = folds_of(labels, 2) == 0
    known = corpus.labeled[~held]
    held[np.flatnonzero(held)[_TRIAL_TEXTS:]] = False
    # Few classes can lie far apart, and a low temperature would stop pushing them too soon.
    temperature = float(np.clip(1.5 / corpus.classes, 0.1, 0.25))
    method = Contrastive(corpus.encoder.network, corpus.classes, temperature)
    batches = Batches(corpus, method, _budget(corpus, tokens), seed)

    def means_of(vectors: np.ndarray) -> np.ndarray:
        return class_means(normalize(vectors[known]), labels[known], corpus.classes)

    def held_out_scores(vectors: np.ndarray) -> np.ndarray:
        means = means_of(vectors)
        scores = cosine_head(means, means.mean(0))(normalize(vectors))
        return (scores[held] / spread_of(scores[held] if held.any() else scores)).astype(np.float32)

    def feed(turn: Round) -> Feed:
        return batches.feed(known=None if turn.step else known)

    def refresh(state: State) -> Memory:
        if state.memory["judged"]:
            return state.memory
        vectors = corpus.embed(state.params["encoder"], corpus.labeled)
        return {"judged": np.True_, "scores": held_out_scores(vectors)}

    before = held_out_scores(frozen)
    trained = batches.train(
        "Turning the encoder",
        feed,
        {"prototypes": normalize(means_of(frozen))},
        memory={"judged": np.False_, "scores": before},
        refresh=refresh,
    )
    scores = [before, trained.memory["scores"]]
    trust = float(posterior(scores, labels[held], np.array([1 - prior, prior]))[1])
    errors = [(candidate.argmax(1) != labels[held]).sum() + 2 for candidate in scores]
    fitted = finish(method, trained, "contrastive")
    params = between(pretrained, fitted.params["encoder"], trust)
    return Turned(params, trust, min(float(errors[1] / errors[0]), 1.0), fitted.history)
