"""A run's metrics as JSON Lines, and for TensorBoard."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lsl_jax.errors import InputError
from lsl_jax.training.hosts import is_first_host


class MetricsLog:
    """Nothing is written before the first record, so refused input leaves an old log as it was."""

    def __init__(
        self, path: str | os.PathLike[str] | None, tensorboard: str | os.PathLike[str] | None
    ) -> None:
        if tensorboard is not None and not find_spec("tensorboardX"):
            raise InputError("TensorBoard needs an extra; pip install 'lsl_jax[tensorboard]'.")
        self.records: list[dict[str, Any]] = []
        self._path, self._tensorboard = path, tensorboard
        self._written = 0
        self._events: Any = None

    def write(self) -> None:
        """Bring the file up to date."""
        if self._path is None or not is_first_host():
            return
        Path(self._path).parent.mkdir(parents=True, exist_ok=True)
        with open(self._path, "a" if self._written else "w") as file:
            file.writelines(json.dumps(row) + "\n" for row in self.records[self._written :])
        self._written = len(self.records)

    def add(self, stage: str, record: dict[str, float]) -> None:
        self.records.append({"stage": stage} | record)
        self.write()
        if self._tensorboard is not None and is_first_host():
            from tensorboardX import SummaryWriter

            self._events = self._events or SummaryWriter(os.fspath(self._tensorboard))
            for name in record.keys() - {"step"}:
                tag = f"{stage}/{name}".replace(" ", "_")
                self._events.add_scalar(tag, record[name], record["step"])

    def close(self) -> None:
        if self._events is not None:
            self._events.close()
            self._events = None
