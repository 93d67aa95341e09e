"""How sentence-transformers names the settings and the weights of a `Pooling`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lsl_jax.errors import InputError
from lsl_jax.models.encoders.architectures import read_tensor
from lsl_jax.models.encoders.pooling import ACTIVATIONS, MODES, Pooling, Projection

_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
"""The older way to name the modes, which are then joined in this order."""
_WEIGHTS = {"kernel": "linear.weight", "bias": "linear.bias", "shortcut": "residual.weight"}
_VECTOR = "sentence_embedding"


class Module(NamedTuple):
    """An entry of `modules.json` after the Transformer, with the files in its folder."""

    kind: str
    config: dict[str, Any]
    tensors: dict[str, np.ndarray]


def _unsupported(what: str) -> InputError:
    return InputError(f"The encoder has {what}, which is not supported; choose another encoder.")


def _modes(config: dict[str, Any]) -> tuple[str, ...]:
    modes = config.get("pooling_mode") or [mode for mode in MODES if config.get(_FLAGS[mode])]
    modes = (modes,) if isinstance(modes, str) else tuple(modes or ["mean"])
    if unknown := [mode for mode in modes if mode not in MODES]:
        raise _unsupported(f"the pooling mode {unknown[0]!r}")
    return modes


def _dense(module: Module, width: int) -> tuple[Projection, dict[str, np.ndarray]]:
    config = module.config
    activation = config.get("activation_function", "torch.nn.Tanh")
    if not activation.startswith("torch.") or activation.split(".")[-1] not in ACTIVATIONS:
        raise _unsupported(f"a Dense module with the activation {activation}")
    outputs, residual = config["out_features"], config.get("use_residual", False)
    used = {"kernel": True, "bias": config.get("bias", True)}
    used["shortcut"] = residual and outputs != width
    params = {
        ours: np.ascontiguousarray(read_tensor(module.tensors, theirs).T)
        for ours, theirs in _WEIGHTS.items()
        if used[ours]
    }
    if params["kernel"].shape != (width, outputs):
        raise _unsupported(f"a Dense module that does not take its vectors of width {width}")
    return Projection(outputs, activation.split(".")[-1], residual), params


def convert_modules(modules: Sequence[Module], token_width: int) -> tuple[Pooling, dict[str, Any]]:
    """From a Pooling module and any Dense and Normalize ones: the `Pooling`, and its parameters."""
    pooling, dense = Pooling(_modes(modules[0].config) if modules else ("mean",)), {}
    for module in modules[1:]:
        for name in ("module_input_name", "module_output_name"):
            if (module.config.get(name) or _VECTOR) != _VECTOR:
                raise _unsupported(f"a {module.kind} module on {module.config[name]}")
        if module.kind == "Normalize":
            pooling = replace(pooling, normalize=True)
            continue
        projection, params = _dense(module, pooling.width(token_width))
        dense[str(len(pooling.projections))] = params
        projections = (*pooling.projections, replace(projection, normalize_input=pooling.normalize))
        pooling = replace(pooling, projections=projections, normalize=False)
    return pooling, {"dense": dense} if dense else {}


def export_modules(pooling: Pooling, params: dict[str, Any], token_width: int) -> list[Module]:
    """The inverse of `convert_modules`, in the older fields wherever they can say it."""
    config: dict[str, Any] = {"word_embedding_dimension": token_width}
    if pooling.modes == tuple(mode for mode in MODES if mode in pooling.modes):
        config |= {flag: mode in pooling.modes for mode, flag in _FLAGS.items()}
    else:
        config["pooling_mode"] = pooling.modes
    modules = [Module("Pooling", config | {"include_prompt": not pooling.skip}, {})]
    normalize = [Module("Normalize", {}, {})]
    for number, projection in enumerate(pooling.projections):
        own = params["dense"][str(number)]
        config = {
            "in_features": len(own["kernel"]),
            "out_features": projection.width,
            "bias": "bias" in own,
            "activation_function": f"torch.nn.{projection.activation}",
        } | ({"use_residual": True} if projection.residual else {})
        modules += normalize * projection.normalize_input
        modules.append(Module("Dense", config, {_WEIGHTS[name]: x.T for name, x in own.items()}))
    return modules + normalize * pooling.normalize
