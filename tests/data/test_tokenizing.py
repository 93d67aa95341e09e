import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsl_jax.data.pretrained import read_model
from lsl_jax.data.tokenizing import Tokenizer
from tests.toy import make_texts


@pytest.fixture(scope="module")
def tokenizer(tiny_encoder):
    return Tokenizer(read_model(tiny_encoder)[1])


def spelled(tokenizer, ids):
    return "".join(tokenizer.pieces(ids)).strip()


@pytest.mark.parametrize("middle", [20, 200_000])
def test_a_long_text_keeps_its_start_and_its_end(tokenizer, middle):
    tokens = tokenizer(["soup bread goal " + "the " * middle + "orbit comet rocket", "soup"], 8)
    assert spelled(tokenizer, tokens[0]) == "soup bread goal orbit comet rocket"
    assert tokens.truncated.tolist() == [True, False]


@given(st.lists(st.text(max_size=80), max_size=5), st.integers(4, 30))
def test_any_text_is_framed_by_its_special_tokens(tokenizer, texts, limit):
    tokens = tokenizer([*texts, "[SEP] [CLS]"], limit)
    assert len(tokens) == len(texts) + 1
    for ids in map(tokens.__getitem__, range(len(tokens))):
        assert (ids[0], ids[-1]) == (2, 3)
        assert not {2, 3} & set(ids[1:-1])
        assert len(ids) <= limit


def test_a_copy_tokenizes_the_same(tokenizer):
    assert (
        copy.deepcopy(tokenizer)(["[SEP]"], 20).ids.tolist()
        == tokenizer(["[SEP]"], 20).ids.tolist()
    )


def test_many_tokens_are_memory_mapped_and_read_the_same(tokenizer, monkeypatch):
    texts = make_texts(20)[0]
    expected = tokenizer(texts, 12).cut(9)
    monkeypatch.setattr("lsl_jax.data.tokenizing._MOST_IN_MEMORY", 100)
    monkeypatch.setattr("lsl_jax.data.tokenizing._TEXTS_PER_CALL", 7)
    mapped = tokenizer(texts, 12).cut(9)
    assert isinstance(mapped.ids, np.memmap)
    assert [mapped[i].tolist() for i in range(60)] == [expected[i].tolist() for i in range(60)]
