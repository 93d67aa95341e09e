"""The default few-label recipe: turn the encoder, label the pool, then PCM on those labels.

Budgets count tokens and not seconds, so a fit does the same work on any machine.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from lsl_jax.data.ngrams import MOST_KEYS, Ngrams
from lsl_jax.linear.pool_labels import SHARPNESS
from lsl_jax.linear.trust import is_pool
from lsl_jax.methods.base import Params
from lsl_jax.methods.linear import Linear
from lsl_jax.methods.pcm import Pcm
from lsl_jax.recipes.corpus import Corpus
from lsl_jax.recipes.few_label.calibration import (
    Accuracy,
    calibrated,
    corrected_shares,
    final_heads,
)
from lsl_jax.recipes.few_label.class_names import ClassNames
from lsl_jax.recipes.few_label.contrastive import between, prior_trust, turn
from lsl_jax.recipes.few_label.cotraining import Cotrainer
from lsl_jax.recipes.few_label.pcm import Rounds, mine, pcm_batches, slot_count
from lsl_jax.recipes.few_label.word_mining import as_memory
from lsl_jax.recipes.few_label.word_view import WordView
from lsl_jax.recipes.finetuning import Budget, Fitted, Options


class Effort(NamedTuple):
    """The tokens that each stage may read."""

    judging: int
    turning: int
    pool: int
    pcm: int


EFFORTS = {
    "quick": Effort(30_000, 20_000, 80_000, 0),
    "normal": Effort(40_000, 20_000, 120_000, 70_000),
    "thorough": Effort(400_000, 40_000, 2_000_000, 1_500_000),
}
_LEAST_POOL_TRUST = 0.25
"""Below this, training on the pool's labels is not worth its time."""
_PCM_SHARE = 0.6
"""PCM also learns its targets' errors, so the weights move only part of the way to its."""
_MOST_WORD_WEIGHTS = 4_000_000
"""With many classes, fewer words and pairs are kept."""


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


def _word_view(corpus: Corpus) -> tuple[Ngrams, WordView] | tuple[None, None]:
    if corpus.whole is None or not is_pool(len(corpus.pool), corpus.classes):
        return None, None
    ngrams = Ngrams.fit(corpus.whole, min(MOST_KEYS, _MOST_WORD_WEIGHTS // corpus.classes))
    return ngrams, WordView(ngrams(corpus.whole))


def fit_auto(corpus: Corpus, options: Options) -> Fitted:
    effort, params = EFFORTS[options.effort or "normal"], corpus.encoder.params
    names, (ngrams, words) = ClassNames.of(corpus), _word_view(corpus)

    def labeler_of(sample: Corpus, params: Params, shares: Any, turned: float) -> Cotrainer:
        vectors, named = sample.embed(params), names(params)
        return Cotrainer(vectors, corpus.labels, corpus.classes, named, shares, words, turned)

    corpus = _sampled(corpus, effort.pool)
    judged = _sampled(corpus, effort.judging) if prior_trust(corpus) else corpus
    labeler = labeler_of(judged, params, options.shares, 0.0)
    trust = labeler.judge()
    pcm_tokens = effort.pcm if trust.pool >= _LEAST_POOL_TRUST else 0

    # The labeled texts get some of the time that the pool is not trusted with.
    tokens = effort.turning + (effort.pcm - pcm_tokens) // 3
    turned = turn(corpus, labeler.space.vectors[corpus.labeled], tokens, options.seed)
    if prior_trust(corpus):
        params = turned.params
        labeler = labeler_of(corpus, params, options.shares, turned.trust)
    found = first = labeler.label_jointly(trust)

    fitted = Fitted(Linear(corpus.encoder.network, corpus.classes), {}, {})
    if pcm_tokens:
        trained = _pcm(corpus, params, found.logits, found.shares, pcm_tokens, options.seed)
        fitted = trained._replace(method=fitted.method)
        params = between(params, trained.params["encoder"], _PCM_SHARE * trust.pool)
        labeler = labeler_of(corpus, params, found.shares, turned.trust)
        found = labeler.label_jointly(trust, first)

    # No row that a stage trained on can calibrate it, so the held-out errors set the confidence.
    accuracy, shares = Accuracy.of(trust, turned.error_ratio), found.shares
    if labeler.has_pool and options.shares is None:
        shares = corrected_shares(shares, trust)
    unseen = corpus.pool if labeler.has_pool else corpus.labeled
    final, witness = (calibrated(x, unseen, accuracy, shares, trust.pool) for x in (found, first))
    # After PCM the encoder agrees with the words more on its pool than it will on new texts.
    head, word_head = final_heads(
        final, ngrams, unseen, None if options.effort == "thorough" else witness
    )
    findings = {
        "pool": len(corpus.pool),
        "trust": {
            "names": trust.names,
            "contrastive": turned.trust,
            "pool": trust.pool,
            "words": found.word_factor / SHARPNESS,
        },
        "class_shares": shares.tolist(),
        "expected_accuracy": accuracy.expected if len(trust.labels) else None,
    }
    return fitted._replace(
        params={"encoder": params, "head": jax.tree.map(np.float32, head._asdict())},
        history=turned.history + fitted.history,
        findings=findings | (fitted.findings or {}),
        seen=(labeler.space.vectors, final.logits),
        word_head=word_head,
    )
