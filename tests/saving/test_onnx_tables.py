import json

import jax
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tokenizers
from scipy import sparse

from lsl_jax import DomainAdaptiveClassifier, DomainAdaptiveRegressor, MultiTaskModel, load
from lsl_jax.data.tables.columns import Column, as_id
from lsl_jax.data.tables.keys import hidden
from lsl_jax.data.tables.parsing import folded
from lsl_jax.saving.onnx.cells import read_cells
from lsl_jax.saving.onnx.digests import digests
from lsl_jax.saving.onnx.graph import Graph, Tensor
from tests.scripts import run_script
from tests.tables import TASKS, make_table
from tests.toy import make_blobs

pytestmark = [pytest.mark.usefixtures("one_device"), pytest.mark.filterwarnings("ignore:The dom")]


def with_rare_ids(table, seed):
    """Hundreds of keys, many of which occur once, and so are kept only as digests."""
    numbers = np.random.default_rng(seed).integers(300, size=len(table))
    return table.assign(shop_id=[f"Läden {n}" for n in numbers], member=numbers % 3 > 0)


TRAIN, NEW = with_rare_ids(make_table(600), 0), with_rare_ids(make_table(40, seed=1), 1)
NEW.loc[:3, "item_id"], NEW.loc[4, "city"], NEW.loc[5, "day"] = 99, None, pd.NaT
NEW.loc[6, "review"], NEW.loc[7, "age"] = "", 1e300
NEW["seen"] = [[99, 98, 99], [98], [], [*range(20)] * 4, *NEW.seen[4:]]


def served(folder, rows):
    """As the docs say to call it."""
    signature, feed = json.loads((folder / "signature.json").read_text()), {}
    for name, kind in signature["columns"].items():
        if kind == "date":
            feed[name] = (rows[name] - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        elif kind == "number":
            feed[name] = rows[name].to_numpy(float)
        else:
            feed[name] = rows[name].astype(str).fillna("").to_numpy(object)
    for prefix, [name] in signature.get("texts", {}).items():
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        batch = tokenizer.encode_batch(rows[name].tolist())
        feed[f"{prefix}input_ids"] = [x.ids for x in batch]
        feed[f"{prefix}attention_mask"] = [x.attention_mask for x in batch]
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, feed)


def test_the_graph_hashes_keys_as_pandas_does():
    keys = ["", "a", "1234567", "12345678", "ÄÖ ΣΑΣ ½ 東京 \N{FIRE}", "x" * 300, "ＡB", "Ab"]  # noqa: RUF001
    any_case, graph = np.arange(8) % 2 == 0, Graph()
    inputs = graph.input("k", object, "batch"), graph.input("c", bool, "batch")
    with jax.enable_x64():
        found = digests(graph, *(x.value for x in inputs))
    graph.output("digests", Tensor(found, np.int64, ("batch",)))
    session = onnxruntime.InferenceSession(graph.finished().SerializeToString())
    expected = np.where(any_case, folded(pd.Series(keys)), keys).astype(object)
    [found] = session.run(None, {"k": keys, "c": any_case})
    np.testing.assert_array_equal(found.view("u8"), pd.util.hash_array(expected))


def test_a_whole_number_can_also_be_an_id():
    graph, known = Graph(), {as_id("shop"): hidden(pd.Index(["7", "-12"]), np.array([True, False]))}
    with jax.enable_x64():
        cells = read_cells(graph, {"shop": Column("number", also_id=True)}, known)
    graph.output("places", cells[as_id("shop")])
    session = onnxruntime.InferenceSession(graph.finished().SerializeToString())
    [places] = session.run(None, {"shop": np.array([-12, 7, 7.5, np.nan, np.inf, 8])})
    assert places.clip(max=2).tolist() == [1, 0, -1, -1, -1, 2]


def test_a_multitask_graph_reads_raw_columns(tiny_encoder, tmp_path):
    kinds = {"seen": "list:item_id", "review": "text"}
    model = MultiTaskModel(epochs=2, ensemble=2, columns=kinds, encoder=tiny_encoder)
    model.set_params(tasks={"spend": "poisson"}).fit(TRAIN.drop(columns=TASKS), TRAIN[TASKS])
    model.predictor_, out = model.predictor_.in_float32(), tmp_path / "out"
    assert model.export(out, "onnx", compare_on=NEW)["largest_difference"] < 1e-4
    expected = model.predict(NEW)
    respelled = NEW.assign(
        city=" " + NEW.city.str.upper(),
        item_id=NEW.item_id.astype(float),
        member=NEW.member.map({True: "yes", False: "No"}),
        seen=[" ".join(map(str, items)) for items in NEW.seen],
    )
    for rows in (NEW, respelled, NEW[2:3]):
        click, genre, spend = served(out, rows)
        np.testing.assert_allclose(click[:, 0], expected.click[rows.index], atol=1e-5)
        np.testing.assert_allclose(spend[:, 0], expected.spend[rows.index], rtol=1e-5)
        np.testing.assert_allclose(genre, model.predict_proba(rows).iloc[:, 2:], atol=1e-5)
    printed = pd.DataFrame(run_script(out, NEW.to_csv()))
    pd.testing.assert_frame_equal(printed, expected, rtol=1e-4)
    assert "Läden".lower().encode() not in (out / "model.onnx").read_bytes()


def test_an_ensembles_graph_has_each_link(tmp_path):
    kinds = {kind: kind for kind in ("squared", "tweedie", "quantile:0.9", "ordinal")}
    targets = pd.DataFrame(dict.fromkeys(kinds, TRAIN.spend))
    targets["ordinal"] = pd.qcut(TRAIN.spend, 4, labels=False) + 1
    model = MultiTaskModel(epochs=2, tasks=kinds).fit(TRAIN[["age", "city"]], targets)
    model.export(out := tmp_path / "out", "onnx", int8=True)
    printed = pd.DataFrame(run_script(out, NEW.to_csv()))
    pd.testing.assert_frame_equal(printed, model.predict(NEW), rtol=0.01)


@pytest.mark.parametrize(("wide", "binned"), [(False, True), (True, False)])
@pytest.mark.slow
def test_an_adapted_graph_reads_raw_columns(wide, binned, tmp_path, monkeypatch):
    monkeypatch.setattr("lsl_jax.recipes.adapt.stages._ROWS_FOR_BINS", 0 if binned else np.inf)
    rows = TRAIN.drop(columns=[*TASKS, "review", *["shop_id"] * (not wide)])
    if wide:
        rows = pd.concat([rows, rows.assign(age=rows.age + 1)])
        rows["zip"] = [f"{n:05}" for n in range(len(rows) // 2)] * 2
    estimator = (DomainAdaptiveClassifier if wide else DomainAdaptiveRegressor)(steps=25)
    model = estimator.fit(rows, rows.city == "Oslo" if wide else TRAIN.spend, rows[::2])
    model.export(out := tmp_path / "out", "onnx")
    new = NEW.assign(zip=[f"{n:05}" for n in range(40)]) if wide else NEW
    expected = model.predict_proba(new) if wide else model.predict(new)[:, None]
    given = new.assign(zip=range(40)) if wide else new
    np.testing.assert_allclose(served(out, given)[0], expected, rtol=1e-5, atol=1e-5)
    assert run_script(out, new.to_csv()) == pytest.approx(model.predict(new).tolist(), rel=1e-5)
    assert len((out / "predict.py").read_text().splitlines()) <= 10


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_an_adapted_graph_reads_a_matrix(container, tmp_path):
    rows, labels = make_blobs([0.5, 0.5], 120)
    rows = rows.clip(min=0)
    model = DomainAdaptiveClassifier(steps=25).fit(container(rows), labels, container(rows[::2]))
    agreement = model.export(out := tmp_path / "out", "onnx", compare_on=container(rows))
    assert agreement["largest_difference"] < 1e-4
    lines = [",".join(map(str, row)) for row in rows]
    if container is sparse.csr_array:
        lines = [" ".join(f"{i}:{x}" for i, x in enumerate(row) if x) for row in rows]
    assert run_script(out, "\n".join(lines) + "\n") == model.predict(container(rows)).tolist()


@pytest.mark.parametrize("name", ["adapt", "multitask"])
def test_a_released_model_converts(name, tmp_path, request):
    model = load(request.path.parents[1] / "saved/format-1" / name)
    assert model.export(tmp_path, "onnx")["largest_difference"] < 1e-4
