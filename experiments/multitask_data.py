"""The Census and KuaiRand tables, split as the multi-task experiments and their peers use them."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from experiments.runner import data_folder

CENSUS_TASKS = ["y_income", "y_never_married", "y_college"]
CENSUS_GROUPS = {
    "income": ["y_income", "y_never_married"],
    "college": ["y_college", "y_never_married"],
}
COMMON = ["is_click", "long_view", "is_profile_enter", "is_like"]
RARE = ["is_comment", "is_follow", "is_forward", "is_hate"]
SHARES = [1.0, 0.1, 0.01, 0.001]


def _split(table, tasks, unused):
    """`{split: (features, targets)}`."""
    return {
        name: (rows.drop(columns=[*tasks, *unused, "split"]), rows[tasks])
        for name, rows in table.groupby("split")
    }


@cache
def census():
    table = pd.read_parquet(data_folder("census_kdd") / "census_kdd.parquet")
    return _split(table, CENSUS_TASKS, ["income", "marital_status", "education", "instance_weight"])


@cache
def kuairand():
    """The log joined to users, videos and histories, less what is known only after a view."""
    folder = data_folder("kuairand_pure")
    table = pd.read_parquet(folder / "log.parquet")
    for name, key in [("users", "user_id"), ("videos", "video_id"), ("user_history", "user_id")]:
        table = table.merge(pd.read_parquet(folder / f"{name}.parquet"), on=key, how="left")
    return _split(table, COMMON + RARE, ["play_time_ms", "profile_stay_time", "comment_stay_time"])


def only(splits, tasks):
    return {name: (features, targets[tasks]) for name, (features, targets) in splits.items()}


def thinned(splits, task, share, seed):
    """Keep a random share of one task's labels, for training and for validation alike."""
    rng, result = np.random.default_rng(seed), dict(splits)
    for name in ["train", "valid"]:
        features, targets = splits[name]
        kept = rng.permutation(len(targets)) < share * len(targets)
        result[name] = features, targets.assign(**{task: targets[task].where(kept)})
    return result


def aucs(targets, predicted):
    return {task: round(roc_auc_score(targets[task], predicted[task]), 5) for task in predicted}


def intervals(targets, predicted, draws=200):
    """95% bootstrap intervals of the rare tasks' AUC, over the positives, which limit it."""
    rng, result = np.random.default_rng(0), {}
    for task in RARE:
        scores, positive = np.asarray(predicted[task]), targets[task].to_numpy() == 1
        others = np.sort(scores[~positive])
        sides = [np.searchsorted(others, scores[positive], side) for side in ["left", "right"]]
        beaten = np.mean(sides, axis=0) / len(others)
        means = rng.choice(beaten, (draws, len(beaten))).mean(axis=1)
        result[f"{task}_interval"] = np.quantile(means, [0.025, 0.975]).round(3).tolist()
    return result


def scores(targets, predicted):
    return aucs(targets, predicted) | (intervals(targets, predicted) if RARE[0] in targets else {})
