"""Contrastive fine-tuning on the labeled texts, where a short trial shows that it helps.

It helps where the classes differ in something that frozen vectors hardly show, such as the form of
a question. Elsewhere it learns chance words, and spoils the vectors for self-training.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from lsl_jax.linear.folds import folds_of
from lsl_jax.linear.heads import spread
from lsl_jax.linear.self_training import SHARPNESS
from lsl_jax.methods.base import Params
from lsl_jax.methods.contrastive import Contrastive
from lsl_jax.recipes.corpus import Corpus
from lsl_jax.recipes.few_label.solver import supervised_head
from lsl_jax.recipes.finetuning import Batches, Budget, finish

_BATCH, _TRIAL_STEPS, _EPOCHS = 16, 20, 40
_RATE = 1e-4 * 384
"""The trial's, times the encoder's width. The full run takes half."""
STANDARD_ERRORS = 3.0
"""The gain that a trial must show. It takes at least the square of this many errors put right."""


class FineTuned(NamedTuple):
    params: Params
    history: tuple[dict[str, Any], ...]
    error_ratio: float
    """The trial's errors on held-out rows, over those of the frozen vectors."""


def _train(
    corpus: Corpus, frozen: np.ndarray, known: np.ndarray, steps: int, rate: float, seed: int
) -> Any:
    # Few classes can lie far apart, and a low temperature would stop pushing them too soon.
    temperature = float(np.clip(1.5 / corpus.classes, 0.1, 0.25))
    method = Contrastive(corpus.encoder.network, corpus.classes, temperature)
    budget = Budget(steps, _BATCH, learning_rate=rate / corpus.encoder.config.width)
    batches, center = Batches(corpus, method, budget, seed), frozen.mean(axis=0)
    one_hot = np.eye(corpus.classes, dtype=np.float32)[corpus.labels[known]]
    trained = batches.train(
        "Trying fine-tuning" if rate == _RATE else "Fine-tuning",
        lambda _: batches.feed(known=known),
        {"prototypes": normalize(one_hot.T @ normalize(frozen[known] - center))},
        memory={"center": center},
    )
    return finish(method, trained, "contrastive")


def fine_tune(
    corpus: Corpus, frozen: np.ndarray, believed: np.ndarray, tokens: int, seed: int
) -> FineTuned | None:
    """Train briefly on each half of the labels; if the other half gains clearly, train on all.

    Args:
        frozen: The pretrained encoder's unit vectors of the labeled texts and the pool.
        believed: The labeled texts to train on.
        tokens: The most to read in the full run, which makes one pass at least.
    """
    labels, affordable = corpus.labels, int(tokens / corpus.mean_length(corpus.labeled))
    rows = np.random.default_rng((seed, 6)).permutation(corpus.labeled)[: affordable // 2]
    folds = folds_of(labels[rows], 2)
    scores, present = np.zeros((2, len(rows), corpus.classes)), np.unique(labels[rows])
    scores[:, :, np.setdiff1d(range(corpus.classes), present)] = -np.inf
    for held in (folds == 0, folds == 1):
        known = np.intersect1d(believed, rows[~held])
        if len(present) < 2 or not len(known) or not held.any():
            return None
        trial = _train(corpus, frozen, known, _TRIAL_STEPS, _RATE, seed)
        tuned = normalize(corpus.embed(trial.params["encoder"], rows))
        for side, vectors in zip(scores, (frozen[rows], tuned), strict=True):
            found = supervised_head(vectors, labels[rows], 1.0 - held)({"vectors": vectors[held]})
            side[np.ix_(held, present)] = SHARPNESS * found / spread(found)
    rows, scores = rows[folds >= 0], scores[:, folds >= 0]
    before, after = softmax(scores, axis=2)[:, np.arange(len(rows)), labels[rows]]
    if (after - before).mean() <= STANDARD_ERRORS * (after - before).std() / np.sqrt(len(rows)):
        return None
    texts = np.clip(affordable, len(believed), _EPOCHS * len(believed))
    full = _train(corpus, frozen, believed, -int(-texts // (10 * _BATCH)) * 10, _RATE / 2, seed)
    return FineTuned(full.params["encoder"], full.history, (1 - after.mean()) / (1 - before.mean()))
