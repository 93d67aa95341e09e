"""The last stage of `auto`: the confidence and the class shares that held-out rows warrant."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from lsl_jax.data.ngrams import Ngrams
from lsl_jax.linear.pool_labels import (
    SHARPNESS,
    LinearHead,
    balancing_bias,
    calibrating_scale,
    class_means,
    evening_bias,
    mix,
)
from lsl_jax.linear.trust import Trust
from lsl_jax.recipes.few_label.cotraining import Joint
from lsl_jax.recipes.word_head import WordHead

_PRIOR_ERRORS, _PRIOR_ROWS = 4, 20
"""What is assumed of the error rate before the labeled rows are seen."""
_SHARE_DOUBT = 0.25
"""The spread of an estimated share's error, as a part of an equal share."""


class Accuracy(NamedTuple):
    """What the held-out rows say of a model, if its classes were equally common."""

    expected: float
    best: float
    """A hopeful figure, which forgives one error and assumes next to none."""

    @classmethod
    def of(cls, trust: Trust, error_ratio: float) -> Self:
        """From the errors before turning. No more are believed than chance would make."""
        rows, classes = trust.logits.shape
        errors = min((trust.logits.argmax(1) != trust.labels).sum(), rows * (1 - 1 / classes))
        expected = (errors + _PRIOR_ERRORS) / (rows + _PRIOR_ROWS)
        least = (max(errors - 1, 0) + 0.2) / (rows + 4)
        return cls(float(1 - error_ratio * expected), float(1 - error_ratio * least))


def corrected_shares(shares: np.ndarray, trust: Trust) -> np.ndarray:
    """A pool that is forced to the wrong shares sends held-out rows to the classes given too much.

    This solves for the shares that explain that confusion (Lipton et al., 2018), with a ridge
    toward `shares` that is as strong as the rows are noisy.
    """
    labels, classes = trust.labels, len(shares)
    if len(np.unique(labels)) < classes:
        return shares
    guesses = softmax(trust.logits + np.log(shares), axis=1)
    confusion = class_means(guesses, labels, classes)
    scatter = ((guesses - confusion[labels]) ** 2).sum() + 1
    noise = scatter / (len(labels) - classes + 1) / (classes - 1) / len(labels)
    centered, ridge = confusion - confusion.mean(0), noise * (classes / _SHARE_DOUBT) ** 2
    change = np.linalg.solve(
        centered @ centered.T + ridge * np.eye(classes), centered @ (shares - shares @ confusion)
    )
    corrected = np.maximum(shares + change, shares / 3)
    return corrected / corrected.sum()


def calibrated(
    joint: Joint, texts: np.ndarray, accuracy: Accuracy, shares: np.ndarray, evening: float
) -> Joint:
    """As confident on these texts as is expected, and leaning toward `shares`.

    The weaker a model, the more the shares should decide. But texts of no class distort them, so
    they weigh only as much as they would at its best accuracy. `evening`, from 0 to 1, is how far
    the texts are taken to have those shares.
    """
    before = np.log(joint.shares)
    even = joint.logits - before
    scale, sharpest = (calibrating_scale(even[texts], level) for level in accuracy)
    bias = (np.log(shares) + evening * evening_bias(sharpest * even[texts], shares)) / sharpest
    head = mix([LinearHead(joint.head.kernel, joint.head.bias - before + bias)], [scale])
    return Joint(head, scale * (even + bias), shares, joint.taught, scale * joint.word_factor)


def final_heads(
    joint: Joint, ngrams: Ngrams | None, texts: np.ndarray, witness: Joint | None
) -> tuple[LinearHead, WordHead | None]:
    """Words settle texts alone as far as they agree with the `witness`; without one, never."""
    if ngrams is None or joint.taught is None:
        return joint.head, None
    alone = SHARPNESS * joint.taught.word_scores[texts]
    shift = balancing_bias(alone, joint.shares).astype(np.float32)
    kernel, bias = mix([joint.taught.words], [SHARPNESS])
    words = WordHead(*ngrams, kernel, bias + shift, np.float32(joint.word_factor / SHARPNESS))
    head = joint.head._replace(bias=joint.head.bias - words.factor * shift)
    return head, words.settling(alone + shift, witness.logits[texts]) if witness else words
