"""What kind a column is, from its own cells. `identifiers` goes on to judge whole numbers."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from lsl_jax.data.tables import date_forms, parsing
from lsl_jax.errors import InputError

MAX_CATEGORIES = 128
"""Strings with more distinct values than this are ids."""

_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid|sku)$|^id[\W_])|[a-z]I[dD]$")
_DATE_NAME = re.compile(r"(?i)(?:^|[\W_])date|date$|^day$")
_TIME_NAME = re.compile(r"(?i)date|time|month$|(?:^|[\W_])(?:day|dt|ts|at)$")
_SAMPLE = 2000


def names_a_time(name: str) -> bool:
    return bool(_TIME_NAME.search(name))


def _are_dates(name: str, values: np.ndarray) -> bool:
    """20240201, 202402, Unix time or Excel's days. The name counts where values prove little."""
    low, high, named = values.min(), values.max(), names_a_time(name)
    if np.isfinite(date_forms.from_digits(np.array([low, high]))).all():
        distinct = pd.unique(values)
        proven = len(distinct) >= 3 and (low > 1e6 or len(distinct) > 12)
        if (named or proven) and np.isfinite(date_forms.from_digits(distinct)).all():
            return True
    if named:
        is_excel = bool(_DATE_NAME.search(name)) and low > 3e4 and high < 6e4
        return is_excel or any(6e8 * x < low and high < 4e9 * x for x in date_forms.UNITS.values())
    # The years 2000 to 2036, over more than a day. Nanoseconds look like many an id.
    return any(9.46e8 * x < low < high - 86400 * x and high < 2.1e9 * x for x in (1, 1e3, 1e6))


def _kind_of_numbers(name: str, values: np.ndarray) -> str:
    values = values[np.isfinite(values)]
    named = bool(_ID_NAME.search(name))
    if not len(values):
        return "id" if named else "number"
    if (names_a_time(name) or not named) and _are_dates(name, values):
        return "date"
    sizes = np.abs(values)
    long = (sizes >= 1e15).mean() > 0.5 and sizes.max() < 2e19
    return "id" if (long or named) and (np.floor(values) == values).all() else "number"


def _kind_with_commas(name: str, words: pd.Series) -> str:
    """Whether cells such as 20,43 are numbers or pairs of ids."""
    if _ID_NAME.search(name) and words.str.fullmatch(r"\d{1,3}(?:,\d{3})*|\d+,0+").all():
        return "id"
    if not words.str.fullmatch(r"[1-9]\d*(?:,[1-9]\d*)?").all() or words.str.contains(",").all():
        return "number"
    if parsing.spells_number(words, ".").all():
        return "number"  # Reading them asks for the decimal mark.
    raise InputError(
        f"Column {name!r} has {words[words.str.contains(',')].iloc[0]!r}, which may be a decimal "
        "number or a list; give the column the kind 'number:,' or 'list'."
    )


def _kind_of_strings(name: str, column: pd.Series) -> str:
    codes, distinct = parsing.spellings(column)
    words = parsing.without_blanks(distinct)
    key = "id" if len(distinct) > MAX_CATEGORIES or _ID_NAME.search(name) else "category"
    if words.empty or words.str.fullmatch(r"0\d+").any():
        return key
    sample = words.iloc[:: len(words) // _SAMPLE + 1]
    if sample.str.fullmatch(r"\d{20,}").all():
        return "id"
    # Most columns have too few digits to be numbers or dates, and are spared those slow checks.
    figures = parsing.matches(sample, r"(?s).*(?:\pN|inf).*").mean() >= 0.9
    points, commas = (parsing.spells_number(sample, x).mean() if figures else 0 for x in ".,")
    for mark in "." * int(points == 1) + "," * int(commas == 1):
        if not np.isnan(values := parsing.as_floats(words, mark)).any():
            if words.str.contains(",", regex=False).any():
                return _kind_with_commas(name, words)
            return _kind_of_numbers(name, values)
    if figures and date_forms.are_dates(sample):
        return "date"
    parted = sample.str.fullmatch(r"[\w.-]+(?:[,;] ?[\w.-]+)*") & sample.str.contains("[,;]")
    spaced = sample.str.fullmatch(r"[a-z_]*\d+(?: [a-z_]*\d+)+")
    single = sample.str.fullmatch(r"[\w.-]+")
    piped = sample.str.contains("|", regex=False)
    if sample.str.fullmatch(r"(?s)\[.*\]").all() or piped.mean() > 0.3:
        return "list"
    if (parted | spaced).any() and (parted | spaced | single).all():
        return "list"
    if max(points, commas) >= 0.9 and not _ID_NAME.search(name):
        return "number"  # Reading it names the cell that is not one.
    wordy = sample.str.count(r"\s+").mean() >= 2 or sample.str.count(r"[^\x00-\x7f]").mean() >= 10
    varied = len(distinct) > min(MAX_CATEGORIES, (codes >= 0).sum() / 4)
    return "text" if wordy and varied else key


def infer_kind(name: str, column: pd.Series) -> str:
    if parsing.holds_lists(column):
        return "list"
    if types.is_datetime64_any_dtype(column):
        return "date"
    if isinstance(column.dtype, pd.CategoricalDtype) and parsing.is_typed_number(
        column.cat.categories
    ):
        return "id" if _ID_NAME.search(name) else "category"
    if parsing.is_typed_number(column) or types.is_timedelta64_dtype(column):
        return _kind_of_numbers(name, parsing.read_numbers(column).values)
    return _kind_of_strings(name, column)
