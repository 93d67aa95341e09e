"""Labels for the pool from two views that teach each other (Blum and Mitchell, 1998).

An encoder's vectors carry meaning but cost time, so only the first texts have them. Words are
counted in every text, and err in other places.
"""

from typing import NamedTuple

import numpy as np

from lsl_jax.linear.pool_labels import (
    SHARPNESS,
    LinearHead,
    balancing_bias,
    cosine_head,
    evening_bias,
    memberships_of,
    mix,
    spread_of,
)
from lsl_jax.linear.trust import Labeler, Trust
from lsl_jax.recipes.few_label.word_view import WordView

_ROUNDS, _ANCHOR, _TEACHING_SHARPNESS = 5, 0.25, 5.0
_FIRST_PARTS = np.array([0.02, 0.15, 0.55, 1])
"""The first head's part in the model, for each anchor that `Trust` weighs."""
_WHITENING = 20.0
_WORD_ODDS = 1.6
"""The words' weight against the vectors', if the two agreed fully."""
_TELLING = 0.25
"""Words that agree less than this with the first head count for less."""
_TURNED_DISCOUNT = 0.6
"""The part of their weight that words and names lose beside a fully turned encoder."""


class Taught(NamedTuple):
    """What the two views have taught each other."""

    start: LinearHead
    vectors: LinearHead
    words: LinearHead
    word_scores: np.ndarray
    """`words` on the texts that have vectors, each held out."""
    word_share: float


class Joint(NamedTuple):
    """A model whose logits are `head(vectors) + word_factor * taught.words(features)`."""

    head: LinearHead
    logits: np.ndarray
    """Of the texts that have vectors."""
    shares: np.ndarray
    taught: Taught | None = None
    word_factor: float = 0.0


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two tables of scores, or 0 if it is negative."""
    a, b = ((x - x.mean(0) - x.mean(1, keepdims=True) + x.mean()).ravel() for x in (first, second))
    return max(float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9)), 0.0)


class Cotrainer(Labeler):
    """A `Labeler` that also has the view of `words`, unless the pool is too small for one.

    `turned`, from 0 to 1, is how far the vectors' encoder has been turned toward the labeled texts.
    The further, the less words and names add, and the more its widest axes are the task's.
    """

    name_prior = np.array([0.1, 0.1, 0.2, 0.3, 0.3])

    def __init__(
        self,
        vectors: np.ndarray,
        labels: np.ndarray,
        classes: int,
        names: np.ndarray | None,
        shares: np.ndarray | None,
        words: WordView | None,
        turned: float = 0.0,
    ) -> None:
        super().__init__(vectors, labels, classes, names, shares)
        self._words, self._turned = words, turned

    def _toward(self, means: np.ndarray, origin: np.ndarray) -> LinearHead:
        """A few rows differ by chance along the pool's widest axes, and teaching would follow."""
        kernel = cosine_head(means, origin).kernel
        if self.has_pool:
            kernel = self.space.whitened(kernel, _WHITENING / (1.05 - self._turned))
        return LinearHead(kernel, -origin @ kernel)

    def _teach(self, known: np.ndarray, names: float, shares: np.ndarray) -> Taught:
        assert self._words is not None
        space, words, count = self.space, self._words, len(self.space.vectors)
        start, pool = self.first_head(known, names), slice(len(self.labels), None)
        odds = _WORD_ODDS * (1 - _TURNED_DISCOUNT * self._turned)

        def guesses(scores: np.ndarray) -> np.ndarray:
            logits = _TEACHING_SHARPNESS / spread_of(scores) * scores
            logits += balancing_bias(logits[pool], shares)
            return memberships_of(logits, known, self.labels[known])

        seen = first_seen = start(space.vectors)
        read = first_read = words.fit(guesses(first_seen))[1]
        # Teaching makes any two views agree a little, so only the first round shows if words tell.
        odds *= min(_agreement(read[:count][pool], seen[pool]) / _TELLING, 1) ** 2
        for _ in range(_ROUNDS):
            weight = odds * _agreement(read[:count][pool], seen[pool]) ** 2
            share = weight / (1 + weight)
            both = share * read[:count] + (1 - share) * seen
            both = (1 - _ANCHOR) * both + _ANCHOR * first_seen
            scores = (1 - _ANCHOR) * read + _ANCHOR * first_read
            scores[:count] = both * (spread_of(scores) / spread_of(both))
            memberships = guesses(scores)
            head = space.discriminant(memberships[:count])
            seen, (word_head, read) = head(space.vectors), words.fit(memberships)
        return Taught(start, head, word_head, read[:count], share)

    def _joint(self, taught: Taught, anchor: float, shares: np.ndarray) -> Joint:
        """With an `anchor` part of the first head, and logits under equal class shares."""
        share = (1 - anchor) * taught.word_share
        head = mix([taught.vectors, taught.start], [1 - anchor - share, anchor])
        scores = head(self.space.vectors) + share * taught.word_scores
        scale = SHARPNESS / spread_of(scores)
        bias = (1 - anchor) * evening_bias(scale * scores[len(self.labels) :], shares)
        head = LinearHead(scale * head.kernel, scale * head.bias + bias)
        return Joint(head, scale * scores + bias, shares, taught, scale * share)

    def _candidates(self, known: np.ndarray, names: float, shares: np.ndarray) -> list[np.ndarray]:
        if self._words is None:
            return super()._candidates(known, names, shares)
        taught = self._teach(known, names, shares)
        return [self._joint(taught, anchor, shares).logits[self._all] for anchor in _FIRST_PARTS]

    def label_jointly(self, trust: Trust, earlier: Joint | None = None) -> Joint:
        """An encoder that has learned `earlier`'s labels gets a new head for the same labels.

        It now errs where the words do, so more teaching would only confirm those errors.
        """
        trust = trust._replace(names=trust.names * (1 - _TURNED_DISCOUNT * self._turned))
        if self._words is None:
            head, shares = self.label(trust)
            return Joint(head, head(self.space.vectors), shares)
        start = self.first_head(self._all, trust.names)
        if earlier and earlier.taught:
            head = self.space.discriminant(memberships_of(earlier.logits, self._all, self.labels))
            shares, taught = earlier.shares, earlier.taught._replace(start=start, vectors=head)
        else:
            taught = self._teach(self._all, trust.names, shares := self.shares(start))
        joint = self._joint(taught, float(trust.anchors @ _FIRST_PARTS), shares)
        head = joint.head._replace(bias=joint.head.bias + np.log(shares))
        return joint._replace(head=head, logits=joint.logits + np.log(shares))
