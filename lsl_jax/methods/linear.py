"""A linear head on an encoder's normalized vectors. It is solved for, and takes no steps."""

from dataclasses import dataclass

from jax import Array

from lsl_jax.methods.base import Params
from lsl_jax.methods.contrastive import unit
from lsl_jax.methods.supervised import Supervised


@dataclass(frozen=True)
class Linear(Supervised):
    def head(self, params: Params, vectors: Array) -> Array:
        return unit(vectors) @ params["head"]["kernel"] + params["head"]["bias"]
