"""What each stage of the few-label default adds, and how it bears bad labels and bad pools.

    python -m experiments.stages ablation      # the solver, less one stage at a time
    python -m experiments.stages pcm           # the solver, and then PCM
    python -m experiments.stages labels pools
    python -m experiments.stages --show        # with the accuracy intervals of all recorded runs

Each fit is scored on 1,500 test texts, or on all where they are short. Set
LSL_JAX_VECTOR_CACHE_DIR, and each text is embedded once for all runs.
"""

import argparse
from contextlib import ExitStack
from functools import cache, partial
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from experiments.draws import DEFAULT_ROWS, load_draw
from experiments.runner import percents, recorded, run_once
from experiments.sources import read_split
from lsl_jax import FewLabelClassifier
from lsl_jax.estimators.examples import Examples
from lsl_jax.recipes.encoder import Encoder
from lsl_jax.recipes.few_label import auto, solver

load_draw, read_split = cache(load_draw), cache(read_split)
TEST, SHORT, PCM_TOKENS = 1500, 300_000, 70_000
TABLES = {
    "ablation": [
        "solver",
        "no names",
        "no pool",
        "no words",
        "equal priors",
        "no label check",
        "no stray filter",
        "no encoder choice",
    ],
    "pcm": ["solver", "pcm"],
    "labels": [
        "solver",
        "wrong labels",
        "wrong labels, no label check",
        "half a class wrong",
        "half a class wrong, no label check",
    ],
    "pools": [
        "no pool",
        "solver",
        "strays",
        "strays, no stray filter",
        "skewed, no pool",
        "skewed, equal priors",
        "skewed",
        "skewed, known priors",
    ],
}
"""Each fit is the default without fine-tuning, but for the changes in its name."""


def patches(changes):
    normal, solve = auto.EFFORTS["normal"], auto.solve
    effort = normal._replace(contrastive=0, pcm=PCM_TOKENS * ("pcm" in changes))
    yield patch.dict(auto.EFFORTS, normal=effort)
    if "no names" in changes:
        yield patch.object(Examples, "names", [])
    if "no words" in changes:
        yield patch.object(auto, "solve", lambda x, *rest: solve({"vectors": x["vectors"]}, *rest))
    if "no label check" in changes:
        yield patch.object(solver, "chance_wrong", lambda _, labels: np.zeros(len(labels)))
    if "no stray filter" in changes:
        yield patch.object(solver, "in_support", lambda *x: np.ones(len(x[2]), bool))
    if "no encoder choice" in changes:
        yield patch("lsl_jax.estimators.few_label.LABELS_TO_CHOOSE_BY", np.inf)


def with_wrong_labels(labels, by_class, rng):
    """A tenth are wrong: any rows with any other class, or half of a class with one other class."""
    classes, wrong, count = rng.permutation(labels.unique()), labels.copy(), round(len(labels) / 10)
    if by_class:
        halves = [labels.index[labels == label] for label in classes[::2]]
        rows = [row for half in halves for row in half[: len(half) // 2]][:count]
    else:
        rows = rng.permutation(labels.index)[:count]
    for row in rows:
        step = 1 if by_class else rng.integers(1, len(classes))
        wrong[row] = classes[(classes.tolist().index(labels[row]) + step) % len(classes)]
    return wrong


def predict(model, texts):
    """As `model.predict`, but from the vector cache where the encoder is the pretrained one."""
    classifier = model.classifier_
    if model.history_:
        return model.predict(texts)
    encoder, head = Encoder.load(classifier.encoder.name), classifier.heads["head"]
    logits = normalize(encoder.embed_cached(texts)) @ head["kernel"] + head["bias"]
    if words := classifier.word_head:
        logits = words.joined(words(encoder.tokenize_whole(texts)), logits, np)
    return model.classes_[logits.argmax(axis=1)]


def measure(data, per_class, draw, fit):
    (labeled, pool, test), changes = load_draw(data, per_class, draw), fit.split(", ")
    pool, rng = read_split(data, "train").loc[pool.index], np.random.default_rng(draw)
    if test.text.str.len().sum() > SHORT:
        test = test.sample(TEST, random_state=0)
    labels, classes, prior = labeled.label, sorted(set(labeled.label)), None
    if "skewed" in changes:
        kept = dict(zip(rng.permutation(classes), np.geomspace(1, 0.2, len(classes)), strict=True))
        pool, test = (rows[rng.random(len(rows)) < rows.label.map(kept)] for rows in (pool, test))
    if "known priors" in changes or "equal priors" in changes:
        prior = pool.label.value_counts()[classes] ** ("known priors" in changes)
    if "strays" in changes:
        others = read_split("ag_news" if data == "dbpedia" else "dbpedia", "train")
        pool = pd.concat([pool[: len(others)], others[: len(pool)]])
    if "wrong labels" in changes or "half a class wrong" in changes:
        labels = with_wrong_labels(labels, "half a class wrong" in changes, rng)
    model = FewLabelClassifier(class_prior=prior)
    with ExitStack() as stack:
        for change in patches(changes):
            stack.enter_context(change)
        model.fit(labeled.text, labels, None if "no pool" in changes else pool.text)
    results = {"accuracy": round(100 * np.mean(predict(model, test.text) == test.label), 2)}
    results |= {"interval": percents(model.summary_["accuracy_interval"])}
    wrong = np.flatnonzero(labels != labeled.label)
    listed = model.suspect_labels_["row"]
    return results | {
        "wrong": len(wrong),
        "listed": len(listed),
        "found": int(listed.isin(wrong).sum()),
    }


def coverage(runs):
    held = [run["interval"][0] <= run["accuracy"] <= run["interval"][1] for run in runs]
    above = sum(run["accuracy"] > run["interval"][1] for run in runs)
    width = np.mean([np.ptp(run["interval"]) for run in runs])
    return f"{sum(held)} of {len(runs)} held, {above} above; {width:.0f} points wide on average"


def show(table):
    runs = pd.DataFrame(recorded("stages"))
    runs = runs[runs.fit.isin(TABLES[table])]
    # Only the draws that every fit has, so that columns differ by their fits alone.
    runs = runs[
        runs.groupby(["data", "per_class", "draw"]).fit.transform("size") == len(TABLES[table])
    ]
    means = runs.pivot_table("accuracy", ["data", "per_class"], "fit", sort=False)[TABLES[table]]
    means.loc[("mean", ""), :] = means.mean()
    print(means.reset_index().to_markdown(index=False, floatfmt=".1f"), end="\n\n")
    if table == "labels":
        print(runs.groupby("fit")[["wrong", "listed", "found"]].sum().to_markdown(), end="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--data", nargs="+", choices=dict(DEFAULT_ROWS), default=dict(DEFAULT_ROWS))
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--show", action="store_true", help="print the tables, and run nothing")
    args = parser.parse_args()
    tables = args.tables or list(TABLES)
    fits = [] if args.show else [fit for table in tables for fit in TABLES[table]]
    rows = [row for row in DEFAULT_ROWS if row[0] in args.data]
    for (data, per_class), draw, fit in product(rows, args.draws, fits):
        cell = {"data": data, "per_class": per_class, "draw": draw, "fit": fit}
        run_once("stages", cell, partial(measure, **cell))
    for name in tables:
        show(name)
    runs = [run for run in recorded("few_label") if run["method"] == "auto"]
    print("Intervals of the default:", coverage(runs))
    print(
        "Of the fits here, with right labels:",
        coverage([r for r in recorded("stages") if not r["wrong"]]),
    )
    print("With wrong labels:", coverage([run for run in recorded("stages") if run["wrong"]]))
