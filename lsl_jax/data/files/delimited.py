"""The rows of a delimited text file, whose delimiter is the one that splits them alike."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, TextIO

from lsl_jax.data.files.grids import TITLE_ROWS, Rows
from lsl_jax.data.names import fold

DELIMITERS = ",\t;|"
MOST_CHARACTERS = 10_000_000
"""In one cell."""
_ONE_COLUMN = "\x1f"
"""A delimiter that texts do not hold."""
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 2**18

OpenText = Callable[[], AbstractContextManager[TextIO]]


def _agreement(sample: str, delimiter: str) -> int:
    """How many rows a delimiter splits as it does the header; 0 if the file is not split by it."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
    rows = [row for row in islice(reader, _SAMPLE_ROWS) if row]
    title = next((i for i, row in enumerate(rows[:TITLE_ROWS]) if len(row) > 1), None)
    if title is None or any(fold(row[0]) == "text" for row in rows[:title]):
        return 0
    alike = sum(len(row) == len(rows[title]) for row in rows)
    if title:  # Or else the first row is the header of one column, whose texts have commas.
        return alike if alike >= max(0.9 * (len(rows) - title), 2) else 0
    return alike + 2


def delimited_rows(open_text: OpenText, delimiters: str) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS))
    with open_text() as file:
        sample = file.read(_SAMPLE_CHARACTERS)
    if "\0" in sample:
        raise ValueError("it holds NUL characters; remove them, or name its --encoding")
    if hint := sample.startswith("sep=") and sample[5:6] in "\r\n":  # Excel's.
        delimiters, sample = sample[4], sample[5:]
    agreement = {delimiter: _agreement(sample, delimiter) for delimiter in delimiters}
    delimiter = max(agreement, key=agreement.__getitem__)
    delimiter = delimiter if agreement[delimiter] else _ONE_COLUMN

    def rows(quoting: Any = csv.QUOTE_MINIMAL) -> Iterator[list[str]]:
        with open_text() as file:
            reader = csv.reader(
                islice(file, hint, None),
                delimiter=delimiter,
                strict=True,
                skipinitialspace=True,
                quoting=quoting,
            )
            try:
                yield from reader
            except csv.Error as error:
                if "limit" in str(error):
                    raise ValueError(
                        f"a cell at line {reader.line_num} is over the limit of "
                        f"{MOST_CHARACTERS:,} characters; shorten it, or close its quote"
                    ) from None
                raise ValueError(
                    f"a quote at or before line {reader.line_num} is not closed properly "
                    f'({error}); put the cell in quotes, and write "" for each quote inside it'
                ) from None

    if delimiter in ("\t", _ONE_COLUMN):  # These often quote nothing.
        try:
            deque(rows(), maxlen=0)
        except ValueError:
            return lambda: rows(csv.QUOTE_NONE)
    return rows
