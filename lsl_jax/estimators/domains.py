"""The rows of a source and a target, in any container, checked and joined as one set of `Rows`."""

import warnings
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from lsl_jax.data import cells
from lsl_jax.data.columns import Column, Table, infer_columns, read_columns
from lsl_jax.data.grids import MOST_COLUMNS
from lsl_jax.data.names import fold
from lsl_jax.errors import InputError, first_line
from lsl_jax.estimators.tables import as_frame
from lsl_jax.estimators.texts import as_column, as_texts
from lsl_jax.recipes.viewer import Rows, Viewer

Values: TypeAlias = pd.Series | pd.DataFrame | np.ndarray | sparse.csr_array
_KINDS = {
    pd.Series: "texts",
    pd.DataFrame: "a DataFrame",
    np.ndarray: "an array",
    sparse.csr_array: "a sparse matrix",
}


def as_values(values: Any, name: str) -> Values:
    """Texts as a Series, numbers as a dense or sparse matrix, and other tables as a DataFrame."""
    if sparse.issparse(values):
        matrix = sparse.csr_array(values, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        if not np.isfinite(matrix.data).all():
            raise InputError(f"{name} is sparse and holds NaN or infinity; fill those cells.")
        return matrix
    shape = getattr(values, "shape", None)
    if isinstance(values, list | tuple) and values and np.ndim(values[0]) == 1:
        try:
            values = np.array(
                values, None if np.asarray(values[0]).dtype.kind in "biuf" else object
            )
        except ValueError as error:
            raise InputError(f"The rows of {name} differ in length; make them alike.") from error
        shape = values.shape
    records = isinstance(values, list) and values and isinstance(values[0], dict)
    if not (records or isinstance(values, dict)) and (shape is None or len(shape) < 2):
        column = as_column(values, name, "texts or rows")
        if infer_dtype(column[:100]) in ("integer", "floating") and column[:100].notna().any():
            raise InputError(f"{name} is one list of numbers; give it the shape (rows, columns).")
        return as_texts(column, name)
    if (
        records
        or isinstance(values, dict)
        or hasattr(values, "columns")
        or hasattr(values, "to_pandas")
    ):
        return as_frame(values, name)
    array = np.asarray(values)
    if array.ndim != 2:
        raise InputError(f"{name} has the shape {array.shape}; give one flat row for each example.")
    if array.dtype.kind not in "biuf":
        return as_frame(array, name)
    limit = np.finfo(np.float32).max
    return array.astype(np.float64, copy=False).clip(-limit, limit).astype(np.float32)


def take_values(values: Values, rows: np.ndarray) -> Values:
    return values.iloc[rows] if isinstance(values, pd.Series | pd.DataFrame) else values[rows]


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
        words = cells.without_blanks(cells.spellings(column)[1])
        fitting = {mark for mark in ".," if cells.spells_number(words, mark).all()}
        return {"."} if cells.is_typed_number(column) else fitting

    for name in frames[0]:
        columns = [frame[name] for frame in frames]
        if not any(x.dtype == "str" and x.str.contains(",", regex=False).any() for x in columns):
            continue
        if any(map(cells.holds_lists, columns)) or not all(found := list(map(marks, columns))):
            continue
        if not set.intersection(*found):
            numbers = (
                cells.read_numbers(x, max(m)).values for x, m in zip(columns, found, strict=True)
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
    if isinstance(source, np.ndarray) and source.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"The array has {source.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}; "
            "give a sparse matrix, or fewer columns."
        )
    return np.vstack(aligned) if isinstance(source, np.ndarray) else sparse.vstack(aligned, "csr")


def _split_off_texts(table: Table, columns: dict[str, Column]) -> Rows:
    """A table's text columns are read as one text."""
    names = [name for name, column in columns.items() if column.kind == "text"]
    texts = None
    for column in map(table.pop, names):
        part = pd.Series(column.levels.array.take(column.values, allow_fill=True)).fillna("")
        texts = part if texts is None else texts + " " + part
    return Rows(table or None, texts)


def first_rows(values: Values, kinds: dict[str, str]) -> tuple[Rows, dict[str, Column]]:
    """The rows of a fit, and the kind that each column of a DataFrame is given or found to have."""
    if not isinstance(values, pd.DataFrame):
        if kinds:
            raise InputError("columns does nothing unless the rows are a DataFrame; drop it.")
        if values.shape[1:] == (0,):
            raise InputError("The rows have no columns; give at least one.")
        return (Rows(None, values) if isinstance(values, pd.Series) else Rows(values, None)), {}
    columns, table = infer_columns(values, kinds, MOST_COLUMNS)
    if not table:
        raise InputError("No column is left to learn from; give one that varies and is no row id.")
    return _split_off_texts(table, columns), columns


def later_rows(values: Any, viewer: Viewer) -> Rows:
    """Rows to predict, which are read as those of the fit were."""
    if viewer.columns:
        frame = as_frame(values, "rows", viewer.columns)
        return _split_off_texts(read_columns(frame, viewer.columns), viewer.columns)
    if viewer.width is None:
        return Rows(None, as_texts(values, "texts"))
    values = as_values(values, "rows")
    if isinstance(values, pd.DataFrame):
        try:
            values = as_values(values.replace("", np.nan).to_numpy(np.float64), "rows")
        except (ValueError, TypeError) as error:
            raise InputError(f"The model reads numbers only ({first_line(error)}).") from error
    if values.shape[1:] != (viewer.width,):
        raise InputError(f"The rows have the shape {values.shape}; give {viewer.width} columns.")
    assert viewer.scaler
    if viewer.scaler.numbers:
        return Rows(values if isinstance(values, np.ndarray) else values.toarray(), None)
    return Rows(as_values(sparse.csr_array(values), "rows"), None)


def warn_of_unused(count: int, total: int, what: str) -> None:
    if count:
        warnings.warn(f"{count:,} of {total:,} {what}, and are left out.", stacklevel=4)
