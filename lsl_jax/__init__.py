"""Learning with limited labels, in JAX and Flax.

The public names load on first use, so importing the package does not import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lsl_jax.errors import InputError as InputError
    from lsl_jax.errors import TrainingError as TrainingError
    from lsl_jax.estimators.few_label import FewLabelClassifier as FewLabelClassifier
    from lsl_jax.estimators.loading import load as load
    from lsl_jax.estimators.multitask import MultiTaskModel as MultiTaskModel
    from lsl_jax.estimators.probe import matching_probe as matching_probe
    from lsl_jax.models.bert import Bert as Bert
    from lsl_jax.models.mmoe import MMoE as MMoE

__version__ = "0.1.0"

_HOMES = {
    "Bert": "models.bert",
    "FewLabelClassifier": "estimators.few_label",
    "InputError": "errors",
    "MMoE": "models.mmoe",
    "MultiTaskModel": "estimators.multitask",
    "TrainingError": "errors",
    "load": "estimators.loading",
    "matching_probe": "estimators.probe",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
