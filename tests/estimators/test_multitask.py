import os
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from experiments import multitask_data, watch_log
from lsl_jax import InputError, MultiTask, MultiTaskModel, load
from lsl_jax.estimators.inputs.multitask import prepare
from lsl_jax.recipes.multitask.early_stopping import Snapshot
from lsl_jax.recipes.multitask.warm_start import first_members
from tests.tables import TASKS, as_strings, make_table

TRAIN, TEST = make_table(600), make_table(300, seed=1)
FEATURES, TARGETS = TRAIN.drop(columns=TASKS), TRAIN[TASKS]
PLAIN = FEATURES.drop(columns="review")


class OwnLoss(MultiTask):
    pass


@pytest.fixture(scope="module")
def model(tiny_encoder):
    return MultiTaskModel(encoder=tiny_encoder, effort="quick", epochs=20).fit(FEATURES, TARGETS)


def prepared(features=PLAIN, targets=TARGETS, **settings):
    return prepare(features, targets, None, MultiTaskModel(**settings).get_params())


def test_every_kind_of_column_teaches_every_kind_of_task(model):
    scores = model.evaluate(TEST, TEST, by="user_id")
    assert scores.auc["click"] > 0.78
    assert scores.query_auc["click"] > 0.7
    assert scores.accuracy["genre"] > 0.9
    assert scores.rmse["spend"] < 24  # The noise is 15, and the mean alone gives 42.
    assert model.score(TEST, TEST) == pytest.approx((scores.auc.sum() + scores.r2.sum()) / 3)


def test_predictions_keep_the_index_and_agree_with_the_probabilities(model):
    rows = TEST.set_axis(TEST.index[::-1])
    predicted, chances = model.predict(rows), model.predict_proba(rows)
    assert list(predicted) == TASKS
    assert predicted.index.equals(rows.index)
    assert (chances.filter(like="genre").idxmax(axis=1) == "genre=" + predicted.genre).all()
    assert (chances["click=1.0"] == predicted.click).all()
    assert model.predict(rows[:0]).shape == (0, 3)


def test_strings_and_a_clone_give_the_same_model_without_compiling(model, compiles):
    again = clone(model).fit(as_strings(FEATURES), as_strings(TARGETS))
    assert not compiles
    pd.testing.assert_frame_equal(again.predict(TEST), model.predict(as_strings(TEST)), rtol=1e-5)
    other = clone(model).set_params(seed=1).fit(FEATURES, TARGETS)
    assert not np.allclose(other.predict(TEST).click, again.predict(TEST).click)


def test_missing_cells_and_unseen_values_give_finite_predictions(model):
    new = {"user_id": "new", "item_id": -5, "age": 1e300, "city": "Rome", "day": "1999-01-01"}
    blanks = [pd.DataFrame(blank, [0], FEATURES.columns) for blank in (None, np.nan, "")]
    for rows in [TEST[:2].assign(**new, seen=[[10**6], None]), *blanks]:
        assert np.isfinite(model.predict(rows)[["click", "spend"]]).all(axis=None)
    with pytest.raises(InputError, match="no column 'age'"):
        model.predict(TEST.drop(columns="age"))


def test_a_saved_model_predicts_and_reports_the_same(model, tmp_path):
    model.save(tmp_path)
    loaded = load(tmp_path)
    shuffled = TEST[TEST.columns[::-1]].rename(columns=str.upper)
    pd.testing.assert_frame_equal(loaded.predict(shuffled), model.predict(TEST))
    pd.testing.assert_frame_equal(loaded.validation_, model.validation_)
    assert (loaded.get_params(), loaded.columns_) == (model.get_params(), model.columns_)


def test_rank_orders_each_query_by_the_formula(model):
    ranked = model.rank(TEST, {"click": 2, "spend": -0.01}, by="user_id", top=3)
    predicted = model.predict(TEST)
    expected = (2 * predicted.click - 0.01 * predicted.spend).groupby(TEST.user_id, sort=False)
    assert ranked.index.tolist() == [i for _, scores in expected for i in scores.nlargest(3).index]
    assert list(ranked) == [*TEST, "score", "rank"]


def test_each_tasks_important_columns_are_those_that_made_it(model):
    shares = model.feature_importances_
    np.testing.assert_allclose(shares.sum(), 1)
    assert set(shares.click.nlargest(2).index) == {"item_id", "age"}
    assert set(shares.spend.nlargest(2).index) == {"city", "day"}
    assert shares.genre.idxmax() == "review"


def test_an_explanation_adds_up_to_the_prediction(model):
    row = TEST.iloc[0].to_dict() | {"item_id": 3, "age": 58}
    parts, rows = model.explain(row), pd.DataFrame([row])
    likeliest = model.predict_proba(rows).filter(like="genre").max(axis=1)
    np.testing.assert_allclose(
        parts.sum(), model.predict(rows).assign(genre=likeliest).iloc[0], 1e-4
    )
    assert set(parts.click[:-1].nlargest(2).index) == {"item_id", "age"}
    with pytest.raises(InputError, match="one row"):
        model.explain(TEST)


def test_a_warm_start_begins_with_the_old_predictions(model):
    later = TEST.assign(item_id=TEST.item_id + 5, city=TEST.city.replace("Oslo", "Rome"))
    still = MultiTaskModel(learning_rate=1e-9, epochs=0.1)
    still.fit(later.drop(columns=TASKS), later[TASKS], warm_start=model)
    old, new = model.predictor_, still.predictor_
    assert new.featurizer.features.id_count > old.featurizer.features.id_count
    rates = old.featurizer.rates.moved(old.featurizer.features, new.featurizer.features)
    new = replace(new, featurizer=replace(new.featurizer, rates=rates))
    rows = later.assign(seen=None, item_id=99)  # A list's popularity is counted again.
    members = first_members(old, old.featurizer.features)
    old = replace(old, snapshots=[Snapshot(x, np.full(3, 1 / len(members)), 0) for x in members])
    np.testing.assert_allclose(new.predict(rows)["spend"], old.predict(rows)["spend"], rtol=1e-4)


def test_missing_labels_are_not_learned():
    marked = TARGETS.assign(spend=TARGETS.spend.mask(TARGETS.index < 50, -1))
    marked = marked.fillna({"click": -1, "genre": "unknown"})
    rows = prepared(targets=marked, missing_labels=[-1, "unknown"])
    assert [task.outputs for task in rows.tasks] == [1, 3, 1]
    counts = (~np.isnan(rows.training.labels)).sum(axis=0)
    assert counts.tolist() == [TARGETS.click.count(), TARGETS.genre.count(), 550]


def test_a_label_of_weight_0_decides_nothing():
    weights = (TARGETS.index >= 5) * 1.0
    targets = TARGETS.assign(click=TARGETS.click.fillna(0).astype(int))
    spoiled = targets.copy()
    spoiled.loc[:4] = [7, "junk", -1e9]
    rows = prepare(PLAIN, spoiled, None, MultiTaskModel().get_params(), weights)
    assert rows.tasks == prepared(PLAIN[5:], targets[5:]).tasks


def test_the_utilization_table_and_its_plot(model):
    table = model.expert_utilization(TEST)
    assert table.shape == (3, 4)
    np.testing.assert_allclose(table.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(
        model.plot_expert_utilization(TEST).axes[0].images[0].get_array(), table
    )


@pytest.mark.parametrize(
    ("method", "experts"), [("shared-bottom", 1), ("omoe", 4), ("ple", 4), ("single-task", 2)]
)
@pytest.mark.slow
def test_the_other_methods_learn_from_arrays(method, experts):
    x = np.random.default_rng(0).normal(size=(500, 3))
    y = np.stack([x[:, 0] + x[:, 1] > 0, x[:, 1] + x[:, 2]], axis=1)
    model = MultiTaskModel(method=method, effort="quick", epochs=10, ensemble=2).fit(
        x[:400], y[:400]
    )
    assert model.score(x[400:], y[400:]) > 0.93
    assert model.expert_utilization().shape == (2, experts)
    if method == "single-task":  # One task's labels must not reach the other.
        changed = clone(model).fit(x[:400], np.stack([y[:400, 0], y[399::-1, 1]], axis=1))
        np.testing.assert_allclose(changed.predict(x)["0"], model.predict(x)["0"], atol=1e-4)


@pytest.mark.slow
def test_the_position_tower_recovers_the_true_order_better():
    log = watch_log.simulate(800)
    inputs = ["device", "promoted", "video_id", "position"]
    plain = MultiTaskModel(effort="quick", epochs=4, batch_size=100, learning_rate=0.01).fit(
        log[inputs[:-1]], log[["click"]]
    )
    tower = clone(plain).set_params(position="position", device="device")
    tower.fit(log[inputs], log[["click"]])
    fits = [logit(m.predict(log[inputs[:-1]]).click).corr(log.appeal) for m in (plain, tower)]
    assert fits[1] > fits[0] + 0.08
    bias = tower.position_bias_.pivot(index="position", columns="device", values="click")
    fall = bias.loc["1"] - bias.loc["8"]
    assert fall["phone"] > fall["desktop"] > 0.8


def test_splits_by_time_and_by_group():
    for rows in (prepared(time="day"), prepared(PLAIN.sort_values("day").reset_index(drop=True))):
        days, held = rows.training.table["day"].values, rows.validation
        assert days[~held].max() < days[held].min()
    rows = prepared(group="user_id", validation_fraction=0.3)
    users = [
        set(rows.training.table["user_id"].values[x]) for x in (rows.validation, ~rows.validation)
    ]
    assert not users[0] & users[1]
    assert rows.validation.sum() == pytest.approx(180, abs=15)


def test_a_leak_is_named_before_training(compiles):
    leaky = PLAIN.assign(outcome=TARGETS.click.map({0: "skipped", 1: "opened"}))
    with pytest.raises(InputError, match="'outcome' gives 'click' away"):
        MultiTaskModel().fit(leaky, TARGETS)
    assert not compiles
    assert "outcome" in prepared(leaky, allow_leaks=["outcome"]).training.table
    assert "outcome" not in prepared(leaky, columns={"outcome": "ignore"}).training.table
    with pytest.warns(UserWarning, match="'bill' explains 9.% of 'spend'"):
        prepared(PLAIN.assign(bill=TARGETS.spend + np.random.default_rng(0).normal(0, 7, 600)))


@pytest.mark.skipif("LSL_DATA" not in os.environ, reason="needs the benchmark data")
def test_the_known_leaks_of_the_census_are_found_and_no_others():
    table = pd.read_parquet(*multitask_data.census_files())[:20_000]
    tasks, leaky = multitask_data.CENSUS_TASKS, ["education", "marital_status", "income"]
    with warnings.catch_warnings(action="error"):
        leaks = prepared(table.drop(columns=tasks), table[tasks], allow_leaks=leaky).leaks
    assert {leak.column for leak in leaks if leak.certain} == set(leaky)


@pytest.mark.skipif("LSL_DATA" not in os.environ, reason="needs the benchmark data")
def test_ten_more_rows_of_the_census_do_not_tip_a_close_decision_on_ids():
    rows = multitask_data.census()["train"]
    fewer, more = (prepared(*(x[:count] for x in rows)).columns for count in (69_990, 70_000))
    assert list(map(str, fewer.values())) == list(map(str, more.values()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "moe"}, "choose one of: mmoe"),
        ({"method": "shared-bottom", "gate_dropout": 0.2}, "gate_dropout does nothing"),
        ({"device": "city"}, "device does nothing without position"),
        ({"time": "day", "group": "city"}, "time does nothing"),
        ({"time": "city"}, "neither dates nor numbers"),
        ({"position": "slot"}, "no column 'slot' for position"),
        ({"position": "zip", "engagement": ["genre"]}, "position does nothing"),
        ({"encoder": "any"}, "encoder does nothing"),
        ({"engagement": ["clicks"]}, "choose one of: click"),
        ({"engagement": "click", "satisfaction": "click"}, "is in both"),
        ({"task_weights": {"click": -1}}, "above 0"),
        ({"task_weights": "auto"}, "choose one of: learned"),
        ({"expert_sizes": []}, "expert_sizes"),
        ({"epochs": 0}, "above 0"),
        ({"trees": "no"}, "give True or False"),
        ({"trees": True, "method": OwnLoss()}, "trees does nothing"),
        ({"effort": "slow"}, "choose one of: quick"),
    ],
)
def test_bad_settings_are_refused_before_compiling(settings, message, compiles):
    with pytest.raises(InputError, match=message):
        MultiTaskModel(**settings).fit(PLAIN, TARGETS)
    assert not compiles


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PLAIN, TARGETS[:5]), "600 rows of features and 5 of targets"),
        ((PLAIN, TARGETS.sample(frac=1, random_state=0)), "different indexes"),
        ((PLAIN[:8], TARGETS[["spend"]][:8]), "at least 10"),
        ((PLAIN[[]].assign(x=1), TARGETS), "No column is left"),
        (("rows.csv", TARGETS), "give a DataFrame"),
        ((PLAIN, TARGETS, PLAIN), "not a pair"),
        ((PLAIN, TARGETS, None, [1, 2]), "2 rows for 600"),
        ((PLAIN, TARGETS, None, -np.ones(600)), "at least 0"),
        ((PLAIN, TARGETS, None, {"spend": np.zeros(600)}), "has the weight 0"),
        ((PLAIN, TARGETS, None, {"spent": np.ones(600)}), "did you mean 'spend'"),
        ((PLAIN, TARGETS, None, TARGETS.spend[::-1]), "another order"),
        ((PLAIN, TARGETS, None, None, 3), "give a multi-task model"),
        ((PLAIN, TARGETS, (PLAIN, TARGETS[["click"]])), "no column 'genre' for validation"),
    ],
)
def test_bad_tables_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        MultiTaskModel().fit(*arguments)


def test_predicting_needs_a_fit():
    with pytest.raises(NotFittedError):
        MultiTaskModel().predict(TEST)
