"""What `MultiTaskModel`'s settings come to: a network, a plan, and each task's part."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from lsl_jax.data.tables.frames import as_mapping, as_names
from lsl_jax.data.targets.tasks import Task
from lsl_jax.errors import InputError, check_choice, check_number
from lsl_jax.estimators.settings.methods import check_method
from lsl_jax.estimators.settings.values import given_values, refuse_unused
from lsl_jax.methods.hyperparameters import check_inherited
from lsl_jax.methods.multitask import MultiTask
from lsl_jax.recipes.multitask.networks import GATED, METHODS, Design
from lsl_jax.recipes.multitask.plan import EFFORTS, Plan
from lsl_jax.saving.folder import as_json

GROUPS = ("engagement", "satisfaction")
_FREE_AT_A_WARM_START = """allow_leaks batch_size epochs group learning_rate method seed time
    validation_fraction verbose""".split()


def continued(settings: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """The settings of a warm start: those that shape the model are the `earlier` model's."""
    fixed = {name: x for name, x in earlier.items() if name not in _FREE_AT_A_WARM_START}
    for name in (name for name in fixed if "__" not in name):
        if as_json(settings[name]) not in (None, {}, as_json(fixed[name])):
            raise InputError(
                f"{name} is {settings[name]!r}, but the earlier model's is {fixed[name]!r}; drop "
                "it, or train without a warm start."
            )
    return settings | fixed


def checked_settings(settings: dict[str, Any], has_validation: bool) -> tuple[Design, Plan]:
    """The network's design and the training plan. A setting that would do nothing is an error."""
    if not isinstance(method := settings["method"], str):
        check_method(method, MultiTask)
        check_inherited(method, MultiTask, "predict")
        check_choice("architecture", method.architecture, METHODS)
        settings = settings | {"method": method.architecture}
    given = given_values(settings, method=METHODS, effort=EFFORTS)
    own_loss = isinstance(method, MultiTask) and type(method) is not MultiTask
    conflicts = {
        "gate_dropout": given["method"] not in GATED and f"as {given['method']} has no gates",
        "device": "position" not in given and "without position",
        "time": "group" in given and "when the split is by group",
        "validation_fraction": has_validation and "when validation rows are given",
        "trees": own_loss and given.get("trees") and "for a method with its own loss",
    }
    refuse_unused(given, conflicts)
    design, plan = (
        {f.name: given[f.name] for f in fields(c) if f.name in given} for c in (Design, Plan)
    )
    plan |= {"trees": False} if own_loss else {}
    usual = EFFORTS[given.get("effort", "normal")]
    return replace(usual[0], **design), replace(usual[1], **plan)


def task_groups(settings: dict[str, Any], tasks: list[Task]) -> dict[str, list[str]]:
    """The tasks of each group that has any."""
    groups = {group: as_names(settings[group]) for group in GROUPS}
    for group, members in groups.items():
        for member in members:
            check_choice(f"A task in {group}", member, [task.name for task in tasks])
    for name in set.intersection(*map(set, groups.values())):
        raise InputError(f"{name!r} is in both {' and '.join(GROUPS)}; keep it in one.")
    return {group: members for group, members in groups.items() if members}


def biased_tasks(groups: dict[str, list[str]], tasks: list[Task]) -> tuple[int, ...]:
    """The tasks that position sways: the engagement ones, or else all but the satisfaction ones."""
    rest = [task.name for task in tasks if task.name not in groups.get("satisfaction", [])]
    names = groups.get("engagement", rest)
    biased = tuple(k for k, t in enumerate(tasks) if t.name in names and t.kind != "multiclass")
    if not biased:
        raise InputError("position does nothing without a binary or regression engagement task.")
    return biased


def fixed_weights(value: Any, tasks: list[Task]) -> np.ndarray:
    """Each task's weight, which is 1 unless it is given."""
    weights = dict.fromkeys((task.name for task in tasks), 1.0)
    if isinstance(value, str):
        check_choice("task_weights", value, ["learned"])
        value = None
    for name, weight in as_mapping(value, "task_weights").items():
        check_choice("A task in task_weights", name, weights)
        weights[name] = check_number(f"The weight of {name!r}", weight, lambda x: x > 0, "above 0")
    return np.array(list(weights.values()))
