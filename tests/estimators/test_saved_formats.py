"""Tiny models saved in each format, which every later version must open. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lsl_jax import load

RECORDS = sorted(Path(__file__).parents[1].glob("saved/format-*/*.json"))


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_still_gives_its_outputs(record):
    expected = json.loads(record.read_text())
    probabilities = load(record.with_suffix("")).predict_proba(pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-3)
