"""Tiny encoders in folders that sentence-transformers itself writes."""

import json
import shutil
from pathlib import Path

import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

EVERYTHING = {
    "modes": ("lasttoken", "max", "cls", "weightedmean", "mean_sqrt_len_tokens", "mean"),
    "after": lambda: [
        modules.Dense(192, 24, use_residual=True),
        modules.Normalize(),
        modules.Dense(24, 24, False, torch.nn.GELU(), use_residual=True),
        modules.Normalize(),
    ],
    "prompts": {"sorting": "today maybe "},
    "default_prompt_name": "sorting",
    "truncate_dim": 20,
}


def write_modernbert(folder, toy):
    """A ModernBERT of width 32 with random weights, and the tokenizer in the folder `toy`."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(toy)
    config = transformers.ModernBertConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        local_attention=8,
        mlp_dropout=0.1,
        **{f"{role}_token_id": 0 for role in ("pad", "bos", "eos", "cls", "sep")},
    )
    model = transformers.ModernBertModel(config)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def publish(folder, base, modes="mean", after=list, include_prompt=True, **settings):
    """The model in `base`, its pooling, and the modules that `after()` gives."""
    torch.manual_seed(0)
    parts = [modules.Transformer(base), modules.Pooling(32, modes, include_prompt), *after()]
    model = SentenceTransformer(modules=parts, device="cpu", **settings)
    model.save(str(folder), create_model_card=False)
    return str(folder)


def publish_as_of_old(folder, base, pooling, **settings):
    """The layout of the first releases: the model in a subfolder, and a flag for each mode."""
    shutil.copytree(base, folder / "0_Transformer")
    (folder / "1_Pooling").mkdir()
    files = {
        "modules.json": [
            {
                "idx": i,
                "name": str(i),
                "path": f"{i}_{x}",
                "type": f"sentence_transformers.models.{x}",
            }
            for i, x in enumerate(["Transformer", "Pooling", "Normalize"])
        ],
        "0_Transformer/sentence_bert_config.json": settings,
        "1_Pooling/config.json": {"word_embedding_dimension": 32} | pooling,
    }
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
    return str(folder)


def edit(path, **changes):
    """Change some fields of a JSON file, which need not exist."""
    before = json.loads(Path(path).read_text()) if Path(path).exists() else {}
    Path(path).write_text(json.dumps(before | changes))
