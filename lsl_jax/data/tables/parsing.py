"""A column's cells as numbers, dates, keys or lists, the same whether typed or spelled as text.

Each function works on the distinct values, so no Python object is made per row.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from lsl_jax.errors import InputError

MAX_ITEMS = 64
"""A list is read from its end, up to this many items."""

NO_VALUE = ["", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "none", "?", "-"]
"""Spellings of a missing number or date. Among categories only an empty cell is missing."""

_DRESSINGS = {
    "\u2212": "-",
    r"^\((.*\d.*)\)$|^(.*\d)-$": r"-\1\2",  # An accountant's negatives.
    r"^([+-]?)[$€£¥]\s*|\s*[$€£¥%]$": r"\1",
}
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:[ ']\d{3})+(?:[.,]\d+)?"
_NUMBER = {
    ".": r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?|\.\d+|inf|infinity)(?:e[+-]?\d+)?",
    ",": r"[+-]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?(?:e[+-]?\d+)?",
}
ISO_DATE = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:[ t]\d{1,2}:\d\d.*)?"
LOCAL_DATE = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)((?:[ t]\d{1,2}:\d\d.*)?)$"
NAMED_DATE = r"(?:\d{1,2}[ -][a-z]{3,9}[ -]|[a-z]{3,9} \d{1,2}, )\d{4}(?: \d{1,2}:\d\d.*)?"
DIGIT_WORDS = r"\S*\d\S*(?:\s+\S*\d\S*)*"
_TRUTHS = pa.array(["true", "false"], pa.large_string())
_EPOCH_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Cells(NamedTuple):
    """A parsed column: floats with NaN where missing, or positions in `levels` with -1."""

    values: np.ndarray
    levels: pd.Index = pd.Index([], dtype="str")

    def take(self, rows: Any) -> "Cells":
        return Cells(self.values[rows], self.levels)

    def positions(self, known: pd.Index) -> np.ndarray:
        """Each key's place in `known`, or -1."""
        return np.append(known.get_indexer(self.levels), -1).astype(np.int32)[self.values]


def holds_lists(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return hasattr(column.dtype.pyarrow_dtype, "value_field")
    return column.dtype == object and any(map(types.is_list_like, column.dropna().iloc[:1000]))


def is_typed_number(column: pd.Series) -> bool:
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def spellings(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's position among the distinct cells (-1 if null), and those as trimmed strings."""
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, pa.ArrowException):
        raise InputError(
            f"Column {column.name!r} holds lists or records where single values are needed; "
            "flatten it, or ignore it."
        ) from None
    return codes, pd.Series(distinct).astype("str").str.strip()


def without_blanks(words: pd.Series) -> pd.Series:
    """In lower case, less the spellings of a missing value."""
    words = words.str.lower()
    return words[~words.isin(NO_VALUE)]


def _refuse(column: pd.Series, codes: np.ndarray, position: int, complaint: str) -> InputError:
    row = int(np.argmax(codes == position))
    return InputError(
        f"Column {column.name!r} has {str(column.iloc[row])[:40]!r} in row {row + 1}, {complaint}."
    )


def _spread(values: pd.Series, codes: np.ndarray, count: int) -> Cells:
    return Cells(values.reindex(range(count + 1)).to_numpy(np.float64, na_value=np.nan)[codes])


def _undressed(words: pd.Series) -> pd.Series:
    """Without currency and percent signs or spaces between thousands, and with a plain minus."""
    if not words.str.contains(r"[^\w.,+-]|-$|[^\x00-\x7f]").any():
        return words
    words = words.str.normalize("NFKC")
    for pattern, plain in _DRESSINGS.items():
        words = words.str.replace(pattern, plain, regex=True)
    return words.mask(words.str.fullmatch(_GROUPED), words.str.replace("[ ']", "", regex=True))


def spells_number(words: pd.Series, mark: str) -> pd.Series:
    """Which of the lower-case `words` are numbers when `mark` is the decimal mark."""
    return _undressed(words).str.fullmatch(_NUMBER[mark])


def read_numbers(column: pd.Series, mark: str | None = None) -> Cells:
    """Floats. Without a decimal `mark`, the cells must settle it; 1.234 alone has a point."""
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if types.is_numeric_dtype(column):
        return Cells(column.to_numpy(np.float64, na_value=np.nan))
    codes, distinct = spellings(column)
    words = without_blanks(distinct).replace({"true": "1", "false": "0"})
    fits = {candidate: spells_number(words, candidate) for candidate in _NUMBER}
    commas = words.str.contains(",", regex=False)
    if mark is None and commas.any() and all(fit.all() for fit in fits.values()):
        complaint = (
            "where the comma may mark decimals or thousands; give the column the kind "
            "'number:,' or 'number:.' to name its decimal mark"
        )
        raise _refuse(column, codes, commas.idxmax(), complaint)
    chosen = max([mark or ".", *_NUMBER], key=lambda candidate: fits[candidate].sum())
    if not fits[chosen].all():
        complaint = "which is not a number; correct or empty the cell, or make it a category column"
        raise _refuse(column, codes, fits[chosen].idxmin(), complaint)
    digits = _undressed(words).str.replace(",."[chosen == ","], "")
    return _spread(digits.str.replace(",", ".").astype(np.float64), codes, len(distinct))


def day_order(words: pd.Series) -> str | None:
    """'dmy' or 'mdy', if dates such as 13/02/2024 show which it is."""
    parts = words.str.extract(LOCAL_DATE).dropna()
    first, second = parts[0].astype(int), parts[1].astype(int)
    if (first > 12).any():
        return "dmy"
    return "mdy" if (second > 12).any() else None


def _from_epoch(numbers: np.ndarray, unit: str | None) -> np.ndarray:
    """Unix time. Its unit shows in its size for any date after 1973."""
    if unit in _EPOCH_UNITS:
        return numbers / _EPOCH_UNITS[unit]
    return numbers / 1e3 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers))


def read_dates(column: pd.Series, style: str | None = None) -> Cells:
    """Seconds since 1970 in UTC. `style` is 'dmy', 'mdy', a unit of Unix time or a `%` format."""
    epoch = pd.Timestamp(0, tz="UTC").as_unit("s")
    if types.is_datetime64_any_dtype(column):
        seconds = (pd.to_datetime(column, utc=True) - epoch).dt.total_seconds()
        return Cells(seconds.to_numpy(np.float64, na_value=np.nan))
    if is_typed_number(column) and not (column.dropna() < 1e8).any():
        return Cells(_from_epoch(read_numbers(column).values, style))
    codes, distinct = spellings(column)
    words, layout = without_blanks(distinct), "mixed"
    if words.str.fullmatch(r"(?:19|20)\d{6}(?:\.0)?").all() and style not in _EPOCH_UNITS:
        words, layout = words.str[:8], "%Y%m%d"
    elif style and "%" in style and not words.str.fullmatch(r"\d{4}-\d\d-\d\d.*").all():
        layout = style
    elif words.str.fullmatch(r"-?\d+(?:\.\d+)?(?:e\+?\d+)?").all():
        return Cells(_from_epoch(read_numbers(column).values, style))
    elif (local := words.str.fullmatch(LOCAL_DATE)).any():
        order = style if style in ("dmy", "mdy") else day_order(words)
        if order is None:
            complaint = (
                "which may be day first or month first; give the column the kind 'date:dmy' "
                "or 'date:mdy'"
            )
            raise _refuse(column, codes, local.idxmax(), complaint)
        iso = r"\3-\2-\1\4" if order == "dmy" else r"\3-\1-\2\4"
        words = words.str.replace(LOCAL_DATE, iso, regex=True)
        words = words.str.replace(r"^([0-6]\d-)", r"20\1", regex=True)
        words = words.str.replace(r"^([7-9]\d-)", r"19\1", regex=True)
    words = words.str.upper()
    first = "ISO8601" if layout == "mixed" else layout
    dates = pd.to_datetime(words, format=first, utc=True, errors="coerce")
    if layout == "mixed" and dates.isna().any():
        # The lenient parser would swap an impossible month with the day, so it gets no such cell.
        loose = dates.isna() & ~words.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)")
        rest = pd.to_datetime(words[loose], format="mixed", utc=True, errors="coerce")
        dates = dates.dt.as_unit("us").fillna(rest.dt.as_unit("us"))
    if dates.isna().any():
        complaint = (
            "which is not a date; correct or empty the cell, or give a kind like 'date:%d%b%Y'"
        )
        raise _refuse(column, codes, dates.isna().idxmax(), complaint)
    return _spread((dates - epoch).dt.total_seconds(), codes, len(distinct))


def as_keys(words: pd.Series) -> pd.Series:
    """One spelling for what a file and a DataFrame spell differently: 7.0 is 7, TRUE is true."""
    keys = pa.array(words, pa.large_string())
    lower = pc.utf8_lower(keys)
    keys = pc.if_else(pc.is_in(lower, _TRUTHS), lower, keys)
    keys = pc.replace_substring_regex(keys, r"^(-?\d+)[.,]0$", r"\1")
    return pd.Series(pc.if_else(pc.equal(keys, ""), None, keys), words.index, "str")


def read_keys(column: pd.Series, any_case: bool = False) -> Cells:
    """Categories, ids or texts. 007 and 7 differ, and no id passes through a float."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        codes, numbers = pd.factorize(column.to_numpy())
        return Cells(codes.astype(np.int32), pd.Index(pa.array(numbers).cast("string"), "str"))
    codes, distinct = spellings(column)
    if any_case:
        distinct = distinct.str.normalize("NFKC").str.lower()
    merged, levels = pd.factorize(as_keys(distinct))
    return Cells(np.append(merged, -1).astype(np.int32)[codes], levels)


def _split_items(words: pd.Series, spaces: bool) -> pa.Array:
    """`[1, 2]`, `['a' 'b']`, `a|b`, `a;b` or `1,2`; spaces part numbers, or all if `spaces`."""
    bare = words.str.replace(r"^\[\s*|\s*\]$", "", regex=True)
    quoted = bare.str.match("['\"]")
    spaced = bare.str.fullmatch(DIGIT_WORDS) | spaces
    parted = bare.str.replace("[,;|]", "\x1f", regex=True)
    parted = parted.mask(spaced, parted[spaced].str.replace(r"\s+", "\x1f", regex=True))
    between = r"""^['"]|['"][\s,]*['"]|['"]$"""
    parted = parted.mask(quoted, bare[quoted].str.replace(between, "\x1f", regex=True))
    return pc.split_pattern(pa.array([*parted, ""], pa.large_string()), "\x1f")


def read_lists(column: pd.Series, spaces: bool = False) -> Cells:
    """The last `MAX_ITEMS` keys of each list, newest first, as `[rows, width]` padded with -1."""
    rows: Any = slice(None)
    if holds_lists(column):
        try:
            lists = pa.table({"x": pa.array(column, from_pandas=True)})["x"].combine_chunks()
        except (pa.ArrowException, OverflowError, TypeError):
            cells = (x if types.is_list_like(x) else [] if pd.isna(x) else [x] for x in column)
            lists = pa.array([[str(item) for item in cell] for cell in cells])
        if not hasattr(lists.type, "value_field"):
            raise InputError(f"Column {column.name!r} holds records; flatten it, or ignore it.")
    else:
        rows, distinct = spellings(column)
        lists = _split_items(distinct, spaces)
    flat = pc.list_flatten(lists).to_pandas(integer_object_nulls=True).rename(column.name)
    items = read_keys(flat)
    present = items.values >= 0
    owners = pc.list_parent_indices(lists).to_numpy()[present]
    ends = np.cumsum(np.bincount(owners, minlength=len(lists)))
    ages = ends[owners] - 1 - np.arange(len(owners))
    recent = ages < MAX_ITEMS
    table = np.full((len(lists), min(ages.max(initial=0) + 1, MAX_ITEMS)), -1, np.int32)
    table[owners[recent], ages[recent]] = items.values[present][recent]
    return Cells(table[rows], items.levels)
