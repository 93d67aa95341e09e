import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsl_jax.data.order import RowStream
from lsl_jax.data.packing import Layout, pack, plan_rows
from lsl_jax.data.tokenizing import Tokens

LENGTHS = st.lists(st.integers(2, 200), min_size=1, max_size=60).map(np.array)


def numbered(lengths):
    return Tokens(np.arange(1, lengths.sum() + 1), lengths, lengths < 0)


@given(LENGTHS, st.integers(0, 5))
def test_every_text_is_packed_once_and_whole(lengths, slots):
    tokens, layout = numbered(lengths), Layout.fitting(lengths, slots)
    packed = pack(tokens, plan_rows(np.arange(len(lengths)), lengths, layout), layout)

    assert sorted(packed.texts[packed.texts > 0] - 1) == list(range(len(lengths)))
    assert (packed.segments > 0).sum() == (lengths + layout.extra).sum()
    for row, text in np.argwhere(packed.texts):
        ids, at = tokens[packed.texts[row, text] - 1], packed.segments[row] == text + 1
        n, closing = len(ids), int(slots > 0)
        assert packed.ids[row, at].tolist() == [*ids, *[ids[-1]] * layout.extra]
        assert packed.positions[row, at].tolist() == [*range(n), *[n] * slots, *[n + 1] * closing]
        assert packed.own[row, at].tolist() == [True] * n + [False] * layout.extra
        assert packed.slots[row, packed.slot_columns[row, text]].tolist() == [*range(1, slots + 1)]


def test_a_shortlist_names_each_texts_slots():
    shortlist = np.array([[[7, 3], [0, 9]]])
    packed = pack(numbered(np.array([2, 3])), np.array([[1, 2]]), Layout(12, 2, 2), shortlist)
    assert packed.slots.tolist() == [[0, 0, 8, 4, 0, 0, 0, 0, 1, 10, 0, 0]]


@pytest.mark.parametrize(("median", "sigma"), [(12, 0.4), (50, 0.3), (85, 0.85)])
def test_rows_are_nearly_full(median, sigma):
    lengths = np.random.default_rng(0).lognormal(np.log(median), sigma, 3000).astype(int)
    lengths = lengths.clip(3, 256)
    layout = Layout.fitting(lengths)
    assert lengths.sum() / (len(plan_rows(np.arange(3000), lengths, layout)) * layout.length) > 0.9


def test_long_and_short_texts_are_drawn_equally_often():
    lengths = np.array([5] * 30 + [120] * 10)
    stream = RowStream(np.arange(40), lengths, Layout(128, 32), [0])
    counts = np.bincount(np.concatenate([stream.rows(step, 3) for step in range(100)]).ravel())[1:]
    assert counts.min() > 20
    assert counts.max() - counts.min() <= 1


def test_a_steps_rows_follow_from_the_seed_alone():
    def stream(seed):
        return RowStream(np.arange(50), np.arange(50) + 2, Layout(64, 8), [seed])

    used = stream(0)
    rows = [used.rows(step, 4) for step in range(20)]
    np.testing.assert_array_equal(stream(0).rows(17, 4), rows[17])
    assert (stream(1).rows(17, 4) != rows[17]).any()
