"""The errors that a user can act on. The command line prints each as one line."""

import math
import signal
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data, a setting or a model folder cannot be used. The message gives cause and fix."""


class TrainingError(RuntimeError):
    """A fit could not go on."""


class Stopped(KeyboardInterrupt):
    """SIGTERM or Ctrl-C ended a run that keeps checkpoints."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}; run again to go on.")
        self.signal = number


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of: {', '.join(choices)}.")


def check_integer(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number of at least {least}.")


def check_seed(value: Any) -> None:
    check_integer("seed", value, 0)
    if value >= 2**31 - 1:
        raise InputError(f"seed is {value}; give one below 2**31 - 1.")


def check_number(name: str, value: Any, allowed: Callable[[float], bool], which: str) -> float:
    real = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not real or not allowed(float(value)):
        raise InputError(f"{name} is {value!r}; give a number {which}.")
    return float(value)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200].rstrip(".")
