"""How well each model recovers the true order of a simulated log whose clicks follow position."""

from experiments.experiment import Experiment, grid, repeated
from experiments.runner import main
from experiments.watch_log import SLOTS, TASKS, simulate
from lsl_jax import MultiTaskModel

QUERIES, TEST_QUERIES = 5000, 2000
MODELS = ["position tower", "no position", "position as an input, set to 1"]


def measure(model, draw, seed):
    log = simulate(QUERIES + TEST_QUERIES, draw)
    train, test = log[: QUERIES * SLOTS], log[QUERIES * SLOTS :]
    columns = {"query": "ignore", "current_id": "id:video_id"}
    settings = {"position": "position", "device": "device"} if model == MODELS[0] else {}
    if model == MODELS[1]:
        columns["position"] = "ignore"
    ranker = MultiTaskModel(
        columns=columns, engagement=TASKS[:2], satisfaction=TASKS[2:], group="query", seed=seed
    ).set_params(**settings, effort="quick")
    ranker.set_params(allow_leaks=["video_id"])  # It fairly predicts the watch time.
    ranker.fit(train.drop(columns=[*TASKS, "appeal"]), train[TASKS])
    ranked = ranker.rank(test.assign(position=1), {"click": 1}, by="query")
    true_rank = ranked.groupby("query").appeal.rank(ascending=False, method="first")
    first = ranked["rank"] == 1
    return {
        "spearman": round(ranked["rank"].corr(true_rank), 4),
        "best_first": round((true_rank[first] == 1).mean(), 4),
        "promoted_first": round(ranked.promoted[first].mean(), 4),
    }


CELLS, FIGURES = repeated(grid(model=MODELS), 3), ["spearman", "best_first", "promoted_first"]
EXPERIMENTS = {"position": Experiment("position_bias", CELLS, measure, FIGURES)}

if __name__ == "__main__":
    main(__doc__, EXPERIMENTS)
