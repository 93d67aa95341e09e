"""The model folder: `model.json`, Orbax `arrays/`, and `tokenizer.json` if it reads text."""

import json
import os
import platform
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lsl_jax import __version__
from lsl_jax.errors import InputError, first_line
from lsl_jax.saving.migrations import Saved as Saved
from lsl_jax.saving.migrations import migrated
from lsl_jax.training.hosts import is_first_host

FORMAT = 2
MANIFEST, ARRAYS, TOKENIZER = "model.json", "arrays", "tokenizer.json"
STAGING = ".saving-"
"""Starts the name of what is being written. A folder that holds such a name is ours."""
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scikit-learn")


def _manifest(folder: Path) -> dict[str, Any]:
    manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
    if not isinstance(manifest, dict) or manifest.get("library") != "lsl_jax":
        raise ValueError(f"{MANIFEST} was not written by lsl_jax")
    return manifest


def check_destination(folder: str | os.PathLike[str]) -> None:
    """Refuse a place where saving would fail, or would replace anything but a model."""
    path = Path(folder).resolve()
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file; choose a folder for the model.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not writable; choose another folder for the model.")
    if nearest == path and any(path.iterdir()) and not any(path.glob(f"{STAGING}*")):
        try:
            _manifest(path)
        except (OSError, ValueError):
            raise InputError(
                f"{folder} holds files but no lsl_jax model; choose a new or empty folder."
            ) from None


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Check a folder before a long fit, and mark it so that a killed fit can go on in it."""
    if not is_first_host():
        yield
        return
    check_destination(folder)
    is_new, mark = not folder.exists(), folder / f"{STAGING}unfinished"
    folder.mkdir(parents=True, exist_ok=True)
    mark.touch()
    try:
        yield
    finally:
        if (folder / MANIFEST).exists() or list(folder.iterdir()) == [mark]:
            mark.unlink(missing_ok=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _plain(value: Any) -> Any:
    """A setting such as a path, a Series, an array or a NumPy number, as a JSON value."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "items"):
        return dict(value.items())
    return value.tolist() if hasattr(value, "tolist") else list(value)


def as_json(value: Any) -> Any:
    """As it would come back from a JSON file."""
    return json.loads(json.dumps(value, default=_plain))


def _checksum(saved: Saved) -> int:
    total = zlib.crc32(json.dumps([saved.config, saved.tokenizer]).encode())
    for array in jax.tree.leaves(saved.arrays):
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


def _swap(new: Path, folder: Path, old: Path) -> None:
    """Move the model in `folder` to `old`, and the one in `new` to `folder`, or else nothing."""
    moves = [
        (source / name, target / name)
        for source, target in ((folder, old), (new, folder))
        for name in (ARRAYS, TOKENIZER, MANIFEST)
        if (source / name).exists()
    ]
    with ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()


def write_folder(folder: str | os.PathLike[str], kind: str, saved: Saved) -> None:
    """Save a model. One that is already there stays whole until the new one is on disk.

    Other files that the user keeps beside a model are left alone.
    """
    from lsl_jax.training.arrays import save_arrays

    check_destination(folder)
    path = Path(folder).resolve()
    saved = saved._replace(config=as_json(saved.config))
    path.mkdir(parents=True, exist_ok=True)
    manifest = {
        "library": "lsl_jax",
        "version": __version__,
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        "format": FORMAT,
        "kind": kind,
        "checksum": _checksum(saved),
        "config": saved.config,
    }
    with (
        tempfile.TemporaryDirectory(prefix=STAGING, dir=path) as new,
        tempfile.TemporaryDirectory(prefix=STAGING, dir=path) as old,
    ):
        try:
            save_arrays(Path(new, ARRAYS), saved.arrays)
        except ValueError as error:  # As Orbax reports a full disk.
            raise OSError(f"Cannot write the model in {folder}: {first_line(error)}.") from error
        if saved.tokenizer is not None:
            Path(new, TOKENIZER).write_bytes(saved.tokenizer.encode())
        Path(new, MANIFEST).write_text(json.dumps(manifest, indent=1))
        _swap(Path(new), path, Path(old))
    for stale in filter(Path.is_dir, path.glob(f"{STAGING}{'?' * 8}")):  # Of a killed save.
        if {file.name for file in stale.iterdir()} <= {ARRAYS, TOKENIZER, MANIFEST}:
            shutil.rmtree(stale)


def read_folder(folder: str | os.PathLike[str]) -> tuple[str, Saved]:
    """The kind of estimator in a folder, and its contents. No code in the folder is run."""
    path = Path(folder)
    if not (path / MANIFEST).is_file():
        unfinished = any(path.glob(f"{STAGING}*"))
        fix = (
            "run its training again to finish it"
            if unfinished
            else "give the folder that training wrote"
        )
        raise InputError(f"{folder} has no {MANIFEST}; {fix}.")
    from lsl_jax.training.arrays import load_arrays

    try:
        manifest = _manifest(path)
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{folder} is in model format {manifest['format']}, and this version reads up to "
                f"format {FORMAT}; upgrade lsl_jax."
            )
        tokenizer = (
            (path / TOKENIZER).read_bytes().decode() if (path / TOKENIZER).exists() else None
        )
        saved = Saved(manifest["config"], load_arrays(path / ARRAYS), tokenizer)
        if _checksum(saved) != manifest["checksum"]:
            raise ValueError("a file is missing or has changed since it was saved")
        return manifest["kind"], migrated(manifest["kind"], saved, manifest["format"])
    except InputError:
        raise
    except Exception as error:  # Orbax has no error type of its own.
        raise InputError(
            f"The model in {folder} is damaged ({first_line(error)}); copy or train it again."
        ) from error
