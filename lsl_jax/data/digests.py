"""A hash of a fit's data, by which a checkpoint and a model folder know it."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

_ROWS_AT_ONCE = 100_000


def _chunks(value: Any) -> Iterator[Any]:
    if isinstance(value, pd.Series | pd.Index):
        for start in range(0, len(value), _ROWS_AT_ONCE):
            part = pd.Series(value.array[start : start + _ROWS_AT_ONCE])
            yield from _chunks(pd.util.hash_pandas_object(part, False, categorize=False).to_numpy())
    elif sparse.issparse(value):
        yield from _chunks([value.shape, value.data, value.indices, value.indptr])
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).ravel().view(np.uint8)
    elif isinstance(value, dict | list | tuple):
        yield f"[{len(value)}]".encode()
        for item in value.items() if isinstance(value, dict) else value:
            yield from _chunks(item)
    else:
        yield ascii(value).encode()


def digest(*values: Any) -> str:
    """The SHA-256 of arrays, Series, sparse rows and plain values, in dicts and lists."""
    total = hashlib.sha256()
    for chunk in _chunks(values):
        total.update(chunk)
    return total.hexdigest()
