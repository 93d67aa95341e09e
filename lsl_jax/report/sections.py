"""Shared sections, and the reports on the other jobs. `results` are those of `evaluate_table`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from lsl_jax.report import plots
from lsl_jax.report.page import Section

Values = dict[str, Any]


def named(values: Values, names: dict[str, str]) -> Values:
    return {shown: values[name] for name, shown in names.items() if values.get(name) is not None}


def result_sections(results: Values | None, classes: list[Any]) -> Iterator[Section]:
    if results is None:
        return
    names = {
        "rows": "Rows",
        "accuracy": "Accuracy",
        "micro_f1": "Micro F1",
        "macro_f1": "Macro F1",
        "exact_match": "Rows with exactly the right labels",
        "ece": "Calibration error (ECE)",
        "unknown_labels": "Labels of a class that the model lacks",
    }
    details = results["details"]
    yield Section("Test results", facts=named(results, names), table=results["classes"])
    if "predicted" in details:
        figure = plots.plot_confusion(details["truth"], details["predicted"], classes)
        yield Section("Confusion matrix", "On the test rows.", figure=figure)


def curve_sections(history: list[Values]) -> Iterator[Section]:
    if history:
        yield Section("Training curves", figure=plots.plot_curves(history))


def shift_facts(shift: Values, summary: Values) -> Values:
    names = {
        "source_rows": "Source rows",
        "target_rows": "Target rows",
        "auc": "Domain AUC (0.5 is alike, 1 is apart)",
        "auc_after": "Domain AUC in the learned features",
        "effective_sample_size": "Effective size of the source, if reweighted",
        "source_accuracy": "Accuracy on held-out source rows",
        "source_rmse": "RMSE on held-out source rows",
        "kept_source_model": "The source's model was kept, as",
        "class_shares_basis": "The target's class shares are",
    }
    facts, sources = named(shift | summary, names), shift["auc_by_source"]
    return facts | {
        f"Domain AUC of {name}": auc for name, auc in sources.items() if len(sources) > 1
    }


def outcomes_section(shift: Values, classes: list[Any]) -> Section:
    if "amounts" in shift:
        text = "In the source, and as the model predicts for the target."
        return Section("Amounts", text, table=shift["amounts"])
    text = "In the source; in the target, on the basis stated above; and as predicted there."
    table = pd.DataFrame(shift["class_shares"], classes).to_dict("index")
    return Section("Class shares", text, table=table)


def _amount_sections(results: Values | None) -> Iterator[Section]:
    if results:
        names = {
            "rows": "Rows",
            "rmse": "RMSE",
            "mae": "MAE",
            "r2": "R²",
            "mean_error": "Mean error",
        }
        figure = plots.plot_calibration(results["details"])
        yield Section("Test results", facts=named(results, names), figure=figure)


def adaptation_sections(
    shift: Values,
    summary: Values,
    history: list[Values],
    classes: list[Any],
    results: Values | None,
) -> list[Section]:
    alarming = shift["verdict"] in ("too far apart", "realigned")
    return [
        Section("The shift", shift["advice"], shift_facts(shift, summary), alarming=alarming),
        *(_amount_sections(results) if "amounts" in shift else result_sections(results, classes)),
        outcomes_section(shift, classes),
        Section("What differs most", figure=plots.plot_differences(shift["differences"])),
        Section(
            "Before and after",
            "Two principal components of the plain features, and of what the final model reads and "
            "predicts. The target's classes are predicted ones.",
            figure=plots.plot_shift(shift["map"], classes),
        ),
        *curve_sections(history),
    ]


def multitask_sections(
    summary: Values,
    tasks: dict[str, str],
    columns: dict[str, str],
    results: Values | None,
    explained: pd.DataFrame | None,
) -> list[Section]:
    """`explained` is from `explain`, for the first test row or else the first training row."""
    sections = [
        Section("Tasks", facts=tasks),
        Section("Validation results", f"Split {summary['split']}.", table=summary["validation"]),
    ]
    curves, gates, rows = summary.get("calibration"), summary["utilization"], "validation"
    if results:
        sections.append(Section("Test results", table=results["tasks"]))
        curves, gates, rows = results["details"]["curves"], results["expert_utilization"], "test"
    if curves:
        text = f"On the {rows} rows, in bins of equal size. Calibrated points lie on the gray line."
        sections.append(Section("Calibration", text, figure=plots.plot_calibration(curves)))
    if shares := summary.get("importances"):
        text = "Each column's share in how a task's predictions change when cells are shuffled."
        ranked = sorted(shares.items(), key=lambda pair: -sum(pair[1].values()))
        table = {name: {task: f"{x:.1%}" for task, x in row.items()} for name, row in ranked}
        sections.append(Section("Feature importances", text, table=table))
    if explained is not None:
        text = (
            f"What each cell of the first {'test' if results else 'training'} row adds to a "
            "typical row's prediction. For unordered classes, it is the likeliest's probability."
        )
        sections.append(Section("One prediction explained", text, table=explained.to_dict("index")))
    utilization = plots.plot_utilization(pd.DataFrame.from_dict(gates, "index"))
    return [
        *sections,
        Section("Expert utilization", f"On the {rows} rows.", figure=utilization),
        Section("Validation loss", figure=plots.plot_task_curves(summary["history"])),
        Section("Columns", facts=columns),
    ]
