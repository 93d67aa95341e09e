"""How well each model recovers the true order of a simulated log whose clicks follow position.

python -m experiments.position_bias
"""

from functools import partial
from itertools import product

import pandas as pd

from experiments.runner import recorded, run_once
from experiments.watch_log import SLOTS, TASKS, simulate
from lsl_jax import MultiTaskModel

TABLE, QUERIES, TEST_QUERIES = "position_bias", 5000, 2000
MODELS = ["position tower", "no position", "position as an input, set to 1"]


def measure(model, seed):
    log = simulate(QUERIES + TEST_QUERIES, seed)
    train, test = log[: QUERIES * SLOTS], log[QUERIES * SLOTS :]
    columns = {"query": "ignore", "current_id": "id:video_id"}
    settings = {"position": "position", "device": "device"} if model == MODELS[0] else {}
    if model == MODELS[1]:
        columns["position"] = "ignore"
    ranker = MultiTaskModel(
        columns=columns, engagement=TASKS[:2], satisfaction=TASKS[2:], group="query", seed=seed
    ).set_params(**settings, allow_leaks=["video_id"])  # It fairly predicts the watch time.
    ranker.fit(train.drop(columns=[*TASKS, "appeal"]), train[TASKS])
    ranked = ranker.rank(test.assign(position=1), {"click": 1}, by="query")
    true_rank = ranked.groupby("query").appeal.rank(ascending=False, method="first")
    first = ranked["rank"] == 1
    return {
        "spearman": round(ranked["rank"].corr(true_rank), 4),
        "best_first": round((true_rank[first] == 1).mean(), 4),
        "promoted_first": round(ranked.promoted[first].mean(), 4),
    }


if __name__ == "__main__":
    for model, seed in product(MODELS, range(3)):
        run_once(TABLE, {"model": model, "seed": seed}, partial(measure, model, seed))
    runs = pd.DataFrame(recorded(TABLE)).groupby("model", sort=False)
    table = runs[["spearman", "best_first", "promoted_first"]]
    print(table.agg(lambda x: f"{x.mean():.3f} ± {x.std():.3f}").to_markdown())
