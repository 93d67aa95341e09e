"""`MultiTaskModel` on Census and KuaiRand: fit on train, stopped on valid, scored on test.

python -m experiments.multitask_tables census sparse kuairand --seeds 0 1 2
python -m experiments.multitask_tables --show
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments import multitask_data as data
from experiments.runner import recorded, run_once
from lsl_jax import MultiTaskModel
from lsl_jax.recipes.multitask.networks import METHODS

IMAGES = Path(__file__).parents[1] / "docs" / "images"
LARGE = {"shared_size": 192, "dropout": 0.35, "learning_rate": 0.002, "epochs": 14, "ensemble": 3}


def fit(splits, method, seed):
    settings = LARGE if method == "mmoe, large" else {"method": method}
    model = MultiTaskModel(**settings, seed=seed).fit(*splits["train"], splits["valid"])
    features, targets = splits["test"]
    return model, data.scores(targets, model.predict(features))


def census(method, group, seed):
    tasks = data.CENSUS_GROUPS.get(group, data.CENSUS_TASKS)
    return fit(data.only(data.census(), tasks), method, seed)[1]


def sparse(method, share, seed):
    """The single-task model is fitted alone, so that its batches hold only labeled rows."""
    splits = data.thinned(data.census(), "y_income", share, seed)
    tasks = ["y_income"] if method == "single-task" else data.CENSUS_TASKS
    return {"y_income": fit(data.only(splits, tasks), method, seed)[1]["y_income"]}


def kuairand(method, seed):
    model, scores = fit(data.kuairand(), method, seed)
    if (method, seed) == ("mmoe", 0):
        model.plot_expert_utilization().savefig(IMAGES / "multitask-experts.png", dpi=70)
    return scores


def spread(values):
    if values.isna().all():
        return ""
    return f"{values.mean():.4f}" + (f" ± {values.std():.4f}" if len(values) > 1 else "")


def show():
    runs = {name: pd.DataFrame(recorded(f"multitask_{name}")) for name in MEASURES}
    runs["census"] = runs["census"].fillna({"group": "one model per task"})
    runs["kuairand"]["mean"] = runs["kuairand"][data.COMMON].mean(axis=1)
    for name, keys, values in [
        ("census", ["group", "method"], data.CENSUS_TASKS),
        ("sparse", ["share", "method"], ["y_income"]),
        ("kuairand", ["method"], ["mean", *data.COMMON]),
    ]:
        groups = runs[name].groupby(keys)
        table = groups[values].agg(spread).assign(seeds=groups.size()).reset_index()
        print(table.to_markdown(index=False, disable_numparse=True), end="\n\n")
    first = runs["kuairand"].query("seed == 0").set_index("method")
    rare = {
        t: first[t].round(3).astype(str) + " " + first[f"{t}_interval"].map(str) for t in data.RARE
    }
    print(pd.DataFrame(rare).to_markdown())

    figure = Figure((5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, rows in runs["sparse"].groupby("method"):
        curve = rows.groupby("share").y_income.agg(["mean", "std"])
        errors = np.nan_to_num(curve["std"])
        axes.errorbar(100 * curve.index, curve["mean"], errors, marker="o", capsize=3, label=method)
    axes.set(xscale="log", xlabel="Income labels kept (%)", ylabel="Test AUC on income")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend()
    figure.savefig(IMAGES / "multitask-sparse.png", dpi=90)


MEASURES = {"census": census, "sparse": sparse, "kuairand": kuairand}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(MEASURES))
    parser.add_argument("--methods", nargs="+", default=["mmoe"], choices=[*METHODS, "mmoe, large"])
    parser.add_argument("--groups", nargs="+", default=[*data.CENSUS_GROUPS, "all"])
    parser.add_argument("--shares", type=float, nargs="+", default=data.SHARES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--show", action="store_true", help="Print the tables and draw the curve.")
    args = parser.parse_args()
    variants = {
        "census": [{"group": group} for group in args.groups],
        "sparse": [{"share": share} for share in args.shares],
        "kuairand": [{}],
    }
    for table, method in product(args.tables, args.methods):
        for variant, seed in product(variants[table], args.seeds):
            cell = {"method": method} | variant | {"seed": seed}
            run_once(f"multitask_{table}", cell, partial(MEASURES[table], **cell))
    if args.show:
        show()
