import jax
import numpy as np

from lsl_jax.models.dropout import dropout, keep_mask

KEYS = jax.random.split(jax.random.key(0), 8)


def test_it_drops_at_the_rate_and_keeps_the_mean():
    dropped = np.asarray(dropout(np.ones((8, 100, 128), "f"), 0.1, KEYS))
    assert abs((dropped == 0).mean() - 0.1) < 0.004
    assert abs(dropped.mean() - 1) < 0.005


def test_rows_sites_and_neighbors_are_uncorrelated():
    first, second = (np.asarray(keep_mask(KEYS, (8, 20000), 0.5, site)) for site in (0, 1))
    correlations = np.corrcoef([*first, *second, np.roll(first[0], 1), np.roll(first[0], 384)])
    assert abs(correlations - np.eye(18)).max() < 0.03


def test_a_rows_mask_depends_only_on_its_key():
    whole, part = keep_mask(KEYS, (8, 50), 0.3), keep_mask(KEYS[5:], (3, 50), 0.3)
    np.testing.assert_array_equal(whole[5:], part)
