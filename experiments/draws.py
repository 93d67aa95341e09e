"""The few-label protocol: which rows keep their labels, and which form the pool."""

from typing import NamedTuple

import pandas as pd

from experiments.sources import read_split

DEFAULT_ROWS = [
    ("trec", 10),
    ("sst2", 10),
    ("sst5", 10),
    ("tweet_emotion", 10),
    ("subjectivity", 10),
    ("banking77", 10),
    ("clinc150", 10),
    ("ag_news", 10),
    ("ag_news", 3),
    ("dbpedia", 3),
    ("imdb", 10),
    ("nsmc", 10),
]
"""Each data set, with its labels a class."""


class Draw(NamedTuple):
    labeled: pd.DataFrame
    pool: pd.DataFrame
    test: pd.DataFrame


def load_draw(data: str, per_class: int, draw: int) -> Draw:
    """Draw d labels the d-th block of `per_class` rows of each class, in the train file's order."""
    train, test = read_split(data, "train"), read_split(data, "test")
    rank = train.groupby("label").cumcount()
    chosen = rank.between(draw * per_class, (draw + 1) * per_class - 1)
    return Draw(train[chosen], train.loc[~chosen, ["text"]], test)
