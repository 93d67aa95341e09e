"""The arguments of an adaptation `fit`, checked and laid out as one `Problem`."""

import warnings
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsl_jax.data.digests import digest
from lsl_jax.data.tables.columns import Column, require_columns
from lsl_jax.errors import InputError
from lsl_jax.estimators.domains import joined, label_columns, without_labels
from lsl_jax.estimators.labels import class_numbers, find_classes, given_labels, warn_of_clashes
from lsl_jax.estimators.rows import Values, as_values, first_rows, take_values
from lsl_jax.estimators.texts import as_texts
from lsl_jax.recipes.adapt.fit import TARGET, Problem

MOST_TARGET_ROWS = 20_000
_MOST_SOURCES = 100


class Posed(NamedTuple):
    problem: Problem
    classes: list[Any]
    columns: dict[str, Column]
    sources: list[str]
    hashes: dict[str, str]


def _warn_of_unused(usable: np.ndarray, why: str) -> None:
    if count := (~usable).sum():
        warnings.warn(f"{count:,} of {len(usable):,} {why}, and are left out.", stacklevel=5)


def _usable(values: Values, what: str) -> np.ndarray:
    if not isinstance(values, pd.Series):
        return np.ones(values.shape[0], bool)
    filled = (values != "").to_numpy()
    _warn_of_unused(filled, f"{what} rows have no text")
    return filled


def _labeled(values: Values, labels: Any, what: str) -> tuple[np.ndarray, list[Any]]:
    """The rows that have something to read and a label, and those labels."""
    known, given = given_labels(labels)
    if len(known) != values.shape[0]:
        raise InputError(
            f"The {what} has {values.shape[0]} rows and {len(known)} labels; give one for each."
        )
    _warn_of_unused(known, f"{what} rows have no label")
    usable = _usable(values, what)
    return np.flatnonzero(known & usable), list(compress(given, usable[known]))


def _sources(domains: Any, count: int, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    if domains is None:
        return np.zeros(len(rows), int), ["source"]
    known, names = given_labels(domains, "domains")
    if len(known) != count or not known.all():
        raise InputError(f"domains must name the domain of each of the source's {count} rows.")
    numbers, names = pd.factorize(pd.Series(names).iloc[rows])
    if len(names) > _MOST_SOURCES:
        raise InputError(f"There are {len(names):,} source domains; give up to {_MOST_SOURCES}.")
    return numbers, list(map(str, names))


def pose(
    source: Any,
    labels: Any,
    target: Any,
    labeled_target: Any,
    domains: Any,
    kinds: dict[str, str],
    seed: int,
) -> Posed:
    if target is None:
        raise InputError("There is no target; give its unlabeled rows as target=.")
    if labeled_target is not None and not (
        isinstance(labeled_target, tuple | list) and len(labeled_target) == 2
    ):
        raise InputError("labeled_target is not a pair; give (rows, labels).")
    source, target = as_values(source, "source"), as_values(target, "target")
    ignored = {name for name, kind in kinds.items() if kind == "ignore"}
    named = [name for rows in (source, target) for name in getattr(rows, "columns", [])]
    require_columns(ignored, named, "the kind 'ignore'")
    dropped = label_columns(source, labels, target) | ignored
    source, target = without_labels(source, dropped), without_labels(target, dropped)
    if isinstance(source, pd.Series) and isinstance(target, pd.DataFrame):
        target = as_texts(target, "target")
    rows, given = _labeled(source, labels, "source")
    numbers, sources = _sources(domains, source.shape[0], rows)
    parts, places = {"source": take_values(source, rows)}, [numbers + TARGET + 1]
    if labeled_target is not None:
        few = without_labels(as_values(labeled_target[0], "labeled_target"), dropped)
        rows, own = _labeled(few, labeled_target[1], "labeled target")
        parts["labeled target"] = take_values(few, rows)
        places.append(np.full(len(rows), TARGET))
        given = given_labels(given + own, "labels with labeled_target")[1]
    if not len(numbers):
        raise InputError("No row of the source has a label; check the label column.")
    classes = find_classes(given)

    if not len(rows := np.flatnonzero(_usable(target, "target"))):
        raise InputError("The target is empty; give unlabeled rows from the new domain.")
    if len(rows) > MOST_TARGET_ROWS:
        rows = np.sort(np.random.default_rng(seed).choice(rows, MOST_TARGET_ROWS, replace=False))
    parts["target"] = take_values(target, rows)
    kinds = {name: kind for name, kind in kinds.items() if name not in ignored}
    everything, columns = first_rows(joined(parts), kinds)
    problem = Problem(
        everything,
        class_numbers(given, classes),
        len(classes),
        np.concatenate([*places, np.full(len(rows), TARGET)]),
    )
    if everything.table is None and everything.texts is not None:
        warn_of_clashes(everything.texts[: len(given)], problem.labels)
    hashes = {
        "rows": digest(everything, problem.domains),
        "labels": digest(problem.labels, classes),
    }
    return Posed(problem, classes, columns, sources, hashes)
