"""The encoder as the text methods use it: packed rows in, one vector for each text out."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lsl_jax.data.packing import Packed
from lsl_jax.methods.base import Params
from lsl_jax.models.encoders.base import Transformer
from lsl_jax.models.encoders.pooling import Pooling


class Encoded(NamedTuple):
    vectors: Array
    """`[rows, texts, width]`: the last layer, pooled over each text's own tokens."""
    slots: Array
    """`[rows, texts, slots, token width]`: the last layer at each class slot."""
    attention: Array | None
    """As in a `Transformer`'s `Output`."""


@dataclass(frozen=True)
class TextEncoder:
    """A `Transformer` and its pooling, over packed rows.

    Attributes:
        accumulation: A training pass takes a device's rows in this many parts, and keeps the
            activations of one at a time. The gradients add up to exactly those of the whole batch,
            even where a loss couples rows, for the price of a second forward pass.
        prefix_length: How many tokens after each text's `[CLS]` are a prefix.
    """

    transformer: Transformer
    accumulation: int = 1
    pooling: Pooling = Pooling()  # noqa: RUF009 - immutable
    prefix_length: int = 0

    def __call__(
        self, params: Params, packed: Packed, *, row_keys: Array | None = None, **options: Any
    ) -> Encoded:
        """As `encode`. `row_keys` turn dropout on."""
        rows = len(packed.ids)
        if row_keys is None or self.accumulation == 1:
            return self.encode(params, packed, row_keys=row_keys, **options)

        @jax.checkpoint
        def encode_part(part: tuple[Packed, Array]) -> Encoded:
            return self.encode(params, part[0], row_keys=part[1], **options)

        size = -(-rows // self.accumulation)
        places = np.resize(np.arange(rows), (-(-rows // size), size))
        parts = jax.lax.map(encode_part, jax.tree.map(lambda x: x[places], (packed, row_keys)))
        return jax.tree.map(lambda x: x.reshape(places.size, *x.shape[2:])[:rows], parts)

    def encode(
        self,
        params: Params,
        packed: Packed,
        *,
        class_vectors: Array | None = None,
        text_sees_slots: bool = True,
        published: bool = False,
        **options: Any,
    ) -> Encoded:
        """Encode each text as if it were alone. `options` go to the `Transformer`.

        `class_vectors[classes, token width]` are the input embeddings of the class slots. With
        `text_sees_slots` off, slots read the text but leave its vector as it is without them.
        `published` is as in `Pooling`.
        """
        mask = packed.segments[:, :, None] == packed.segments[:, None, :]
        if not text_sees_slots:
            mask &= packed.own[:, None, :] | ~packed.own[:, :, None]
        if class_vectors is not None:
            slots = packed.slots[..., None]
            filling = class_vectors[packed.slots - 1]
            options["edit_words"] = lambda words: jnp.where(slots > 0, filling, words)
        output: Any = self.transformer.apply(
            {"params": params}, packed.ids, packed.positions, mask, **options
        )
        members = own_tokens(packed)
        vectors = self.pooling(params, output.hidden, members, packed.positions, published)
        at_slots = jax.vmap(lambda row, columns: row[columns])(output.hidden, packed.slot_columns)
        return Encoded(vectors, at_slots, output.attention)

    @property
    def width(self) -> int:
        """Of a text's vector."""
        return self.pooling.width(self.token_width)

    @property
    def token_width(self) -> int:
        return self.transformer.config.width

    @property
    def depth(self) -> int:
        return self.transformer.config.depth

    def embed(self, params: Params, inputs: Packed, row_keys: Array | None = None) -> Array:
        """The vectors that heads train on, which lack any final normalization."""
        return self(params, inputs, row_keys=row_keys).vectors

    def embed_published(self, params: Params, packed: Packed) -> Array:
        """The vectors as the encoder's authors define them."""
        return self(params, packed, published=True).vectors

    def probe(self, params: Params, class_vectors: Array, packed: Packed) -> Encoded:
        """With the plain mean as a text's vector, which lies in the same space as the slots."""
        plain = replace(self, pooling=Pooling())
        return plain(params, packed, class_vectors=class_vectors, keep_attention=True)


def own_tokens(packed: Packed) -> Array:
    """`[rows, texts, length]`: true at each text's own tokens."""
    numbers = jnp.arange(1, packed.texts.shape[1] + 1)
    return (packed.segments[:, None, :] == numbers[:, None]) & packed.own[:, None, :]


def received_attention(attention: Array, packed: Packed) -> Array:
    """`[rows, length]`: the last layer's attention to each token from those of its text."""
    return (attention[:, -1] * packed.own[:, :, None]).sum(1)


def join_rows(*parts: Any) -> Any:
    """Batches of one structure as one, so that they share a pass through the encoder."""
    return jax.tree.map(lambda *xs: jnp.concatenate(xs), *parts)
