"""A fit's fixed schedule, and the optimizer that follows it."""

from dataclasses import dataclass

import jax
import optax

from lsl_jax.methods.base import Params


@dataclass(frozen=True)
class Schedule:
    """AdamW with a linear warm-up and a linear decay, over a fixed number of steps.

    Attributes:
        steps: Optimizer updates in all.
        learning_rate: The peak rate.
        group_rates: Other peak rates, as `(top-level parameter name, rate)`.
        rounds: The number of equal parts, between which the loop calls `refresh`.
        warmup: The share of the steps spent rising to the peak rate.
        final_rate: The last step's rate, as a share of the peak.
        weight_decay: Applies to arrays named `kernel`.
        clip_norm: The largest global gradient norm, or None.
        average_from: If set, the result is the mean of the weights from this share of the steps on.
        average_power: Above 0, that mean favors about the last `1 / (power + 1)` of its steps.
        steps_per_call: The most steps to scan in one call to the device.
    """

    steps: int
    learning_rate: float
    group_rates: tuple[tuple[str, float], ...] = ()
    rounds: int = 1
    warmup: float = 0.1
    final_rate: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float | None = None
    average_from: float | None = None
    average_power: float = 0.0
    steps_per_call: int = 10


def make_optimizer(schedule: Schedule) -> optax.GradientTransformation:
    rise = round(schedule.warmup * schedule.steps)
    shape = optax.join_schedules(
        [
            optax.linear_schedule(1 / (rise + 1), 1.0, rise),
            optax.linear_schedule(1.0, schedule.final_rate, schedule.steps - rise),
        ],
        [rise],
    )
    rates = dict(schedule.group_rates)

    def descend(updates: Params, _: object) -> Params:
        return {
            name: optax.tree.scale(-rates.get(name, schedule.learning_rate), group)
            for name, group in updates.items()
        }

    def kernels(params: Params) -> Params:
        return jax.tree.map_with_path(
            lambda path, _: jax.tree_util.keystr(path[-1:], simple=True) == "kernel", params
        )

    return optax.chain(
        optax.clip_by_global_norm(schedule.clip_norm) if schedule.clip_norm else optax.identity(),
        optax.scale_by_adam(),
        optax.add_decayed_weights(schedule.weight_decay, kernels),
        optax.scale_by_schedule(shape),
        optax.stateless(descend),
    )
