"""Which columns of whole numbers are row numbers, which are ids, and which may be ids or amounts.

User 0 to 799 and an age in days can hold the very same values. Where the values cannot tell, the
labels can: an amount's neighbors have like labels, and an id's do not.
"""

import re

import numpy as np
import pandas as pd

from lsl_jax.data.tables.columns import Table
from lsl_jax.data.tables.keys import table_hashes

_INDEX_NAME = re.compile(r"(?i)unnamed: 0(?:\.\d+)?|__index_level_0__|level_0|\.\.\.1|")
_MAYBE_INDEX_NAME = re.compile(r"(?i)unnamed: \d+|index")
_MOST_ROWS, _MOST_SIGNALS, _FEWEST_PAIRS = 100_000, 8, 30
_FEW_VALUES, _MANY_VALUES = 16, 100
"""A number's bins tell a few values apart anyway, and many are needed to rule out a trend."""
_CAP = 1 / 20
_LEAST_SHARE = 0.003
"""Of a label's variance, for jumps to be worth an embedding."""
_PARTS, _TREND = 8, 24.3
"""The chi-squared that eight parts exceed by chance once in a thousand times."""


def names_an_index(name: str) -> bool:
    """Whether pandas or R gives this name to the row labels that it wrote to a file."""
    return bool(_INDEX_NAME.fullmatch(name))


def numbers_rows(name: str, values: np.ndarray) -> bool:
    """By the name, or because whole numbers lie too close together never to repeat by chance."""
    values = values[~np.isnan(values)]
    if not len(values) or (np.floor(values) < values).any():
        return False
    if names_an_index(name):
        return True
    if _MAYBE_INDEX_NAME.fullmatch(name):
        return pd.Index(values).is_unique or bool((np.diff(values) == 1).mean() > 0.9)
    are_years = values.min() >= 1800 and values.max() <= 2100
    if are_years or not pd.Index(values[:5000]).is_unique:
        return False
    gaps = np.diff(np.sort(values))
    return bool(gaps.all() and (gaps == 1).sum() >= _FEWEST_PAIRS)


def _are_even(distinct: np.ndarray) -> bool:
    """Whether values are spread as ids are dealt out: evenly, and with no favorite last digit."""
    places, count = (distinct - distinct[0]) / np.ptp(distinct), len(distinct)
    uneven, fives = np.abs(places - np.linspace(0, 1, count)).max(), np.mean(distinct % 5 == 0)
    endings = np.bincount((distinct % 10).astype(int)).max() / count
    return bool(max(uneven, endings - 0.1, fives - 0.2) < 0.05 + 1.5 / count**0.5)


def _are_scattered(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """An amount that repeats this often would also have the values next to its own, or be round."""
    gaps = np.diff(distinct).astype(np.int64)
    close = (gaps == np.gcd.reduce(gaps)).mean()
    rounded = np.mean(distinct[counts > 1] % 5 == 0) if (counts > 1).any() else 1
    return bool((counts > 1).mean() > 2 * close + 0.1 and max(2 * close, rounded) < 0.5)


def _effects(codes: np.ndarray, signal: np.ndarray) -> tuple[bool, bool]:
    """Whether the mean label jumps from each value to the next, and whether it has a trend."""
    if (unknown := np.isnan(signal)).any():
        codes, signal = codes[~unknown], signal[~unknown]
    counts = np.bincount(codes)
    repeated = counts > 1
    if repeated.sum() <= _FEW_VALUES or not (deviation := signal.std()):
        return False, False
    signal = (signal - signal.mean()) / deviation
    sums, squares = np.bincount(codes, signal), np.bincount(codes, signal * signal)
    scores = sums[counts > 0] / counts[counts > 0] ** 0.5
    parts = sum(part.sum() ** 2 / len(part) for part in np.array_split(scores, _PARTS))

    counts, means, values = counts[repeated], sums[repeated] / counts[repeated], repeated.sum()
    errors = (squares[repeated] / counts - means**2) / (counts - 1)
    # Past a few dozen rows a value weighs no more, or the commonest would decide alone.
    own, variances = 1 / (1 / counts + _CAP), 1 / counts[1:] + 1 / counts[:-1]
    weights = 1 / (variances + 2 * _CAP)
    # Each has a mean of 0 if two neighbors have one true mean, whatever their variances are.
    jumps = (np.diff(means) ** 2 - errors[1:] - errors[:-1]) * weights
    noise = np.mean(errors * counts) * np.mean((variances * weights) ** 2) ** 0.5
    chance = noise * np.sqrt(3 / values + 2 / (counts.sum() - values))
    # A few large jumps, as where a count goes from 0 to 1, do not make an id.
    unevenness = min(3.5, 0.27 * values**0.5) * jumps.std() * np.sqrt(1.5 / values)
    spread = np.mean((means**2 - errors) * own)
    least = max(4 * chance, unevenness, spread / 3, _LEAST_SHARE * 2 * weights.mean())
    jagged = bool(jumps.mean() > least)
    return jagged, bool(parts > max(_TREND, jagged * len(scores) / 20) * scores.var())


def _determines(owner: np.ndarray, codes: np.ndarray) -> bool:
    """Whether rows with one `owner` have one code, as a user has one age."""
    present = owner >= 0
    last = np.zeros(owner.max() + 2, codes.dtype)
    last[owner] = codes
    repeats = present.sum() - np.count_nonzero(np.bincount(owner[present]))
    return bool((last[owner] != codes)[present].sum() < 0.02 * repeats - 0.5)


def _originals(table: Table, labels: np.ndarray) -> np.ndarray:
    """A sample of the rows. Copies of a row would make any amount look like an id.

    Up to the last 3% of a long table are left out, so that a few more rows seldom change the sample
    and tip a close decision, which would change the network's shape.
    """
    count = len(labels) - len(labels) % 2 ** (len(labels) // 64).bit_length()
    rows = np.sort(np.random.default_rng(0).choice(count, min(count, _MOST_ROWS), replace=False))
    sample = {name: cells.take(rows) for name, cells in table.items() if cells.values.ndim == 1}
    groups, distinct = pd.factorize(table_hashes(sample))
    if len(distinct) == len(rows):
        return rows
    # Equal rows are one user's, and no copies, if their labels differ or they have few columns.
    varied = sum(len(pd.unique(x.values[:1000])) > _FEW_VALUES for x in sample.values()) > 2
    differ = pd.DataFrame(labels[rows]).groupby(groups).var().mean().sum()
    copies = varied and not differ > 0.1 * pd.DataFrame(labels[rows]).var().sum()
    return rows[np.unique(groups, return_index=True)[1]] if copies else rows


def find_ids(
    table: Table, numbers: list[str], known: list[str], labels: np.ndarray | None
) -> dict[str, bool]:
    """Those of `numbers` that are ids, each with whether it is surely no amount.

    Args:
        known: The columns of keys. What is fixed for one of their keys is judged once for each.
        labels: `[rows, signals]`, with NaN for none.
    """
    numbers = [n for n in numbers if not (np.floor(table[n].values) < table[n].values).any()]
    if not numbers:
        return {}
    if labels is None:
        labels = np.zeros((len(table[numbers[0]].values), 0))
    rows = _originals(table, labels[:, :_MOST_SIGNALS])
    signals = labels[rows, :_MOST_SIGNALS]
    candidates = {}
    for name in numbers:
        values = table[name].values[rows]
        codes, distinct = pd.factorize(np.where(abs(values) < 2**53, values, np.nan), sort=True)
        if _FEW_VALUES < len(distinct) <= (codes >= 0).sum() - _FEWEST_PAIRS:
            candidates[name] = codes, distinct, _are_even(distinct)
    owners, found = [table[name].values[rows] for name in known], {}
    for name in sorted(candidates, key=lambda n: (-len(candidates[n][1]), -candidates[n][2])):
        (everywhere, distinct, even), own = candidates[name], signals
        codes = everywhere
        if finer := [x for x in owners if _determines(x, everywhere)]:
            owner = max(finer, key=np.max)
            codes = pd.Series(everywhere).groupby(owner).last().to_numpy()
            own = pd.DataFrame(signals).groupby(owner).mean().to_numpy()
        codes, own = codes[codes >= 0], own[codes >= 0].astype(np.float64)
        effects = [_effects(codes, signal) for signal in own.T]
        jagged, trend = (any(effect[k] for effect in effects) for k in (0, 1))
        scattered = even and _are_scattered(distinct, np.bincount(codes, minlength=len(distinct)))
        if jagged or (scattered and not trend):
            sure = even and (scattered or len(distinct) > _MANY_VALUES)
            found[name] = sure and bool(effects) and not (trend or finer)
            owners.append(everywhere)
    return found
