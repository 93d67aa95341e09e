"""One LightGBM per task, stopped on the validation rows. Needs `pip install lightgbm`.

python -m experiments.peers.lightgbm_tasks census sparse kuairand
"""

import argparse
from functools import partial
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
from sklearn.preprocessing import TargetEncoder

from experiments import multitask_data as data
from experiments.runner import run_once

IDS = ["user_id", "video_id", "author_id", "music_id"]
HISTORIES = ["watch_seq", "like_seq", "long_watch_seq"]
CODED = ["industry_code", "occupation_code", "self_employed", "veteran_benefits", "year", "tab"]


def as_categories(splits):
    """Strings, ids and integer codes become categories, with the training rows' levels."""
    train = splits["train"][0].drop(columns=HISTORIES, errors="ignore")
    names = [name for name in train if name in IDS + CODED or train[name].dtype == "str"]
    levels = {name: pd.Index(train[name].dropna().unique()) for name in names}

    def convert(features):
        coded = {
            name: pd.Categorical.from_codes(known.get_indexer(features[name]), range(len(known)))
            for name, known in levels.items()
        }
        return features[train.columns].assign(**coded)

    return {name: (convert(features), targets) for name, (features, targets) in splits.items()}


def with_hand_made_features(splits):
    """KuaiRand with out-of-fold label rates in place of the ids, and counts from the histories.

    The folds are not seeded, so the common tasks' AUCs move by up to 0.001 from run to run.
    """
    train, labels = splits["train"]
    made = {name: {} for name in splits}
    for task in labels:
        encoder = TargetEncoder(target_type="binary", smooth=20.0)
        rates = {"train": encoder.fit_transform(train[IDS], labels[task])}
        rates |= {name: encoder.transform(splits[name][0][IDS]) for name in ["valid", "test"]}
        for name, values in rates.items():
            made[name] |= {f"{key}_{task}": values[:, i] for i, key in enumerate(IDS)}
    users = train.drop_duplicates("user_id")
    for name, (features, _) in splits.items():
        for history in HISTORIES:
            lists = [x if isinstance(x, np.ndarray) else np.empty(0) for x in features[history]]
            counts = users[history].explode().value_counts()
            made[name] |= {
                f"{history}_length": np.array([len(x) for x in lists]),
                f"{history}_has": [v in x for v, x in zip(features.video_id, lists, strict=True)],
                f"{history}_count": features.video_id.map(counts).fillna(0).to_numpy(),
            }
        for history, part in product(HISTORIES[1:], ["length", "count"]):
            watched = made[name][f"watch_seq_{part}"]
            made[name][f"{history}_{part}_share"] = made[name][f"{history}_{part}"] / (watched + 1)
    return {
        name: (features.drop(columns=IDS).assign(**made[name]), targets)
        for name, (features, targets) in splits.items()
    }


def fit_task(splits, task, seed, **changes):
    (x, y), (valid_x, valid_y) = (splits[name] for name in ["train", "valid"])
    known, valid_known = y[task].notna(), valid_y[task].notna()
    settings = {
        "objective": "binary",
        "learning_rate": 0.05,
        "num_leaves": 63 if known.sum() > 5000 else 7,
        "min_data_in_leaf": 50 if known.sum() > 5000 else 10,
        "feature_fraction": 0.5,
        "lambda_l2": 10.0,
        "early_stopping_round": 50,
        "num_threads": 1,
        "seed": seed,
        "verbose": -1,
    }
    train = lightgbm.Dataset(x[known], y[task][known])
    valid = lightgbm.Dataset(valid_x[valid_known], valid_y[task][valid_known], reference=train)
    return lightgbm.train(settings | changes, train, 2000, [valid])


def score(splits, seed):
    splits = as_categories(splits)
    features, targets = splits["test"]
    predicted = {task: fit_task(splits, task, seed).predict(features) for task in targets}
    return data.scores(targets, predicted)


def census(method, seed):
    return score(data.census(), seed)


def sparse(method, share, seed):
    splits = data.thinned(data.census(), "y_income", share, seed)
    return score(data.only(splits, ["y_income"]), seed)


def kuairand(method, seed):
    prepare = with_hand_made_features if method == "lightgbm, hand-made features" else dict
    return score(prepare(data.kuairand()), seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=["census", "sparse", "kuairand"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--shares", type=float, nargs="+", default=data.SHARES)
    args = parser.parse_args()
    cells = {
        "census": [{"method": "lightgbm"}],
        "sparse": [{"method": "lightgbm", "share": share} for share in args.shares],
        "kuairand": [{"method": "lightgbm"}, {"method": "lightgbm, hand-made features"}],
    }
    measures = {"census": census, "sparse": sparse, "kuairand": kuairand}
    for table, seed in product(args.tables, args.seeds):
        for cell in cells[table]:
            cell = cell | {"seed": seed}
            run_once(f"multitask_{table}", cell, partial(measures[table], **cell))
