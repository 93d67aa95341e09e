"""One network for a source and a target domain: weighted labels, DANN, CDAN and MCC."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from lsl_jax.methods.base import AXIS, Context, Memory, Params, Term, Terms, masked_mean
from lsl_jax.models.perceptron import Perceptron
from lsl_jax.models.reversal import gradient_reversal

_DOMAIN_WIDTH, _MOST_CONDITIONS = 128, 16
_CONFUSION_TEMPERATURE = 2.5


class VectorEncoder(Protocol):
    @property
    def width(self) -> int: ...

    def embed(self, params: Params, inputs: Any, row_keys: Array | None = None) -> Array:
        """`[rows, examples, width]`. A row holds several packed texts, or one row of a table."""


@dataclass(frozen=True)
class RowEncoder:
    network: Perceptron

    @property
    def width(self) -> int:
        return self.network.outputs

    def embed(self, params: Params, inputs: Any, row_keys: Array | None = None) -> Array:
        vectors: Any = self.network.apply({"params": params}, inputs, row_keys)
        return vectors[:, None]


class DomainBatch(NamedTuple):
    """Source and target rows together. All but `inputs` start with `[rows, examples]`."""

    inputs: Any
    targets: Any
    """Each example's class probabilities: a label, a pseudo-label, or zeros."""
    weights: Any
    """Its weight in the label loss."""
    domains: Any
    """1 for the target, from 2 for the sources, and 0 for padding."""


@dataclass(frozen=True)
class Adaptation:
    """Weighted cross-entropy of a linear head, and optionally a domain head behind a reversal.

    The domain head minimizes its loss at the full rate, and the encoder gets that gradient times
    `-λ` (DANN; Ganin et al., 2016). With several sources the head tells all the domains apart.

    Attributes:
        domains: How many domains the head tells apart, or 0 for no such head.
        reversal: A constant `λ`. By default it is `2 / (1 + exp(-10 p)) - 1` at progress `p`.
        conditional: The domain head reads the outer product of the vector and the predicted class
            (CDAN; Long et al., 2018), and the target's class confusion is minimized (MCC; Jin et
            al., 2020). Departure: above 16 classes, a fixed random projection stands for the class.
    """

    encoder: VectorEncoder
    classes: int
    domains: int = 0
    reversal: float | None = None
    conditional: bool = False

    @property
    def _domain_head(self) -> nn.Module:
        return nn.Sequential([nn.Dense(_DOMAIN_WIDTH), nn.relu, nn.Dense(self.domains)])

    def init(self, key: Array) -> Params:
        """Every parameter but the encoder's."""
        vector = jnp.zeros(self.encoder.width)
        params = {"head": nn.Dense(self.classes).init(key, vector)["params"]}
        if self.domains:
            seen = self._conditioned(vector, jnp.zeros(self.classes))
            params["domain"] = self._domain_head.init(jax.random.fold_in(key, 1), seen)["params"]
        return params

    def _conditioned(self, vectors: Array, logits: Array) -> Array:
        if not self.conditional:
            return vectors
        classes = jax.nn.softmax(jax.lax.stop_gradient(logits))
        if self.classes > _MOST_CONDITIONS:
            signs = jax.random.rademacher(jax.random.key(0), (self.classes, _MOST_CONDITIONS))
            classes = classes @ signs / _MOST_CONDITIONS**0.5
        return (classes[..., :, None] * vectors[..., None, :]).reshape(*vectors.shape[:-1], -1)

    def loss(self, params: Params, memory: Memory, batch: DomainBatch, context: Context) -> Terms:
        keys = context.row_keys(len(batch.domains))
        vectors = self.encoder.embed(params["encoder"], batch.inputs, keys)
        logits: Any = nn.Dense(self.classes).apply({"params": params["head"]}, vectors)
        errors = optax.softmax_cross_entropy(logits, batch.targets)
        losses, metrics = {"label": masked_mean(errors, batch.weights)}, {}
        if self.domains:
            rising = 2 * jax.nn.sigmoid(10 * context.progress) - 1
            vectors = gradient_reversal(vectors, rising if self.reversal is None else self.reversal)
            seen = self._conditioned(vectors, logits)
            guesses: Any = self._domain_head.apply({"params": params["domain"]}, seen)
            truth, present = jnp.maximum(batch.domains - 1, 0), batch.domains > 0
            errors = optax.softmax_cross_entropy_with_integer_labels(guesses, truth)
            losses["domain"] = masked_mean(errors, present)
            metrics["domain_accuracy"] = masked_mean(guesses.argmax(-1) == truth, present)
        if self.conditional:
            confusion = class_confusion(logits, batch.domains == 1)
            # From the start, it would fix the first guesses before the domains are aligned.
            losses["confusion"] = confusion._replace(total=context.progress**2 * confusion.total)
        return Terms(losses, metrics)


def class_confusion(logits: Array, mask: Array) -> Term:
    """MCC: the mean share of each class's probability that it has in common with other classes.

    The masked examples of all devices count, the surer ones more.
    """
    classes = logits.shape[-1]
    logs = jax.nn.log_softmax(logits.reshape(-1, classes) / _CONFUSION_TEMPERATURE)
    chances = jnp.exp(logs)
    weights = mask.ravel() * jax.lax.stop_gradient(1 + jnp.exp((chances * logs).sum(-1)))
    shared = jax.lax.psum((chances.T * weights) @ chances, AXIS)
    totals = shared.sum(1)
    confusion = ((totals - shared.diagonal()) / jnp.maximum(totals, 1e-9)).mean()
    return Term(confusion, jnp.ones(()))
