"""Labels chosen by `suggest` beside labels chosen at random.

    python -m experiments.suggestions ag_news dbpedia

Both start with no label and pick from the same 2,000 texts. One logistic regression on frozen
MiniLM is then fitted to each set of labels, and scored on 1,000 test texts.
"""

import argparse
from functools import cache, partial
from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from experiments.runner import run_once, summary
from experiments.sources import read_split
from lsl_jax.recipes.encoder import Encoder
from lsl_jax.recipes.few_label.encoder_choice import RIVAL
from lsl_jax.recipes.few_label.suggest import cover

TRAIN, POOL, TEST = 3000, 2000, 1000


@cache
def embedded(data, split, size):
    table = read_split(data, split)
    table = table.sample(min(size, len(table)), random_state=0)
    return normalize(Encoder.load(RIVAL).embed_cached(table.text.tolist())), table.label.to_numpy()


def measure(data, per_class, draw, picks):
    vectors, labels = embedded(data, "train", TRAIN)
    pool = np.random.default_rng(draw).permutation(len(labels))[:POOL]
    count = per_class * len(set(labels))
    chosen = pool[:count]
    if picks == "suggest":
        chosen = pool[cover(vectors[pool], vectors[:0], np.ones(POOL), count)]
    model = LogisticRegression(C=10, class_weight="balanced").fit(vectors[chosen], labels[chosen])
    return {"accuracy": round(100 * model.score(*embedded(data, "test", TEST)), 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    for values in product(parser.parse_args().data, [3, 10], range(5), ["random", "suggest"]):
        cell = dict(zip(("data", "per_class", "draw", "picks"), values, strict=True))
        run_once("suggestions", cell, partial(measure, **cell))
    print(summary("suggestions", ["data", "per_class"], "picks", "accuracy"))
