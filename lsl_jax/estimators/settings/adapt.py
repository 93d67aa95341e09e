"""The settings of the adaptation job, and what they come to for the rows of a fit."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lsl_jax.errors import InputError, check_choice
from lsl_jax.estimators.inputs.adapt import CheckedInputs
from lsl_jax.estimators.inputs.labels import class_priors
from lsl_jax.estimators.settings.methods import check_method
from lsl_jax.estimators.settings.values import given_values, refuse_unused
from lsl_jax.methods.adaptation import Adaptation
from lsl_jax.methods.dann import CDAN
from lsl_jax.methods.hyperparameters import check_inherited
from lsl_jax.recipes.adapt.fit import ADVERSARIAL, EFFORTS, METHODS
from lsl_jax.recipes.adapt.networks import TrainingPlan
from lsl_jax.recipes.adapt.problem import Choices
from lsl_jax.recipes.adapt.stages import ROWS_FOR_A_NETWORK

_ROWS_PER_COLUMN = 5
"""With fewer, a perceptron only memorizes the source."""
_NEED_CLASSES = ("cdan", "self-train")


@dataclass(kw_only=True, repr=False, eq=False)
class AdaptSettings:
    method: str | Adaptation = "auto"
    encoder: str | os.PathLike[str] | None = None
    prefix: str | None = None
    fine_tune: bool | None = None
    effort: str | None = None
    columns: Mapping[str, str] | None = None
    reversal: float | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    accumulation: int | None = None
    max_length: int | None = None
    precision: str = "auto"
    text_columns: str | Sequence[str] | None = None
    missing_labels: Any = None
    verbatim_labels: bool = False
    seed: int = 0
    verbose: bool = False


@dataclass(kw_only=True, repr=False, eq=False)
class ClassSettings(AdaptSettings):
    class_prior: Any = None


def check_settings(settings: dict[str, Any], regression: bool) -> None:
    method = settings["method"]
    if regression and (isinstance(method, CDAN) or method in _NEED_CLASSES):
        raise InputError(f"{method!r} needs classes; for an amount, use 'reweight' or 'dann'.")
    if isinstance(method, str):
        check_choice("method", method, METHODS)
    else:
        check_method(method, Adaptation)
        check_inherited(method, Adaptation, "forward")
        if settings["reversal"] is not None:
            raise InputError("reversal is a method object's own; set it as in DANN(reversal=0.5).")
    given_values(settings, effort=EFFORTS)


def choose(settings: dict[str, Any], inputs: CheckedInputs) -> Choices:
    """What the settings come to for these rows. One that would do nothing is an error."""
    problem, method, prior = inputs.problem, settings["method"], settings.get("class_prior")
    has_table, has_texts = (part is not None for part in problem.rows)
    aligner: Any = ADVERSARIAL.get(method) if isinstance(method, str) else method
    adversary, enough = aligner is not None, len(problem.labels) >= ROWS_FOR_A_NETWORK
    trains = any(settings[name] is not None for name in ("steps", "learning_rate", "batch_size"))
    fine_tune = settings["fine_tune"]
    asked = adversary or settings["effort"] == "thorough" or settings["accumulation"] is not None
    if fine_tune is None:
        fine_tune = not has_table and (trains or (enough and asked))
    table: Any = problem.rows.table
    columns = len(inputs.columns) or (table.shape[1] if has_table else 0)
    enough &= len(problem.labels) >= _ROWS_PER_COLUMN * columns
    network = fine_tune or adversary or (has_table and (enough or trains))
    reasons = {
        "reversal": not adversary and f"for method {method!r}",
        "fine_tune": has_table and fine_tune and "for a table, whose texts get a frozen encoder",
        "accumulation": not fine_tune and "unless an encoder is fine-tuned",
    }
    reasons |= dict.fromkeys(("encoder", "prefix", "max_length"), not has_texts and "without texts")
    for name in ("steps", "batch_size", "learning_rate", "effort"):
        reasons[name] = not network and "in a fit that trains no network"
    refuse_unused(settings, reasons | ({"effort": None} if settings["effort"] == "normal" else {}))
    if method == "self-train" and len(problem.unlabeled) < 2 * problem.classes:
        raise InputError("self-train needs two target rows a class or more; use method 'auto'.")
    if settings["reversal"] is not None:
        aligner = replace(aligner, reversal=settings["reversal"])
    plan = TrainingPlan(
        type(aligner).__name__.lower() if adversary else "source",
        int(settings["seed"]),
        aligner,
        length=EFFORTS[settings["effort"] or "normal"],
        **{name: settings[name] for name in ("steps", "batch_size", "learning_rate")},
    )
    priors = None if prior is None else class_priors(prior, inputs.classes)
    name = method if isinstance(method, str) else "aligned"
    return Choices(name, plan, network, bool(fine_tune), priors)
