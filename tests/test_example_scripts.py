"""The scripts in examples/ and the demo run as they are, and print what their comments promise."""

import re
import runpy
from pathlib import Path

import pytest

from tests.cli.test_few_label_commands import invoke

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_device")]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives a script's output, and checks that it leaves nothing in the working folder."""

    def output(name):
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert list(tmp_path.iterdir()) == []
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return output


def numbers(label, output):
    """The number after the colon, on each line that starts with `label`."""
    return list(map(float, re.findall(rf"^{label}.*: ([\d.]+)", output, re.MULTILINE)))


def test_few_labels_classifies_well_and_finds_the_spoiled_label(run):
    output = run("few_labels")
    assert numbers("Test accuracy", output)[0] > 90
    assert "Suspect labels:\n  money, but likely cooking: Let the dough rise" in output
    assert re.search(r"cooking: Simmer.*\n  travel: We missed", output)


def test_the_demo_classifies_well_with_its_pool():
    assert numbers("Accuracy, with the pool", invoke("demo", "--quiet"))[0] > 90


def test_adaptation_beats_the_source_model_and_finds_more_faults(run):
    output = run("adaptation")
    source_only, adapted = numbers("Accuracy", output)
    assert adapted > source_only + 2
    source_only, adapted = numbers("Drifted", output)
    assert adapted > source_only + 4
    [priors] = re.findall(r"^faulty +(.*)", output, re.MULTILINE)
    source, estimated, _, true = map(float, priors.split())
    assert abs(estimated - true) < abs(source - true) / 2


def test_multitask_learns_the_sparse_task_and_ranks_by_the_weights(run):
    output = run("multitask")
    assert [auc > 0.8 for auc in numbers("Test AUC", output)] == [True, True]
    firsts = re.findall(r"(\w+) +(\d+) +[\d.]+ +1$", output, re.MULTILINE)
    assert firsts == [("music", "3"), ("music", "27")]


def test_an_own_method_aligns_the_domains_and_is_saved(run):
    output = run("own_method")
    source_only, aligned = numbers("Accuracy", output)
    assert aligned > source_only + 4
    assert "Loaded a model trained by MatchMeans(" in output
