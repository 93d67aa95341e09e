"""The commands of the multi-task job."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lsl_jax.cli.common import (
    EncoderName,
    File,
    Model,
    Quiet,
    Seed,
    load_kind,
    numbers,
    pairs,
    print_results,
    write_csv,
)
from lsl_jax.cli.files import (
    MissingLabels,
    Reader,
    reads_files,
)
from lsl_jax.cli.training import Outcome
from lsl_jax.errors import InputError

Names = list[str] | None


def _renamed(value: Any, find: Callable[[str], str]) -> Any:
    """A name, a list of names or a dict by name, as the file spells them. Nothing gives None."""
    if isinstance(value, dict):
        return {find(name): item for name, item in value.items()} or None
    return [find(name) for name in value] if isinstance(value, list) else value and find(value)


def _weight_columns(table: Any, tasks: list[str], given: list[str]) -> dict[str, str]:
    """The column that weighs each task. A task's own goes before one for all."""
    from lsl_jax.data.names import find_column

    shared = [name for name in given if "=" not in name or name in table]
    if len(shared) > 1:
        raise InputError("--weight-column names two columns for all tasks; give TASK=COLUMN.")
    own = pairs([x for x in given if x not in shared], "--weight-column", "is_like=weight")
    columns = {task: name for task in tasks for name in shared}
    columns |= {find_column(table[tasks], t, "--weight-column"): name for t, name in own.items()}
    return {task: find_column(table, name, "--weight-column") for task, name in columns.items()}


def _print_validation(model: Any) -> None:
    summary = model.summary_
    print_results(
        {
            "validation": summary["validation"],
            "expert_utilization": summary["utilization"],
            "feature_importances": summary["importances"],
        }
    )


@reads_files
def train_multitask(
    read: Reader,
    file: File,
    task: Annotated[list[str], Option(help="A target column. Repeat it for each task.")],
    method: Annotated[str, Option(help="mmoe, shared-bottom, omoe, ple or single-task.")] = "mmoe",
    effort: Annotated[str | None, Option(help="quick or normal.")] = None,
    ignore: Annotated[Names, Option(help="A column that is no input. May be repeated.")] = None,
    kind: Annotated[
        Names,
        Option(
            help="COLUMN=KIND, in place of the inferred kind: number, category, id, list, date or "
            "text; for a task, binary, multiclass, ordinal, regression, squared, poisson, "
            "tweedie:POWER or quantile:LEVEL. May be repeated."
        ),
    ] = None,
    engagement: Annotated[Names, Option(help="A task in the engagement group.")] = None,
    satisfaction: Annotated[Names, Option(help="A task in the satisfaction group.")] = None,
    task_weight: Annotated[Names, Option(help="TASK=WEIGHT, a factor on its loss.")] = None,
    learn_weights: Annotated[bool, Option("--learn-weights", help="Learn task weights.")] = False,
    weight_column: Annotated[
        Names, Option(help="The column of the rows' weights; or TASK=COLUMN, for each task.")
    ] = None,
    position: Annotated[str | None, Option(help="The column of the slot that was shown.")] = None,
    device: Annotated[str | None, Option(help="A column that alters position's effect.")] = None,
    validation: Annotated[Path | None, Option(help="A file of validation rows.")] = None,
    warm_start: Annotated[
        Path | None, Option(help="A model to go on from, with newer rows.")
    ] = None,
    time: Annotated[str | None, Option(help="Hold out the latest rows by this column.")] = None,
    group: Annotated[str | None, Option(help="Hold out whole groups of this column.")] = None,
    validation_fraction: Annotated[float | None, Option(help="The share to hold out.")] = None,
    allow_leak: Annotated[Names, Option(help="A column to use though it reveals a task.")] = None,
    encoder: EncoderName = None,
    shared_size: Annotated[int | None, Option(help="The width of the shared layer.")] = None,
    experts: Annotated[int | None, Option(help="The number of experts.")] = None,
    expert_size: Annotated[list[int] | None, Option(help="Repeat it for each layer.")] = None,
    tower_size: Annotated[list[int] | None, Option(help="Repeat it for each layer.")] = None,
    gate_dropout: Annotated[float | None, Option(help="A gate's chance to lose an expert.")] = None,
    dropout: Annotated[float | None, Option(help="The rate on the shared layer.")] = None,
    epochs: Annotated[float | None, Option(help="The passes over the rows.")] = None,
    batch_size: Annotated[int | None, Option(help="The rows in a step.")] = None,
    learning_rate: Annotated[float | None, Option(help="The peak rate.")] = None,
    ensemble: Annotated[int | None, Option(help="How many networks to average.")] = None,
    trees: Annotated[bool | None, Option(help="Blend in boosted trees where they help.")] = None,
    missing_label: MissingLabels = None,
    seed: Seed = 0,
    verbose: bool = True,
) -> Outcome:
    """Fit one model for several targets of a raw table. An empty target cell is "no label"."""
    from lsl_jax.data.names import find_column

    if learn_weights and task_weight:
        raise InputError("Give --learn-weights or --task-weight, not both.")
    table = read(file, task)
    kinds = pairs(kind, "--kind", "zip=category")
    named = {
        option: _renamed(value, lambda name: find_column(table, name, option))  # noqa: B023
        for option, value in {
            "--task": task,
            "--kind": kinds,
            "--ignore": ignore,
            "--engagement": engagement,
            "--satisfaction": satisfaction,
            "--task-weight": numbers(task_weight, "--task-weight", "is_like=3"),
            "--position": position,
            "--device": device,
            "--time": time,
            "--group": group,
            "--allow-leak": allow_leak,
        }.items()
    }
    tasks, kinds, ignored = named["--task"], named["--kind"] or {}, named["--ignore"] or []
    for name in set(ignored) & {*tasks, *kinds}:
        raise InputError(f"{name!r} is ignored, and is also a task or has a kind; choose one.")
    weighed = _weight_columns(table, tasks, weight_column or [])
    held_out = None if validation is None else read(validation, table.columns)

    from lsl_jax import MultiTaskModel

    model = MultiTaskModel(
        method=method,
        effort=effort,
        columns={n: k for n, k in kinds.items() if n not in tasks}
        | dict.fromkeys(ignored, "ignore"),
        tasks={name: value for name, value in kinds.items() if name in tasks},
        engagement=named["--engagement"],
        satisfaction=named["--satisfaction"],
        task_weights="learned" if learn_weights else named["--task-weight"],
        position=named["--position"],
        device=named["--device"],
        time=named["--time"],
        group=named["--group"],
        validation_fraction=validation_fraction,
        allow_leaks=named["--allow-leak"],
        encoder=encoder,
        shared_size=shared_size,
        experts=experts,
        expert_sizes=expert_size,
        tower_sizes=tower_size,
        gate_dropout=gate_dropout,
        dropout=dropout,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        ensemble=ensemble,
        trees=trees,
        missing_labels=missing_label,
        seed=seed,
        verbose=verbose,
    )

    def weights(rows: Any) -> dict[str, Any] | None:
        return {task: rows[name] for task, name in weighed.items() if name in rows} or None

    others = None if held_out is None else (held_out, held_out, weights(held_out))
    features = table.drop(columns=[*tasks, *weighed.values()])
    model.fit(features, table[tasks], others, weights(table), warm_start)
    return Outcome(model, _print_validation, features[:1])


def explain_row(read: Reader, model: Any, file: Path, row: int) -> None:
    """Print what each cell of a file's row adds to each prediction, and the importances."""
    if row > len(table := read(file, model.expected_columns)):
        raise InputError(f"--row is {row}, but {file} has {len(table)} rows; give one of those.")
    tables = {"contributions": model.explain(table[row - 1 : row])}
    tables["feature_importances"] = model.feature_importances_
    print_results({name: values.to_dict("index") for name, values in tables.items()})


@reads_files
def rank(
    read: Reader,
    model: Model,
    file: File,
    weight: Annotated[
        list[str],
        Option(
            help="NAME=WEIGHT for a task, a group or TASK=CLASS. It may be negative. Repeat it."
        ),
    ],
    by: Annotated[Names, Option(help="A column that identifies a query. May be repeated.")] = None,
    top: Annotated[int | None, Option(help="How many rows to keep of each query.")] = None,
    combine: Annotated[str, Option(help="sum, or product with the weights as powers.")] = "sum",
    quiet: Quiet = False,
) -> None:
    """Print each query's candidates as CSV, best first, with their score and rank."""
    from lsl_jax.training.progress import showing

    weights, ranker = numbers(weight, "--weight", "is_like=3"), load_kind(model, "multitask")
    table = read(file, ranker.expected_columns)
    with showing(not quiet):
        ranks = ranker.rank_table(table, weights, by, top, combine)
    write_csv(table.iloc[ranks.index], ranks)
