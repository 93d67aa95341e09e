"""The tables of docs/performance.md."""

import pandas as pd

from experiments.markdown import table, where
from experiments.records import committed

STEPS = {"contrastive": "`auto`'s contrastive stage", "pcm, step gate": '`pcm`, `gate="step"`'}
STEPS["dann on texts"] = "`dann`, fine-tuning"


def facts(runs, *lines):
    """A row for each run and each `(title, cells...)`, whose `{fields}` are the run's."""
    rows = {}
    for run in runs.to_dict("records"):
        for title, *cells in lines:
            texts = [cell(run) if callable(cell) else cell.format(**run) for cell in cells]
            rows[title.format(**run)] = pd.DataFrame([run | {"cells": texts}])
    return rows


def facts_table(title, headers, rows):
    columns = {name: lambda run, i=i: run.cells.item()[i] for i, name in enumerate(headers)}
    return table(title, rows, columns)


def race(title, ours, peer, theirs, unit):
    """A line of two figures, and how many times as fast ours is. Rates are `a second`."""

    def ratio(run):
        times = (run[theirs] / run[ours]) ** (-1 if "a second" in unit else 1)
        return f"{times:.{1 + (times < 0.5)}f}×"  # noqa: RUF001

    return title, f"{{{ours}:,g}} {unit}", f"{peer}: {{{theirs}:,g}}", ratio


def beside_peers():
    texts, rate = committed("few_label_speed"), "texts a second"
    fit = "{} fit, AG News, 10 labels a class"
    rows = facts(
        where(texts, data="ag_news"),
        race(fit.format("Default"), "default_fit_s", "SetFit", "setfit_fit_s", "s"),
        race(fit.format('`effort="quick"`'), "quick_fit_s", "SetFit", "setfit_fit_s", "s"),
        race("A further quick fit", "further_quick_fit_s", "The first", "quick_fit_s", "s"),
        race("Prediction, AG News", "default_texts_per_s", "SetFit", "setfit_texts_per_s", rate),
    )
    peer = "sentence-transformers", "sentence_transformers_texts_per_s"
    rows |= facts(texts, race("The encoder, `{data}`", "encoder_texts_per_s", *peer, rate))
    line = race("PCM step, {texts_per_step:.0f} texts", "ours_ms", "PyTorch", "torch_ms", "ms")
    rows |= facts(committed("pcm_step"), line)
    peer = "torch-rechub", "rechub_rows_per_s", "rows a second"
    line = race("MMoE training", "lsl_jax_rows_per_s", *peer)
    rows |= facts(committed("multitask_training_speed"), line)
    rows |= facts(
        committed("multitask_fit_speed"),
        race("Default Census fit", "lsl_jax_normal_fit_s", "LightGBM", "lightgbm_fit_s", "s"),
        race("Quick Census fit", "lsl_jax_fit_s", "LightGBM", "lightgbm_fit_s", "s"),
        race("The same", "lsl_jax_fit_s", "LightGBM, quicker", "lightgbm_quick_fit_s", "s"),
        race(
            "A further quick Census fit", "lsl_jax_again_fit_s", "The first", "lsl_jax_fit_s", "s"
        ),
    )
    line = race(
        "A first quick fit, `{data}`, {rows:,} rows", "first_s", "LightGBM", "lightgbm_s", "s"
    )
    rows |= facts(committed("multitask_first_fit_speed"), line)
    rows |= facts(
        committed("dann_speed"),
        race("DANN fit, {rows:,} rows, {steps:,} steps", "lsl_jax_s", "skada", "skada_s", "s"),
        race("A further fit of {rows:,} rows", "lsl_jax_again_s", "The first", "lsl_jax_s", "s"),
    )
    return facts_table("Work", ["lsl_jax", "Peer", "Times as fast"], rows)


def timed_scores():
    rows = facts(
        where(committed("few_label_speed"), data="ag_news"),
        (
            "AG News, accuracy",
            "{default_accuracy}; quick, {quick_accuracy}",
            "SetFit: {setfit_accuracy}",
        ),
    )
    peer = "LightGBM: {lightgbm_auc}; quicker, {lightgbm_quick_auc}"
    line = "Census, mean validation AUC", "{lsl_jax_normal_auc}; quick, {lsl_jax_auc}", peer
    rows |= facts(committed("multitask_fit_speed"), line)
    line = "DANN, {rows:,} rows, accuracy", "{lsl_jax_accuracy:.1%}", "skada: {skada_accuracy:.1%}"
    rows |= facts(committed("dann_speed"), line)
    return facts_table("Timed fit", ["lsl_jax", "Peer"], rows)


def beside_onnx():
    columns = {
        "ONNX Runtime": "{onnx_texts_per_s}",
        "The encoder": "{encoder_texts_per_s} ({int8_encoder_texts_per_s})",
        "`predict`": "{predict_texts_per_s} ({int8_predict_texts_per_s})",
        "Its accuracy": "{predict_accuracy} ({int8_predict_accuracy})",
        "With no text settled": "{whole_accuracy}",
    }
    rows = facts(committed("encoder_speed"), ("`{data}`", *columns.values()))
    return facts_table("Texts a second", list(columns), rows)


def encoder_rates():
    line = "`{data}`", "{peak_gflops:,} GFLOP/s", "{share_of_peak:.0%}"
    rows = facts(committed("few_label_speed"), line)
    return facts_table("Texts", ["One large product", "The encoder's share of that"], rows)


def steps():
    runs = committed("steps")
    runs["title"] = [STEPS.get(method, f"`{method}`") for method in runs.method]
    cells = "{compile_s} s", "{step_ms:.3g} ms"
    texts = runs.share_of_peak.notna()
    rows = facts(runs[texts], ("Texts: {title}", *cells, "{share_of_peak:.0%}"))
    rows |= facts(runs[~texts], ("Table: {title}", *cells, ""))
    return facts_table("Method", ["Compiling", "A step", "Share of the product rate"], rows)


def requests():
    rows = facts(
        committed("latency"),
        ("Predict one text", "{ms[one_text]}", "SetFit: {ms[setfit_one_text]}"),
        ("Predict one row, two tasks", "{ms[one_row]}", "LightGBM: {ms[lightgbm_one_row]}"),
        ("Predict one row, adapted", "{ms[adapted_one_row]}", ""),
        ("`rank` 500 candidates", "{ms[rank_500]}", "LightGBM: {ms[lightgbm_rank_500]}"),
        ("`suggest` 20 of 180 texts", "{ms[suggest_20_of_180]}", ""),
        ("Load a text model, with its checksum", "{ms[load]}", "SetFit: {ms[setfit_load]}"),
        ("Load a ranker", "{ms[load_ranker]}", ""),
    )
    return facts_table("From Python, in milliseconds", ["lsl_jax", "Peer"], rows)


def commands():
    runs = committed("latency")
    lines = [(name, f"{{cold_s[{name}]}}") for name in runs.cold_s.item()]
    return facts_table("Command", ["Seconds"], facts(runs, *lines))


def large_inputs():
    def usage(name):
        return f"{{{name}[s]:.0f}} s, {{{name}[mb]:,}} MB"

    rows = facts(
        where(committed("few_label_speed"), data="ag_news"),
        ("AG News, a quick fit; 1,000 texts", usage("quick_command"), usage("predict_command")),
        ("The same, with its vectors cached", usage("further_quick_command"), ""),
    )
    line = "`{job}`, {rows:,} rows", usage("train"), usage("predict")
    rows |= facts(committed("large_inputs"), line)
    return facts_table("Input", ["`train`", "`predict`"], rows)


TABLES = {
    "speed": beside_peers,
    "timed-scores": timed_scores,
    "onnx": beside_onnx,
    "encoder-rates": encoder_rates,
    "steps": steps,
    "requests": requests,
    "commands": commands,
    "large-inputs": large_inputs,
}
