"""A made-up table with a column of every kind, and a task of every kind."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.toy import make_texts

TASKS = ["click", "genre", "spend"]


def make_table(rows, seed=0):
    """`click` follows the item and the age, `genre` the review, `spend` the city and the day."""
    rng = np.random.default_rng(seed)
    reviews, genres = (values[:rows] for values in make_texts(rows // 3 + 1, seed))
    item, age = rng.integers(20, size=rows), rng.normal(40, 10, rows).round(1)
    city = rng.choice(["Oslo", "Lima", "NA"], rows)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(60, size=rows), "D")
    table = pd.DataFrame(
        {
            "user_id": 2**60 + rng.integers(30, size=rows),
            "item_id": item,
            "age": np.where(rng.random(rows) < 0.1, np.nan, age),
            "city": city,
            "zip": rng.choice(["007", "7", "010"], rows),
            "day": day,
            "seen": [rng.integers(20, size=rng.integers(4)).tolist() for _ in range(rows)],
            "review": reviews,
            "click": rng.random(rows) < expit(3 * (item % 2) - 1.5 + (age - 40) / 8),
            "genre": genres,
            "spend": 500
            + 60 * (city == "NA")
            + 60 * (day.day_of_week > 4)
            + rng.normal(0, 15, rows),
        }
    )
    table["click"] = table.click.astype(float).mask(rng.random(rows) < 0.2)
    table["genre"] = table.genre.mask(rng.random(rows) < 0.5)
    return table


def as_strings(table):
    """The table as the file reader returns it."""
    return table.map(lambda cell: "" if np.ndim(cell) == 0 and pd.isna(cell) else str(cell))
