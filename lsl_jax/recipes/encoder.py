"""A text encoder with its weights and its tokenizer."""

import os
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from lsl_jax.data.digests import digest
from lsl_jax.data.language import is_english
from lsl_jax.data.ngrams import WORDS_READ
from lsl_jax.data.pretrained import read_config, read_model
from lsl_jax.data.tokenizing import Texts, Tokenizer, Tokens
from lsl_jax.errors import InputError, check_choice, check_integer
from lsl_jax.methods.base import Params
from lsl_jax.methods.encoding import TextEncoder
from lsl_jax.models.encoders.bert import Bert, BertConfig
from lsl_jax.models.encoders.bert_names import convert_config, convert_weights
from lsl_jax.recipes.inference import any_batches, per_text, shared_pass
from lsl_jax.training.devices import (
    CachesOnDevices,
    fast_dtype,
    has_fused_attention,
    make_mesh,
    replicate,
)

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SLOT_POSITIONS = 2


def default_encoder(texts: Texts, english: str = ENGLISH, multilingual: str = MULTILINGUAL) -> str:
    """The name of an encoder that knows the language of the texts."""
    return english if is_english(texts) else multilingual


@dataclass(frozen=True)
class Encoder(CachesOnDevices):
    name: str
    config: BertConfig
    params: Params
    tokenizer: Tokenizer
    max_length: int
    precision: str
    accumulation: int = 1
    """As in `TextEncoder`. It belongs to a fit, and is not saved."""

    @classmethod
    def load(
        cls, name: str | os.PathLike[str], max_length: int | None = None, precision: str = "auto"
    ) -> Self:
        """Load a Hugging Face model by name or from a folder.

        Args:
            max_length: The most tokens to read of a text. By default 256, if the model allows.
            precision: The type of the matrix products: float32, bfloat16, or auto for the faster.
        """
        check_choice("precision", precision, ("auto", "float32", "bfloat16"))
        if not isinstance(name, str | os.PathLike) or not str(name):
            raise InputError(f"encoder is {name!r}; give a Hugging Face name or a folder.")
        source = read_config(str(name))
        config = convert_config(source)
        limit = config.positions - config.first_position - _SLOT_POSITIONS
        max_length = min(256, limit) if max_length is None else max_length
        check_integer("max_length", max_length, 8)
        if max_length > limit:
            raise InputError(f"max_length is {max_length}; this encoder allows up to {limit}.")
        tensors, tokenizer = read_model(str(name))
        params = convert_weights(source["model_type"], config, tensors)
        return cls(str(name), config, params, Tokenizer(tokenizer), int(max_length), precision)

    @property
    def network(self) -> TextEncoder:
        """The encoder's function, set up for this machine."""
        dtype = fast_dtype() if self.precision == "auto" else self.precision
        return TextEncoder(Bert(self.config, dtype, has_fused_attention(dtype)), self.accumulation)

    @cached_property
    def device_params(self) -> Params:
        """`params` on the devices, so that each prediction need not copy them there."""
        return replicate(self.params, make_mesh())

    def tokenize(self, texts: Texts) -> Tokens:
        return self.tokenizer(texts, self.max_length)

    def tokenize_whole(self, texts: Texts) -> Tokens:
        """For counting words. `cut(max_length)` gives what the encoder reads."""
        return self.tokenizer(texts, max(self.max_length, WORDS_READ))

    def embed(self, texts: Texts) -> np.ndarray:
        """`[texts, width]`: the mean of the last layer over each text."""
        if not len(texts):
            return np.zeros((0, self.config.width), np.float32)
        members = np.arange(len(texts))
        batches = any_batches(self.tokenize(texts), members)
        return per_text(
            self.network.embed, (self.device_params,), batches, members, "Embedding texts"
        )

    def embed_in_fit(self, texts: pd.Series) -> np.ndarray:
        """`embed`, as a pass that the hosts share and that a checkpoint keeps."""
        if not len(texts):
            return self.embed(texts)
        return shared_pass(lambda rows: self.embed(texts.iloc[rows]), np.arange(len(texts)))

    def fingerprint(self) -> str:
        return digest(self.params, self.tokenizer.definition)

    def settings(self) -> dict[str, Any]:
        """As JSON values, all that `restore` needs besides `params` and the tokenizer."""
        return {
            "name": self.name,
            "config": asdict(self.config),
            "max_length": self.max_length,
            "precision": self.precision,
        }

    @classmethod
    def restore(cls, settings: dict[str, Any], params: Params, tokenizer: str) -> Self:
        """The inverse of `(encoder.settings(), encoder.params, encoder.tokenizer.definition)`."""
        values: dict[str, Any] = settings | {"config": BertConfig(**settings["config"])}
        return cls(**values, params=params, tokenizer=Tokenizer(tokenizer))
