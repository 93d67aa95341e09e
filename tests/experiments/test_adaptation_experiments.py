import os

import pytest

from experiments.adaptation import measure
from experiments.domains import domain_pairs, load_pair

pytestmark = pytest.mark.skipif("LSL_DATA" not in os.environ, reason="needs LSL_DATA")


def test_there_are_12_amazon_pairs_and_a_skewed_target_is_a_fifth_positive():
    assert len(domain_pairs("amazon")) == 12
    _, _, rows, truth = load_pair("amazon_skewed", "books", "dvd")
    assert list(rows) == ["text"]
    assert (truth == "positive").mean() == pytest.approx(0.2, abs=0.001)


def test_the_default_gains_on_real_images():
    pair = "office_caltech_surf", "amazon", "webcam"
    plain, adapted = (measure(*pair, method, False)["score"] for method in ("source-only", "auto"))
    assert adapted > plain + 5
