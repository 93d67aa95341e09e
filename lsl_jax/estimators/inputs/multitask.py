"""From `MultiTaskModel.fit`'s arguments to parsed training and validation rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsl_jax.data.digests import digest
from lsl_jax.data.tables import splits
from lsl_jax.data.tables.columns import (
    Column,
    Table,
    read_columns,
    readings,
    require_columns,
    take_rows,
)
from lsl_jax.data.tables.frames import as_frame, as_mapping, as_names, check_aligned
from lsl_jax.data.tables.grades import is_graded
from lsl_jax.data.tables.inference import infer_columns, time_column
from lsl_jax.data.tables.leaks import Leak, find_leaks
from lsl_jax.data.tables.parsing import Parsed, read_keys
from lsl_jax.data.tables.respelling import learn_spelling, respelled
from lsl_jax.data.tables.unseen import check_seen
from lsl_jax.data.targets.tasks import Task, infer_tasks, widened
from lsl_jax.errors import InputError
from lsl_jax.estimators.inputs.labels import label_format
from lsl_jax.estimators.inputs.weights import read_weights, weighed_only, weighted_labels
from lsl_jax.recipes.multitask.predictor import MultiTaskPredictor
from lsl_jax.training.progress import note

_FEWEST_ROWS = 10


class Rows(NamedTuple):
    table: Table
    labels: np.ndarray
    position: Parsed
    device: Parsed
    weights: np.ndarray | None
    """`[rows, tasks]`, with a mean of 1 over each task's labels."""

    def take(self, rows: np.ndarray) -> "Rows":
        where = (self.position.take(rows), self.device.take(rows))
        weights = None if self.weights is None else self.weights[rows]
        return Rows(take_rows(self.table, rows), self.labels[rows], *where, weights)


class Prepared(NamedTuple):
    columns: dict[str, Column]
    tasks: list[Task]
    training: Rows
    """Every row that has a label."""
    validation: Rows | np.ndarray
    """Other rows, or else which of the training rows to hold out."""
    folds: np.ndarray
    split: str
    leaks: list[Leak]
    hashes: dict[str, str]


def _where(
    frame: pd.DataFrame, training: pd.DataFrame, settings: dict[str, Any]
) -> tuple[Parsed, Parsed]:
    """The position and the device, as training spells them. Missing if one has no column."""

    def read(name: str) -> Parsed:
        if name not in frame:
            return Parsed(np.full(len(frame), -1, np.int32))
        known = read_keys(training[name], ids=False).levels
        habits = learn_spelling(known, any_case=False)
        cells = respelled(name, read_keys(frame[name], ids=False), **habits)
        own = respelled(name, Parsed(np.arange(len(known)), known), **habits)
        names = dict(zip(own.levels[own.values], known, strict=True))
        return Parsed(cells.values, cells.levels.map(lambda key: names.get(key, key)))

    return read(settings["position"]), read(settings["device"])


def _kinds(features: pd.DataFrame, settings: dict[str, Any]) -> dict[str, str]:
    for role in ("position", "device", "time", "group", "allow_leaks"):
        require_columns(as_names(settings[role]), features.columns, role)
    kinds = as_mapping(settings["columns"], "columns")
    position = settings["position"]
    if position is not None and kinds.setdefault(position, "ignore") != "ignore":
        raise InputError(f"{position!r} is the position, which is no input; give it no kind.")
    return kinds


def _places(
    features: pd.DataFrame, columns: dict[str, Column], table: Table, settings: dict[str, Any]
) -> tuple[np.ndarray, str]:
    """Each row's place in the order whose end is held out, and what that order is."""
    time, group, seed = settings["time"], settings["group"], settings["seed"]
    if group is not None:
        groups = splits.groups_of(read_keys(features[group]))
        return splits.by_group(groups, seed), f"by group, {group!r}"
    if (time := time or splits.time_order(columns, table)) is not None:
        times = time_column(time, features[time], columns.get(time, Column("ignore"))).values
        return splits.by_time(times), f"by time, {time!r}"
    return splits.by_group(splits.copy_groups(table), seed), "at random"


def _report_leaks(leaks: list[Leak], allowed: list[str]) -> None:
    leaks = [leak for leak in leaks if leak.column not in allowed]
    for certain in (True, False):
        if not (found := [leak for leak in leaks if leak.certain == certain]):
            continue
        fix = (
            "Ignore a column that is not known when predicting (--ignore, or the kind 'ignore'), "
            "and allow one that is (--allow-leak, or allow_leaks)."
        )
        if certain:
            pairs = ", ".join(f"{leak.column!r} gives {leak.task!r} away" for leak in found[:10])
            raise InputError(f"Column {pairs}. {fix}")
        pairs = ", ".join(
            f"{x.column!r} explains {x.explained:.0%} of {x.task!r}" for x in found[:10]
        )
        warnings.warn(f"On its own, column {pairs}. {fix}", stacklevel=4)


def _given_validation(
    validation: Any,
    training: pd.DataFrame,
    seen: Callable[[str], pd.Index],
    columns: dict[str, Column],
    tasks: list[Task],
    settings: dict[str, Any],
) -> Rows:
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise InputError(
            "validation is not a pair; give (features, targets), and any weights as a third."
        )
    names, sample_weight = [task.name for task in tasks], [*validation, None][2]
    features = as_frame(validation[0], "validation[0]", columns)
    targets = as_frame(validation[1], "validation[1]", names)
    check_aligned(features, targets)
    require_columns(names, targets.columns, "validation")
    given = read_weights(sample_weight, names, targets.index)
    labels, weights = weighted_labels(tasks, targets, given)
    if np.isnan(labels).all():
        raise InputError("The validation rows have no labels; give some, or leave them out.")
    table = read_columns(features, columns)
    check_seen(columns, table, seen)
    return Rows(table, labels, *_where(features, training, settings), weights)


def _inferred(
    features: pd.DataFrame, tasks: list[Task], labels: np.ndarray, settings: dict[str, Any]
) -> tuple[dict[str, Column], Table, list[Task]]:
    """The columns and their cells, and the tasks with any grades marked as ordinal."""
    columns, table = infer_columns(features, _kinds(features, settings), labels=labels)
    if not table:
        raise InputError("No column is left to learn from; give one that varies and is no row id.")
    if settings["encoder"] is not None and "text" not in [c.kind for c in columns.values()]:
        raise InputError("encoder does nothing, as no column is text; drop it, or give that kind.")
    if settings["position"] is not None:
        columns[settings["position"]] = Column("ignore", remark="it feeds the position tower")
    if (group := settings["group"]) is not None:  # The split says that new groups will come.
        columns[group] = replace(columns[group], shapes=None)
    for k, task in enumerate(tasks):
        if task.kind == "multiclass" and not task.verbatim and is_graded(task, labels[:, k], table):
            tasks[k] = replace(task, loss="ordinal")
    return columns, table, tasks


def prepare(
    features: Any,
    targets: Any,
    validation: Any,
    settings: dict[str, Any],
    sample_weight: Any = None,
    earlier: MultiTaskPredictor | None = None,
) -> Prepared:
    """Infer the kinds or take an `earlier` model's, name any leak, and split. Nothing compiles."""
    columns = earlier.featurizer.features.columns if earlier else {}
    names = [task.name for task in earlier.tasks] if earlier else []
    features, targets = as_frame(features, "features", columns), as_frame(targets, "targets", names)
    check_aligned(features, targets)
    if earlier:
        require_columns(targets.columns, names, "a task of the earlier model")
    kinds, missing = as_mapping(settings["tasks"], "tasks"), label_format(settings).missing
    given = read_weights(sample_weight, names or list(targets), targets.index)
    targets = targets if earlier else weighed_only(targets, given)
    tasks = earlier.tasks if earlier else infer_tasks(targets, kinds, missing)
    labels, weights = weighted_labels(tasks, targets, given)
    if (labeled := (~np.isnan(labels)).any(axis=1)).sum() < _FEWEST_ROWS:
        raise InputError(f"Only {labeled.sum()} rows have a label; give at least {_FEWEST_ROWS}.")
    if earlier:
        _kinds(features, settings)
        table, tasks = earlier.featurizer.features.read(features), [*map(widened, tasks, labels.T)]
    else:
        columns, table, tasks = _inferred(features, tasks, labels, settings)
    note("\n  ".join(["Tasks:", *(f"{task.name!r}: {task}" for task in tasks)]))
    note("\n  ".join(["Columns:", *(f"{name!r}: {column}" for name, column in columns.items())]))

    leaks = []
    if not earlier:  # Its columns were judged on more rows than a day may have.
        originals = np.unique(splits.copy_groups(table), return_index=True)[1]
        leaks = find_leaks(readings(columns), table, tasks, labels, originals)
        _report_leaks(leaks, as_names(settings["allow_leaks"]))

    rows = Rows(table, labels, *_where(features, features, settings), weights)
    places, split = _places(features, columns, table, settings)
    if earlier and not np.ptp(places[labeled]):  # One day's rows may all have one date.
        places, split = _places(features, {}, table, settings | {"time": None, "group": None})
    held = np.zeros(len(labels), bool)

    def seen(name: str) -> pd.Index:
        old = earlier and earlier.featurizer.features
        keys = table[name].levels
        return keys.union(old.vocabularies[old.owner(name)].keys) if old else keys

    if validation is None:
        held[labeled] = splits.hold_out(places[labeled], settings["validation_fraction"], split)
        others: Rows | np.ndarray = held[labeled]
    else:
        others = _given_validation(validation, features, seen, columns, tasks, settings)
        split = "as given"
    for task, column in zip(tasks, labels[~held].T, strict=True):
        if np.isnan(column).all() and not earlier:
            raise InputError(
                f"Splitting {split}, leaves no training label for {task.name!r}; split by another "
                "column, or give validation rows."
            )
    kept = np.flatnonzero(labeled)
    count = f"and {len(others.labels):,}" if isinstance(others, Rows) else f"{held.sum():,} of them"
    note(f"{len(kept):,} labeled rows to train on, {count} to validate, {split}.")
    folds = splits.folds_of(places[kept])
    hashes = {
        "features": digest(table, rows.position, rows.device),
        "targets": digest(labels, weights, [vars(task) for task in tasks]),
        "validation rows": digest(None if validation is None else others),
    }
    return Prepared(columns, tasks, rows.take(kept), others, folds, split, leaks, hashes)
