"""The rows of a source and a target, checked against each other and joined."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lsl_jax.data.names import fold
from lsl_jax.data.tables import parsing
from lsl_jax.data.tables.frames import as_frame
from lsl_jax.errors import InputError
from lsl_jax.estimators.labels import class_numbers
from lsl_jax.estimators.rows import Values
from lsl_jax.estimators.texts import as_column, as_texts, missing

_KINDS = {
    pd.Series: "texts",
    pd.DataFrame: "a DataFrame",
    np.ndarray: "an array",
    sparse.csr_array: "a sparse matrix",
}


def label_columns(source: Values, labels: Any, target: Values) -> set[str]:
    """`label`, the labels' own name, and any column that holds labels under another name."""
    names = {"label", str(getattr(labels, "name", None) or "label")}
    if not isinstance(source, pd.DataFrame):
        return names
    given = as_column(labels, "labels", "labels").astype("str")

    def repeats(name: str, rows: slice) -> bool:
        return source[name].iloc[rows].astype("str").array.equals(given[rows].array)

    def holds_classes(column: pd.Series) -> bool:
        found = column[~missing(column)].astype("str").unique()
        return bool((class_numbers(found, given.dropna().unique()) >= 0).all())

    names |= {name for name in source if repeats(name, slice(50)) and repeats(name, slice(None))}
    shared = set(map(fold, source))
    extra = [name for name in getattr(target, "columns", []) if fold(name) not in shared]
    return names | {name for name in extra if holds_classes(target[name])}


def without_labels(values: Values, names: set[str]) -> Values:
    """A table less its label columns, which are never an input. One lone `text` column is texts."""
    if not isinstance(values, pd.DataFrame):
        return values
    values = values.drop(columns=[name for name in values if fold(name) in set(map(fold, names))])
    return as_texts(values, "text") if list(map(fold, values)) == ["text"] else values


def _check_columns(values: pd.DataFrame, name: str, source: pd.DataFrame) -> None:
    lacking, extra = ([c for c in a if c not in b] for a, b in ((source, values), (values, source)))
    faults = [
        f"{what} {', '.join(map(repr, names[:8]))}{', ...' * (len(names) > 8)}"
        for what, names in (("lacks", lacking), ("also has", extra))
        if names
    ]
    if faults:
        raise InputError(
            f"The columns differ: beside the source, the {name} {' and '.join(faults)}; give both "
            "the same columns, or ignore these."
        )


def _with_one_decimal_mark(frames: list[Any]) -> list[Any]:
    """Two sites may write 1,5 and 1.5. A column that no one mark suits is read frame by frame."""

    def marks(column: pd.Series) -> set[str]:
        words = parsing.without_blanks(parsing.spellings(column)[1])
        fitting = {mark for mark in ".," if parsing.spells_number(words, mark).all()}
        return {"."} if parsing.is_typed_number(column) else fitting

    for name in frames[0]:
        columns = [frame[name] for frame in frames]
        if not any(x.dtype == "str" and x.str.contains(",", regex=False).any() for x in columns):
            continue
        if any(map(parsing.holds_lists, columns)) or not all(found := list(map(marks, columns))):
            continue
        if not set.intersection(*found):
            numbers = (
                parsing.read_numbers(x, max(m)).values for x, m in zip(columns, found, strict=True)
            )
            frames = [frame.assign(**{name: x}) for frame, x in zip(frames, numbers, strict=True)]
    return frames


def joined(parts: dict[str, Values]) -> Values:
    """The rows of all parts, which must be of the first one's kind and have its columns."""
    source, aligned = next(iter(parts.values())), []
    for name, values in parts.items():
        if type(values) is not type(source):
            kinds = _KINDS[type(source)], _KINDS[type(values)]
            raise InputError(f"The source is {kinds[0]} and the {name} is {kinds[1]}; give alike.")
        if isinstance(source, pd.DataFrame):
            _check_columns(values := as_frame(values, name, source.columns), name, source)
        elif values.shape[1:] != source.shape[1:]:
            raise InputError(
                f"The source has {source.shape[1]} columns and the {name} has {values.shape[1]}; "
                "give both the same columns."
            )
        aligned.append(values)
    if isinstance(source, pd.DataFrame):
        aligned = _with_one_decimal_mark(aligned)
    if isinstance(source, pd.Series | pd.DataFrame):
        return pd.concat(aligned, ignore_index=True)
    return np.vstack(aligned) if isinstance(source, np.ndarray) else sparse.vstack(aligned, "csr")
