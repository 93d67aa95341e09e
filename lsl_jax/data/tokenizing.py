"""Texts to token ids, held in one flat array."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
import tokenizers

Texts: TypeAlias = Sequence[str] | pd.Series
"""A Series holds its texts in Arrow, with no Python object for each."""

_TEXTS_PER_CALL = 4096
_MOST_IN_MEMORY = 2**24
"""More bytes of ids than this go to a temporary file, which is memory-mapped."""
_CHARACTERS_PER_TOKEN = 32
"""A generous bound, by which a very long text is shortened before it is tokenized."""


@dataclass(frozen=True)
class Tokens:
    """Texts end to end. Each starts with the `[CLS]` token and ends with `[SEP]`."""

    ids: np.ndarray
    lengths: np.ndarray
    truncated: np.ndarray
    """Whether each text lost its middle."""

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.ids[self.starts[index] : self.starts[index] + self.lengths[index]]

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        lengths, truncated = [np.zeros(0, np.int64)], [np.zeros(0, bool)]
        with tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY) as file:
            for part in parts:
                file.write(part.ids.astype(np.int32).tobytes())
                lengths.append(part.lengths)
                truncated.append(part.truncated)
            large = file.tell() > _MOST_IN_MEMORY
            file.seek(0)
            ids = np.memmap(file, np.int32, "r") if large else np.frombuffer(file.read(), np.int32)
        return cls(ids, np.concatenate(lengths), np.concatenate(truncated))

    def parts(self) -> Iterator[Self]:
        """A few thousand texts at a time, so that no step needs memory for all the tokens."""
        for first in range(0, len(self), _TEXTS_PER_CALL):
            texts, start = slice(first, first + _TEXTS_PER_CALL), self.starts[first]
            ids = self.ids[start : start + self.lengths[texts].sum()]
            yield type(self)(ids, self.lengths[texts], self.truncated[texts])

    def cut(self, max_length: int) -> Self:
        """The same texts, of which the longer ones keep only their start and their end."""

        def shortened(part: Self) -> Self:
            text, offset = unravel(part.lengths)
            head = max_length // 2
            kept = (offset < head) | (part.lengths[text] - offset <= max_length - head)
            truncated = part.truncated | (part.lengths > max_length)
            return type(self)(part.ids[kept], np.minimum(part.lengths, max_length), truncated)

        if self.lengths.max(initial=0) <= max_length:
            return self
        return self.joined(map(shortened, self.parts()))


def unravel(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each element's run, and its offset in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


class Tokenizer:
    """A `tokenizer.json`, set not to pad or truncate, and to read `[SEP]` in a text as text."""

    def __init__(self, definition: str) -> None:
        self.definition = definition
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Tokenizer, (self.definition,)

    @property
    def plain_definition(self) -> str:
        """The definition without any padding or truncation that it came with."""
        return self._backend.to_str()

    def __call__(self, texts: Texts, max_length: int) -> Tokens:
        """Tokenize; a text over `max_length` keeps its start and its end."""
        side = max_length * _CHARACTERS_PER_TOKEN // 2

        def tidy(text: str) -> str:
            text = " ".join(text.split())
            return text if len(text) <= 2 * side else f"{text[:side]} {text[-side:]}"

        def part(start: int) -> Tokens:
            chunk = [tidy(text) for text in texts[start : start + _TEXTS_PER_CALL]]
            rows = [encoding.ids for encoding in self._backend.encode_batch_fast(chunk)]
            ids = np.fromiter(chain.from_iterable(rows), np.int32)
            lengths = np.fromiter(map(len, rows), np.int64)
            return Tokens(ids, lengths, np.zeros(len(rows), bool)).cut(max_length)

        return Tokens.joined(map(part, range(0, len(texts), _TEXTS_PER_CALL)))

    def word_ids(self, words: Sequence[str]) -> list[int]:
        """The tokens of some words, each spelled as it would be in the middle of a text."""
        return self._backend.encode(" " + " ".join(words), add_special_tokens=False).ids

    def pieces(self, ids: np.ndarray) -> list[str]:
        """What each token adds to a text: one that starts a word begins with a space."""
        anchor = self.word_ids(["a"])
        skip = len(self._backend.decode(anchor))
        pairs = [[*anchor, token] for token in ids.tolist()]
        return [text[skip:] for text in self._backend.decode_batch(pairs)]
