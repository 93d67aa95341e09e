import numpy as np
from sklearn.preprocessing import normalize

from lsl_jax.recipes.few_label.suggest import cover
from tests.toy import make_blobs


def test_suggestions_equal_a_plain_greedy_search():
    x, weights = make_blobs([0.25] * 4, 60)[0].astype("f"), np.linspace(0.5, 1, 55)
    unit = normalize(normalize(x) - normalize(x)[:55].mean(0))
    similarity, chosen = np.maximum(unit @ unit[:55].T, 0) * weights, list(range(55, 60))
    for _ in range(8):
        chosen.append(max(range(55), key=lambda i: similarity[[*chosen, i]].max(0).sum()))
    assert cover(x[:55], x[55:], weights, 8) == chosen[5:]
