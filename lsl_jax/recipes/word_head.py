"""A classifier's head on words, which settles the plain cases without the encoder."""

from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from lsl_jax.data.ngrams import Ngrams
from lsl_jax.data.tokenizing import Tokens
from lsl_jax.recipes.trust import calibrating_scale

_MOST_OVERRULED = 0.003
"""The share of the pool that words alone may answer differently from the whole model."""


def _lead_of(logits: Any, xp: ModuleType) -> Any:
    """How far each row's largest logit is ahead of the next. `xp` is NumPy or `jax.numpy`."""
    ranked = xp.sort(logits, axis=1)
    return ranked[:, -1] - ranked[:, -2]


class WordHead(NamedTuple):
    keys: np.ndarray
    weights: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    factor: Any
    """The weight of these logits in their sum with the encoder's."""
    lead: Any = np.float32(np.inf)
    """A class that is this far ahead on words alone needs no encoder."""

    @property
    def ngrams(self) -> Ngrams:
        return Ngrams(self.keys, self.weights)

    def __call__(self, tokens: Tokens) -> np.ndarray:
        return self.ngrams(tokens) @ self.kernel + self.bias

    def settling(self, logits: np.ndarray, whole: np.ndarray) -> Self:
        """From its own held-out `logits` of a pool, and the `whole` model's.

        It settles the texts with its largest leads, as far as the two agree, and is rescaled to be
        as confident on them as the whole model is.
        """
        leads = _lead_of(logits, np)
        order = np.argsort(-leads, kind="stable")
        overruled = np.cumsum((logits.argmax(1) != whole.argmax(1))[order]) + 1
        if not len(settled := order[overruled <= _MOST_OVERRULED * len(order)]):
            return self
        confidence = softmax(whole[settled], axis=1).max(1).mean()
        scale = np.float32(calibrating_scale(logits[settled], confidence))
        return self._replace(
            kernel=scale * self.kernel,
            bias=scale * self.bias,
            factor=self.factor / scale,
            lead=np.float32(scale * leads[settled[-1]]),
        )

    def settles(self, logits: Any, xp: ModuleType) -> Any:
        return _lead_of(logits, xp) >= self.lead

    def joined(self, logits: Any, encoded: Any, xp: ModuleType) -> Any:
        """The model's logits, from this head's and the encoder's."""
        return xp.where(self.settles(logits, xp)[:, None], logits, self.factor * logits + encoded)
