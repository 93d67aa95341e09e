"""The default few-label recipe: turn the encoder, label the pool, then PCM on those labels.

Budgets count tokens and not seconds, so a fit does the same work on any machine.
"""

from typing import NamedTuple

import numpy as np

from lsl_jax.methods.base import Params
from lsl_jax.methods.linear import Linear
from lsl_jax.methods.pcm import Pcm
from lsl_jax.recipes.corpus import Corpus
from lsl_jax.recipes.finetuning import Budget, Fitted, Options
from lsl_jax.recipes.pcm import Rounds, mine, pcm_batches, slot_count
from lsl_jax.recipes.trust import Labeler, calibrating_scale
from lsl_jax.recipes.turning import between, turn
from lsl_jax.recipes.words import as_memory


class Effort(NamedTuple):
    """The tokens that each stage may read."""

    judging: int
    turning: int
    pool: int
    pcm: int


EFFORTS = {
    "quick": Effort(40_000, 20_000, 130_000, 0),
    "normal": Effort(40_000, 20_000, 200_000, 100_000),
    "thorough": Effort(400_000, 40_000, 2_000_000, 1_500_000),
}
_LEAST_POOL_TRUST = 0.25
"""Below this, training on the pool's labels is not worth its time."""
_PRIOR_ERRORS, _PRIOR_ROWS = 4, 20
"""What is assumed of the error rate before the labeled rows are seen."""


def _sampled(corpus: Corpus, tokens: int) -> Corpus:
    """With a pool of about this many tokens, but enough texts to show each class."""
    texts = tokens / corpus.mean_length(np.arange(len(corpus.copies)))
    return corpus.with_pool(max(int(texts), tokens // 200, 20 * corpus.classes))


def _pcm(
    corpus: Corpus, encoder: Params, logits: np.ndarray, shares: np.ndarray, tokens: int, seed: int
) -> Fitted:
    """PCM from the pool's labels. Its slots only read, so the encoder works without them later."""
    length = corpus.mean_length(corpus.pool) + slot_count(corpus.classes) + 1
    batch = int(np.clip(800 / length, 8, 32))
    steps = min(tokens / length, 8 * len(corpus.pool)) / batch
    rounds = 4 if steps < 400 else 10
    steps = max(round(steps / rounds / 5), 1) * rounds * 5
    budget = Budget(steps, batch // 4, batch - batch // 4, rounds=rounds)
    method = Pcm(corpus.encoder.network, corpus.classes, text_sees_slots=False)
    batches = pcm_batches(corpus, method, budget, seed, logits)
    params = batches.first_params() | {"encoder": encoder}
    words = as_memory(corpus.seeds or [np.zeros(0, int)] * corpus.classes)
    if corpus.seeds is None:
        words = mine(batches, params, words)
    return Rounds(batches, shares, logits).train(words, params)


def _expected_accuracy(correct: np.ndarray, error_ratio: float, classes: int) -> float:
    """From the held-out errors before turning. No more are believed than chance would make."""
    errors = min((~correct).sum(), len(correct) * (1 - 1 / classes))
    return float(1 - error_ratio * (errors + _PRIOR_ERRORS) / (len(correct) + _PRIOR_ROWS))


def fit_auto(corpus: Corpus, options: Options) -> Fitted:
    effort, pretrained = EFFORTS[options.effort or "normal"], corpus.encoder.params
    frozen = Labeler.over(_sampled(corpus, effort.judging), pretrained, options.shares)
    trust = frozen.judge()

    turned = turn(corpus, frozen.space.vectors[: len(corpus.labels)], effort.turning, options.seed)

    corpus, params = _sampled(corpus, effort.pool), turned.params
    labeler = Labeler.over(corpus, params, options.shares)
    head, shares = labeler.label(trust)
    fitted = Fitted(Linear(corpus.encoder.network, corpus.classes), {}, {})
    if effort.pcm and trust.pool >= _LEAST_POOL_TRUST:
        logits = head(labeler.space.vectors)
        trained = _pcm(corpus, params, logits, shares, effort.pcm, options.seed)
        fitted = trained._replace(method=fitted.method)
        params = between(params, trained.params["encoder"], trust.pool)
        labeler = Labeler.over(corpus, params, shares)
        head, _ = labeler.label(trust)

    # No row that a stage trained on can calibrate it, so the held-out errors set the confidence.
    accuracy = _expected_accuracy(trust.correct, turned.error_ratio, corpus.classes)
    unseen = corpus.pool if labeler.has_pool else corpus.labeled
    scale = np.float32(calibrating_scale(head(labeler.space.vectors[unseen]), accuracy))
    findings = {
        "pool": len(corpus.pool),
        "trust": {"names": trust.names, "contrastive": turned.trust, "pool": trust.pool},
        "class_shares": shares.tolist(),
        "expected_accuracy": accuracy if len(trust.correct) else None,
    }
    return fitted._replace(
        params={
            "encoder": params,
            "head": {"kernel": scale * head.kernel, "bias": scale * head.bias},
        },
        history=turned.history + fitted.history,
        findings=findings | (fitted.findings or {}),
        seen=(labeler.space.vectors, head(labeler.space.vectors)),
    )
