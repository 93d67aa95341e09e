"""`DomainAdaptiveClassifier` on pairs of domains. The target's labels only score a finished model.

default      auto and source-only, on all pairs
made         the same on made pairs, whose kind of shift is known; and dann, for its verdicts
frozen       every method, with no fine-tuning
fine-tuned   every method, on two pairs
"""

import warnings

from experiments.domains import (
    CUT,
    DOMAINS,
    TEXTS,
    is_amount,
    load_pair,
    pair_cells,
    pair_files,
    score,
)
from experiments.experiment import Experiment, grid
from experiments.made_shifts import SHAPES, SHIFTS, made_pair
from experiments.runner import main
from experiments.sharing import shared_work
from lsl_jax import DomainAdaptiveClassifier, DomainAdaptiveRegressor

METHODS = ["source-only", "reweight", "self-train", "auto", "dann", "dann+reweight", "cdan"]
NO_REVERSAL = {"method": "dann", "reversal": 0}
"""DANN's network, with an adversary that it ignores."""
CHECKED_DRAWS = range(200, 205)
"""Earlier ones served to develop `auto`."""
TUNED_PAIRS = grid(data=["fakenews"], source=["politifact"], target=["gossipcop", "covid"])


def measure(data, source, target, method, fine_tuned, seed=0, settings=None):
    rows, labels, target_rows, truth = load_pair(data, source, target)
    chosen = NO_REVERSAL if method == "no-reversal" else {"method": method}
    if data in TEXTS and (fine_tuned or method not in ("source-only", "auto")):
        chosen = chosen | {"fine_tune": fine_tuned}
    estimator = DomainAdaptiveRegressor if is_amount(data) else DomainAdaptiveClassifier
    model = estimator(seed=seed, **chosen | (settings or {}))
    return _results(data, model, rows, labels, target_rows, truth)


def measure_made(shape, shift, method, draw, settings=None):
    model = DomainAdaptiveClassifier(method=method, seed=draw, **settings or {})
    return _results(shape, model, *made_pair(shape, shift, draw))


def _results(data, model, rows, labels, target_rows, truth):
    with shared_work(), warnings.catch_warnings(action="ignore"):
        predicted = model.fit(rows, labels, target_rows).predict(target_rows)
    return score(data, truth, predicted) | _rarest_class(model, truth) | findings(model)


def _rarest_class(model, truth):
    """The percentage of the target that is in it, and the mean probability that it is given."""
    if "class_shares" not in model.shift_:
        return {}
    shares = [(truth == name).mean() for name in model.classes_]
    predicted = model.shift_["class_shares"]["predicted"][shares.index(min(shares))]
    return {"true_share": round(100 * min(shares), 2), "predicted_share": round(100 * predicted, 2)}


def findings(model):
    return {
        "domain_auc": round(model.shift_["auc"], 3),
        "verdict": model.shift_["verdict"],
        "kept_source_model": model.summary_.get("kept_source_model"),
        "source_accuracy": round(100 * model.summary_.get("source_accuracy", 0), 2) or None,
    }


def _experiment(pairs, methods, fine_tuned=False):
    fits = grid(method=methods, fine_tuned=[fine_tuned], seed=[0])
    return Experiment(
        "adaptation",
        [pair | fit for pair in pairs for fit in fits],
        measure,
        ["score"],
        pair_files,
        {"method": [*METHODS, "no-reversal"]},
        estimator=DomainAdaptiveClassifier,
    )


EXPERIMENTS = {
    "default": _experiment(pair_cells([*DOMAINS, *CUT]), ["source-only", "auto"]),
    "made": Experiment(
        "made_shifts",
        grid(shape=SHAPES, draw=CHECKED_DRAWS, shift=SHIFTS, method=["source-only", "auto"])
        + grid(shape=["long"], draw=CHECKED_DRAWS[:3], shift=SHIFTS, method=["dann"]),
        measure_made,
        ["score"],
        choices={"method": METHODS, "draw": range(1000)},
        estimator=DomainAdaptiveClassifier,
    ),
    "frozen": _experiment(pair_cells(DOMAINS), [*METHODS, "no-reversal"]),
    "fine-tuned": _experiment(TUNED_PAIRS, METHODS, fine_tuned=True),
}

if __name__ == "__main__":
    main(__doc__, EXPERIMENTS)
