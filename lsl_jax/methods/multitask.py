"""Several tasks in one loss, where any row may lack any label."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from lsl_jax.methods.base import Batch, Context, Memory, Params, Term, Terms
from lsl_jax.models.mmoe import Mixed


def task_loss(kind: str, logits: Array, labels: Array) -> Array:
    """Each row's negative log-likelihood; for regression, under a normal law of variance 1."""
    if kind == "multiclass":
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels.astype(jnp.int32))
    loss = optax.sigmoid_binary_cross_entropy if kind == "binary" else optax.l2_loss
    return loss(logits[:, 0], labels)


def ridge(params: Params, strengths: dict[str, Array]) -> Array:
    """Half the sum of the squared kernels, each times the strength of its outermost named part.

    A part's name is read up to its first underscore, so `linear` also covers `linear_2`.
    """
    total = jnp.zeros(())
    for path, values in jax.tree.leaves_with_path(params):
        names = [part.key.partition("_")[0] for part in path]
        found = [strengths[name] for name in names if name in strengths]
        if found and names[-1] == "kernel":
            total += found[0] * jnp.square(values).sum() / 2
    return total


@dataclass(frozen=True)
class MultiTask:
    """`sum_k weight_k * sum_rows known_k * loss_k / rows`.

    A label counts the same however few others its batch holds, so a batch with none for a task
    adds zero. A batch has `inputs`, and `labels` and `known` as `[rows, tasks]`. The memory has
    each task's `weights`, the `offsets` that are added to its logits (its base rate), and the
    strengths of the `ridge` penalty.

    Attributes:
        network: Maps `(inputs, row_keys)` to `Mixed`, as `MMoE` and `Ranker` do.
        kinds: `binary`, `multiclass` or `regression`, for each task.
        learned_weights: Also scale each loss by `exp(-s_k)` and add `s_k / 2`, with `s_k` learned
            (Kendall et al., CVPR 2018).
    """

    network: nn.Module
    kinds: tuple[str, ...]
    learned_weights: bool = False

    def init(self, key: Array, inputs: Batch) -> Params:
        params = dict(self.network.init(key, inputs)["params"])
        return params | (
            {"uncertainty": jnp.zeros(len(self.kinds))} if self.learned_weights else {}
        )

    def predict(
        self, params: Params, memory: Memory, inputs: Batch, row_keys: Array | None = None
    ) -> Mixed:
        mixed = self.network.apply({"params": params}, inputs, row_keys)
        assert isinstance(mixed, Mixed)
        pairs = zip(mixed.logits, memory["offsets"], strict=True)
        return mixed._replace(logits=tuple(logits + offset for logits, offset in pairs))

    def score(
        self, params: Params, memory: Memory, batch: Batch, row_keys: Array | None = None
    ) -> tuple[Mixed, Array]:
        """The outputs, and `[rows, tasks]` losses that are zero where there is no label."""
        mixed = self.predict(params, memory, batch["inputs"], row_keys)
        labels = jnp.where(batch["known"], batch["labels"], 0)
        losses = [
            task_loss(kind, mixed.logits[k], labels[:, k]) for k, kind in enumerate(self.kinds)
        ]
        return mixed, jnp.where(batch["known"], jnp.stack(losses, axis=1), 0)

    def loss(self, params: Params, memory: Memory, batch: Batch, context: Context) -> Terms:
        known = batch["known"]
        _, losses = self.score(params, memory, batch, context.row_keys(len(known)))
        if self.learned_weights:
            losses = losses * jnp.exp(-params["uncertainty"]) + known * params["uncertainty"] / 2
        tasks = Term((losses * memory["weights"]).sum(), known.any(axis=1).sum(dtype=jnp.float32))
        # At full strength from the start, it would zero the weights before they find interactions.
        penalty = ridge(params, memory["ridge"]) * jnp.minimum(1.5 * context.progress, 1) ** 2
        return Terms({"tasks": tasks, "ridge": Term(penalty, jnp.ones(()))}, {})
