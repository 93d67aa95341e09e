"""How Hugging Face names the settings and the weights of `ModernBert`."""

from typing import Any

from lsl_jax.models.encoders.base import ACTIVATIONS
from lsl_jax.models.encoders.modernbert import ModernBertConfig

FAMILIES = {"modernbert": "ModernBERT"}
_SETTINGS = {
    "vocabulary": "vocab_size",
    "width": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
    "hidden": "intermediate_size",
    "positions": "max_position_embeddings",
    "window": "local_attention",
    "global_theta": "global_rope_theta",
    "local_theta": "local_rope_theta",
    "activation": "hidden_activation",
    "norm_epsilon": "norm_eps",
} | {
    name: name
    for name in "norm_bias attention_bias mlp_bias "
    "embedding_dropout attention_dropout mlp_dropout".split()
}
_DEFAULTS = {
    "vocabulary": 50368,
    "width": 768,
    "depth": 22,
    "heads": 12,
    "hidden": 1152,
    "positions": 8192,
}
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


def convert_config(source: dict[str, Any]) -> ModernBertConfig | None:
    """Reads the fields of transformers 4 and of 5."""
    values: dict[str, Any] = _DEFAULTS | {
        ours: source[theirs] for ours, theirs in _SETTINGS.items() if source.get(theirs) is not None
    }
    for ours, kind in (("global_theta", _GLOBAL), ("local_theta", _LOCAL)):
        rope = (source.get("rope_parameters") or {}).get(kind) or {}
        if source.get("rope_scaling") or rope.get("rope_type", "default") != "default":
            return None
        values |= {ours: rope["rope_theta"]} if "rope_theta" in rope else {}
    every = source.get("global_attn_every_n_layers", 3)
    local = [kind == _LOCAL for kind in source.get("layer_types") or []]
    local = local or [index % every > 0 for index in range(values["depth"])]
    config = ModernBertConfig(**values, local_layers=tuple(local))
    return config if config.activation in ACTIVATIONS and not source.get("is_causal") else None


def export_config(config: ModernBertConfig) -> dict[str, Any]:
    return {theirs: getattr(config, ours) for ours, theirs in _SETTINGS.items()} | {
        "model_type": "modernbert",
        "layer_types": [_LOCAL if local else _GLOBAL for local in config.local_layers],
        # The default ids may lie outside the vocabulary, and the encoder reads none of them.
        **{f"{role}_token_id": None for role in ("pad", "bos", "eos", "cls", "sep")},
    }


def weight_names(config: ModernBertConfig) -> dict[str, Any]:
    def layers(name: str, first: int = 0) -> list[str | None]:
        return [f"layers.{i}.{name}" if i >= first else None for i in range(config.depth)]

    names: dict[str, Any] = {"words": "embeddings.tok_embeddings.weight"}
    for ours, theirs in [("scale", "weight"), ("bias", "bias")][: 1 + config.norm_bias]:
        names |= {
            f"norm/{ours}": f"embeddings.norm.{theirs}",
            f"layers/attention_norm/{ours}": layers(f"attn_norm.{theirs}", first=1),
            f"layers/mlp_norm/{ours}": layers(f"mlp_norm.{theirs}"),
            f"final_norm/{ours}": f"final_norm.{theirs}",
        }
    for ours, theirs, bias in (
        ("attention_in", "attn.Wqkv", config.attention_bias),
        ("attention_out", "attn.Wo", config.attention_bias),
        ("mlp_in", "mlp.Wi", config.mlp_bias),
        ("mlp_out", "mlp.Wo", config.mlp_bias),
    ):
        names[f"layers/{ours}/kernel"] = layers(f"{theirs}.weight")
        names |= {f"layers/{ours}/bias": layers(f"{theirs}.bias")} if bias else {}
    return names
