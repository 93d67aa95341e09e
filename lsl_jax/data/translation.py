"""Round trips through another language, with a Hugging Face translation model in PyTorch."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from lsl_jax.errors import InputError, first_line

DEFAULT_MODEL = "Helsinki-NLP/opus-mt-{source}-{target}"
_LANGUAGES = {"en": "English", "de": "German", "fr": "French", "ro": "Romanian", "ru": "Russian"}
_BATCH, _WORDS_PER_PIECE = 16, 60

Translate = Callable[[Sequence[str]], list[str]]


def translator(model: str, source: str, target: str, prompt: str | None = None) -> Translate:
    """Greedy translation. `{source}` and `{target}` in `model` and `prompt` become the languages.

    T5 models get their usual prompt, and multilingual models their language tokens.
    """
    try:
        import torch
    except ImportError:
        raise InputError(
            'Translation needs PyTorch; install the extra with pip install ".[translate]".'
        ) from None
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    def filled(template: str, source: str, target: str) -> str:
        return template.replace("{source}", source).replace("{target}", target)

    name = filled(model, source, target)
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        network = AutoModelForSeq2SeqLM.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the translation model {name!r} ({first_line(error)}); check the name, "
            "the languages and the network, or choose another with --model."
        ) from error
    network.to("cuda" if torch.cuda.is_available() else "cpu")
    prefix, options = filled(prompt or "", source, target), dict[str, Any]()
    if prompt is None and network.config.model_type == "t5":
        prefix = f"translate {_LANGUAGES.get(source, source)} to {_LANGUAGES.get(target, target)}: "
    if hasattr(tokenizer, "src_lang"):
        token = getattr(tokenizer, "lang_code_to_token", {}).get(target, target)
        if token not in tokenizer.get_vocab():
            raise InputError(f"{name} has no language {target!r}; use the model's own codes.")
        tokenizer.src_lang = source
        options["forced_bos_token_id"] = tokenizer.convert_tokens_to_ids(token)

    def translate(texts: Sequence[str]) -> list[str]:
        inputs = tokenizer(
            [prefix + text for text in texts], padding=True, truncation=True, return_tensors="pt"
        ).to(network.device)
        longest = 2 * inputs["input_ids"].shape[1] + 8
        outputs = network.generate(
            **inputs, max_new_tokens=longest, num_beams=1, do_sample=False, **options
        )
        return tokenizer.batch_decode(outputs, skip_special_tokens=True)

    return translate


def pieces(text: str) -> list[str]:
    """A text in runs of whole sentences, short enough that a model translates all of each."""
    runs: list[list[str]] = [[]]
    for word in text.split():
        run = runs[-1]
        ended = len(run) >= _WORDS_PER_PIECE // 3 and run[-1].endswith((".", "!", "?"))
        if ended or len(run) >= _WORDS_PER_PIECE:
            runs.append([])
        runs[-1].append(word)
    return [" ".join(run) for run in runs if run]


class RoundTrips:
    """Finished round trips, kept in a JSON Lines journal so that a stopped run can go on.

    `route` names the settings. Entries made under others are not reused.
    """

    def __init__(self, journal: Path, route: str) -> None:
        self._journal, self._route = journal, route
        self._done: dict[str, str] = {}
        lines = journal.read_bytes().splitlines() if journal.exists() else []
        for line in lines:
            try:
                entry = json.loads(line)
            except ValueError:  # The line that was being written when the run stopped.
                continue
            if entry["route"] == route:
                self._done |= entry["texts"]

    def missing(self, texts: Sequence[str]) -> list[str]:
        """The pieces still to translate, by length, so that a batch has little padding."""
        wanted = {piece for text in texts for piece in pieces(text)}
        return sorted(wanted - self._done.keys(), key=lambda piece: (len(piece), piece))

    def run(self, missing: Sequence[str], there: Translate, back: Translate) -> Iterator[int]:
        """Translate, and yield the size of each batch once it is in the journal."""
        waiting = iter(missing)
        while batch := list(islice(waiting, _BATCH)):
            done = dict(zip(batch, back(there(batch)), strict=True))
            with self._journal.open("a") as file:
                file.write("\n" + json.dumps({"route": self._route, "texts": done}))
            self._done |= done
            yield len(batch)

    def __getitem__(self, text: str) -> str:
        return " ".join(self._done[piece] for piece in pieces(text))
