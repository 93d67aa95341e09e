"""A folder that holds the latest checkpoint of a run, locally or in a `gs://` bucket.

A checkpoint is an Orbax folder of arrays and a JSON file with all the rest. The file is written
last and removed first, so a checkpoint that has one is whole.
"""

import json
import os
import re
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
from etils import epath

from lsl_jax.errors import InputError, TrainingError, first_line
from lsl_jax.training.hosts import from_first_host, is_first_host

FORMAT = 1
_NAME = re.compile(r"lsl-jax-(\d+)(.*)")
_ARRAY = "$array"


def _without_arrays(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON, with each array moved to `arrays`."""
    if isinstance(value, np.ndarray | np.generic):
        arrays[name := str(len(arrays))] = np.asarray(value)
        return {_ARRAY: name}
    if isinstance(value, dict):
        return {key: _without_arrays(item, arrays) for key, item in value.items()}
    return [_without_arrays(x, arrays) for x in value] if isinstance(value, list | tuple) else value


class Checkpoints:
    """Only the first host touches the folder, so the hosts need not share a disk."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = epath.Path(os.path.expanduser(folder))
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def _files(self) -> list[tuple[int, str, epath.Path]]:
        """The number, the ending and the path of each file or folder that is ours."""
        paths = list(self.folder.iterdir()) if is_first_host() and self.folder.exists() else []
        return [(int(m[1]), m[2], path) for path in paths if (m := _NAME.fullmatch(path.name))]

    def _latest(self) -> int:
        return max((number for number, ending, _ in self._files() if ending == ".json"), default=0)

    def _read(self) -> dict[str, Any]:
        if not (number := self._latest()):
            return {}
        from lsl_jax.training.arrays import load_arrays

        try:
            text = (self.folder / f"lsl-jax-{number}.json").read_text()
            if json.loads(text)["format"] > FORMAT:
                return {"fault": "is in a newer format; upgrade lsl_jax"}
            return {"text": text, "arrays": load_arrays(self.folder / f"lsl-jax-{number}")}
        except Exception as error:  # Orbax has no error type of its own.
            return {"fault": f"is damaged ({first_line(error)}); start over with --restart"}

    def load(self) -> dict[str, Any] | None:
        """What was last saved, on every host. Tuples come back as lists."""
        found = from_first_host(self._read())
        if "fault" in found:
            raise InputError(f"The checkpoint in {self.folder} {found['fault']}.")
        if not found:
            return None

        def with_array(item: dict[str, Any]) -> Any:
            return np.array(found["arrays"][item[_ARRAY]]) if _ARRAY in item else item

        return json.loads(found["text"], object_hook=with_array)

    @property
    def exists(self) -> bool:
        return self._latest() > 0

    @property
    def busy(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def save(self, contents: dict[str, Any]) -> None:
        """Start to write JSON values and NumPy arrays, which must not change meanwhile."""
        self.wait()
        arrays = {"format": np.array([FORMAT])}
        text = json.dumps({"format": FORMAT} | _without_arrays(contents, arrays))
        self._writing = self._writer.submit(self._write, text, arrays)

    def _write(self, text: str, arrays: dict[str, np.ndarray]) -> None:
        from lsl_jax.training.arrays import save_arrays

        self.folder.mkdir(parents=True, exist_ok=True)
        self._remove_all_but(latest := self._latest())
        name = f"lsl-jax-{latest + 1}"
        try:
            save_arrays(self.folder / name, arrays)
            (self.folder / f"{name}.part").write_text(text)
            (self.folder / f"{name}.part").rename(self.folder / f"{name}.json")
        finally:
            self._remove_all_but(self._latest())

    def wait(self) -> None:
        """Until the last `save` is on disk. If it failed, the one before it is still whole."""
        writing, self._writing = self._writing, None
        if writing and (error := writing.exception()):
            raise TrainingError(
                f"Cannot write a checkpoint in {self.folder} ({first_line(error)}); make room or "
                "get access there, and run again to go on from the last one."
            ) from error

    def _remove_all_but(self, kept: int) -> None:
        for number, ending, path in sorted(self._files(), key=lambda file: file[1] != ".json"):
            if number != kept or ending not in ("", ".json"):
                path.rmtree(missing_ok=True) if path.is_dir() else path.unlink(missing_ok=True)

    def clear(self) -> None:
        """Remove our files, and no others."""
        with suppress(TrainingError):
            self.wait()
        self._remove_all_but(0)
