"""Users' tables, in any container, as DataFrames with distinct string names."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lsl_jax.data.names import fold
from lsl_jax.errors import InputError, first_line


def as_frame(values: Any, name: str, expected: Iterable[str] = ()) -> pd.DataFrame:
    """A DataFrame. A name that differs from an `expected` one in case or spaces is set to it."""
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if values is None or isinstance(values, str | bytes | os.PathLike):
        raise InputError(f"{name} is of type {type(values).__name__}; give a DataFrame.")
    if hasattr(values, "__array__") and not isinstance(values, pd.DataFrame | pd.Series):
        values = np.asarray(values)
    try:
        frame = pd.DataFrame(values)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{name} is not a table ({first_line(error)}); give a DataFrame."
        ) from None
    names, wanted = [str(column) for column in frame.columns], set(expected)
    absent = {fold(column): column for column in wanted.difference(names)}
    frame = frame.set_axis([n if n in wanted else absent.get(fold(n), n) for n in names], axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{name} has several columns named {repeated!r}; rename all but one.")
    return frame


def check_aligned(features: pd.DataFrame, targets: pd.DataFrame) -> None:
    """Rows are paired by position, so refuse indexes which show that to be wrong."""
    if len(features) != len(targets) or not len(features):
        raise InputError(
            f"There are {len(features)} rows of features and {len(targets)} of targets; "
            "give one of each for every example."
        )
    indexes = features.index, targets.index
    given = not any(isinstance(index, pd.RangeIndex) for index in indexes)
    if not indexes[0].equals(indexes[1]) and (given or indexes[0].isin(indexes[1]).all()):
        raise InputError(
            "The features and the targets have different indexes; put them in one order, as with "
            "targets.loc[features.index], or reset both."
        )


def as_names(values: Any) -> list[str]:
    """None, one name or several, as a list."""
    if values is None:
        return []
    return [str(values)] if isinstance(values, str | int) else [str(value) for value in values]


def as_mapping(values: Any, name: str) -> dict[str, Any]:
    if values is not None and not isinstance(values, Mapping | pd.Series):
        raise InputError(f"{name} is of type {type(values).__name__}; give a dict by column name.")
    return {} if values is None else {str(key): value for key, value in values.items()}
