import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from lsl_jax import CDAN, DomainAdaptiveClassifier, DomainAdaptiveRegressor, InputError, load
from tests.cli.test_few_label_commands import invoke, parse
from tests.saving.test_export import exported
from tests.toy import make_texts

pytestmark = [
    pytest.mark.usefixtures("one_device"),
    pytest.mark.filterwarnings("ignore:The domains"),
]
SOURCE, TARGET = np.random.default_rng(0).normal([[[0]], [[0.5]]], size=(2, 90, 3))
SLOPES = np.array([300.0, -200, 0])
AMOUNTS = 500 + SOURCE @ SLOPES


def test_a_plane_is_recovered_in_the_labels_units_and_saved_and_exported(tmp_path):
    labels = np.where(np.arange(90) < 5, np.nan, AMOUNTS)
    with pytest.warns(UserWarning, match="5 of 90 source rows have no label"):
        model = clone(DomainAdaptiveRegressor()).fit(SOURCE, labels, TARGET)
    np.testing.assert_allclose(model.predict(TARGET), 500 + TARGET @ SLOPES, atol=60)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(TARGET), model.predict(TARGET))
    found = exported(model, tmp_path / "out")(model.export_inputs(TARGET))
    np.testing.assert_allclose(found[:, 0], model.predict(TARGET), atol=0.01)


def test_no_prediction_is_negative_if_no_label_is():
    model = DomainAdaptiveRegressor().fit(SOURCE, (AMOUNTS - 500).clip(min=0), TARGET)
    assert model.predict(TARGET).min() == 0


def test_reweighting_fits_the_part_of_a_parabola_that_the_target_is_on():
    rng = np.random.default_rng(0)
    source, target = rng.normal(0, 1, (99, 1)), rng.normal(0.8, 0.3, (99, 1))
    plain, weighted = (
        DomainAdaptiveRegressor(method=method).fit(source, source**2, target).predict(target)
        for method in ("source-only", "reweight")
    )
    assert abs(weighted - target[:, 0] ** 2).mean() < abs(plain - target[:, 0] ** 2).mean() / 2


def test_an_adversary_removes_a_shortcut_to_the_amount():
    source, target = np.random.default_rng(0).normal(size=(2, 400, 3))
    amounts, truth = (x[:, 0] + 0.3 * x[:, 2] for x in (source, target))
    source[:, 2], target[:, 2] = amounts, 4 + 0.3 * target[:, 1]
    plain, dann = (
        DomainAdaptiveRegressor(method=method).fit(source, amounts, target).predict(target)
        for method in ("source-only", "dann")
    )
    assert np.corrcoef(plain, truth)[0, 1] < 0.2 < 0.7 < np.corrcoef(dann, truth)[0, 1]
    assert abs(dann - truth).mean() < abs(plain - truth).mean() / 4


@pytest.mark.slow
def test_the_default_leans_on_the_plane_where_the_networks_extrapolate():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2, 1000, 3))
    rows[1, :, :2] += 5
    amounts, truth = rows[..., 2] + np.sin(4 * rows[..., :2]).sum(axis=2) / 2
    source, target = map(pd.DataFrame, rows)
    plain, adapted = (
        DomainAdaptiveRegressor(method=method).fit(source, amounts, target).score(target, truth)
        for method in ("source-only", "auto")
    )
    assert adapted > plain + 0.02


def test_texts_get_an_amount(tiny_encoder):
    (texts, labels), (others, truth) = make_texts(20), make_texts(20, seed=1)
    amounts, truth = (
        pd.Series(x).map({"food": 1, "space": 2, "sport": 7}) for x in (labels, truth)
    )
    model = DomainAdaptiveRegressor(encoder=tiny_encoder).fit(texts, amounts, others)
    assert model.score(others, truth) > 0.7


def test_the_command_picks_regression_for_amounts_and_for_grades_when_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"old": SOURCE, "new": TARGET}.items():
        table = pd.DataFrame(rows, columns=list("abc")).assign(label=500 + rows @ SLOPES)
        table.round(2).to_csv(f"{name}.csv", index=False, sep=";", decimal=",")
    assert "RMSE on held-out" in invoke("train", "adapt", "old.csv", "new.csv", "--out", "model")
    errors = parse(invoke("predict", "model", "new.csv")).prediction.astype(float) - table.label
    scores = json.loads(invoke("evaluate", "model", "new.csv", "--json", "--report"))
    assert scores["rmse"] == pytest.approx(np.sqrt((errors**2).mean()), rel=0.01)
    assert scores["r2"] > 0.99
    assert "Mean error" in (tmp_path / "model/report.html").read_text()

    table.assign(label=table.a.round()).to_csv("grades.csv", index=False)
    invoke("train", "adapt", "grades.csv", "old.csv", "--regression", "--out", "grades")
    assert isinstance(load("grades"), DomainAdaptiveRegressor)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (DomainAdaptiveClassifier(), AMOUNTS, "DomainAdaptiveRegressor"),
        (DomainAdaptiveRegressor(method="self-train"), AMOUNTS, "needs classes"),
        (DomainAdaptiveRegressor(method=CDAN()), AMOUNTS, "needs classes"),
        (DomainAdaptiveRegressor(), ["high"] * 90, "high"),
        (DomainAdaptiveRegressor(), [3] * 90, "Every label is 3"),
        (DomainAdaptiveRegressor(), [None] * 90, "No row of the source"),
        (DomainAdaptiveRegressor(), [*AMOUNTS[1:], np.inf], "infinite in row 90"),
        (DomainAdaptiveRegressor(), [*abs(AMOUNTS[2:]), -999, -999], "may mean no label"),
    ],
)
def test_bad_input_names_its_cause(model, labels, message):
    with pytest.raises(InputError, match=message):
        model.fit(SOURCE, labels, TARGET)
