"""Trees of arrays on disk or in a bucket. This is the only module that imports Orbax.

It uses Orbax's `Checkpointer`, because `orbax.checkpoint.v1.save` waits for all hosts even when it
is told that one is active. The layout is the same: a tree in the subfolder `state`.
"""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath


def _checkpointer() -> Any:
    """Every host holds whole arrays, so none waits for the others to read or write."""
    host = ocp.multihost.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _state(folder: Path | epath.Path) -> Any:
    return (folder if "://" in str(folder) else Path(folder).absolute()) / "state"


def save_arrays(folder: Path | epath.Path, tree: dict[str, Any]) -> None:
    """Write nested dicts of non-empty arrays, with no record of the devices that held them."""
    with _checkpointer() as checkpointer:
        checkpointer.save(_state(folder), jax.tree.map(np.asarray, tree))
    if (mark := _state(folder) / "commit_success.txt").exists():
        mark.write_text("")  # It names the folder's path, which is no part of a shared model.


def load_arrays(folder: Path | epath.Path) -> dict[str, Any]:
    with _checkpointer() as checkpointer:
        return checkpointer.restore(_state(folder))
