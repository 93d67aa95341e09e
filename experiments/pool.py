"""What the pool adds to a quick fit: as it is, skewed, and mixed with texts of no class.

    python -m experiments.pool ag_news sst2 --draws 0 1 2

A skewed pool's classes fall geometrically to a fifth of the largest, and so do its test texts. The
texts of no class are 5,000 of DBpedia's.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from experiments.draws import load_draw
from experiments.runner import run_once, summary
from experiments.sources import read_split
from lsl_jax import FewLabelClassifier

TEST, STRAYS = 1500, 5000
FITS = {
    "whole": ("no pool", "pool", "names only", "500 labels a class"),
    "skewed": ("no pool", "pool", "known shares"),
    "strays": ("pool",),
}


def measure(data, kind, fit, draw):
    labeled, pool, test = load_draw(data, 500 if fit == "500 labels a class" else 10, draw)
    pool, classes = read_split(data, "train").loc[pool.index], sorted(set(labeled.label))
    shares = np.geomspace(1, 0.2 if kind == "skewed" else 1, len(classes))
    kept, rng = dict(zip(classes, shares, strict=True)), np.random.default_rng(0)
    pool, test = (rows[rng.random(len(rows)) < rows.label.map(kept)] for rows in (pool, test))
    if kind == "strays":
        pool = pd.concat([pool, read_split("dbpedia", "train")[:STRAYS]])
    prior = kept if fit == "known shares" else None
    model = FewLabelClassifier(effort="quick", class_prior=prior, seed=draw)
    if fit == "names only":
        model.set_params(class_words=classes).fit(pool.text)
    else:
        model.fit(labeled.text, labeled.label, None if fit == "no pool" else pool.text)
    return {"accuracy": round(100 * model.score(test.text[:TEST], test.label[:TEST]), 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    parser.add_argument("--draws", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    for draw, data, kind in product(args.draws, args.data, FITS):
        # Fits whose labels are none or many hardly vary with the draw.
        for fit in FITS[kind][:2] if draw and kind == "whole" else FITS[kind]:
            cell = {"data": data, "kind": kind, "fit": fit, "draw": draw}
            run_once("pool", cell, partial(measure, **cell))
    print(summary("pool", ["kind", "fit"], "data", "accuracy"))
