"""What the pool adds to a quick fit: as it is, skewed, and with class names in place of labels.

    python -m experiments.pool ag_news sst2

A skewed pool's classes fall geometrically to a fifth of the largest, and so do its test texts.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np

from experiments.draws import load_draw
from experiments.runner import run_once, summary
from experiments.sources import read_split
from lsl_jax import FewLabelClassifier

TEST = 1500
FITS = {False: ("no pool", "pool", "names only"), True: ("no pool", "pool", "known shares")}


def measure(data, skewed, fit):
    labeled, pool, test = load_draw(data, 10, 0)
    pool, classes = read_split(data, "train").loc[pool.index], sorted(set(labeled.label))
    kept = dict(zip(classes, np.geomspace(1, 0.2 if skewed else 1, len(classes)), strict=True))
    rng = np.random.default_rng(0)
    pool, test = (rows[rng.random(len(rows)) < rows.label.map(kept)] for rows in (pool, test))
    model = FewLabelClassifier(effort="quick", class_prior=kept if fit == "known shares" else None)
    if fit == "names only":
        model.set_params(class_words=classes).fit(pool.text)
    else:
        model.fit(labeled.text, labeled.label, None if fit == "no pool" else pool.text)
    return {"accuracy": round(100 * model.score(test.text[:TEST], test.label[:TEST]), 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    for data, skewed in product(parser.parse_args().data, FITS):
        for fit in FITS[skewed]:
            cell = {"data": data, "skewed": skewed, "fit": fit}
            run_once("pool", cell, partial(measure, **cell))
    print(summary("pool", ["data", "skewed"], "fit", "accuracy"))
