"""The arguments of a few-label `fit`, checked and sorted into labeled texts and a pool."""

import re
import warnings
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from lsl_jax.errors import InputError
from lsl_jax.estimators.labels import as_labels, class_numbers, find_classes
from lsl_jax.estimators.texts import as_copies, as_texts


class Examples(NamedTuple):
    classes: list[Any]
    texts: list[str]
    """The labeled texts, then the pool's distinct texts in random order."""
    labels: np.ndarray
    copies: list[list[str]]
    words: list[list[str]] | None
    """The words that describe each class, if the user gave any."""
    stand_ins: int
    """How many classes have no labeled text, so that their words stand in for one."""

    @property
    def names(self) -> list[str]:
        """A text that names each class; none if the labels are codes such as `3` or `LABEL_0`."""
        names = [" ".join(group) for group in self.words or map(name_words, self.classes)]
        letters = [re.sub(r"[\W\d_]", "", name) for name in names]
        wordlike = all(len(word) > 1 or not word.isascii() for word in letters)
        return names if self.words or (wordlike and len(set(letters)) > len(names) / 2) else []


def name_words(label: Any) -> list[str]:
    """The words in a label such as `card_arrival`, `Sci/Tech` or `OfficeHolder`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_/]", " ", str(label)).split() or [str(label)]


def described_classes(given: Any, name: str) -> dict[Any, list[str]]:
    """The words of each class, from class names or from a mapping."""
    if not isinstance(given, Mapping):
        labels = as_labels(given, name)
        return {label: name_words(label) for label in labels if label is not None}
    words = {
        label: as_texts([value] if isinstance(value, str) else value, f"{name}[{label!r}]")
        for label, value in zip(as_labels(list(given), name), given.values(), strict=True)
    }
    return {label: list(filter(None, group)) or name_words(label) for label, group in words.items()}


def gather_examples(
    texts: Any,
    labels: Any,
    unlabeled: Any,
    augmented: Any,
    unlabeled_augmented: Any,
    class_words: Any,
    seed: int,
) -> Examples:
    texts = as_texts(texts, "texts")
    labels = [None] * len(texts) if labels is None else as_labels(labels)
    if len(labels) != len(texts):
        raise InputError(
            f"There are {len(texts)} texts and {len(labels)} labels; give None for a missing label."
        )
    pool = [] if unlabeled is None else as_texts(unlabeled, "unlabeled")
    copies = [
        (first or [""] * len(texts)) + (second or [""] * len(pool))
        for first, second in zip_longest(
            as_copies(augmented, "augmented", len(texts)),
            as_copies(unlabeled_augmented, "unlabeled_augmented", len(pool)),
        )
    ]
    texts, labels = texts + pool, labels + [None] * len(pool)
    if not any(texts):
        raise InputError("There is no text to learn from; check the text column.")
    if empty := texts.count(""):
        warnings.warn(
            f"{empty:,} of {len(texts):,} rows have no text, and are left out.", stacklevel=3
        )

    known = [row for row, label in enumerate(labels) if label is not None and texts[row]]
    described = {} if class_words is None else described_classes(class_words, "class_words")
    given = [labels[row] for row in known]
    seen = class_numbers(list(described), list(dict.fromkeys(given))) >= 0
    textless = [label for label, found in zip(described, seen, strict=True) if not found]
    classes = find_classes(as_labels(given + textless, "labels with class_words"))
    numbers = class_numbers(given + textless, classes)
    words = None
    if described:
        words = [name_words(label) for label in classes]
        for place, group in zip(
            class_numbers(list(described), classes), described.values(), strict=True
        ):
            words[place] = group
    if textless and given:
        warnings.warn(
            f"No text is labeled {textless[0]!r}, so only its words describe it.", stacklevel=3
        )

    first_label: dict[str, int] = {}
    pairs = zip(known, numbers, strict=False)
    if clashes := [texts[row] for row, k in pairs if first_label.setdefault(texts[row], k) != k]:
        warnings.warn(
            f"{len(set(clashes))} text(s) have more than one label, such as {clashes[0][:60]!r}.",
            stacklevel=3,
        )
    distinct = {text: row for row, text in enumerate(texts) if text and text not in first_label}
    rest = np.random.default_rng((seed, 5)).permutation(list(distinct.values())).tolist()

    def arranged(column: list[str], stand_ins: list[str]) -> list[str]:
        return [column[row] for row in known] + stand_ins + [column[row] for row in rest]

    return Examples(
        classes,
        arranged(texts, [" ".join(described[label]) for label in textless]),
        numbers,
        [arranged(column, [""] * len(textless)) for column in copies],
        words,
        len(textless),
    )
