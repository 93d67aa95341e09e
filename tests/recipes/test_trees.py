"""Boosted trees as arrays, against scikit-learn's own predictions; and in a multi-task model."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from lsl_jax import MultiTaskModel, load
from lsl_jax.recipes.multitask.trees import Trees, on_grid
from lsl_jax.recipes.multitask.warm_start import kept_trees

pytestmark = pytest.mark.usefixtures("one_device")


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_arrays_predict_as_scikit_learn_does(classes):
    x = np.random.default_rng(0).normal(size=(1000, 4)).astype(np.float32)
    x[:, 3] = x[:, 3].round()
    y, used = x[:, 1] * x[:, 3] + 5, np.array([1, 3])
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    model = kind(max_iter=8).fit(
        on_grid(x[:700, used]), y[:700] // 1 % classes if classes else y[:700]
    )
    stages = model.staged_decision_function if classes else model.staged_predict
    expected = list(stages(on_grid(x[:, used])))[5].reshape(1000, -1)
    trees = Trees.of(model, 6, used, {})
    inputs = {"rates": x[:, :0], "dense": x[:, :2], "ranks": x[:, 2:], "attribute_ranks": x[:, :0]}
    np.testing.assert_allclose(trees.logits(inputs), expected, atol=1e-5)
    few = {name: part[:5] for name, part in inputs.items()}
    np.testing.assert_allclose(jax.jit(trees.logits)(few), expected[:5], atol=1e-5)


def make_steps(rows, seed, towns="abcdef"):
    """Sharp steps, which a network that is hardly trained cannot follow."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((rows, 2)), columns=["x", "y"])
    table = table.assign(town=rng.choice([*towns], rows), zone=rng.choice([*"pq"], rows))
    level = 1 + 2 * (table.x > 0.37) * (table.y < 0.61) + 4 * table.town.isin([*"be"])
    targets = {"high": level + rng.normal(0, 1, rows) > 4, "count": rng.poisson(level**2)}
    targets |= {"top": level + rng.random(rows), "kind": level.map("level {}".format)}
    return table, pd.DataFrame(targets | {"few": level.where(table.index < 300) / 2}), level


@pytest.fixture(scope="module")
def model(one_device):
    tasks = {"top": "quantile:0.9", "count": "tweedie"}
    model = MultiTaskModel(effort="quick", trees=True, epochs=1, tasks=tasks)
    return model.fit(*make_steps(2000, 0)[:2], sample_weight=1 + np.arange(2000) % 2)


def test_trees_help_each_kind_of_task_that_has_enough_labels(model):
    assert (model.validation_.trees > 0).tolist() == [True, True, True, True, False]
    table, targets, level = make_steps(1000, 1)
    alone = {name: replace(x, weight=1.0) for name, x in model.predictor_.trees.items()}
    trees, network = (replace(model.predictor_, trees=x).predict(table) for x in (alone, {}))
    assert np.abs(trees["count"][:, 0] - level**2).mean() < 0.1 * (level**2).mean()
    assert 0.8 < (trees["top"][:, 0] > targets.top).mean() < 0.95  # They fit some noise, too.
    assert (trees["kind"].argmax(axis=1) == level // 2).mean() > 0.98
    share = model.validation_.trees["high"]
    expected = share * logit(trees["high"]) + (1 - share) * logit(network["high"])
    np.testing.assert_allclose(logit(model.predict(table).high), expected[:, 0], atol=1e-4)


def test_trees_are_saved_and_exported(model, tmp_path):
    table = make_steps(200, 1, "abz")[0].mask(np.eye(200, 4, dtype=bool))
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(load(tmp_path / "model").predict(table), model.predict(table))
    assert model.export(tmp_path / "onnx", "onnx", compare_on=table)["largest_difference"] < 1e-4
    model.export(tmp_path / "hlo", "stablehlo")
    function = jax.export.deserialize((tmp_path / "hlo/model.jaxexport").read_bytes())
    found = function.call(model.predictor_.prepare(table))["count"][:, 0]
    np.testing.assert_allclose(found, model.predict(table)["count"], rtol=1e-4)


def test_a_warm_start_keeps_the_trees_and_drops_their_weight_once_they_are_wrong(model):
    table, targets, _ = make_steps(1000, 1, "abcdefg")
    later = MultiTaskModel(learning_rate=0.1, epochs=5)
    later.fit(table, targets.assign(high=~targets.high), warm_start=model)
    assert later.validation_.trees["high"] == 0 < later.validation_.trees["count"]
    old, new = model.predictor_, later.predictor_
    kept = kept_trees(old, new.featurizer.features)["count"]
    assert len(kept.means["codes"]) > len(old.trees["count"].means["codes"])
    before, after = old.trees["count"].logits(old.prepare(table)), kept.logits(new.prepare(table))
    np.testing.assert_array_equal(after, before)


@pytest.mark.slow
def test_trees_learn_the_newest_rows_and_stay_out_of_a_task_that_position_sways():
    table, targets, level = make_steps(3000, 0)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index // 30, "D")
    table["slot"], amount = table.index % 3, level + 0.5 + (table.index >= 2700)
    model = MultiTaskModel(effort="quick", trees=True, epochs=1, position="slot", engagement="high")
    predictor = model.fit(table, targets[["high"]].assign(amount=amount)).predictor_
    assert list(predictor.trees) == ["amount"]
    found = predictor.tasks[1].predicted(predictor.trees["amount"].logits(predictor.prepare(table)))
    assert np.abs(found[:, 0] - amount)[2700:].mean() < 0.2
