"""Headers and labels, matched whatever their case and their stray spaces."""

import unicodedata

import pandas as pd

from lsl_jax.errors import InputError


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
