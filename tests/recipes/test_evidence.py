import numpy as np
import pytest

from lsl_jax.recipes.adapt import evidence

SLOPES = np.array([2.0, 1.5, -1, 1, 0, 0, 0, 0])


def table(share, seed, slopes=SLOPES):
    rng = np.random.default_rng(seed)
    labels = (rng.random(2000) < share).astype(int)
    return rng.normal(size=(2000, 8)) + labels[:, None] * slopes, labels


def logits(share, apart, offset=0.0):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=1000) + apart * ((rng.random(1000) < share) - 0.5) + offset
    return np.float32(scores[:, None] * [-0.5, 0.5])


def test_an_offset_is_told_from_what_new_priors_move():
    offsets = 1.2 * np.eye(8)[2]
    found = evidence.column_offsets(*table(0.2, 0), table(0.6, 1)[0] + offsets, 8)
    np.testing.assert_allclose(found, offsets, atol=0.15)


@pytest.mark.parametrize(
    ("share", "offsets", "slopes", "numbers"),
    [
        (0.2, np.eye(8)[2], SLOPES, 8),  # The priors are as they were.
        (0.6, np.eye(8)[5], 2 * np.eye(8)[0], 8),  # One column alone shows new ones.
        (0.6, np.arange(8) > 3, SLOPES, 8),  # Half of the columns have moved.
        (0.6, np.eye(8)[5], SLOPES, 4),  # The column is a flag.
    ],
)
def test_no_offset_is_found_where_the_rows_may_truly_have_moved(share, offsets, slopes, numbers):
    target = table(share, 1, slopes)[0] + offsets
    assert not evidence.column_offsets(*table(0.2, 0, slopes), target, numbers).any()


def test_class_shares_move_only_toward_clear_clusters():
    uneven, even = np.array([0.8, 0.2]), np.array([0.5, 0.5])
    assert evidence.step_between(logits(0.5, 4), uneven, even) == 0.5
    assert evidence.step_between(logits(0.2, 4), uneven, even) == 0
    assert evidence.step_between(logits(0.5, 0.5), uneven, even) == 0


def test_a_collapse_starts_where_a_class_has_lost_two_thirds_of_its_share():
    source = logits(0.5, 1)
    depths = [evidence.collapse(source, logits(0.5, 1, x), True) for x in (0.7, 1.5, 6)]
    assert depths == [0, pytest.approx(0.45, abs=0.15), 1]
