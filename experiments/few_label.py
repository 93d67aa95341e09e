"""The few-label tables. Each run is `lsl-jax train few-label` and then `lsl-jax evaluate`.

    python -m experiments.few_label default
    python -m experiments.few_label methods --data ag_news --per-class 10 --method pcm supervised
    python -m experiments.few_label ablations --show

Finished runs are skipped. Arguments after `--` go to the training command, and are recorded.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

from experiments.draws import DEFAULT_ROWS, load_draw
from experiments.runner import data_folder, percents, recorded, run_once, summary
from experiments.sources import origin

PAPER_DATA = ["ag_news", "dbpedia", "yahoo", "imdb"]
TABLES = {
    "default": (DEFAULT_ROWS, ["auto"]),
    "methods": (
        list(product(PAPER_DATA, [3, 5, 10, 20, 50])),
        ["supervised", "uda", "mixtext", "pcm"],
    ),
    "ablations": (
        list(product(PAPER_DATA, [10])),
        ["pcm", "pcm-k-way", "pcm-matching", "dcdl", "pcm-fixed-words"],
    ),
}


def lsl_jax(*arguments):
    command = [sys.executable, "-m", "lsl_jax", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(data, per_class, draw, method, options):
    with tempfile.TemporaryDirectory() as scratch:
        labeled, pool, test, model = (
            Path(scratch, name) for name in ("labeled.csv", "pool.csv", "test.csv", "model")
        )
        for table, path in zip(
            load_draw(data, per_class, draw), (labeled, pool, test), strict=True
        ):
            table.to_csv(path, index=False)
        start = time.perf_counter()
        settings = [*([] if method == "auto" else ["--method", method, "--seed", draw]), *options]
        lsl_jax("train", "few-label", labeled, "--unlabeled", pool, "--out", model, *settings)
        seconds = time.perf_counter() - start
        scores = json.loads(lsl_jax("evaluate", model, test, "--json"))
        config = json.loads((model / "model.json").read_text())["config"]
    kept = ("accuracy", "matching_accuracy", "ece")
    return {name: round(100 * scores[name], 2) for name in kept if name in scores} | {
        "encoder": config["summary"]["encoder"],
        "interval": percents(config["summary"].get("accuracy_interval")),
        "steps": {record["stage"]: record["step"] for record in config["history"]},
        "fit_s": round(seconds),
    }


def main():
    own, options = sys.argv[1:], []
    if "--" in own:
        own, options = own[: own.index("--")], own[own.index("--") + 1 :]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--data", nargs="+")
    parser.add_argument("--per-class", type=int, nargs="+")
    parser.add_argument("--method", nargs="+")
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--show", action="store_true", help="print the table, and run nothing")
    args = parser.parse_args(own)
    rows, methods = TABLES[args.table]
    rows = [(d, k) for d, k in rows if d in (args.data or [d]) and k in (args.per_class or [k])]
    methods, setup = args.method or methods, {"origin": origin(), "options": " ".join(options)}
    for draw, (data, per_class), method in product([] if args.show else args.draws, rows, methods):
        if origin() == "local" and not data_folder(data).exists():
            continue
        cell = {"data": data, "per_class": per_class, "draw": draw, "method": method}
        run_once("few_label", cell | setup, partial(measure, **cell, options=options))
    runs = [
        run
        for run in recorded("few_label")
        if (run["data"], run["per_class"]) in rows
        and run["method"] in methods
        and run["options"] == setup["options"]
    ]
    if runs:
        print(summary(runs, ["origin", "data", "per_class"], "method", "accuracy"))


if __name__ == "__main__":
    main()
