"""What kind each column of a raw table is, and the table read accordingly."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api import types

from lsl_jax.data.tables import parsing
from lsl_jax.data.tables.parsing import Cells
from lsl_jax.errors import InputError, check_choice

KINDS = ("number", "category", "id", "list", "date", "text", "ignore")
MAX_COLUMNS = 2000
MAX_CATEGORIES = 128
"""Strings with more distinct values than this are ids."""

_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid|sku)$|^id[\W_])|[a-z]I[dD]$")
_TIME_NAME = re.compile(r"(?i)date|time|(?:^|[\W_])(?:day|dt|ts|at)$")
_OWNER_NAME = re.compile(r"(?i)user|customer|member|viewer|session|query|request")
_ROW_NUMBER = re.compile(r"(?i)unnamed: \d+|index|")

Table = dict[str, Cells]


@dataclass(frozen=True)
class Column:
    """How to read one column.

    Attributes:
        style: A number's decimal mark, a date's layout, or " " for a list parted by spaces.
        shares: The id column whose vocabulary and embeddings this list or id column uses.
        remark: Why the column is ignored, for the user.
    """

    kind: str
    style: str | None = None
    shares: str | None = None
    remark: str = ""

    def __str__(self) -> str:
        detail = f"shares {self.shares}" if self.shares else self.remark
        return f"{self.kind} ({detail})" if detail else self.kind

    def read(self, column: pd.Series) -> Cells:
        if self.kind == "number":
            # Rounded at once, so that a float32 column and its CSV form agree.
            limit = np.finfo(np.float32).max
            values = parsing.read_numbers(column, self.style).values
            return Cells(values.clip(-limit, limit).astype(np.float32))
        if self.kind == "date":
            return parsing.read_dates(column, self.style)
        if self.kind == "list":
            return parsing.read_lists(column, spaces=self.style == " ")
        return parsing.read_keys(column, any_case=self.kind == "category")


def require_columns(names: Iterable[str], present: Iterable[str], role: str) -> None:
    """Refuse the first of `names` that is absent, with the nearest name that is not."""
    present = list(present)
    for name in names:
        if name not in present:
            close = difflib.get_close_matches(str(name), present, n=1)
            listed = ", ".join(present[:12]) + ", ..." * (len(present) > 12)
            fix = f"did you mean {close[0]!r}?" if close else f"there are: {listed}."
            raise InputError(f"There is no column {name!r} for {role}; {fix}")


def _given(name: str, spec: str) -> Column:
    """`kind`, or `kind:detail` as in `list:video_id`, `date:dmy` and `number:,`."""
    kind, _, detail = str(spec).partition(":")
    check_choice(f"The kind of {name!r}", kind, KINDS)
    if kind in ("id", "list"):
        return Column(kind, shares=detail or None)
    if detail and kind == "number":
        check_choice(f"The decimal mark of {name!r}", detail, (".", ","))
    elif detail and kind == "date" and "%" not in detail:
        check_choice(f"The layout of {name!r}", detail, ("dmy", "mdy", "s", "ms", "us", "ns"))
    elif detail and kind != "date":
        raise InputError(f"The kind {spec!r} of {name!r} takes no detail; write {kind!r}.")
    return Column(kind, style=detail or None)


def _kind_of_numbers(name: str, values: np.ndarray) -> str:
    values = values[np.isfinite(values)]
    if len(values) and _TIME_NAME.search(name):
        months, days = (
            np.isin(values // 100 % 100, range(1, 13)),
            np.isin(values % 100, range(1, 32)),
        )
        if ((values > 19e6) & (values < 21e6) & months & days).all():
            return "date"
        if any(
            ((values > 6e8 * unit) & (values < 4e9 * unit)).all() for unit in (1, 1e3, 1e6, 1e9)
        ):
            return "date"
    whole = (values % 1 == 0).all()
    long = 1e15 <= np.abs(values).max(initial=0) < 2e19
    return "id" if whole and (long or _ID_NAME.search(name)) else "number"


def _kind_with_commas(name: str, words: pd.Series) -> str:
    """Whether cells such as 20,43 are numbers or pairs of ids."""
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
    sample = words.iloc[:: len(words) // 2000 + 1]
    points, commas = (parsing.spells_number(sample, mark) for mark in ".,")
    if (points.all() or commas.all()) and any(parsing.spells_number(words, m).all() for m in ".,"):
        if words.str.contains(",").any():
            return _kind_with_commas(name, words)
        return _kind_of_numbers(name, parsing.read_numbers(column).values)
    dates = "|".join([parsing.ISO_DATE, parsing.LOCAL_DATE.strip("^$"), parsing.NAMED_DATE])
    if sample.str.fullmatch(dates).mean() >= 0.9:
        return "date"
    parted = sample.str.fullmatch(r"[\w.-]+(?:[,;] ?[\w.-]+)*") & sample.str.contains("[,;]")
    spaced = sample.str.fullmatch(r"[a-z_]*\d+(?: [a-z_]*\d+)+")
    single = sample.str.fullmatch(r"[\w.-]+")
    piped = sample.str.contains("|", regex=False)
    if sample.str.fullmatch(r"(?s)\[.*\]").all() or piped.mean() > 0.3:
        return "list"
    if (parted | spaced).any() and (parted | spaced | single).all():
        return "list"
    if max(points.mean(), commas.mean()) >= 0.9 and not _ID_NAME.search(name):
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


def _with_style(column: Column, values: pd.Series) -> Column:
    """Keep what the training cells show of their spelling, since one later row may not show it."""
    spelled = types.is_string_dtype(values.dtype) and not parsing.holds_lists(values)
    if column.style or not spelled or column.kind not in ("number", "date", "list"):
        return column
    words = parsing.without_blanks(parsing.spellings(values)[1])
    if column.kind == "date":
        return replace(column, style=parsing.day_order(words))
    if column.kind == "list":
        return replace(column, style=None if words.str.contains(r"[,;|\[]").any() else " ")
    marks = [mark for mark in ".," if parsing.spells_number(words, mark).all()]
    settled = len(marks) == 1 and words.str.contains(",").any()
    return replace(column, style=marks[0] if settled else None)


def _check_points(frame: pd.DataFrame, columns: dict[str, Column]) -> None:
    """Where other columns have decimal commas, 1.234 may mean a thousand and more."""
    if not any(column.style == "," for column in columns.values()):
        return
    for name, column in columns.items():
        if (
            column.kind == "number"
            and not column.style
            and not parsing.is_typed_number(frame[name])
        ):
            words = parsing.without_blanks(parsing.spellings(frame[name])[1])
            dotted = words[words.str.contains(".", regex=False)]
            if len(dotted) and parsing.spells_number(words, ",").all():
                raise InputError(
                    f"Column {name!r} has {dotted.iloc[0]!r} in a table with decimal commas; give "
                    "the column the kind 'number:,' or 'number:.' to name its decimal mark."
                )


def _useless(name: str, column: Column, read: Cells) -> str:
    """Why nothing could be learned from a column, if so."""
    values = read.values
    if (values == values[0]).all() or np.isnan(values).all():
        return "the same in every row"
    numbering = column.kind == "number" and _ROW_NUMBER.fullmatch(name)
    if (column.kind == "id" or numbering) and len(pd.unique(values)) == len(values):
        return "different in every row"
    return ""


def _history_of(items: Cells, table: Table, ids: list[str]) -> str | None:
    """The id column that a list's items most overlap with. A user's id comes last in line."""

    def overlap(name: str) -> tuple[bool, bool, float]:
        ours, theirs = items.levels, table[name].levels
        common = ours.isin(theirs).sum()
        share = common / (len(ours) + len(theirs) - common)
        return share >= 0.25, not _OWNER_NAME.search(name), share

    best = max(ids, key=overlap, default=None)
    return best if best and all(overlap(best)[:2]) else None


def infer_columns(
    frame: pd.DataFrame, kinds: Mapping[str, str], most: int = MAX_COLUMNS
) -> tuple[dict[str, Column], Table]:
    """Decide each column's kind, unless `kinds` gives it, and read those that are not ignored."""
    require_columns(kinds, frame.columns, "the kind that you gave")
    if (count := frame.shape[1] - list(kinds.values()).count("ignore")) > most:
        raise InputError(f"The table has {count} columns; ignore some, to leave {most}.")
    columns = {
        name: _given(name, kinds[name]) if name in kinds else Column(infer_kind(name, frame[name]))
        for name in frame
    }
    columns = {name: _with_style(column, frame[name]) for name, column in columns.items()}
    _check_points(frame, columns)
    table = read_columns(frame, columns)
    shared = {column.shares for column in columns.values()}
    for name in [name for name in table if name not in kinds and name not in shared]:
        if remark := _useless(name, columns[name], table[name]):
            columns[name] = Column("ignore", remark=remark)
            del table[name]
    ids = [name for name, column in columns.items() if column.kind == "id" and not column.shares]
    for name, column in columns.items():
        if column.shares and column.shares not in ids:
            raise InputError(
                f"{name!r} cannot share the embeddings of {column.shares!r}; name a column of the "
                "kind 'id' that has embeddings of its own."
            )
        if column.kind == "list" and table[name].levels.str.fullmatch(r"-?\d\.\d+").any():
            raise InputError(
                f"Column {name!r} holds lists of fractions, not of ids; spread it over number "
                "columns, or ignore it."
            )
        if column.kind == "list" and name not in kinds:
            columns[name] = replace(column, shares=_history_of(table[name], table, ids))
    return columns, table


def read_columns(frame: pd.DataFrame, columns: Mapping[str, Column]) -> Table:
    used = {name: column for name, column in columns.items() if column.kind != "ignore"}
    require_columns(used, frame.columns, "the model to read")
    return {name: column.read(frame[name]) for name, column in used.items()}


def time_column(name: str, values: pd.Series, column: Column) -> Cells:
    """A column to order the rows by, which may be ignored as an input."""
    if column.kind not in ("date", "number"):
        column = Column(infer_kind(name, values))
    if column.kind not in ("date", "number"):
        raise InputError(f"The time column {name!r} holds neither dates nor numbers; name another.")
    return (
        column.read(values) if column.kind == "date" else parsing.read_numbers(values, column.style)
    )


def take_rows(table: Table, rows: np.ndarray | slice) -> Table:
    return {name: column.take(rows) for name, column in table.items()}
