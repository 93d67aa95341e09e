"""A pretrained encoder's files, from a folder or from the Hugging Face Hub."""

import json
from functools import partialmethod
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 - teaches NumPy the bfloat16 that some weights are stored in
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from lsl_jax.errors import InputError, first_line

_WEIGHTS = "model*.safetensors"
_TOKENIZER = ["*token*.json", "vocab.*", "merges.txt", "*.model"]


def _fetch(name: str, patterns: list[str]) -> Path:
    """The folder that holds the files of `name`, downloaded first if it is not a local one."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import tqdm

    class SlowOnly(tqdm):
        """No bar for files that are already here."""

        __init__ = partialmethod(tqdm.__init__, delay=2)

    try:
        return Path(snapshot_download(name, allow_patterns=patterns, tqdm_class=SlowOnly))
    except errors.LocalEntryNotFoundError as error:
        if not isinstance(error.__cause__, errors.HfHubHTTPError):
            raise InputError(
                f"The encoder {name!r} is not on this machine, and the Hugging Face Hub cannot be "
                "reached; connect to the network, or give a local folder as the encoder."
            ) from error
        cause: Exception = error
    except (errors.HFValidationError, errors.HfHubHTTPError) as error:
        cause = error
    raise InputError(
        f"The encoder {name!r} is neither a folder nor a model that the Hugging Face Hub will "
        "serve; check the spelling, and set HF_TOKEN if the model is private."
    ) from cause


def read_config(name: str) -> dict[str, Any]:
    """The model's `config.json`, without downloading its weights."""
    try:
        return json.loads((_fetch(name, ["config.json"]) / "config.json").read_text("utf-8"))
    except (FileNotFoundError, json.JSONDecodeError) as error:
        raise InputError(
            f"The encoder {name!r} has no readable config.json; give a Hugging Face model."
        ) from error


def read_model(name: str) -> tuple[dict[str, np.ndarray], str]:
    """The model's tensors by name, and its tokenizer as JSON. Pickled weights are never read."""
    folder = _fetch(name, [_WEIGHTS, *_TOKENIZER])
    files = sorted(folder.glob(_WEIGHTS))
    if not files:
        raise InputError(
            f"The encoder {name!r} has no model.safetensors; convert it with save_pretrained, "
            "or choose another encoder."
        )
    if not any(any(folder.glob(pattern)) for pattern in ("tokenizer.json", "vocab.*", "*.model")):
        raise InputError(f"The encoder {name!r} has no tokenizer; save one in its folder.")
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        tensors = {key: array for file in files for key, array in load_file(file).items()}
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"Cannot read the encoder {name!r} ({first_line(error)}); download it again."
        ) from error
    return tensors, tokenizer.backend_tokenizer.to_str()
