"""The domain-shift data sets, as ordered pairs of a source and a target."""

from itertools import permutations

import pandas as pd
from sklearn.metrics import accuracy_score, f1_score, r2_score

from experiments.sources import data_files

_AMAZON = ["books", "dvd", "electronics", "kitchen"]
_NEWS = ["amt", "celebrity", "covid", "gossipcop", "politifact"]
DOMAINS = {
    "amazon": _AMAZON,
    "amazon_skewed": _AMAZON,
    "fakenews": _NEWS,
    "fakenews_skewed": _NEWS,
    "liar": ["economy", "education", "elections", "health", "immigration", "taxes_budget"],
    "office_caltech_surf": ["amazon", "caltech", "dslr", "webcam"],
    "heart": ["cleveland", "hungarian", "switzerland", "va"],
}
TABLES = ["office_caltech_surf", "heart"]
TEXTS = [data for data in DOMAINS if data not in TABLES]
BY_F1 = ["fakenews", "fakenews_skewed", "heart"]
MOST_TEXTS = 2000
_SKEWS = {"amazon_skewed": ("positive", 4), "fakenews_skewed": ("fake", 9)}
"""The class of which the target keeps one row for so many others."""
_RENTALS = ["yr", "dteday", "casual", "registered", "cnt", "busy", "split_random"]
_PRICES = ["median_house_value", "dear"]
# name: (the two parts of one table, its label column, the columns that would give that away)
CUT = {
    "adult": (["men", "women"], "income", ["sex"]),
    "bike": (["2011", "2012"], "busy", _RENTALS),
    "wine": (["red", "white"], "good", ["quality"]),
    "california": (["south", "north"], "dear", _PRICES),
    "bike_amount": (["2011", "2012"], "cnt", _RENTALS),
    "california_amount": (["south", "north"], "median_house_value", _PRICES),
}


def is_amount(data):
    return data.endswith("_amount")


def domain_pairs(data):
    if data in CUT and data != "wine":
        return [tuple(CUT[data][0])]
    return list(permutations(CUT[data][0] if data in CUT else DOMAINS[data], 2))


def pair_cells(data_sets):
    pairs = [(data, *pair) for data in data_sets for pair in domain_pairs(data)]
    return [dict(zip(("data", "source", "target"), pair, strict=True)) for pair in pairs]


def pair_files(cell):
    if cell["data"] in CUT:
        return data_files(cell["data"].removesuffix("_amount"), "data.parquet")
    names = (f"{cell[side]}.csv.gz" for side in ("source", "target"))
    return data_files(cell["data"].removesuffix("_skewed"), *names)


def load_pair(data, source, target):
    """The source's rows and labels, and the target's."""
    files = pair_files({"data": data, "source": source, "target": target})
    if data in CUT:
        (names, label, leaks), whole = CUT[data], pd.read_parquet(files[0])
        parts = whole.domain.map({"source": names[0], "target": names[1]})
        rows = whole.drop(columns=[label, *leaks, "split", "domain"])
        return [x[parts == name] for name in (source, target) for x in (rows, whole[label])]
    tables = [pd.read_csv(file, keep_default_na=data in TABLES) for file in files]
    if data in TEXTS:  # The files are in random order.
        tables = [table[:MOST_TEXTS] for table in tables]
    if data in _SKEWS:
        rare, others = tables[1].label == _SKEWS[data][0], _SKEWS[data][1]
        tables[1] = tables[1][~rare | (rare.cumsum() <= (~rare).sum() // others)]
    return [part for table in tables for part in (table.drop(columns="label"), table.label)]


def score(data, truth, predicted):
    """In percent: macro F1 where the classes are very uneven, and else accuracy. Or R²."""
    if is_amount(data):
        return {"score": round(100 * r2_score(truth, predicted), 2)}
    scores = {
        "accuracy": round(100 * accuracy_score(truth, predicted), 2),
        "macro_f1": round(100 * f1_score(truth, predicted, average="macro"), 2),
    }
    return scores | {"score": scores["macro_f1" if data in BY_F1 else "accuracy"]}
