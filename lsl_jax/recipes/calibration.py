"""The last stage of `auto`: heads that are as confident as the held-out rows warrant."""

import numpy as np

from lsl_jax.data.ngrams import Ngrams
from lsl_jax.recipes.cotraining import Joint
from lsl_jax.recipes.pool_labels import SHARPNESS, LinearHead, balancing_bias, mix
from lsl_jax.recipes.trust import calibrating_scale
from lsl_jax.recipes.word_head import WordHead

_PRIOR_ERRORS, _PRIOR_ROWS = 4, 20
"""What is assumed of the error rate before the labeled rows are seen."""


def expected_accuracy(correct: np.ndarray, error_ratio: float, classes: int) -> float:
    """From the held-out errors before turning. No more are believed than chance would make."""
    errors = min((~correct).sum(), len(correct) * (1 - 1 / classes))
    return float(1 - error_ratio * (errors + _PRIOR_ERRORS) / (len(correct) + _PRIOR_ROWS))


def calibrated(
    joint: Joint, ngrams: Ngrams | None, texts: np.ndarray, accuracy: float, witness: Joint | None
) -> tuple[LinearHead, WordHead | None]:
    """`joint`'s heads, with a mean confidence of `accuracy` on these texts.

    Words settle texts alone as far as they agree with the `witness`; without one, never.
    """
    scale = calibrating_scale(joint.logits[texts], accuracy)
    head = mix([joint.head], [scale])
    if ngrams is None or joint.taught is None:
        return head, None
    alone = SHARPNESS * joint.taught.word_scores[texts]
    shift = balancing_bias(alone, joint.shares).astype(np.float32)
    kernel, bias = mix([joint.taught.words], [SHARPNESS])
    words = WordHead(
        *ngrams, kernel, bias + shift, np.float32(scale * joint.word_factor / SHARPNESS)
    )
    head = head._replace(bias=head.bias - words.factor * shift)
    if witness is None:
        return head, words
    whole = witness.logits[texts]
    return head, words.settling(alone + shift, calibrating_scale(whole, accuracy) * whole)
