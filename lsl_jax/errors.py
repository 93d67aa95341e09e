"""The errors that a user can act on. The command line prints each as one line."""

from collections.abc import Collection
from numbers import Integral


class InputError(ValueError):
    """The data, a setting or a model folder cannot be used. The message gives cause and fix."""


class TrainingError(RuntimeError):
    """A fit could not go on."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of: {', '.join(choices)}.")


def check_integer(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number of at least {least}.")


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200].rstrip(".")
