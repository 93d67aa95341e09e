"""Run each cell of a results table once, and keep it in `results/<table>.jsonl`."""

import json
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

RESULTS = Path(__file__).parent / "results"


def data_folder(name: str) -> Path:
    """The folder of one data set, under `LSL_DATA`."""
    if "LSL_DATA" not in os.environ:
        sys.exit("Set LSL_DATA to the folder that holds the data sets; see docs/results.md.")
    return Path(os.environ["LSL_DATA"]) / name


def recorded(table: str) -> list[dict[str, Any]]:
    """The finished runs of a table."""
    path = RESULTS / f"{table}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def run_once(table: str, cell: dict[str, Any], measure: Callable[[], dict[str, Any]]) -> None:
    """Record `measure()` under `cell`, unless the table already holds that cell."""
    if any(cell.items() <= row.items() for row in recorded(table)):
        return
    row = cell | measure() | {"machine": f"{platform.machine()}, {os.cpu_count()} cores"}
    line = json.dumps(row)
    with (RESULTS / f"{table}.jsonl").open("a") as file:
        print(line, file=file)
    print(line, file=sys.stderr)


def percents(shares: list[float] | None) -> list[float] | None:
    return shares and [round(100 * share, 1) for share in shares]


def summary(
    table: str | list[dict[str, Any]], index: list[str], columns: str, value: str, digits: int = 1
) -> str:
    """A table, or some of its runs, as Markdown cells of `mean ± standard deviation (runs)`."""

    def spread(values: pd.Series) -> str:
        deviation = f" ± {values.std():.{digits}f}" if len(values) > 1 else ""
        return f"{values.mean():.{digits}f}{deviation} ({len(values)})"

    runs = pd.DataFrame(recorded(table) if isinstance(table, str) else table).dropna(subset=value)
    cells = runs.groupby([*index, columns], sort=False)[value].agg(spread).unstack(fill_value="")
    return cells.reset_index().to_markdown(index=False)
