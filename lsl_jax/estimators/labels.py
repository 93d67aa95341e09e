"""Users' labels as class numbers, and back."""

import warnings
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lsl_jax.data.names import fold
from lsl_jax.errors import InputError
from lsl_jax.estimators.texts import as_column, missing

MOST_CLASSES = 2000


def given_labels(values: Any, name: str = "labels") -> tuple[np.ndarray, list[Any]]:
    """Whether each row has a label, and the labels that there are, as strings or numbers."""
    column = as_column(values, name, "labels")
    known = ~missing(column)
    given = [x.item() if isinstance(x, np.generic) else x for x in column[known].tolist()]
    if all(isinstance(label, str) for label in given):
        return known, [label.strip() for label in given]
    if not all(isinstance(label, Real) for label in given):
        kinds = " and ".join(sorted({type(label).__name__ for label in given}))
        raise InputError(f"{name} holds {kinds}; give one string or one number for each row.")
    if not known.all() and all(isinstance(x, float) and x.is_integer() for x in given):
        return known, list(map(int, given))  # NaN made them floats.
    return known, given


def as_labels(values: Any, name: str = "labels") -> list[Any]:
    """Strings or numbers, with None for each missing label."""
    known, given = given_labels(values, name)
    labels = iter(given)
    return [next(labels) if present else None for present in known]


def _key(label: Any) -> Hashable:
    return fold(label) if isinstance(label, str) else label


def find_classes(labels: Sequence[Any]) -> list[Any]:
    """The distinct labels, sorted. Of those that differ only in case, the commonest stands."""
    classes: dict[Hashable, Any] = {}
    for label, _ in Counter(label for label in labels if label is not None).most_common():
        if (kept := classes.setdefault(_key(label), label)) != label:
            warnings.warn(f"The label {label!r} is read as {kept!r}.", stacklevel=2)
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"There are {len(classes):,} different labels, and the limit is {MOST_CLASSES:,}; "
            "check that the label column is the right one."
        )
    if len(classes) == 1:
        raise InputError(
            f"Every label is {next(iter(classes.values()))!r}; label rows of at least two classes."
        )
    if not classes:
        raise InputError("No text has a label; label a few of each class, or name the classes.")
    return [classes[key] for key in sorted(classes)]  # type: ignore[type-var]


def class_numbers(labels: Sequence[Any], classes: Sequence[Any]) -> np.ndarray:
    """Each label's place in `classes`, or -1. The text `"3"` from a file finds the class `3`."""
    places: dict[Hashable, int] = {fold(label): place for place, label in enumerate(classes)}
    places |= {_key(label): place for place, label in enumerate(classes)}
    return np.array(
        [-1 if x is None else places.get(_key(x), places.get(fold(x), -1)) for x in labels], int
    )


def class_shares(prior: Any, classes: Sequence[Any]) -> np.ndarray:
    """`class_prior`, as a mapping or in the order of the classes, scaled to sum to 1."""
    if hasattr(prior, "items"):
        prior = dict(prior.items())
    if isinstance(prior, Mapping):
        places = class_numbers(list(prior), classes)
        if sorted(places) != list(range(len(classes))):
            names = ", ".join(map(repr, classes[:20]))
            raise InputError(f"class_prior must name each class once, and no other: {names}.")
        prior = [list(prior.values())[i] for i in np.argsort(places)]
    shares = as_column(prior, "class_prior", "shares").tolist()
    if len(shares) != len(classes) or not all(
        isinstance(share, Real) and 0 < float(share) < np.inf for share in shares
    ):
        raise InputError(
            f"class_prior must give a share above 0 to each of {len(classes)} classes."
        )
    return np.array(shares) / sum(shares)


def warn_of_clashes(texts: pd.Series, labels: np.ndarray) -> None:
    """Report the texts that are there under several labels."""
    pairs = pd.DataFrame({"text": texts.array, "label": labels}).drop_duplicates()
    if len(clashes := pairs["text"][pairs["text"].duplicated()].unique()):
        warnings.warn(
            f"{len(clashes)} text(s) have more than one label, such as {clashes[0][:60]!r}.",
            stacklevel=4,
        )


def class_array(classes: list[Any]) -> np.ndarray:
    return np.array(classes, object if isinstance(classes[0], str) else None)
