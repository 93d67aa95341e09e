"""The tables of docs/results-adaptation.md."""

import pandas as pd

from experiments import moons
from experiments.adaptation import METHODS
from experiments.domains import CUT, domain_pairs
from experiments.made_shifts import SHIFTS
from experiments.markdown import complete, of, table, where
from experiments.peers import linear_baselines, skada_tables
from experiments.records import committed
from lsl_jax.recipes.adapt.diagnostics import VERDICTS

TITLES = {
    "amazon": "Amazon",
    "amazon_skewed": "Amazon, target 20% positive",
    "fakenews": "Fake news",
    "fakenews_skewed": "Fake news, target 10% fake",
    "liar": "LIAR",
    "office_caltech_surf": "Office-Caltech SURF",
    "heart": "Heart",
    "adult": "Adult, men to women",
    "bike": "Bike, 2011 to 2012",
    "wine": "Wine",
    "california": "California, south to north",
    "bike_amount": "Bike, the count",
    "california_amount": "California, the price",
}
PAIR = ["data", "source", "target"]


def by_data(runs):
    rows = {}
    for data, title in TITLES.items():
        if data == "wine":  # Its two directions are far from alike.
            rows |= {f"{title}, {x} to {y}": where(runs, source=x) for x, y in domain_pairs(data)}
        else:
            rows[title] = where(runs, data=data)
    return rows


def mean(**parts):
    return lambda runs: f"{where(runs, **parts).score.mean():.1f}".replace("nan", "")


def pairs(runs):
    return len(runs[PAIR].drop_duplicates())


def ours(methods):
    runs = where(committed("adaptation"), method=methods, fine_tuned=False)
    return complete(runs, "method", [*PAIR, "seed"], methods)


def _comparison(pair):
    def gains(runs):
        scores = runs.pivot_table("score", pair, "method")
        return scores["auto"] - scores["source-only"]

    return {
        "Pairs": lambda runs: len(gains(runs)),
        "`source-only`": mean(method="source-only"),
        "`auto`": mean(method="auto"),
        "`auto`'s worst pair, against `source-only`": lambda runs: f"{gains(runs).min():+z.1f}",
        "Pairs that lose over a point": lambda runs: (gains(runs) < -1).sum(),
    }


def default():
    linear, skada = committed("linear_baselines"), committed("skada")
    peers = pd.concat(
        [
            linear.assign(peer=linear.method + " on " + linear.features),
            skada.assign(peer="skada " + skada.method),
            committed("lightgbm_source").assign(peer="LightGBM"),
        ]
    )

    def best_peer(runs):
        scores = runs.groupby("peer").score
        means = scores.mean()[scores.size() == pairs(runs)]
        return f"{means.max():.1f} ({means.idxmax()})" if len(means) else ""

    runs = ours(["source-only", "auto"])
    peers = peers.drop(columns="method").merge(runs[PAIR].drop_duplicates())
    columns = _comparison(PAIR) | {"Best peer": best_peer}
    return table("Data", by_data(pd.concat([runs, peers])), columns)


def rare_class():
    runs = where(committed("adaptation"), data=list(CUT), method="auto")
    columns = {"True": of("true_share"), "Predicted by `auto`": of("predicted_share")}
    return table("Data", by_data(runs.dropna(subset="true_share")), columns)


def made():
    methods, pair = ["source-only", "auto"], ["shape", "shift", "draw"]
    runs = complete(where(committed("made_shifts"), method=methods), "method", pair, methods)
    return table("Shift", {x: where(runs, shift=x) for x in SHIFTS}, _comparison(pair))


def verdicts():
    real, made = (committed(name) for name in ("adaptation", "made_shifts"))
    aligned = where(pd.concat([made, committed("moons")]), method=["dann", "cdan"])
    groups = {
        "`auto`, real pairs": where(real, method="auto"),
        "`auto`, made pairs": where(made, method="auto"),
        "An adversary, made pairs": aligned,
    }
    runs = pd.concat(part.assign(group=name) for name, part in groups.items())
    runs = runs.dropna(subset="source_accuracy")

    def held(group):
        def count(runs):
            runs = where(runs, group=group)
            right = runs.accuracy >= runs.source_accuracy - 5
            return f"{right.sum()} of {len(runs)}" if len(runs) else ""

        return count

    rows = {f"`{verdict}`": where(runs, verdict=verdict) for verdict in VERDICTS}
    return table("Verdict", rows, {name: held(name) for name in groups})


def linear_peers():
    runs = committed("linear_baselines")
    rows = {
        f"{title}; {features}": part
        for title, part in by_data(runs).items()
        for features, part in part.groupby("features", sort=False)
    }
    return table("Data; features", rows, {x: mean(method=x) for x in linear_baselines.METHODS})


def skada_peers():
    columns = {method: mean(method=method) for method in skada_tables.METHODS}
    return table("Data", by_data(committed("skada")), columns)


def every_method():
    methods = [method for method in METHODS if method != "auto"]
    columns = {"Pairs": pairs} | {f"`{method}`": mean(method=method) for method in methods}
    columns["No reversal"] = mean(method="no-reversal")
    return table("Data", by_data(ours([*methods, "no-reversal"])), columns)


def plane():
    runs, titles = committed("moons"), {"moons": "Moons, turned by 35°", "crossing": "Crossing"}
    columns = {f"`{method}`": of("accuracy", method=method) for method in moons.METHODS}
    return table("Case", {title: where(runs, case=x) for x, title in titles.items()}, columns)


TABLES = {
    "adaptation": default,
    "rare-class": rare_class,
    "made-shifts": made,
    "verdicts": verdicts,
    "linear-peers": linear_peers,
    "skada": skada_peers,
    "adaptation-methods": every_method,
    "plane": plane,
}
