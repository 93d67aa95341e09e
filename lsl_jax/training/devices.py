"""The device mesh, and how batches and state are laid out on it."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lsl_jax.methods.base import AXIS, Batch


def make_mesh(devices: Sequence[jax.Device] | None = None) -> Mesh:
    """One data-parallel axis over `devices`, by default all local ones."""
    return Mesh(np.array(devices or jax.local_devices()), (AXIS,))


def replicate(tree: Any, mesh: Mesh) -> Any:
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def shard_rows(batch: Batch, mesh: Mesh, axis: int = 0) -> Batch:
    """Split `axis` over the devices, after adding zero rows at the end until it divides."""

    def pad(x: np.ndarray) -> np.ndarray:
        extra = -x.shape[axis] % mesh.size
        return np.pad(x, [(0, extra * (i == axis)) for i in range(x.ndim)]) if extra else x

    sharding = NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))
    return jax.device_put(jax.tree.map(pad, batch), sharding)


def _has_tensor_cores() -> bool:
    """Whether the devices are NVIDIA GPUs of the Ampere generation or later."""
    device = jax.local_devices()[0]
    return "cuda" in device.client.platform_version and float(device.compute_capability) >= 8


@cache
def fast_dtype() -> str:
    """The type for matrix products: bfloat16 where the hardware multiplies it natively."""
    if jax.default_backend() == "cpu":
        cpu = Path("/proc/cpuinfo")
        return "bfloat16" if cpu.exists() and "_bf16" in cpu.read_text() else "float32"
    return "bfloat16" if jax.default_backend() == "tpu" or _has_tensor_cores() else "float32"


def has_fused_attention(dtype: str) -> bool:
    """Whether cuDNN's attention kernel can run. Elsewhere XLA fuses what it can."""
    return dtype == "bfloat16" and _has_tensor_cores()
