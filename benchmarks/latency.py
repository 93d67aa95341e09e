"""What one request costs: a row's prediction, a ranking, a suggestion, a load and a cold command.

    python -m benchmarks.latency

A command's time is that of its second run, when its programs are in the compile cache.
"""

import tempfile
import warnings
from importlib.resources import files
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from setfit import SetFitModel

from benchmarks.large import write_log
from benchmarks.timing import CORES, command, machine, python, warm_seconds
from experiments.peers.setfit_accuracy import ENGLISH, fit_setfit
from experiments.runner import run_once
from lsl_jax import FewLabelClassifier, MultiTaskModel, load

TEXT, WEIGHTS = "The striker scored twice in the final", {"click": 1, "like": 3}


def milliseconds(calls, repeats):
    return {name: round(1e3 * warm_seconds(call, repeats), 1) for name, call in calls.items()}


def text_calls(folder):
    corpus = pd.read_csv(files("lsl_jax.data") / "demo.csv")
    labeled = corpus.groupby("label").head(2)
    ours = FewLabelClassifier(effort="quick").fit(labeled.text, labeled.label, corpus.text)
    theirs = fit_setfit(labeled, ENGLISH, 0)
    ours.save(folder / "text")
    theirs.save_pretrained(folder / "setfit")
    labeled.to_csv(folder / "texts.csv", index=False)
    quick = {
        "one_text": lambda: ours.predict([TEXT]),
        "setfit_one_text": lambda: theirs.predict([TEXT]),
    }
    slow = {
        "load": lambda: load(folder / "text"),
        "setfit_load": lambda: SetFitModel.from_pretrained(folder / "setfit"),
        "suggest_20_of_180": lambda: ours.suggest(corpus.text, 20),
    }
    return milliseconds(quick, 30) | milliseconds(slow, 3)


def table_calls(folder):
    write_log(folder / "log.csv", 20_000, np.random.default_rng(0))
    log = pd.read_csv(folder / "log.csv")
    features, candidates = log.drop(columns=list(WEIGHTS)), log[:500].drop(columns=list(WEIGHTS))
    ours = MultiTaskModel().fit(features, log[list(WEIGHTS)])
    ours.save(folder / "ranker")
    log[:500].to_csv(folder / "candidates.csv", index=False)
    kinds = dict.fromkeys(["user_id", "item_id", "city"], "category")
    trees = {
        task: lightgbm.LGBMClassifier(n_jobs=CORES, verbose=-1).fit(
            features.astype(kinds), log[task]
        )
        for task in WEIGHTS
    }

    def rank_by_trees():
        rows = candidates.astype(kinds)
        score = sum(w * trees[task].predict_proba(rows)[:, 1] for task, w in WEIGHTS.items())
        return candidates.assign(score=score).nlargest(10, "score")

    calls = {
        "rank_500": lambda: ours.rank(candidates, WEIGHTS, top=10),
        "lightgbm_rank_500": rank_by_trees,
    }
    return milliseconds(calls, 30)


def commands(folder):
    text, ranker = (
        [folder / a, folder / b] for a, b in (("text", "texts.csv"), ("ranker", "candidates.csv"))
    )
    lines = {
        "help": ["--help"],
        "predict_texts": ["predict", *text, "-q"],
        "predict_table": ["predict", *ranker, "-q"],
        "evaluate": ["evaluate", *text, "-q"],
        "rank": ["rank", *ranker, "--weight", "click=1", "-q"],
        "explain": ["explain", text[0], TEXT],
        "probe": ["probe", TEXT, "--class", "sport", "--class", "food"],
    }
    seconds = {name: [command(*line) for _ in range(2)][1]["s"] for name, line in lines.items()}
    script = (
        f"import setfit; setfit.SetFitModel.from_pretrained('{folder}/setfit').predict(['{TEXT}'])"
    )
    return seconds | {"setfit_predict_texts": python("-c", script)["s"]}


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return {"ms": text_calls(folder) | table_calls(folder), "cold_s": commands(folder)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_once("latency", machine(), measure)
