"""What the methods that learn from unlabeled texts share: token noise and the student's pass."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from lsl_jax.data.packing import Packed
from lsl_jax.methods.base import Context
from lsl_jax.methods.encoding import join_rows
from lsl_jax.methods.supervised import TextBatch
from lsl_jax.models.dropout import keep_mask

DELETED, REPLACED = 0.2, 0.05


def token_noise(packed: Packed, row_keys: Array, noisy: Array, prefix_length: int = 0) -> Packed:
    """Delete some tokens of the texts marked in `noisy[rows, texts]`, and replace a few others.

    A replacement is a token from half a row away. `[CLS]`, a prefix, `[SEP]` and slots all stay.
    """
    words = packed.own & (packed.positions > prefix_length)
    words &= jnp.roll(words, -1, axis=1)
    open_to_noise = words & jnp.take_along_axis(noisy, jnp.maximum(packed.segments - 1, 0), axis=1)
    deleted = open_to_noise & ~keep_mask(row_keys, words.shape, DELETED, site=0)
    replaced = open_to_noise & ~keep_mask(row_keys, words.shape, REPLACED, site=1)
    other_ids, other_words = (jnp.roll(x, x.shape[1] // 2, axis=1) for x in (packed.ids, words))
    return packed._replace(
        ids=jnp.where(replaced & other_words, other_ids, packed.ids),
        segments=jnp.where(deleted, 0, packed.segments),
        own=packed.own & ~deleted,
    )


def student_rows(batch: TextBatch, context: Context, prefix_length: int) -> tuple[Packed, Array]:
    """The labeled rows, then the augmented ones, and a dropout key for each."""
    assert batch.augmented is not None
    labeled, unlabeled = len(batch.labels), len(batch.needs_noise)
    noise_keys = context.row_keys(unlabeled, 2)
    augmented = token_noise(batch.augmented, noise_keys, batch.needs_noise, prefix_length)
    keys = jnp.concatenate([context.row_keys(labeled, 0), context.row_keys(unlabeled, 1)])
    return join_rows(batch.labeled, augmented), keys


def divergence(targets: Array, logits: Array) -> Array:
    """`KL(targets ‖ softmax(logits))` over the last axis."""
    return optax.kl_divergence(jax.nn.log_softmax(logits), targets)
