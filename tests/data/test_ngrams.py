import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from lsl_jax.data.ngrams import Ngrams
from lsl_jax.data.tokenizing import Tokens


@given(st.lists(st.lists(st.integers(0, 4), max_size=8), min_size=3, max_size=12))
def test_the_rows_are_scikit_learns_tf_idf_in_another_order(texts):
    texts = [[5, *text] for text in texts]
    lengths = np.array(list(map(len, texts)))
    tokens = Tokens(np.concatenate(texts), lengths, lengths < 0)
    ours = Ngrams.fit(tokens)(tokens).toarray()
    reference = TfidfVectorizer(
        token_pattern=r"\d", ngram_range=(1, 2), binary=True, min_df=3, smooth_idf=False
    )
    theirs = reference.fit_transform([str(text) for text in texts]).toarray()
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-5)
