"""TensorFlow Datasets, named as `tfds:NAME:SPLIT`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from lsl_jax.data.files.grids import batch_size
from lsl_jax.errors import InputError, first_line

PREFIX = "tfds:"


def _source(name: str, split: str) -> Any:
    """A prepared data set needs no TensorFlow. Any other is downloaded and prepared first."""
    import tensorflow_datasets as tfds

    try:
        return tfds.data_source(name, split=split)
    except ImportError as error:
        fix = "preparing it needs an extra: pip install 'lsl_jax[tensorflow]'"
        raise InputError(f"Cannot read {PREFIX}{name} ({first_line(error)}); {fix}.") from error
    except Exception as error:  # TFDS raises errors of many types.
        raise InputError(
            f"Cannot read {PREFIX}{name}:{split} ({first_line(error)}); check the name and the "
            "split, and that TFDS_DATA_DIR holds it in the array_record format."
        ) from error


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | list):
        return [_plain(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _readers(features: Any, path: tuple[str, ...] = ()) -> dict[str, Callable[[Any], Any]]:
    """A function of an example for each column. Nested features are named `outer/inner`."""
    import tensorflow_datasets as tfds

    if isinstance(features, tfds.features.FeaturesDict):
        nested = (_readers(feature, (*path, name)) for name, feature in features.items())
        return {name: read for readers in nested for name, read in readers.items()}
    names = features.names if isinstance(features, tfds.features.ClassLabel) else None

    def read(value: Any) -> Any:
        for name in path:
            value = value[name]
        if names:  # The label of an unlabeled example is -1.
            return names[value] if value >= 0 else ""
        return _plain(value)

    return {"/".join(path): read}


def dataset_batches(spec: str) -> Iterator[pd.DataFrame]:
    name, _, split = spec.removeprefix(PREFIX).partition(":")
    if split[:1].isdigit():
        version, _, split = split.partition(":")
        name = f"{name}:{version}"
    if not (name and split):
        raise InputError(f"{spec} names no split; write it as in {PREFIX}imdb_reviews:train.")
    source = _source(name, split)
    readers = _readers(source.dataset_info.features)
    size = batch_size(len(readers))
    for start in range(0, len(source), size):
        examples = source.__getitems__(range(start, min(start + size, len(source))))
        yield pd.DataFrame({name: list(map(read, examples)) for name, read in readers.items()})
