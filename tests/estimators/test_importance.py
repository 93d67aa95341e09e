import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import norm

from lsl_jax import InputError, importance_weights
from lsl_jax.linear.density_ratios import effective_size
from tests.toy import make_texts

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("mean", "deviation"), [(1, 1), (0.3, 0.6)])
def test_the_weights_are_the_ratio_of_two_gaussians(mean, deviation):
    source, target = RNG.normal(0, 1, 4000), RNG.normal(mean, deviation, 2000)
    weights = importance_weights(source[:, None], target[:, None])
    exact = norm.pdf(source, mean, deviation) / norm.pdf(source)
    assert weights.mean() == pytest.approx(1)
    assert np.average(source, weights=weights) == pytest.approx(mean, abs=0.1)
    assert abs(weights - exact).mean() < 0.15


def test_like_domains_get_even_weights_and_distant_ones_are_tempered():
    source = RNG.normal(size=(500, 40))
    assert effective_size(importance_weights(source, RNG.normal(size=(500, 40)))) > 450
    weights = importance_weights(source, source + 5, least_effective=0.9)
    assert effective_size(weights) == pytest.approx(450)


def test_texts_tables_and_sparse_rows_like_the_target_weigh_more(tiny_encoder):
    (texts, topics), others = make_texts(40), make_texts(90, seed=1)[0]
    is_food, flags = np.array(topics) == "food", sparse.csr_matrix(np.tile(np.eye(3), (40, 1)))
    for source, target, options in [
        (texts, others[::3], {"encoder": tiny_encoder}),
        (pd.DataFrame({"topic": topics, "label": 1}), pd.DataFrame({"Topic": ["food"] * 50}), {}),
        (flags, flags[::3], {}),
    ]:
        weights = importance_weights(source, target, **options)
        assert weights[is_food].mean() > 4 * weights[~is_food].mean()
    with pytest.raises(InputError, match="target is empty"):
        importance_weights(flags, flags[:0])
