"""A multi-task fit's labels, with the weight of each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lsl_jax.data.tables.columns import require_columns
from lsl_jax.data.tables.frames import as_frame
from lsl_jax.data.tables.parsing import read_numbers
from lsl_jax.data.targets.tasks import Task, read_labels
from lsl_jax.errors import InputError

Weights = dict[str, np.ndarray]
"""Each row's weight, for each task that has any."""


def _by_task(given: Any, names: list[str], index: pd.Index) -> pd.DataFrame:
    """A column for each task that has weights."""
    if np.isscalar(given):
        raise InputError("sample_weight is one value; give one for each row.")
    frame = as_frame(given, "sample_weight", names)
    if len(frame) != len(index):
        raise InputError(f"sample_weight has {len(frame)} rows for {len(index)}; give one each.")
    parts = given.values() if isinstance(given, Mapping) else [given]
    indexed = any(isinstance(part, pd.Series | pd.DataFrame) for part in parts)
    if indexed and not frame.index.equals(index) and frame.index.isin(index).all():
        raise InputError("sample_weight is in another order than the targets; use their order.")
    if isinstance(given, Mapping | pd.DataFrame):
        require_columns(frame.columns, names, "sample_weight among the tasks")
        return frame
    if frame.shape[1] not in (1, len(names)):
        raise InputError(f"sample_weight has {frame.shape[1]} columns; give 1, or 1 for each task.")
    return frame.iloc[:, np.arange(len(names)) % frame.shape[1]].set_axis(names, axis=1)


def read_weights(sample_weight: Any, names: list[str], index: pd.Index) -> Weights | None:
    if sample_weight is None:
        return None
    columns = _by_task(sample_weight, names, index).items()
    return {name: read_numbers(x.rename("sample_weight"), None).values for name, x in columns}


def weighed_only(targets: pd.DataFrame, given: Weights | None) -> pd.DataFrame:
    """Without the labels of weight 0, so that they decide no task's kind, classes or scale."""
    targets = targets.copy(deep=False)
    for name, weights in (given or {}).items():
        zero, column = weights == 0, targets[name]
        if zero.any() and column[~zero].notna().any():
            whole = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu"
            targets[name] = (column.convert_dtypes() if whole else column).mask(zero)
    return targets


def weighted_labels(
    tasks: list[Task], targets: pd.DataFrame, given: Weights | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """`[rows, tasks]` labels, NaN where the weight is 0; and any weights, of mean 1 by task."""
    labels = read_labels(tasks, targets)
    if given is None:
        return labels, None
    weights = np.ones(labels.shape, np.float32)
    for k, name in ((k, task.name) for k, task in enumerate(tasks) if task.name in given):
        known = ~np.isnan(labels[:, k])
        values = np.where(known, given[name], 0)
        for row in np.flatnonzero(~(np.isfinite(values) & (values >= 0))):
            raise InputError(
                f"The weight of {name!r} in row {row + 1} is {values[row]}; give a finite number "
                "of at least 0."
            )
        if known.any() and not values.any():
            raise InputError(f"Every label of {name!r} has the weight 0; give some a weight.")
        labels[values == 0, k] = np.nan
        weights[:, k] = values / values[values > 0].mean() if known.any() else 0
    return labels, weights
