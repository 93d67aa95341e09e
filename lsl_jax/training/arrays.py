"""Trees of arrays on disk. This is the only module that imports Orbax."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp


def save_arrays(folder: Path, tree: dict[str, Any]) -> None:
    """Write nested dicts of non-empty arrays, with no record of the devices that held them."""
    ocp.save(folder.absolute(), jax.tree.map(np.asarray, tree))


def load_arrays(folder: Path) -> dict[str, Any]:
    return ocp.load(folder.absolute())
