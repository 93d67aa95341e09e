"""Users' columns of text, in any container, as lists of strings."""

import os
from collections.abc import Iterable, Mapping, Set
from typing import Any

import pandas as pd

from lsl_jax.data.reading import find_column
from lsl_jax.errors import InputError


def as_list(values: Any, name: str, what: str) -> list[Any]:
    """One column as Python values. `what` says what the column should hold."""
    if not isinstance(values, Iterable) or isinstance(
        values, str | bytes | Mapping | Set | os.PathLike
    ):
        raise InputError(f"{name} is of type {type(values).__name__}; give a list of {what}.")
    shape: Any = getattr(values, "shape", (0,))
    if len(shape) == 2 and shape[1] == 1:
        values = pd.DataFrame(values).iloc[:, 0]
    elif len(shape) != 1:
        raise InputError(f"{name} has the shape {shape}; give one column of {what}.")
    for method in ("tolist", "to_pylist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def is_missing(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def as_texts(values: Any, name: str) -> list[str]:
    """A column of texts, or a table's `text` column, with "" for each missing text."""
    if hasattr(values, "to_pandas") and len(getattr(values, "shape", ())) == 2:
        values = values.to_pandas()
    if isinstance(values, pd.DataFrame) and values.shape[1] > 1:
        values = values[find_column(values, "text", f"{name}=table[column]")]
    texts = as_list(values, name, "texts")
    for row, text in enumerate(texts):
        if isinstance(text, bytes):
            texts[row] = text = text.decode(errors="replace")
        if is_missing(text):
            texts[row] = ""
        elif not isinstance(text, str):
            kind = type(text).__name__
            raise InputError(f"{name}[{row}] is of type {kind}; give a list of texts.")
        elif not text.isascii():  # A lone surrogate, as from a cut emoji, is no valid text.
            texts[row] = text.encode(errors="replace").decode()
    return texts


def as_copies(values: Any, name: str, rows: int) -> list[list[str]]:
    """No, one or several columns of augmented texts, each with `rows` entries."""
    if values is None:
        return []
    table = values if isinstance(values, pd.DataFrame) else None
    columns = [values] if table is None else [column for _, column in table.items()]
    copies = [as_texts(column, name) for column in columns]
    if copies and len(copies[0]) != rows:
        raise InputError(f"{name} has {len(copies[0])} rows for {rows} texts; give one for each.")
    return copies
