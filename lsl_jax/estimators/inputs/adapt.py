"""The arguments of an adaptation `fit`, checked and laid out as one `Problem`."""

import warnings
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsl_jax.data.digests import digest
from lsl_jax.data.tables.columns import Column, require_columns
from lsl_jax.data.targets.amounts import read_amounts
from lsl_jax.data.targets.labels import LabelFormat, Labels
from lsl_jax.errors import InputError
from lsl_jax.estimators.inputs.domains import joined, label_columns, without_labels
from lsl_jax.estimators.inputs.labels import as_classes, as_labels, warn_of_clashes
from lsl_jax.estimators.inputs.rows import Values, as_values, first_rows, take_values
from lsl_jax.estimators.inputs.texts import as_column, as_texts
from lsl_jax.recipes.adapt.problem import TARGET, Problem

MOST_TARGET_ROWS = 20_000
_MOST_SOURCES = 100


class CheckedInputs(NamedTuple):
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


def as_amounts(labels: Any, form: LabelFormat) -> np.ndarray:
    column = as_column(labels, "labels", "amounts")
    return read_amounts(column.rename(str(column.name or "labels")).infer_objects(), form)


def _labeled_rows(values: Values, count: int, what: str) -> np.ndarray:
    """The rows that have something to read, of a part that has `count` labels."""
    if count != values.shape[0]:
        raise InputError(
            f"The {what} has {values.shape[0]} rows and {count} labels; give one for each."
        )
    return np.flatnonzero(_usable(values, what))


def _sources(domains: Any, count: int) -> Labels:
    if domains is None:
        return Labels(np.zeros(count, int), ["source"], "domains")
    sources = as_labels(domains, LabelFormat(verbatim=True), "domains")
    if len(sources.codes) != count or not sources.known.all():
        raise InputError(f"domains must name the domain of each of the source's {count} rows.")
    if (found := len(sources.values)) > _MOST_SOURCES:
        raise InputError(f"There are {found:,} source domains; give up to {_MOST_SOURCES}.")
    return sources


def _check_shared(labels: Labels, groups: np.ndarray, form: LabelFormat) -> None:
    """A file whose classes no other has spells them its own way, as 0 and 1 beside names."""
    seen = pd.crosstab(groups[labels.known], labels.codes[labels.known]) > 0
    own = seen.loc[:, seen.sum() == 1].sum(axis=1)
    apart = seen[(own == seen.sum(axis=1)) & (own > 1)]
    if len(seen) > 1 and len(apart) and not form.verbatim:
        names = [labels.values[k] for k in seen.columns[apart.iloc[-1]][:5]]
        raise InputError(
            f"One domain has the labels {names}, and no other has any of them. Spell the classes "
            f"alike everywhere or, if they do differ, pass {form.verbatim_option}."
        )


def _read_classes(
    parts: list[Labels], groups: np.ndarray, form: LabelFormat
) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Whether each row has a label, the class numbers of those that do, and the classes."""
    given = as_classes(reduce(Labels.followed_by, parts), form, groups)
    _check_shared(given, groups, form)
    return given.known, given.codes[given.known], given.values


def _read_amounts(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    known = ~np.isnan(amounts := np.concatenate(parts))
    if not np.ptp(amounts := amounts[known]):
        raise InputError(f"Every label is {amounts[0]:g}; label rows with different amounts.")
    return known, amounts, []


def check_inputs(
    source: Any,
    labels: Any,
    target: Any,
    labeled_target: Any,
    domains: Any,
    kinds: dict[str, str],
    text_columns: list[str],
    form: LabelFormat,
    seed: int,
    regression: bool,
) -> CheckedInputs:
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
    source = without_labels(source, dropped)

    def like_source(values: Values, name: str) -> Values:
        if isinstance(source, pd.Series) and isinstance(values, pd.DataFrame):
            return as_texts(values, name, text_columns)
        return without_labels(values, dropped)

    target = like_source(target, "target")

    def read(values: Values, labels: Any, what: str) -> tuple[np.ndarray, Any]:
        given: Any = as_amounts(labels, form) if regression else as_labels(labels, form)
        rows = _labeled_rows(values, len(given if regression else given.codes), what)
        return rows, given.take(rows)

    rows, first = read(source, labels, "source")
    if not (~np.isnan(first) if regression else first.known).any():
        raise InputError("No row of the source has a label; check the label column.")
    sources = _sources(domains, source.shape[0]).take(rows)
    given, groups = [first], sources.codes
    if labeled_target is not None:
        few = like_source(as_values(labeled_target[0], "labeled_target"), "labeled_target")
        few_rows, own = read(few, labeled_target[1], "labeled target")
        given, groups = [first, own], np.append(groups, [-1] * len(few_rows))
    found = _read_amounts(given) if regression else _read_classes(given, groups, form)
    (in_source, in_few), numbers, classes = np.split(found[0], [len(rows)]), *found[1:]
    _warn_of_unused(in_source, "source rows have no label")
    _warn_of_unused(in_few, "labeled target rows have no label")
    sources = sources.take(in_source)
    parts = {"source": take_values(source, rows[in_source])}
    if labeled_target is not None:
        parts["labeled target"] = take_values(few, few_rows[in_few])

    if not len(rows := np.flatnonzero(_usable(target, "target"))):
        raise InputError("The target is empty; give unlabeled rows from the new domain.")
    if len(rows) > MOST_TARGET_ROWS:
        rows = np.sort(np.random.default_rng(seed).choice(rows, MOST_TARGET_ROWS, replace=False))
    parts["target"] = take_values(target, rows)
    kinds = {name: kind for name, kind in kinds.items() if name not in ignored}
    everything, columns = first_rows(joined(parts), kinds, numbers)
    places = np.append(sources.codes + TARGET + 1, np.full(in_few.sum() + len(rows), TARGET))
    problem = Problem(everything, numbers, len(classes) or 1, places)
    if everything.table is None and everything.texts is not None and not regression:
        warn_of_clashes(everything.texts[: len(numbers)], problem.labels)
    hashes = {
        "rows": digest(everything, problem.domains),
        "labels": digest(problem.labels, classes),
    }
    return CheckedInputs(problem, classes, columns, list(map(str, sources.values)), hashes)
