"""The domain-shift tables. The target's labels are read only to score a finished model.

    python -m experiments.adaptation default      # auto and source-only, on all pairs
    python -m experiments.adaptation frozen       # every method, with no fine-tuning
    python -m experiments.adaptation fine-tuned   # every method, on two pairs

Finished runs are skipped. Add --show to print a table and run nothing.
"""

import argparse
import warnings
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

from experiments.domains import TABLES, TEXTS, domain_pairs, load_pair, score
from experiments.runner import recorded, run_once, summary
from experiments.sharing import shared_work
from lsl_jax import DomainAdaptiveClassifier
from lsl_jax.recipes.adapt.fit import METHODS

TUNED_PAIRS = [("fakenews", "politifact", "gossipcop"), ("fakenews", "politifact", "covid")]
VARIANTS = {method: {"method": method} for method in METHODS}
VARIANTS["no-reversal"] = {"method": "dann", "reversal": 0}
"""DANN's network, with an adversary that it ignores."""
COLUMNS = {"default": ["source-only", "auto"], "frozen": VARIANTS, "fine-tuned": METHODS}


def measure(data, source, target, method, fine_tuned):
    rows, labels, target_rows, truth = load_pair(data, source, target)
    by_default = method in COLUMNS["default"] and not fine_tuned
    tuning = {} if by_default or data in TABLES else {"fine_tune": fine_tuned}
    model = DomainAdaptiveClassifier(**VARIANTS[method], **tuning).fit(rows, labels, target_rows)
    if encoder := model.text_encoder:  # The fit has just cached the vectors of these texts.
        cached = SimpleNamespace(embed=encoder.embed_cached, tokenize_whole=encoder.tokenize_whole)
        model.viewer_ = replace(model.viewer_, encoder=cached)
    return score(data, truth, model.predict(target_rows)) | {
        "domain_auc": round(model.shift_["auc"], 3),
        "verdict": model.shift_["verdict"],
        "kept_source_model": model.summary_["kept_source_model"] is not None,
    }


def cells(table, data_sets):
    pairs = [(data, *pair) for data in data_sets for pair in domain_pairs(data)]
    pairs = [pair for pair in pairs if table != "fine-tuned" or pair in TUNED_PAIRS]
    for data, source, target in pairs:
        for method in COLUMNS[table]:
            fine_tuned = table == "fine-tuned"
            pair = {"data": data, "source": source, "target": target}
            yield pair | {"method": method, "fine_tuned": fine_tuned}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=COLUMNS)
    parser.add_argument("--data", nargs="+", choices=TEXTS + TABLES, default=TEXTS + TABLES)
    parser.add_argument("--source", nargs="+")
    parser.add_argument("--target", nargs="+")
    parser.add_argument("--method", nargs="+", choices=VARIANTS)
    parser.add_argument("--show", action="store_true")
    args = parser.parse_args()
    wanted = [
        cell
        for cell in cells(args.table, args.data)
        if all(
            cell[key] in (vars(args)[key] or [cell[key]]) for key in ("source", "target", "method")
        )
    ]
    with shared_work(), warnings.catch_warnings(action="ignore"):
        for cell in [] if args.show else wanted:
            run_once("adaptation", cell, partial(measure, **cell))
    runs = [run for run in recorded("adaptation") if {k: run[k] for k in wanted[0]} in wanted]
    rows = ["source", "target"] if args.table == "fine-tuned" else ["data"]
    print(summary(runs, rows, "method", "score"))


if __name__ == "__main__":
    main()
