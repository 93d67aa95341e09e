"""How large a network each `effort=` trains, and for how long."""

from dataclasses import dataclass

import numpy as np

from lsl_jax.recipes.multitask.networks import Design
from lsl_jax.training.optimizer import Schedule

_ROUNDS, _FEWEST_STEPS, _USUAL_ROWS = 10, 500, 200_000


@dataclass(frozen=True)
class Plan:
    """None suits the choice to the number of rows.

    Attributes:
        usual_epochs: The passes over a table of 200,000 rows or more. A smaller one gets more, by
            the cube root of how much smaller it is, up to `most_epochs`.
    """

    epochs: float | None = None
    batch_size: int | None = None
    learning_rate: float = 5e-3
    ensemble: int = 1
    trees: bool = False
    seed: int = 0
    usual_epochs: float = 6
    most_epochs: float = 16


EFFORTS = {
    "quick": (Design(), Plan()),
    "normal": (
        Design(shared_size=128, tower_sizes=(32,), waves=8),
        Plan(ensemble=4, trees=True, usual_epochs=12, most_epochs=40),
    ),
}


def make_schedule(plan: Plan, rows: int) -> tuple[Schedule, int]:
    """The schedule and the batch size. Both are coarse, so that a few more rows compile nothing."""
    size = plan.batch_size or int(np.clip(2 ** np.round(np.log2(1.1 * rows**0.5)), 32, 512))
    size = min(rows, size)
    if plan.epochs is None:
        epochs = min(plan.usual_epochs * max(_USUAL_ROWS / rows, 1) ** (1 / 3), plan.most_epochs)
        steps = max(2 ** (np.round(3 * np.log2(epochs * rows / size)) / 3), _FEWEST_STEPS)
    else:
        steps = plan.epochs * rows / size
    schedule = Schedule(
        steps=max(1, round(round(steps), -2 if steps >= 500 else -1 if steps >= 50 else 0)),
        learning_rate=plan.learning_rate,
        group_rates=(("position", 10 * plan.learning_rate), ("uncertainty", 0.02)),
        rounds=_ROUNDS,
        warmup=0.03,
        final_rate=0.2,
        weight_decay=0.1,
        average_from=0.0,
        average_power=3.0,
        steps_per_call=25 if size <= 512 else 10,
    )
    return schedule, size
