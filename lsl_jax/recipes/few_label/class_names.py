"""A vector for each class from its name, widened by the pool's words that mean much the same."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize

from lsl_jax.data.tokenizing import Tokens
from lsl_jax.methods.base import Params
from lsl_jax.recipes.corpus import Corpus

_CANDIDATES, _NEIGHBORS = 4000, 30
_LEAST_CANDIDATES = 500
_MOST_CLASSES = 50
"""The more classes, the more exact their names, and the more their neighbors overlap."""


def _standing_out(vectors: np.ndarray) -> np.ndarray:
    return normalize(vectors - vectors.mean(0))


def _embed_alone(corpus: Corpus, params: Params, ids: np.ndarray) -> np.ndarray:
    """The unit vectors of single tokens, each read as a text."""
    first, count = corpus.tokens[0], len(ids)
    texts = np.stack([np.full(count, first[0]), ids, np.full(count, first[-1])], axis=1)
    tokens = Tokens(texts.ravel().astype(np.int32), np.full(count, 3), np.zeros(count, bool))
    return normalize(replace(corpus, tokens=tokens).embed(params, np.arange(count)))


@dataclass(frozen=True)
class ClassNames:
    corpus: Corpus
    neighbors: np.ndarray | None
    """`[classes, _NEIGHBORS]`: the common tokens that lean most toward each name."""

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        counts, params = np.bincount(corpus.tokens.ids), corpus.encoder.params
        common = np.argsort(-counts, kind="stable")[: min((counts > 1).sum(), _CANDIDATES)]
        if (
            corpus.names is None
            or corpus.classes >= _MOST_CLASSES
            or len(common) < _LEAST_CANDIDATES
        ):
            return cls(corpus, None)
        names = _standing_out(normalize(corpus.embed(params, corpus.names)))
        leaning = names @ _embed_alone(corpus, params, common).T
        return cls(corpus, common[np.argsort(-leaning, axis=1)[:, :_NEIGHBORS]])

    def __call__(self, params: Params) -> np.ndarray | None:
        """`[classes, width]` under these encoder parameters; None if the classes have no names."""
        corpus = self.corpus
        if corpus.names is None:
            return None
        names = normalize(corpus.embed(params, corpus.names))
        if self.neighbors is None:
            return names
        vectors = _embed_alone(corpus, params, self.neighbors.ravel())
        means = vectors.reshape(*self.neighbors.shape, -1).mean(1)
        share = 0.8 * (1 - corpus.classes / _MOST_CLASSES)
        return share * _standing_out(means) + (1 - share) * _standing_out(names)
