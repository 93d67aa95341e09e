"""How each Hugging Face architecture names the settings and the weights of `Bert`."""

import re
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from lsl_jax.errors import InputError
from lsl_jax.models.encoders.bert import ACTIVATIONS, BertConfig

_SETTINGS = {
    "vocabulary": "vocab_size",
    "width": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
    "hidden": "intermediate_size",
    "positions": "max_position_embeddings",
    "token_types": "type_vocab_size",
    "relative_buckets": "relative_attention_num_buckets",
    "activation": "hidden_act",
    "norm_epsilon": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
}
_DISTILBERT_SETTINGS = _SETTINGS | {
    "width": "dim",
    "depth": "n_layers",
    "heads": "n_heads",
    "hidden": "hidden_dim",
    "activation": "activation",
    "dropout": "dropout",
}
_TABLES = {
    "words": "embeddings.word_embeddings.weight",
    "positions": "embeddings.position_embeddings.weight",
    "norm/scale": "embeddings.LayerNorm.weight",
    "norm/bias": "embeddings.LayerNorm.bias",
}
_BERT = {
    "query": "encoder.layer.{}.attention.self.query",
    "key": "encoder.layer.{}.attention.self.key",
    "value": "encoder.layer.{}.attention.self.value",
    "attention_out": "encoder.layer.{}.attention.output.dense",
    "attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "mlp_in": "encoder.layer.{}.intermediate.dense",
    "mlp_out": "encoder.layer.{}.output.dense",
    "mlp_norm": "encoder.layer.{}.output.LayerNorm",
}
_MPNET = _BERT | {
    "query": "encoder.layer.{}.attention.attn.q",
    "key": "encoder.layer.{}.attention.attn.k",
    "value": "encoder.layer.{}.attention.attn.v",
    "attention_out": "encoder.layer.{}.attention.attn.o",
    "attention_norm": "encoder.layer.{}.attention.LayerNorm",
}
_DISTILBERT = {
    "query": "transformer.layer.{}.attention.q_lin",
    "key": "transformer.layer.{}.attention.k_lin",
    "value": "transformer.layer.{}.attention.v_lin",
    "attention_out": "transformer.layer.{}.attention.out_lin",
    "attention_norm": "transformer.layer.{}.sa_layer_norm",
    "mlp_in": "transformer.layer.{}.ffn.lin1",
    "mlp_out": "transformer.layer.{}.ffn.lin2",
    "mlp_norm": "transformer.layer.{}.output_layer_norm",
}
LAYER_NAMES = {
    "bert": _BERT,
    "distilbert": _DISTILBERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "mpnet": _MPNET,
}
_SUPPORTED = "BERT (with MiniLM), DistilBERT, RoBERTa, XLM-RoBERTa or MPNet"


def convert_config(source: dict[str, Any]) -> BertConfig:
    """The settings in a Hugging Face `config.json`."""
    family = source.get("model_type")
    if family not in LAYER_NAMES:
        raise InputError(f"The encoder's architecture is {family!r}; choose a {_SUPPORTED} model.")
    names = _DISTILBERT_SETTINGS if family == "distilbert" else _SETTINGS
    values = {ours: source[theirs] for ours, theirs in names.items() if theirs in source}
    if family in ("roberta", "xlm-roberta", "mpnet"):
        values["first_position"] = source.get("pad_token_id", 1) + 1
    values.pop("token_types" if family in ("distilbert", "mpnet") else "relative_buckets", None)
    config = BertConfig(**values)
    if (
        config.activation not in ACTIVATIONS
        or source.get("position_embedding_type", "absolute") != "absolute"
        or source.get("is_decoder")
    ):
        raise InputError(
            f"The encoder is a variant of {family!r} with its own activation, positions or "
            f"masking; choose a standard {_SUPPORTED} model."
        )
    return config


def convert_weights(
    family: str, config: BertConfig, tensors: dict[str, np.ndarray]
) -> dict[str, Any]:
    """`Bert`'s parameters from a model's tensors. Those of any task head are left out."""

    def plain(name: str) -> str:
        name = re.sub(r"^(bert|distilbert|roberta|mpnet)\.", "", name)
        return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")

    tensors = {plain(name): tensor for name, tensor in tensors.items()}

    def get(name: str) -> np.ndarray:
        if name not in tensors:
            raise InputError(f"The encoder's weights lack {name}; download or save it again.")
        return tensors[name].astype(np.float32, copy=False)

    flat = {}
    for ours, theirs in _weight_names(family, config).items():
        if ours.startswith("layers/"):
            layers = [get(theirs.format(i)).T for i in range(config.depth)]
            flat[ours] = np.ascontiguousarray(np.stack(layers))
        else:
            flat[ours] = get(theirs)
    return unflatten_dict(flat, sep="/")


def _weight_names(family: str, config: BertConfig) -> dict[str, str]:
    """Their name for each of ours, with a `{}` for a layer's number."""
    names = dict(_TABLES)
    if config.token_types:
        names["token_types"] = "embeddings.token_type_embeddings.weight"
    if config.relative_buckets:
        names["relative"] = "encoder.relative_attention_bias.weight"
    for ours, theirs in LAYER_NAMES[family].items():
        names[f"layers/{ours}/{'scale' if ours.endswith('norm') else 'kernel'}"] = (
            f"{theirs}.weight"
        )
        names[f"layers/{ours}/bias"] = f"{theirs}.bias"
    return names


def _family(config: BertConfig) -> str:
    """XLM-RoBERTa is RoBERTa but for its tokenizer."""
    if config.first_position:
        return "mpnet" if config.relative_buckets else "roberta"
    return "bert" if config.token_types else "distilbert"


def export_config(config: BertConfig) -> dict[str, Any]:
    """The inverse of `convert_config`."""
    family = _family(config)
    names = _DISTILBERT_SETTINGS if family == "distilbert" else _SETTINGS
    settings = {theirs: getattr(config, ours) for ours, theirs in names.items()}
    return {"model_type": family, "pad_token_id": max(config.first_position - 1, 0)} | settings


def export_weights(config: BertConfig, params: dict[str, Any]) -> dict[str, np.ndarray]:
    """The inverse of `convert_weights`."""
    flat = flatten_dict(params, sep="/")
    tensors: dict[str, np.ndarray] = {}
    for ours, theirs in _weight_names(_family(config), config).items():
        if ours.startswith("layers/"):
            tensors |= {theirs.format(i): layer.T for i, layer in enumerate(flat[ours])}
        else:
            tensors[theirs] = flat[ours]
    # Safetensors would write wrong values for a transposed view.
    return {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
