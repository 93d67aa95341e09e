import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone

from experiments.made_shifts import made_pair
from experiments.moons import crossing
from lsl_jax import DANN, DomainAdaptiveClassifier, InputError, load
from lsl_jax.recipes.adapt.fit import METHODS
from tests.tables import as_strings, make_table
from tests.toy import make_blobs, make_moons, make_texts

pytestmark = [
    pytest.mark.usefixtures("one_device"),
    pytest.mark.filterwarnings("ignore:The domains"),
]
SOURCE, LABELS = make_blobs([0.5, 0.5], 90)
TARGET = make_blobs([0.5, 0.5], 60, seed=1)[0] + 0.5


def accuracy(method, source, target, **settings):
    model = DomainAdaptiveClassifier(method=method, **settings).fit(*source, target=target[0])
    return model.score(*target)


def with_shortcut(rows, seed, works):
    """A further column gives the class away in the source, and is far off in the target."""
    points, labels = make_blobs([0.5, 0.5], rows, seed, width=3, apart=4)
    points[:, 2] = 0.3 * points[:, 2] + (4 * labels if works else 8)
    return points, labels


@pytest.mark.slow
def test_an_adversary_removes_a_shortcut_that_only_the_source_has():
    source, target = with_shortcut(400, 0, True), with_shortcut(400, 1, False)
    assert accuracy("source-only", source, target) < 0.75
    for method in ("dann", "dann+reweight", "cdan"):
        assert accuracy(method, source, target) > 0.9, method


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_reversal_hides_which_way_the_moons_are_turned(seed):
    """The control is the same network and domain head, with no reversed gradient."""
    source, target = make_moons(300, seed=2 * seed), make_moons(300, 35, seed=2 * seed + 1)
    control, dann = (
        DomainAdaptiveClassifier(method=DANN(reversal=x), seed=seed).fit(*source, target[0])
        for x in (0.0, None)
    )
    assert dann.summary_["auc_after"] < control.summary_["auc_after"] - 0.1
    assert dann.score(*source) > 0.95


@pytest.mark.slow
def test_a_thorough_fit_trains_three_times_as_long_and_self_trains_the_network():
    source, target = make_moons(300), make_moons(300, 35, seed=1)
    normal, thorough = (
        DomainAdaptiveClassifier(**settings).fit(*source, target[0])
        for settings in ({}, {"method": "self-train", "effort": "thorough"})
    )
    assert {row["stage"]: row["step"] for row in normal.history_} == {"source": 400}
    last_steps = {row["stage"]: row["step"] for row in thorough.history_}
    assert last_steps == {"source": 1200, "self-train": 1200}
    assert thorough.score(*target) > 0.8


def test_reweighting_fits_the_part_of_the_source_that_is_like_the_target():
    rng = np.random.default_rng(0)
    x = [rng.normal([mean, 0], [spread, 1], (99, 2)) for mean, spread in ((-0.3, 1), (1, 0.3))]
    source, target = ((points, points[:, 1] > points[:, 0] ** 2 - 1.5) for points in x)
    assert accuracy("reweight", source, target) >= accuracy("source-only", source, target) + 0.03


@pytest.mark.parametrize("shares", [[0.15, 0.85], [0.7, 0.2, 0.1]])
def test_auto_finds_new_class_shares_and_gains_by_them(shares):
    even = [1 / len(shares)] * len(shares)
    source, target = make_blobs(even, 900, apart=2.2), make_blobs(shares, 1500, seed=1, apart=2.2)
    model = DomainAdaptiveClassifier().fit(*source, target=target[0])
    np.testing.assert_allclose(model.shift_["class_shares"]["estimated"], shares, atol=0.08)
    assert model.score(*target) > accuracy("source-only", source, target) + 0.02


def test_auto_finds_new_class_shares_though_a_network_holds_out_few_rows():
    rows, labels, *target = made_pair("small", "priors", 5)
    model = DomainAdaptiveClassifier().fit(rows, labels, target[0])
    assert model.history_
    assert model.score(*target) > accuracy("source-only", (rows, labels), target) + 0.05


def test_a_model_near_chance_does_not_take_moved_inputs_for_new_class_shares():
    rows, labels, target, _ = made_pair("small", "inputs", 12)
    plain, model = (
        DomainAdaptiveClassifier(method=method).fit(rows, labels, target)
        for method in ("source-only", "auto")
    )
    np.testing.assert_array_equal(model.predict_proba(target), plain.predict_proba(target))


def test_the_targets_class_shares_are_estimated_also_where_auto_changes_nothing():
    rng = np.random.default_rng(0)
    source, target = (rng.normal([mean, 0], size=(400, 2)) for mean in (0, 1.5))
    labels, truth = (x.sum(1) + rng.normal(size=400) > 0 for x in (source, target))
    shift = DomainAdaptiveClassifier().fit(source, labels, target).shift_
    assert "mean prediction" in shift["class_shares_basis"]
    assert truth.mean() > labels.mean() + 0.25
    assert shift["class_shares"]["estimated"][1] == pytest.approx(truth.mean(), abs=0.05)


def test_auto_corrects_new_class_shares_together_with_columns_that_read_high():
    rows, labels, *target = made_pair("long", "offsets+priors", 3)
    model = DomainAdaptiveClassifier().fit(rows, labels, target[0])
    shares = np.bincount(target[1]) / len(target[1])
    np.testing.assert_allclose(model.shift_["class_shares"]["estimated"], shares, atol=0.08)
    assert model.score(*target) > accuracy("source-only", (rows, labels), target) + 0.1


@pytest.mark.parametrize(
    "pair",
    [
        ("wide", "drift+priors", 15),  # The target's classes are uneven, and form no clusters.
        ("wide", "drift+priors", 53),
        ("wide", "inputs", 4),  # The rows have moved nearly as new priors would move them.
        ("small", "drift", 8),
        ("narrow", "causes", 2),
    ],
)
def test_auto_does_no_harm_on_shifts_that_invite_it(pair):
    rows, labels, *target = made_pair(*pair)
    plain, adapted = (accuracy(name, (rows, labels), target) for name in ("source-only", "auto"))
    assert adapted > plain - 0.01


def test_given_class_shares_are_met():
    model = DomainAdaptiveClassifier(class_prior={1: 1, 0: 4}).fit(SOURCE, LABELS, TARGET)
    np.testing.assert_allclose(model.predict_proba(TARGET).mean(0), [0.8, 0.2], atol=0.01)


def test_auto_keeps_the_source_model_where_there_is_nothing_to_adapt_to():
    alike, plain = (
        make_blobs([0.5, 0.5], 300, seed=1)[0],
        DomainAdaptiveClassifier(method="source-only"),
    )
    for target, reason in ((alike, "alike"), (TARGET[:5], "too few")):
        model = DomainAdaptiveClassifier().fit(SOURCE, LABELS, target)
        assert reason in model.summary_["kept_source_model"]
        expected = plain.fit(SOURCE, LABELS, target).predict_proba(alike)
        np.testing.assert_allclose(model.predict_proba(alike), expected, atol=0.03)


def test_auto_does_no_harm_where_the_targets_clusters_cut_across_the_classes():
    source, (points, labels) = make_blobs([0.5, 0.5], 99), make_blobs([0.5, 0.5], 600, seed=1)
    points[:, 2] += 5 * np.sign(points[:, 3])
    target = points, labels
    assert accuracy("auto", source, target) > accuracy("source-only", source, target) - 0.01


def test_auto_does_no_harm_where_only_the_inputs_have_moved():
    rng = np.random.default_rng(0)
    source, target = (
        (x, x[:, :5].sum(1) > 0) for x in (rng.normal(m, 1, (1500, 60)) for m in (0, 0.4))
    )
    assert accuracy("auto", source, target) > accuracy("source-only", source, target) - 0.02


def test_auto_self_trains_where_wide_rows_have_drifted():
    rows, labels, *target = made_pair("wide", "drift+priors", 0)
    plain, adapted = (accuracy(name, (rows, labels), target) for name in ("source-only", "auto"))
    assert adapted > plain + 0.1


def test_auto_does_not_inflate_a_rare_class_in_a_later_period():
    rng = np.random.default_rng(0)
    labels, truth = rng.random((2, 450)) < 0.04
    source, target = (rng.normal(size=(450, 100)) + 0.15 * y[:, None] for y in (labels, truth))
    target[:, 0] += 8
    model = DomainAdaptiveClassifier().fit(source, labels, target)
    assert "did harm" in model.summary_["kept_source_model"]
    assert model.score(target, truth) > 1 - truth.mean() - 0.01


def test_the_verdict_warns_after_an_adversary_has_crossed_the_classes():
    *domains, truth = crossing(0)
    with pytest.warns(UserWarning, match="crosses the classes"):
        model = DomainAdaptiveClassifier(method="dann", reversal=2.0).fit(*domains)
    assert model.score(domains[2], truth) < 0.8
    assert model.shift_["verdict"] == "realigned"


@pytest.mark.parametrize(("method", "members"), [("self-train", 4), ("dann", 1)])
def test_a_table_learns_what_single_values_of_a_number_mean(method, members, tmp_path):
    rng = np.random.default_rng(0)
    source, target = (pd.DataFrame({"hour": x}) for x in rng.integers(24, size=(2, 1000)))
    model = DomainAdaptiveClassifier(method=method, steps=200)
    model.fit(source, source.hour.to_numpy() % 2, target).save(tmp_path)
    assert model.predictor_.featurizer.perceptron.members == members
    assert load(tmp_path).score(target, target.hour % 2) > 0.99


def test_the_report_names_what_differs_and_warns_of_distant_domains():
    source, target = (pd.DataFrame(x, columns=list("abcdef")) for x in (SOURCE, TARGET - 0.5))
    with pytest.warns(UserWarning, match="too far apart"):
        model = DomainAdaptiveClassifier().fit(source, LABELS, target.assign(a=target.a + 30))
    assert model.shift_["auc"] > 0.99
    assert model.shift_["differences"][0]["name"] == "a"
    assert model.shift_["differences"][0]["difference"] > 3
    assert [axes.get_title() for axes in model.plot_shift().axes][1] == "After, by domain"


def test_labeled_target_rows_teach_what_the_source_cannot():
    points = make_blobs([1], 400, seed=3)[0] + np.eye(6)[5] * 6
    source, labels = np.where(np.arange(6) == 2, 0, SOURCE), (points[:, 2] > 0).astype(int)
    model = DomainAdaptiveClassifier().fit(
        source[:60], LABELS[:60], points[30:], labeled_target=(points[:30], labels[:30])
    )
    assert model.score(points[30:], labels[30:]) > 0.75


def test_several_sources_each_get_a_distance_and_a_domain_of_their_own():
    source, names = np.vstack([SOURCE + 0.5, SOURCE + 4]), ["near"] * 90 + ["far"] * 90
    model = DomainAdaptiveClassifier(method="dann").fit(
        source, [*LABELS] * 2, TARGET, domains=names
    )
    assert model.shift_["auc_by_source"]["near"] < 0.7 < 0.95 < model.shift_["auc_by_source"]["far"]
    assert model.score(TARGET, make_blobs([0.5, 0.5], 60, seed=1)[1]) > 0.8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_every_method_learns_texts_with_a_frozen_encoder(method, tiny_encoder):
    (texts, labels), source = make_texts(20, seed=1), make_texts(20)
    target = [text + " 7 today" for text in texts], labels
    assert accuracy(method, source, target, encoder=tiny_encoder, fine_tune=False) > 0.9


@pytest.mark.parametrize("method", ["auto", "dann"])
@pytest.mark.slow
def test_a_fine_tuned_model_learns_and_opens_as_it_was_saved(method, tiny_encoder, tmp_path):
    texts, labels = make_texts(40, seed=1)
    target = [text + " 7" for text in texts]
    model = DomainAdaptiveClassifier(method=method, encoder=tiny_encoder, learning_rate=2e-3)
    model.fit(*make_texts(40), target).save(tmp_path)
    assert model.score(target, labels) > 0.95
    assert model.history_[-1]["label"] < model.history_[0]["label"] / 2
    assert model.shift_["differences"][0]["name"] == "7"
    np.testing.assert_array_equal(load(tmp_path).predict_proba(target), model.predict_proba(target))


def test_a_raw_table_reads_the_same_in_any_form_and_its_label_column_is_no_input(
    tiny_encoder, tmp_path
):
    source, target = (make_table(90, seed).drop(columns=["click", "spend"]) for seed in (0, 1))
    source, target = (t.assign(genre=make_texts(30, s)[1]) for s, t in enumerate((source, target)))
    model = DomainAdaptiveClassifier(encoder=tiny_encoder).fit(
        source, source.genre.tolist(), target
    )
    assert "genre" not in model.predictor_.featurizer.columns
    assert model.score(target.assign(city="unseen"), target.genre) > 0.85
    wrong = as_strings(target.assign(genre="food")).rename(columns=str.upper).iloc[:, ::-1]
    clone(model).fit(as_strings(source), source.genre, wrong).save(tmp_path)
    np.testing.assert_allclose(
        load(tmp_path).predict_proba(target), model.predict_proba(target), atol=1e-4
    )


def test_any_container_works_and_integer_labels_come_back():
    expected = DomainAdaptiveClassifier().fit(SOURCE, 10 * LABELS, TARGET).predict(TARGET)
    assert (expected.dtype.kind, set(expected)) == ("i", {0, 10})
    for contain in (np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csc_matrix):
        model = DomainAdaptiveClassifier().fit(contain(SOURCE), 10 * LABELS, contain(TARGET))
        assert (model.predict(contain(TARGET)) == expected).mean() > 0.9
    assert model.predict_proba(TARGET[:0]).shape == (0, 2)


FRAME = pd.DataFrame(SOURCE, columns=list("abcdef"))


def test_a_label_column_that_only_the_target_has_is_dropped():
    models = [
        DomainAdaptiveClassifier().fit(FRAME, LABELS, t) for t in (FRAME, FRAME.assign(y=LABELS))
    ]
    np.testing.assert_array_equal(*(model.predict_proba(FRAME) for model in models))


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"target": None}, "no target"),
        ({}, {"target": TARGET[:0]}, "target is empty"),
        ({}, {"target": []}, "target is empty"),
        ({}, {"target": TARGET[:, :4]}, "6 columns and the target has 4"),
        ({}, {"target": ["a text"]}, "an array and the target is texts"),
        (
            {},
            {"source": FRAME, "target": FRAME.rename(columns={"a": "z"})},
            "lacks 'a' and also has 'z'",
        ),
        ({}, {"labels": LABELS[:5]}, "90 rows and 5 labels"),
        ({}, {"labels": ["x"] * 90}, "Every label is 'x'"),
        ({}, {"domains": [1, 2]}, "each of the source's 90 rows"),
        ({}, {"labeled_target": TARGET}, "not a pair"),
        ({}, {"source": SOURCE[:, 0]}, "shape"),
        ({"columns": {"z": "ignore"}}, {"source": FRAME, "target": FRAME}, "no column 'z'"),
        ({"method": "self-train"}, {"target": TARGET[:1]}, "two target rows"),
        ({"method": "coral"}, {}, "choose one of"),
        ({"reversal": 0.5}, {}, "reversal does nothing"),
        ({"encoder": "bert"}, {}, "encoder does nothing"),
        ({"fine_tune": True}, {}, "fine_tune does nothing"),
        ({"class_prior": {0: 1}}, {}, "each class once"),
    ],
)
def test_bad_input_names_its_cause(settings, arguments, message):
    given = {"source": SOURCE, "labels": LABELS, "target": TARGET} | arguments
    with pytest.raises(InputError, match=message):
        DomainAdaptiveClassifier(**settings).fit(**given)
