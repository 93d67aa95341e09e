"""An encoder as its authors published it: a Hugging Face model, and any modules that follow it."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import jax

from lsl_jax.data.digests import digest
from lsl_jax.data.pretrained import Files
from lsl_jax.data.tokenizing import Tokenizer
from lsl_jax.errors import InputError
from lsl_jax.methods.base import Params
from lsl_jax.models.encoders.architectures import convert_config, convert_weights
from lsl_jax.models.encoders.base import Config
from lsl_jax.models.encoders.pooling import Pooling
from lsl_jax.models.encoders.pooling_names import Module, convert_modules

_E5 = r"\be5-(small|base|large)(?![\w-]*instruct)"
"""These were trained with `query: `, which only their model cards say."""
_MODULES = ("Transformer", "Pooling", "Dense", "Normalize")
Folders = tuple[tuple[str, Files], ...]
"""Each module's kind and folder."""


@dataclass(frozen=True, eq=False)
class Pretrained:
    config: Config
    params: Params
    """Read-only, since every load of the same files shares them."""
    tokenizer: str
    pooling: Pooling
    pools_prefix: bool
    prefix: str
    max_length: int | None

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.params, self.tokenizer)


def weights_digest(params: Params, tokenizer: str) -> str:
    return digest(jax.tree.leaves(params), tokenizer)


def _folders(files: Files) -> Folders:
    """The class paths in `modules.json` have changed with the versions, but not their last part."""
    folders: list[tuple[str, Files]] = []
    for entry in files.json("modules.json"):
        package, kind = entry["type"].split(".")[0], entry["type"].split(".")[-1]
        allowed = [_MODULES[len(folders)]] if len(folders) < 2 else _MODULES[2:]
        if package != "sentence_transformers" or kind not in allowed:
            raise InputError(
                f"The encoder {files.name!r} has the module {entry['type']} in place "
                f"{len(folders)}; choose one with a Transformer, a Pooling, and then only Dense "
                "and Normalize modules."
            )
        folders.append((kind, files / entry["path"]))
    return tuple(folders) or (("Transformer", files),)


def _is_e5(files: Files, model: Files) -> bool:
    """By its name or, for a local copy, by the names that its files recall."""
    if not files.is_local:
        return bool(re.search(_E5, files.name, re.IGNORECASE))
    names = [
        files.root.name,
        *(part for part in files.root.parts if part.startswith("models--")),  # In the Hub's cache.
        model.json("config.json").get("_name_or_path"),
        model.json("tokenizer_config.json").get("name_or_path"),
    ]
    if (card := files.root / "README.md").is_file():
        header = card.read_text("utf-8", "replace").partition("\n---")[0]
        names += re.findall(r"^(?:- name|base_model):[\s-]*(\S+)", header, re.MULTILINE)
    return any(re.search(_E5, str(name), re.IGNORECASE) for name in names)


def _prompt(settings: dict[str, Any]) -> str | None:
    """The default prompt, or that for classification, or that for queries if no text goes bare.

    Where documents have no prompt, the one for queries is an instruction to search.
    """
    prompts = {name.lower(): text for name, text in (settings.get("prompts") or {}).items()}
    for name in (settings.get("default_prompt_name"), "classification"):
        if name and name.lower() in prompts:
            return prompts[name.lower()] or ""
    prompted = any(prompts.get(name) for name in ("document", "passage", "corpus"))
    return (prompts.get("query") or None) if prompted else None


def _lowercasing(tokenizer: str) -> str:
    definition = json.loads(tokenizer)
    steps = [{"type": "Lowercase"}, *filter(None, [definition.get("normalizer")])]
    return json.dumps(definition | {"normalizer": {"type": "Sequence", "normalizers": steps}})


@lru_cache(maxsize=2)
def _read(files: Files, folders: Folders, config: Config, stamps: object) -> Pretrained:
    model = folders[0][1]
    modules = [
        Module(
            kind,
            folder.json("config.json", required=kind != "Normalize"),
            folder.tensors() if kind == "Dense" else {},
        )
        for kind, folder in folders[1:]
    ]
    pooling, dense = convert_modules(modules, config.width)
    params = convert_weights(config, model.tensors()) | dense
    for array in jax.tree.leaves(params):
        array.setflags(write=False)

    settings = files.json("config_sentence_transformers.json")
    named = sorted(model.folder.glob("sentence_*_config.json"))  # Once named for the architecture.
    own = model.json(named[0].name) if named else {}
    tokenizer = _lowercasing(model.tokenizer()) if own.get("do_lower_case") else model.tokenizer()
    try:
        Tokenizer(tokenizer)
    except Exception as error:  # The tokenizers library has no error type of its own.
        raise files.unreadable(error) from error
    prompt = _prompt(settings)
    return Pretrained(
        config,
        params,
        tokenizer,
        replace(pooling, truncate=settings.get("truncate_dim")),
        pools_prefix=not modules or modules[0].config.get("include_prompt", True),
        prefix="query: " * _is_e5(files, model) if prompt is None else prompt,
        max_length=own.get("max_seq_length")
        or model.json("tokenizer_config.json").get("model_max_length"),
    )


def read_pretrained(name: str) -> Pretrained:
    """The last two models are kept, and are read again only if their files have changed."""
    files = Files.find(name)
    try:
        folders = _folders(files)
        model = folders[0][1]
        config = convert_config(model.json("config.json", required=True))
        model.fetch(*(folder for kind, folder in folders if kind == "Dense"))
        return _read(files, folders, config, (files.stamp(), *(x.stamp() for _, x in folders)))
    except (AttributeError, KeyError, TypeError) as error:  # Settings of another shape.
        raise files.unreadable(ValueError(f"its settings are malformed: {error!r}")) from error
