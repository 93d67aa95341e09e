"""The values that each setting may have, in whichever estimator takes it."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from lsl_jax.errors import InputError, check_choice, check_integer, check_number, check_seed

_COUNTS = "accumulation batch_size ensemble experts max_pool shared_size steps".split()
_RATE = (lambda x: 0 <= x < 1, "of at least 0 and below 1")
_FRACTION = (lambda x: 0 < x <= 1, "above 0 and at most 1")
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "dropout": _RATE,
    "epochs": (lambda x: x > 0, "above 0"),
    "gate_dropout": _RATE,
    "learning_rate": _FRACTION,
    "reversal": (lambda x: x >= 0, "of at least 0"),
    "temperature": _FRACTION,
    "validation_fraction": (lambda x: 0 < x < 1, "above 0 and below 1"),
}


def _sizes(name: str, value: Any) -> tuple[int, ...]:
    sizes = (list(value) if np.iterable(value) else []) or [value]
    for size in sizes:
        check_integer(f"A size in {name}", size, 1)
    return tuple(map(int, sizes))


def given_values(settings: Mapping[str, Any], **choices: Collection[str]) -> dict[str, Any]:
    """The settings that are not None, checked, and with Python's own types for numbers."""
    check_seed(settings["seed"])
    given = {name: value for name, value in settings.items() if value is not None}
    for name, value in given.items():
        if name in choices:
            check_choice(name, value, choices[name])
        elif name in _RANGES:
            given[name] = check_number(name, value, *_RANGES[name])
        elif name in _COUNTS:
            check_integer(name, value, 1)
            given[name] = int(value)
        elif name in ("expert_sizes", "tower_sizes"):
            given[name] = _sizes(name, value)
        elif name in ("fine_tune", "trees", "verbatim_labels") and value not in (True, False):
            raise InputError(f"{name} is {value!r}; give True or False.")
        elif name in ("position", "device", "time", "group") and not isinstance(value, str):
            raise InputError(f"{name} is of type {type(value).__name__}; give a column's name.")
        elif name == "label_separator" and not (isinstance(value, str) and value):
            raise InputError(f"{name} is {value!r}; give a string such as '|'.")
    return given


def refuse_unused(settings: Mapping[str, Any], reasons: Mapping[str, Any]) -> None:
    """Refuse a setting that is given although there is a reason why it would do nothing."""
    for name, reason in reasons.items():
        if reason and settings.get(name) is not None:
            raise InputError(f"{name} does nothing {reason}; drop it.")
