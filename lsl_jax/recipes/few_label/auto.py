"""The default few-label recipe: embed, solve, and fine-tune only where that falls short.

Budgets count tokens and not seconds, so a fit does the same work on any machine.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from lsl_jax.data.ngrams import MOST_KEYS, Ngrams
from lsl_jax.linear.heads import Views, spread, take
from lsl_jax.linear.priors import prior_correction
from lsl_jax.linear.word_head import WordHead
from lsl_jax.methods.base import Params
from lsl_jax.methods.linear import Linear
from lsl_jax.methods.pcm import Pcm
from lsl_jax.recipes.corpus import Corpus
from lsl_jax.recipes.encoder import Encoder
from lsl_jax.recipes.few_label.contrastive import STANDARD_ERRORS, fine_tune
from lsl_jax.recipes.few_label.pcm import Rounds, mine, pcm_batches, slot_count
from lsl_jax.recipes.few_label.solver import Solution, solve
from lsl_jax.recipes.few_label.word_mining import as_memory
from lsl_jax.recipes.finetuning import Budget, Fitted, Options


class Effort(NamedTuple):
    """The tokens that each stage may read."""

    pool: int
    contrastive: int
    pcm: int


EFFORTS = {
    "quick": Effort(80_000, 0, 0),
    "normal": Effort(200_000, 60_000, 0),
    "thorough": Effort(2_000_000, 400_000, 1_500_000),
}
_SUSPECT = 0.2
"""A label that is this likely to be wrong is listed, and is left out of any fine-tuning."""
_MOST_WORD_WEIGHTS = 4_000_000
"""With many classes, fewer words and pairs are kept."""


def pool_size(encoder: Encoder, pool: pd.Series, classes: int, options: Options) -> int:
    """As many texts as the effort has tokens for, but enough to show each class."""
    lengths = encoder.tokenize(pool[:200]).lengths
    tokens = EFFORTS[options.effort or "normal"].pool
    return max(tokens * len(lengths) // max(int(lengths.sum()), 1), 20 * classes)


class Solved(NamedTuple):
    solution: Solution
    views: Views
    """Of the corpus's labeled texts and its pool."""
    ngrams: Ngrams

    @property
    def logits(self) -> np.ndarray:
        return self.solution.heads(self.views)


def solve_corpus(
    corpus: Corpus, params: Params, priors: np.ndarray | None, earlier: Solution | None = None
) -> Solved:
    """Embed the texts and the class names with these encoder parameters, count words, and solve."""
    count, real = len(corpus.copies), corpus.labeled[: len(corpus.labels) - corpus.stand_ins]
    named = np.arange(0) if corpus.names is None else corpus.names
    vectors = normalize(corpus.embed(params, np.append(np.arange(count), named)))
    ngrams = Ngrams.fit(corpus.whole, min(MOST_KEYS, _MOST_WORD_WEIGHTS // corpus.classes))
    views: Views = {"vectors": vectors[:count], "words": ngrams(corpus.whole)[:count]}
    given, names = take(views, np.append(real, corpus.pool)), vectors[count:]
    solution = solve(
        given, corpus.labels[real], corpus.classes, names if len(names) else None, priors, earlier
    )
    return Solved(solution, views, ngrams)


def _pcm(corpus: Corpus, encoder: Params, solved: Solved, tokens: int, seed: int) -> Fitted:
    """PCM from the solver's labels. Its slots only read, so the encoder works without them later.

    PCM also learns its targets' errors, so the weights move only halfway to its (Wortsman et al.,
    2022).
    """
    length = corpus.mean_length(corpus.pool) + slot_count(corpus.classes) + 1
    batch = int(np.clip(800 / length, 8, 32))
    steps = min(tokens / length, 8 * len(corpus.pool)) / batch
    rounds = 4 if steps < 400 else 10
    steps = max(round(steps / rounds / 5), 1) * rounds * 5
    budget = Budget(steps, batch // 4, batch - batch // 4, rounds=rounds)
    method = Pcm(corpus.encoder.network, corpus.classes, text_sees_slots=False)
    batches = pcm_batches(corpus, method, budget, seed, solved.logits)
    params = batches.first_params() | {"encoder": encoder}
    words = as_memory(corpus.seeds or [np.zeros(0, int)] * corpus.classes)
    if corpus.seeds is None:
        words = mine(batches, params, words)
    fitted = Rounds(batches, solved.solution.priors, solved.logits).train(words, params)
    halfway = jax.tree.map(lambda a, b: (a + b) / 2, encoder, fitted.params["encoder"])
    return fitted._replace(params={"encoder": halfway})


def _word_head(solved: Solved, settle: bool) -> tuple[WordHead | None, np.ndarray]:
    """The head on words, and the bias that is left for the head on vectors."""
    solution, heads = solved.solution, solved.solution.heads
    if "words" not in solution.pool_logits:
        return None, heads.bias
    logits = sum(solution.pool_logits.values(), heads.bias)
    factor = np.float32(spread(solution.pool_logits["words"]) / spread(logits))
    alone = solution.pool_logits["words"] / factor
    shift = prior_correction(alone, solution.priors).astype(np.float32)
    head = WordHead(*solved.ngrams, heads.kernels["words"] / factor, shift, factor)
    head = head.settling(alone + shift, logits) if settle else head
    return head, heads.bias - factor * shift


def fit_auto(corpus: Corpus, options: Options) -> Fitted:
    effort, params = EFFORTS[options.effort or "normal"], corpus.encoder.params
    fitted = Fitted(Linear(corpus.encoder.network, corpus.classes), {}, {})
    solved = solve_corpus(corpus, params, options.shares)
    (check, accuracy), tuned = (solved.solution.check, solved.solution.accuracy), None
    suspects = np.flatnonzero(check.wrong > _SUSPECT)
    suspects = suspects[np.argsort(-check.confidence[suspects], kind="stable")]

    errors = (check.guesses != corpus.labels[: len(check.guesses)]).sum()
    if effort.contrastive and errors >= STANDARD_ERRORS**2:
        believed, frozen = np.setdiff1d(corpus.labeled, suspects), solved.views["vectors"]
        tuned = fine_tune(corpus, frozen, believed, effort.contrastive, options.seed)
    if tuned:
        accuracy = accuracy._replace(share=1 - tuned.error_ratio * (1 - accuracy.share))
        params, fitted = tuned.params, fitted._replace(history=tuned.history)
        earlier = solved.solution._replace(accuracy=accuracy)
        solved = solve_corpus(corpus, params, options.shares, earlier)

    if effort.pcm and len(solved.solution.pool):
        labels = corpus.labels.copy()
        labels[suspects] = check.guesses[suspects]
        pcm = _pcm(replace(corpus, labels=labels), params, solved, effort.pcm, options.seed)
        params = pcm.params["encoder"]
        fitted = pcm._replace(method=fitted.method, history=fitted.history + pcm.history)
        solved = solve_corpus(corpus, params, options.shares, solved.solution)

    solution, (words, bias) = solved.solution, _word_head(solved, settle=not effort.pcm)
    findings = {
        "pool": len(solution.pool),
        "trust": solution.parts
        | {"contrastive": float(bool(tuned)), "words": float(words.factor) if words else 0.0},
        "class_shares": solution.priors.tolist(),
        "expected_accuracy": accuracy.expected if accuracy.rows else None,
        "accuracy_interval": accuracy.interval if accuracy.rows else None,
    }
    return fitted._replace(
        params={
            "encoder": params,
            "head": {"kernel": solution.heads.kernels["vectors"], "bias": bias},
        },
        findings=(fitted.findings or {}) | findings,
        seen=(solved.views["vectors"], solved.logits),
        word_head=words,
        suspects=[(int(i), int(check.guesses[i]), float(check.confidence[i])) for i in suspects],
    )
