"""Learning with limited labels, in JAX and Flax.

The public names load on first use, so importing the package does not import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lsl_jax.errors import InputError as InputError
    from lsl_jax.errors import TrainingError as TrainingError
    from lsl_jax.estimators.adapt import DomainAdaptiveClassifier as DomainAdaptiveClassifier
    from lsl_jax.estimators.few_label import FewLabelClassifier as FewLabelClassifier
    from lsl_jax.estimators.importance import importance_weights as importance_weights
    from lsl_jax.estimators.loading import load as load
    from lsl_jax.estimators.multitask import MultiTaskModel as MultiTaskModel
    from lsl_jax.estimators.probe import matching_probe as matching_probe
    from lsl_jax.models.encoders.bert import Bert as Bert
    from lsl_jax.models.mmoe import MMoE as MMoE
    from lsl_jax.models.reversal import gradient_reversal as gradient_reversal
    from lsl_jax.training.hosts import start_hosts as start_hosts
    from lsl_jax.training.run import Run as Run

__version__ = "0.2.0"

_HOMES = {
    "Bert": "models.encoders.bert",
    "DomainAdaptiveClassifier": "estimators.adapt",
    "FewLabelClassifier": "estimators.few_label",
    "InputError": "errors",
    "MMoE": "models.mmoe",
    "MultiTaskModel": "estimators.multitask",
    "Run": "training.run",
    "TrainingError": "errors",
    "gradient_reversal": "models.reversal",
    "importance_weights": "estimators.importance",
    "load": "estimators.loading",
    "matching_probe": "estimators.probe",
    "start_hosts": "training.hosts",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
