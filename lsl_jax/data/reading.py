"""The one reader of users' files. Cells of a text format come back as strings, as typed."""

import csv
import gzip
import io
import json
import os
import sys
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from lsl_jax.errors import InputError, first_line

_DELIMITERS = ",\t;|"
_ONE_COLUMN = "\x1f"
"""A delimiter that texts do not hold."""
_SAMPLE_ROWS, _TITLE_ROWS = 200, 10


def fold(name: object) -> str:
    """A header or a label without its case, its stray spaces and its Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def find_column(table: pd.DataFrame, name: str, option: str) -> str:
    """The column called `name`, in any case. `option` is how the user can choose another."""
    found = [c for c in table.columns if c == name] or [
        c for c in table.columns if fold(c) == fold(name)
    ]
    if len(found) == 1:
        return found[0]
    where = table.attrs.get("source", "The table")
    if found:
        raise InputError(f"{where} has {len(found)} columns named {name!r}; rename all but one.")
    names = ", ".join(repr(str(c)[:40]) for c in table.columns[:20])
    raise InputError(f"{where} has no column {name!r}, only {names}; choose one with {option}.")


def read_table(path: str | os.PathLike[str], encoding: str | None = None) -> pd.DataFrame:
    """Read CSV, TSV, JSON Lines, one text per line (.txt), Parquet or xlsx; `-` is standard input.

    Text formats may be gzipped. They are UTF-8 unless `encoding` is given. An empty cell is `""`,
    and `NA` or `007` stay what they are. Parquet keeps its types.
    """
    name = "Standard input" if str(path) == "-" else str(path)
    zipped = name.lower().endswith(".gz")
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
        table = _parse(gzip.decompress(content) if zipped else content, suffix, encoding)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist; check the path.") from None
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding or 'UTF-8'} text; name its encoding with --encoding, "
            "such as utf-16, cp1252 or cp949."
        ) from None
    except (OSError, ValueError, LookupError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {name}: {first_line(error)}.") from error
    if table.empty:
        raise InputError(f"{name} has no rows; give a file with a header and at least one row.")
    table.attrs["source"] = name
    return table


def _parse(content: bytes, suffix: str, encoding: str | None) -> pd.DataFrame:
    if not content:
        return pd.DataFrame()
    if suffix in (".parquet", ".pq"):
        table = pd.read_parquet(io.BytesIO(content))
        return table.reset_index(drop=table.index.names == [None])
    if suffix == ".xlsx":
        cells = pd.read_excel(io.BytesIO(content), header=None, dtype=str, na_filter=False)
        return _from_rows(cells.to_numpy().tolist())
    text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
    if "\0" in text:
        raise ValueError("it holds NUL characters; remove them, or try --encoding utf-16")
    lines = io.StringIO(text, newline=None)
    if suffix in (".jsonl", ".ndjson"):
        return _from_json(lines)
    if suffix == ".txt":
        first, *rest = [line.rstrip("\n") for line in lines if line.strip()] or [""]
        if "text" not in map(fold, first.replace('"', "").split("\t")):
            return pd.DataFrame({"text": [first, *rest] if first else []}, dtype=str)
        suffix = ".tsv"  # A spreadsheet's "text" export, with a header.
    return _from_delimited(text, "\t" if suffix == ".tsv" else _DELIMITERS)


def _from_json(lines: Iterable[str]) -> pd.DataFrame:
    records = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            cells = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
            records.append({k: str(v) if isinstance(v, bool) else v for k, v in cells.items()})
        except (ValueError, AttributeError):
            raise ValueError(f"line {number} is not a JSON object; write one per line") from None
    return pd.DataFrame(records).fillna("")


def _agreement(sample: str, delimiter: str) -> int:
    """How many rows a delimiter splits as it does the header; 0 if the file is not split by it."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
    rows = [row for row in islice(reader, _SAMPLE_ROWS) if row]
    title = next((i for i, row in enumerate(rows[:_TITLE_ROWS]) if len(row) > 1), None)
    if title is None or any(fold(row[0]) == "text" for row in rows[:title]):
        return 0
    alike = sum(len(row) == len(rows[title]) for row in rows)
    if title:  # Or else the first row is the header of one column, whose texts have commas.
        return alike if alike >= max(0.9 * (len(rows) - title), 2) else 0
    return alike + 2


def _from_delimited(text: str, delimiters: str) -> pd.DataFrame:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if text.startswith("sep=") and text[5:6] in "\r\n":  # Excel's hint.
        delimiters, text = text[4], text[5:]
    agreement = {delimiter: _agreement(text[: 2**18], delimiter) for delimiter in delimiters}
    delimiter = (
        max(agreement, key=agreement.__getitem__) if any(agreement.values()) else _ONE_COLUMN
    )

    def rows(quoting: Any) -> list[list[str]]:
        stream = io.StringIO(text, newline="")
        reader = csv.reader(
            stream, delimiter=delimiter, strict=True, skipinitialspace=True, quoting=quoting
        )
        try:
            return list(reader)
        except csv.Error as error:
            if (
                delimiter in ("\t", _ONE_COLUMN) and quoting != csv.QUOTE_NONE
            ):  # These often quote nothing.
                return rows(csv.QUOTE_NONE)
            raise ValueError(
                f"a quote at or before line {reader.line_num} is not closed properly ({error}); "
                'put the cell in quotes, and write "" for each quote inside it'
            ) from None

    return _from_rows(rows(csv.QUOTE_MINIMAL))


def _from_rows(rows: list[list[str]]) -> pd.DataFrame:
    """A table from a grid that may have a title above its header, and blank rows and columns."""
    rows = [row for row in rows if any(map(str.strip, row))]
    if not rows:
        return pd.DataFrame()
    filled = [[i for i, cell in enumerate(row) if cell.strip()] for row in rows[:_TITLE_ROWS]]
    margin = [min(map(min, filled))]
    start = next((i for i, cells in enumerate(filled) if cells != margin), 0)
    if any(fold(cell) == "text" for row in rows[:start] for cell in row):
        start = 0  # A header with one name, not a title.
    header, body = [cell.strip() for cell in rows[start]], rows[start + 1 :]
    for number, row in enumerate(body, 1):
        if len(row) > len(header) and any(map(str.strip, row[len(header) :])):
            raise ValueError(
                f"row {number} has {len(row)} cells and the header has {len(header)}; "
                "put quotes around cells that hold the delimiter"
            )
    table = pd.DataFrame(body, dtype=str).reindex(columns=range(len(header))).fillna("").astype(str)
    kept = [i for i, name in enumerate(header) if name or table[i].str.strip().ne("").any()]
    names = [header[i] or f"column {i + 1}" for i in kept]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"several columns are named {repeated[0]!r}; rename all but one")
    return table[kept].set_axis(names, axis=1)
