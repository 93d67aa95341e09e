"""A model for other runtimes: a StableHLO function, and its encoder as a Hugging Face folder."""

import json
import os
import tempfile
from pathlib import Path

import jax
from safetensors.numpy import save_file

from lsl_jax.errors import InputError
from lsl_jax.models.encoders.bert_names import export_config, export_weights
from lsl_jax.recipes.encoder import Encoder
from lsl_jax.saving.serving import Serving

FUNCTION, ENCODER = "model.jaxexport", "encoder"
_SPECIAL = {
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("<unk>", "[UNK]"),
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "mask_token": ("[MASK]", "<mask>"),
}


def _write_encoder(encoder: Encoder, folder: Path) -> None:
    folder.mkdir()
    config = export_config(encoder.config)
    tensors = export_weights(encoder.config, encoder.params)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config, indent=1))
    (folder / "tokenizer.json").write_text(encoder.tokenizer.plain_definition, "utf-8")
    added = [token["content"] for token in json.loads(encoder.tokenizer.definition)["added_tokens"]]
    special = {role: t for role, names in _SPECIAL.items() for t in names[::-1] if t in added}
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": encoder.max_length,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | special, indent=1))


def write_export(
    folder: str | os.PathLike[str], serving: Serving, encoder: Encoder | None, outputs: object
) -> None:
    """The folder appears whole, or not at all. `outputs` says what the function's results are."""
    path = Path(folder).resolve()
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{folder} exists already; remove it, or choose a new folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    exported = serving.export()
    specs = jax.tree.unflatten(exported.in_tree, exported.in_avals)[0][0]
    inputs = {name: spec.str_short() for name, spec in specs.items()}
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        new = Path(scratch, "export")
        new.mkdir()
        (new / FUNCTION).write_bytes(exported.serialize())
        (new / "signature.json").write_text(
            json.dumps({"inputs": inputs, "outputs": outputs}, indent=1)
        )
        if encoder:
            _write_encoder(encoder, new / ENCODER)
        new.replace(path)
