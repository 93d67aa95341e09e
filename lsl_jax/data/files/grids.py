"""From rows of strings, which may have a title above the header, to Arrow-backed tables."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import islice

import pandas as pd
import pyarrow as pa

from lsl_jax.data.names import fold

TITLE_ROWS = 10
MOST_COLUMNS = 20_000
_CELLS_AT_ONCE, _ROWS_AT_ONCE = 1_000_000, 50_000

Rows = Callable[[], Iterator[list[str]]]
"""Reads a file from its start."""


def batch_size(columns: int) -> int:
    return min(_CELLS_AT_ONCE // max(columns, 1), _ROWS_AT_ONCE)


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")


def _is_filled(row: list[str]) -> bool:
    return bool(row and row[0].strip()) or any(map(str.strip, row))


def _header_and_body(rows: Rows) -> tuple[list[str], Iterator[list[str]]]:
    top = list(islice(filter(_is_filled, rows()), TITLE_ROWS))
    if not top:
        return [], iter([])
    used = [[i for i, cell in enumerate(row) if cell.strip()] for row in top]
    margin = [min(map(min, used))]
    start = next((i for i, cells in enumerate(used) if cells != margin), 0)
    if any(fold(cell) == "text" for row in top[:start] for cell in row):
        start = 0  # A header with one name, not a title.
    header, body = [cell.strip() for cell in top[start]], rows()
    deque(islice(filter(_is_filled, body), start + 1), maxlen=0)
    # In one column, `""` is how a writer tells an empty cell from a blank line.
    return header, (row for row in body if _is_filled(row) or (row == [""] and not header[1:]))


def _columns(body: Iterator[list[str]], width: int) -> Iterator[list[tuple[str, ...]]]:
    """Batches of rows, as `width` columns. A short row has empty cells at its end."""
    done = 0
    while batch := list(islice(body, batch_size(width))):
        for place, row in enumerate(batch):
            if len(row) == width:
                continue
            if any(map(str.strip, row[width:])):
                raise ValueError(
                    f"row {done + place + 1} has {len(row)} cells and the header has {width}; "
                    "put quotes around cells that hold the delimiter"
                )
            batch[place] = (row + [""] * width)[:width]
        done += len(batch)
        yield list(zip(*batch, strict=True))


def grid_batches(rows: Rows) -> Iterator[pd.DataFrame]:
    """Blank rows are passed over, and so are columns with neither a name nor a cell."""
    header, body = _header_and_body(rows)
    check_width(len(header))
    empty = {i for i, name in enumerate(header) if not name}
    for columns in _columns(_header_and_body(rows)[1], len(header)) if empty else ():
        if not (empty := {i for i in empty if not any(map(str.strip, columns[i]))}):
            break
    kept = [i for i in range(len(header)) if i not in empty]
    names = [header[i] or f"column {i + 1}" for i in kept]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"several columns are named {repeated[0]!r}; rename all but one")
    for columns in _columns(body, len(header)):
        yield pa.table([pa.array(columns[i], pa.large_string()) for i in kept], names).to_pandas()
