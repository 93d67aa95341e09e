import io
import json
import os
import socket
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from lsl_jax.cli.app import app
from tests.toy import TOPICS, make_texts


def invoke(*arguments, **options):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def process(*arguments, **environment):
    command = [sys.executable, "-m", "lsl_jax", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def parse(output):
    return pd.read_csv(io.StringIO(output), dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_encoder, one_device):
    folder = tmp_path_factory.mktemp("cli")
    (texts, labels), pool = make_texts(4), make_texts(60, seed=1)[0]
    rows = {"text": texts + pool, "label": labels + [""] * len(pool), "copy": ""}
    pd.DataFrame(rows).to_csv(folder / "train.csv", index=False)
    pd.DataFrame(zip(*make_texts(40, 2), strict=True), columns=["Text", "Label"]).to_csv(
        folder / "test.csv"
    )
    options = ["--method", "pcm", "--encoder", tiny_encoder, "--augmented-column", "copy"]
    output = invoke("train", "few-label", folder / "train.csv", "--out", folder / "model", *options)
    assert "Class words, final:" in output
    return folder


def test_evaluate_agrees_with_predict(folder):
    scores = json.loads(invoke("evaluate", folder / "model", folder / "test.csv", "--json"))
    rows = parse(invoke("predict", folder / "model", folder / "test.csv"))
    assert list(rows.columns[1:]) == ["Text", "Label", "prediction", "confidence"]
    assert scores["accuracy"] == (rows["Label"] == rows["prediction"]).mean() > 0.95
    assert "macro_f1" in invoke("evaluate", folder / "model", folder / "test.csv")


def test_predict_keeps_every_row_and_cell_and_disarms_formulas(folder):
    given = "id,text,prediction\n007,soup and bread,-1.5\n12345678901234567890,,NA\n3,=1+1,@x\n"
    options = ["--min-confidence", 1, "--probabilities"]
    rows = parse(invoke("predict", folder / "model", "-", *options, input=given))
    assert rows.iloc[:, :4].to_numpy().tolist() == [
        ["007", "soup and bread", "-1.5", ""],
        ["12345678901234567890", "", "NA", ""],
        ["3", "'=1+1", "'@x", ""],
    ]
    assert list(rows.columns[2:]) == [
        *("input_prediction", "prediction", "confidence", "p(food)", "p(space)", "p(sport)")
    ]


def test_train_and_its_report_list_a_wrong_label_beside_its_id(tmp_path, tiny_encoder, one_device):
    texts, labels = make_texts(10)
    labels[3] = "sport"
    rows = {"ticket": [f"T{n:03}" for n in range(30)], "text": texts, "label": labels}
    pd.DataFrame(rows).to_csv(file := tmp_path / "rows.csv", index=False)
    output = invoke("train", "few-label", file, "--out", tmp_path / "m", "--encoder", tiny_encoder)
    assert "90% interval" in output
    words = output.splitlines()[3].split()  # After the interval and two lines of headings.
    assert words[:4] + words[5:] == ["row", "4", "sport", "food", "T003", *texts[3].split()]
    assert "row 4" in (tmp_path / "m/report.html").read_text()


def test_suggest_picks_only_unlabeled_rows(folder):
    rows = parse(invoke("suggest", folder / "train.csv", "--model", folder / "model", "--count", 5))
    table = pd.read_csv(folder / "train.csv")
    assert rows["text"].tolist() == table["text"][rows["row"].astype(int) - 1].tolist()
    assert rows["label"].tolist() == [""] * 5


def test_explain_and_probe(folder, tiny_encoder):
    output = invoke("explain", folder / "model", "a comet in orbit", "--plot", folder / "view.png")
    assert output.startswith("space (probability")
    assert (folder / "view.png").read_bytes().startswith(b"\x89PNG")
    classes = [f"--class=[bold]{label}\x1b={','.join(words)}" for label, words in TOPICS.items()]
    output = invoke("probe", "soup bread honey", *classes, "--encoder", tiny_encoder)
    assert output.startswith("[bold]food\\x1b (cosine")


def test_backtranslate_adds_a_round_trip_column(tmp_path):
    (tmp_path / "in.csv").write_text("text,label\nThe house is very small.,a\n,b\n")
    options = ["--via", "de", "--model", "google/flan-t5-small", "--out", tmp_path / "out.csv"]
    invoke("backtranslate", tmp_path / "in.csv", *options)
    first, second = parse((tmp_path / "out.csv").read_text())["text_de"]
    assert ("house" in first, second) == (True, "")
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "out.csv"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("body,label\na,b\n", "--text-column"),
        ("text,label\na,b\n", "two classes"),
    ],
)
def test_bad_input_is_one_line_and_spares_the_model(folder, tmp_path, content, message):
    (tmp_path / "bad.csv").write_text(content)
    before = (folder / "model" / "model.json").read_bytes()
    result = process("train", "few-label", tmp_path / "bad.csv", "--out", folder / "model")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert (folder / "model" / "model.json").read_bytes() == before


def test_without_a_network_training_says_so_and_a_saved_model_still_works(folder, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
        }
        failed = process("train", "few-label", folder / "train.csv", "--out", tmp_path / "m", **hub)
        cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled")}
        worked = process("predict", folder / "model", folder / "test.csv", **hub, **cache)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "cannot be reached" in failed.stderr
    assert len(parse(worked.stdout)) == 120
    assert any((tmp_path / "compiled").iterdir())


def test_importing_and_help_do_not_import_jax():
    code = "import sys, lsl_jax.cli.app as a; a.app(['--help'], standalone_mode=False); "
    result = subprocess.run([sys.executable, "-c", code + "sys.exit('jax' in sys.modules)"])
    assert result.returncode == 0
