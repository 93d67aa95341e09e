"""The architectures by name, and the way between each one and a Hugging Face model."""

import re
from typing import Any, NamedTuple, Protocol

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from lsl_jax.errors import InputError
from lsl_jax.models.encoders import bert_names, modernbert_names
from lsl_jax.models.encoders.base import Config, Transformer
from lsl_jax.models.encoders.bert import Bert, BertConfig
from lsl_jax.models.encoders.modernbert import ModernBert, ModernBertConfig


class Names(Protocol):
    """An architecture's name table, which is a Python module."""

    FAMILIES: dict[str, str]
    """The title of each `model_type` that the architecture covers."""

    def convert_config(self, source: dict[str, Any]) -> Config | None:
        """From a `config.json`; None for a variant that the architecture does not compute."""

    def export_config(self, config: Any) -> dict[str, Any]: ...

    def weight_names(self, config: Any) -> dict[str, Any]:
        """Their name for each of ours. Stacked weights have one for each layer, or None."""


class Architecture(NamedTuple):
    module: type[Transformer]
    config: type[Config]
    names: Names


ARCHITECTURES = {
    "bert": Architecture(Bert, BertConfig, bert_names),
    "modernbert": Architecture(ModernBert, ModernBertConfig, modernbert_names),
}
FAMILIES = {family: kind for kind in ARCHITECTURES.values() for family in kind.names.FAMILIES}


def architecture_of(config: Config) -> str:
    return next(name for name, kind in ARCHITECTURES.items() if type(config) is kind.config)


def _names(config: Config) -> Names:
    return ARCHITECTURES[architecture_of(config)].names


def convert_config(source: dict[str, Any]) -> Config:
    """The settings in a `config.json`. Those that it lacks have Hugging Face's defaults."""
    family = source.get("model_type")
    *titles, last = (kind.names.FAMILIES[name] for name, kind in FAMILIES.items())
    supported = f"{', '.join(titles)} or {last}"
    if family not in FAMILIES:
        raise InputError(f"The encoder's architecture is {family!r}; choose a {supported} model.")
    if (config := FAMILIES[family].names.convert_config(source)) is None:
        raise InputError(
            f"The encoder is a variant of {family!r} with its own activation, positions or "
            f"masking; choose a standard {supported} model."
        )
    return config


def export_config(config: Config) -> dict[str, Any]:
    """The inverse of `convert_config`."""
    return _names(config).export_config(config)


def read_tensor(tensors: dict[str, np.ndarray], name: str) -> np.ndarray:
    if name not in tensors:
        raise InputError(f"The encoder's weights lack {name}; download or save it again.")
    return tensors[name].astype(np.float32, copy=False)


def convert_weights(config: Config, tensors: dict[str, np.ndarray]) -> dict[str, Any]:
    """A `Transformer`'s parameters from a model's tensors. Those of any task head are left out."""

    def plain(name: str) -> str:
        name = re.sub(rf"^(model|{'|'.join(FAMILIES)})\.", "", name)
        return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")

    tensors, flat = {plain(name): tensor for name, tensor in tensors.items()}, {}
    for ours, theirs in _names(config).weight_names(config).items():
        if isinstance(theirs, str):
            flat[ours] = read_tensor(tensors, theirs)
        else:
            absent = np.zeros(config.width, np.float32)
            layers = [read_tensor(tensors, name).T if name else absent for name in theirs]
            flat[ours] = np.ascontiguousarray(np.stack(layers))
    return unflatten_dict(flat, sep="/")


def export_weights(config: Config, params: dict[str, Any]) -> dict[str, np.ndarray]:
    """The inverse of `convert_weights`."""
    flat, tensors = flatten_dict(params, sep="/"), {}
    for ours, theirs in _names(config).weight_names(config).items():
        if isinstance(theirs, str):
            tensors[theirs] = flat[ours]
        else:
            tensors |= {name: x.T for name, x in zip(theirs, flat[ours], strict=True) if name}
    return tensors
