"""The domain-shift data sets, as ordered pairs of a source and a target."""

from itertools import permutations

import pandas as pd
from sklearn.metrics import accuracy_score, f1_score

from experiments.runner import data_folder

TEXTS = ["amazon", "amazon_skewed", "fakenews", "liar"]
TABLES = ["office_caltech_surf", "heart"]
BY_F1 = ["fakenews", "heart"]
MOST_TEXTS = 2000


def _folder(data):
    return data_folder(data.removesuffix("_skewed"))


def domain_pairs(data):
    names = sorted(path.name.removesuffix(".csv.gz") for path in _folder(data).glob("*.csv.gz"))
    return list(permutations([name for name in names if "unlabelled" not in name], 2))


def load_pair(data, source, target):
    """The source's rows and labels, and the target's. The files are in random order."""
    tables = [
        pd.read_csv(_folder(data) / f"{name}.csv.gz", keep_default_na=data in TABLES)
        for name in (source, target)
    ]
    if data in TEXTS:
        tables = [table[:MOST_TEXTS] for table in tables]
    if data.endswith("_skewed"):  # One positive review for every four negative ones.
        positive = tables[1].label == "positive"
        tables[1] = tables[1][~positive | (positive.cumsum() <= (~positive).sum() // 4)]
    return [part for table in tables for part in (table.drop(columns="label"), table.label)]


def score(data, truth, predicted):
    """In percent: macro F1 where the classes are very uneven, and else accuracy."""
    scores = {
        "accuracy": round(100 * accuracy_score(truth, predicted), 2),
        "macro_f1": round(100 * f1_score(truth, predicted, average="macro"), 2),
    }
    return scores | {"score": scores["macro_f1" if data in BY_F1 else "accuracy"]}
