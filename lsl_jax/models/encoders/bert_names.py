"""How each Hugging Face architecture names the settings and the weights of `Bert`."""

from typing import Any

from lsl_jax.models.encoders.base import ACTIVATIONS
from lsl_jax.models.encoders.bert import BertConfig

FAMILIES = {
    "bert": "BERT (with MiniLM and E5)",
    "distilbert": "DistilBERT",
    "roberta": "RoBERTa",
    "xlm-roberta": "XLM-RoBERTa",
    "mpnet": "MPNet",
}
_BASE = {"vocabulary": 30522, "width": 768, "depth": 12, "heads": 12, "hidden": 3072}
_BASE |= {"positions": 512}
_DEFAULTS = {
    "bert": _BASE | {"token_types": 2},
    "distilbert": _BASE | {"depth": 6},
    "roberta": _BASE | {"token_types": 2, "vocabulary": 50265},
    "xlm-roberta": _BASE | {"token_types": 2},
    "mpnet": _BASE | {"relative_buckets": 32, "vocabulary": 30527},
}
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
_LAYERS = {"bert": _BERT, "distilbert": _DISTILBERT, "roberta": _BERT, "mpnet": _MPNET}


def convert_config(source: dict[str, Any]) -> BertConfig | None:
    family = source["model_type"]
    names = _DISTILBERT_SETTINGS if family == "distilbert" else _SETTINGS
    values = {ours: source[theirs] for ours, theirs in names.items() if theirs in source}
    for name in {"token_types", "relative_buckets"} - _DEFAULTS[family].keys():
        values.pop(name, None)
    if family in ("roberta", "xlm-roberta", "mpnet"):
        values["first_position"] = source.get("pad_token_id", 1) + 1
    values = _DEFAULTS[family] | values
    config = BertConfig(**values)
    absolute = source.get("position_embedding_type", "absolute") == "absolute"
    standard = config.activation in ACTIVATIONS and absolute and not source.get("is_decoder")
    return config if standard else None


def weight_names(config: BertConfig) -> dict[str, Any]:
    names: dict[str, Any] = dict(_TABLES)
    if config.token_types:
        names["token_types"] = "embeddings.token_type_embeddings.weight"
    if config.relative_buckets:
        names["relative"] = "encoder.relative_attention_bias.weight"
    for ours, theirs in _LAYERS[_family(config)].items():
        layers = [theirs.format(i) for i in range(config.depth)]
        weight = "scale" if ours.endswith("norm") else "kernel"
        names[f"layers/{ours}/{weight}"] = [f"{layer}.weight" for layer in layers]
        names[f"layers/{ours}/bias"] = [f"{layer}.bias" for layer in layers]
    return names


def _family(config: BertConfig) -> str:
    """XLM-RoBERTa is RoBERTa but for its tokenizer."""
    if config.first_position:
        return "mpnet" if config.relative_buckets else "roberta"
    return "bert" if config.token_types else "distilbert"


def export_config(config: BertConfig) -> dict[str, Any]:
    family = _family(config)
    names = _DISTILBERT_SETTINGS if family == "distilbert" else _SETTINGS
    settings = {theirs: getattr(config, ours) for ours, theirs in names.items()}
    return {"model_type": family, "pad_token_id": max(config.first_position - 1, 0)} | settings
