"""What each target column asks for, and its labels as floats with NaN where there is none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from lsl_jax.data.names import fold
from lsl_jax.data.tables import parsing
from lsl_jax.data.tables.columns import require_columns
from lsl_jax.errors import InputError, check_choice

TASK_KINDS = ("binary", "multiclass", "regression")
MAX_TASKS, MAX_CLASSES = 100, 1000

_NO = {"0", "false", "no", "n", "f", "negative", "neg"}
_YES = {"1", "true", "yes", "y", "t", "positive", "pos"}
_MOST_CODES = 20
_AMOUNT_NAME = re.compile(r"(?i)rating|score|stars|count|time|amount|seconds|minutes|num_|^n_")


@dataclass(frozen=True)
class Task:
    """One target.

    Attributes:
        classes: The labels as given. A binary task's second is the positive one.
        mean, deviation: A regression target is learned in standard scores.
        mark: The decimal mark of a regression target's cells, if the user named it.
    """

    name: str
    kind: str
    classes: list[Any] = field(default_factory=list)
    mean: float = 0.0
    deviation: float = 1.0
    mark: str | None = None

    def __str__(self) -> str:
        if self.kind == "binary":
            return f"binary (the probability of {self.classes[1]!r})"
        return f"multiclass ({len(self.classes)} classes)" if self.classes else self.kind

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.kind == "multiclass" else 1

    def predicted(self, logits: Any, special: Any = scipy.special) -> Any:
        """Probabilities or amounts. For JAX arrays, `special` is `jax.scipy.special`."""
        if self.kind == "regression":
            return logits * self.deviation + self.mean
        return special.expit(logits) if self.kind == "binary" else special.softmax(logits, axis=1)

    def answer(self, predicted: np.ndarray) -> np.ndarray:
        """From `[rows, outputs]`: the likeliest class, or else the probability or the amount."""
        if self.kind == "multiclass":
            return pd.Series(self.classes).to_numpy()[predicted.argmax(axis=1)]
        return predicted[:, 0]

    def by_class(self, predicted: np.ndarray) -> dict[str, np.ndarray]:
        """Each class's probability, under the name `task=label`."""
        chances = np.hstack([1 - predicted, predicted]) if self.kind == "binary" else predicted
        return {f"{self.name}={label}": chances[:, k] for k, label in enumerate(self.classes)}

    def read(self, column: pd.Series) -> np.ndarray:
        """Standard scores, or class numbers. A class not seen in training is `len(classes)`."""
        if self.kind == "regression":
            return (_amounts(column, self.mark) - self.mean) / self.deviation
        codes, keys = _label_keys(column)
        known = pd.Index(_keys(pd.Series([str(label) for label in self.classes], dtype="str")))
        places = known.get_indexer(keys).astype(np.float64)
        if self.kind == "binary" and known[0] in _NO and known[1] in _YES:
            places[keys.isin(_NO)], places[keys.isin(_YES)] = 0, 1
        blank = keys.isna() | (keys.isin(parsing.NO_VALUE) & (places < 0))
        places[blank] = np.nan
        if self.kind == "binary" and (places < 0).any():
            raise InputError(
                f"Task {self.name!r} has the label {keys[places < 0].iloc[0]!r}, but was trained "
                f"on {self.classes[0]!r} and {self.classes[1]!r}; correct or empty the cell."
            )
        places[places < 0] = len(known)
        return np.append(places, np.nan)[codes]


def _keys(words: pd.Series) -> pd.Series:
    """Labels that differ only in case or spaces are one."""
    return parsing.as_keys(words.map(fold).astype("str"))


def _label_keys(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    codes, words = parsing.spellings(column)
    return codes, _keys(words)


def _amounts(column: pd.Series, mark: str | None) -> np.ndarray:
    values = parsing.read_numbers(column, mark).values
    if np.isinf(values).any():
        raise InputError(
            f"Task {column.name!r} is infinite in row {np.isinf(values).argmax() + 1}; "
            "correct or empty the cell."
        )
    return values


def _all_numbers(keys: pd.Series) -> bool:
    numbers = any(parsing.spells_number(keys, mark).all() for mark in ".,")
    return numbers and not keys.str.fullmatch(r"0\d+").any()


def _classes(column: pd.Series) -> dict[str, Any]:
    """`{key: label as first given}`, in order. NA is a class, but not among numbers or yes, no."""
    codes, keys = _label_keys(column)
    keys = keys.dropna().drop_duplicates()
    filled = keys[~keys.isin(parsing.NO_VALUE)]
    if len(filled) > 1 and _all_numbers(filled):
        keys = filled.iloc[np.argsort(parsing.read_numbers(filled.rename(column.name)).values)]
    elif filled.isin(_NO | _YES).all() and filled.isin(_YES).nunique() == 2:
        keys = filled.loc[[filled.isin(_NO).idxmax(), filled.isin(_YES).idxmax()]]
    else:
        keys = keys.sort_values()
    present, first = np.unique(codes, return_index=True)
    labels = column.iloc[first[present >= 0][keys.index]].tolist()
    plain = (x.item() if isinstance(x, np.generic) else x for x in labels)
    return dict(
        zip(keys, (x if isinstance(x, int | float) else str(x).strip() for x in plain), strict=True)
    )


def _infer_kind(name: str, column: pd.Series) -> str:
    """Numbers are amounts, except for two values, or a few whole ones that look like codes."""
    if parsing.is_typed_number(column) and column.nunique() > _MOST_CODES:
        return "regression"
    positions, keys = _label_keys(column)
    filled = keys[~keys.isin(parsing.NO_VALUE)].dropna().drop_duplicates()
    numeric = max(parsing.spells_number(filled, mark).mean() for mark in ".,")
    if len(filled) > _MOST_CODES and numeric >= 0.9 and not filled.str.fullmatch(r"0\d+").any():
        return "regression"  # Reading it names any cell that is not a number.
    if len(filled) == 3 and len(column) > 30 and len(odd := filled[~filled.isin(_NO | _YES)]) == 1:
        rows = np.flatnonzero(np.isin(positions, keys.index[keys == odd.iloc[0]]))
        if len(rows) == 1:
            raise InputError(
                f"Task {name!r} is yes or no, except for {odd.iloc[0]!r} in row {rows[0] + 1}; "
                "correct or empty the cell, or give the task a kind."
            )
    if len(filled) > 2 and _all_numbers(filled):
        codes = filled.str.fullmatch(r"-?\d\d?").all() and len(column) >= 3 * len(filled)
        return "multiclass" if codes and not _AMOUNT_NAME.search(name) else "regression"
    return "binary" if len(_classes(column)) == 2 else "multiclass"


def _infer_task(name: str, column: pd.Series, spec: str | None) -> Task:
    kind, _, detail = str(spec or _infer_kind(name, column)).partition(":")
    check_choice(f"The kind of task {name!r}", kind, TASK_KINDS)
    if kind == "regression":
        if detail:
            check_choice(f"The decimal mark of {name!r}", detail, (".", ","))
        values = _amounts(column, detail or None)
        values = values[~np.isnan(values)]
        _check_varied(name, np.unique(values).tolist())
        return Task(name, kind, [], values.mean(), values.std(), detail or None)
    classes = _classes(column)
    _check_varied(name, list(classes.values()))
    if len(classes) > (most := 2 if kind == "binary" else MAX_CLASSES):
        raise InputError(
            f"Task {name!r} has {len(classes)} different labels, and a {kind} task takes {most}; "
            "merge some, or give it another kind."
        )
    if detail:
        positive = _keys(pd.Series([detail])).iloc[0]
        check_choice(
            f"The positive label of {name!r}", positive, classes if most == 2 else ["none"]
        )
        classes[positive] = classes.pop(positive)
    return Task(name, kind, list(classes.values()))


def _check_varied(name: str, values: list[Any]) -> None:
    if len(values) < 2:
        found = f"only the label {values[0]!r}" if values else "no labels"
        raise InputError(f"Task {name!r} has {found}; add rows with other labels, or leave it out.")


def infer_tasks(targets: pd.DataFrame, kinds: Mapping[str, str]) -> list[Task]:
    """A task for each column. `kinds` may give `regression`, `multiclass` or `binary:POSITIVE`."""
    require_columns(kinds, targets.columns, "the task kind that you gave")
    if not 0 < targets.shape[1] <= MAX_TASKS:
        raise InputError(f"There are {targets.shape[1]} tasks; give from 1 to {MAX_TASKS}.")
    return [_infer_task(name, targets[name], kinds.get(name)) for name in targets]


def read_labels(tasks: list[Task], targets: pd.DataFrame) -> np.ndarray:
    """`[rows, tasks]`. A task that has no column has no labels."""
    absent = np.full(len(targets), np.nan)
    columns = [task.read(targets[task.name]) if task.name in targets else absent for task in tasks]
    return np.stack(columns, axis=1).astype(np.float32)
