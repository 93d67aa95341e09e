"""`MultiTaskModel` on public tables: fit on train, stopped on valid, scored on test.

census     the default on all three tasks; each network's quick fit on the MMoE paper's groups
sparse     quick fits with only a share of the income labels
kuairand   eight tasks of a video log
ordinary   five fully labeled tables, next week's bike demand, and Census with few labels
next-day   a day of KuaiRand, from a warm start and from a new fit
"""

import time
from functools import partial

import pandas as pd
from sklearn.base import clone

from experiments import multitask_data as data
from experiments.experiment import Experiment, grid
from experiments.pictures import IMAGES, chart
from experiments.records import committed
from experiments.runner import main
from lsl_jax import MultiTaskModel

METHODS = ["mmoe", "omoe", "ple", "shared-bottom", "single-task"]
QUICK = [f"{method}, quick" for method in METHODS]


def fit(splits, method, seed, settings=None):
    chosen = {"method": method}
    if method in QUICK:
        chosen = {"method": method.removesuffix(", quick"), "effort": "quick"}
    model = MultiTaskModel(seed=seed, **chosen | (settings or {}))
    return model.fit(*splits["train"], splits.get("valid"))


def score(splits, **cell):
    features, targets = splits["test"]
    return data.scores(targets, fit(splits, **cell).predict(features))


def census(group, **cell):
    return score(data.only(data.census(), data.CENSUS_GROUPS.get(group, data.CENSUS_TASKS)), **cell)


def sparse(share, draw, **cell):
    """The single-task model is fitted alone, so that its batches hold only labeled rows."""
    splits = data.thinned(data.census(), "y_income", share, draw)
    tasks = ["y_income"] if "single-task" in str(cell["method"]) else data.CENSUS_TASKS
    return {"y_income": score(data.only(splits, tasks), **cell)["y_income"]}


def kuairand(**cell):
    return score(data.kuairand(), **cell)


def ordinary(method, seed, settings=None, **cell):
    splits = data.ordinary(**cell)
    features, targets = splits["test"]
    return data.ordinary_scores(targets, fit(splits, method, seed, settings).predict(features))


def next_day(**cell):
    """Yesterday's model, it with one more day by a warm start, and a new fit on all the days."""
    features, targets = (
        pd.concat(parts).sort_index() for parts in zip(*data.kuairand().values(), strict=True)
    )
    day = features.date.rank(method="dense") - data.kuairand()["train"][0].date.nunique()
    old, new, test = (
        (features[rows], targets[data.COMMON][rows]) for rows in (day < 1, day == 1, day == 2)
    )
    models, results = {}, {}
    for name, run in {
        "old": lambda: fit({"train": old}, **cell),
        "warm": lambda: clone(models["old"]).fit(*new, warm_start=models["old"]),
        "new": lambda: fit({"train": (features[day < 2], targets[data.COMMON][day < 2])}, **cell),
    }.items():
        start = time.process_time()
        models[name] = run()
        results[f"{name}_cpu_s"] = round(time.process_time() - start, 1)
        results[f"{name}_auc"] = round(models[name].score(*test), 5)
    return results


def draw_sparse():
    with chart("multitask-sparse", "Income labels kept (%)", "Test AUC on income") as axes:
        for method, runs in committed("multitask_sparse").groupby("method"):
            mean, errors = runs.groupby("share").y_income.agg(["mean", "std"]).fillna(0).T.values
            shares = 100 * runs.share.sort_values().unique()
            axes.errorbar(shares, mean, errors, marker="o", capsize=3, label=method)
        axes.set(xscale="log")
        axes.xaxis.set_major_formatter("{x:g}")


def draw_experts():
    figure = fit(data.kuairand(), "mmoe", 0).plot_expert_utilization()
    figure.savefig(IMAGES / "multitask-experts.png", dpi=70)


OURS = {"choices": {"method": METHODS + QUICK}, "estimator": MultiTaskModel}
_experiment = partial(data.experiment, **OURS)
EXPERIMENTS = {
    "census": _experiment(
        "census",
        grid(method=["mmoe"], group=["all"], seed=[0])
        + grid(method=QUICK, group=data.CENSUS_GROUPS, seed=[0]),
        census,
    ),
    "sparse": _experiment(
        "sparse", data.sparse_cells([QUICK[0], QUICK[-1]]), sparse, draw_pictures=draw_sparse
    ),
    "kuairand": _experiment(
        "kuairand",
        grid(method=["mmoe"], seed=[0]),
        kuairand,
        draw_pictures=draw_experts,
    ),
    "ordinary": data.ordinary_experiment(["mmoe"], ordinary, **OURS),
    "next-day": Experiment(
        "multitask_next_day",
        grid(method=QUICK[:1], seed=[0]),
        next_day,
        files=data.kuairand_files,
        **OURS,
    ),
}

if __name__ == "__main__":
    main(__doc__, EXPERIMENTS)
