"""`tpu_setup.sh` against a stand-in gcloud, whose one host is a temporary folder."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "tpu_setup.sh"
AWKWARD = [
    "two words",
    "it's",
    '"quoted"',
    "$(touch hit); `id` & *",
    "",
    "a\nb",
    "\\'",
    "--zone=x",
    "~",
]
RECORD = f"""#!{sys.executable}
import json, os, shutil, subprocess, sys
arguments, home = sys.argv[1:], os.environ["HOME"]
print(json.dumps([os.path.basename(sys.argv[0]), *arguments]), file=open(home + "/calls", "a"))
"""
STAND_INS = {
    "gcloud": """
if arguments[3] == "scp" and arguments[4].endswith(".tar.gz"):
    shutil.copy(arguments[4], home)
for command in (x[10:] for x in arguments if x.startswith("--command=")):
    sys.exit(subprocess.run(["sh", "-c", command], cwd=home).returncode)
""",
    "python3": """
os.makedirs(home + "/lsl-jax-uv/bin")
shutil.copy(os.path.dirname(sys.argv[0]) + "/uv", home + "/lsl-jax-uv/bin")
""",
    "uv": "",
    "lsl-jax": "sys.exit(3 * (arguments == ['fail']))",
}


@pytest.fixture
def setup(tmp_path):
    (tmp_path / "bin").mkdir()
    for name, body in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(RECORD + body)
        (tmp_path / "bin" / name).chmod(0o755)

    def run(*arguments, status=0):
        (tmp_path / "calls").write_text("")
        environment = {"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin:{os.defpath}"}
        done = subprocess.run([SCRIPT, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return list(map(json.loads, (tmp_path / "calls").read_text().splitlines())), done

    return run


def test_it_passes_shellcheck():
    subprocess.run([Path(sys.executable).with_name("shellcheck"), SCRIPT], check=True)


def test_create_copy_fetch_and_delete(setup):
    commands = {
        "create pod --type=v4-32 --runtime r --spot --zone z": (
            "create pod --accelerator-type=v4-32 --version=r --spot --zone=z"
        ),
        "copy pod 'a b.csv' c": "scp --recurse 'a b.csv' c pod: --worker=all",
        "fetch pod model": "scp --recurse pod:model . --worker=0",
        "--project 'my project' delete pod": "delete pod '--project=my project'",
        "delete pod --yes": "delete pod --quiet",
    }
    for ours, theirs in commands.items():
        assert setup(*shlex.split(ours))[0] == [shlex.split(f"gcloud compute tpus tpu-vm {theirs}")]


def test_every_argument_reaches_the_hosts_as_it_was_given(setup, tmp_path):
    (ssh, command), _ = setup("run", "pod", "--", "lsl-jax", *AWKWARD)
    assert ssh[4:7] == ["ssh", "pod", "--worker=all"]
    assert command == ["lsl-jax", *AWKWARD]
    assert not (tmp_path / "hit").exists()
    setup("run", "pod", "--", "lsl-jax", "fail", status=3)


def test_install_sends_the_package_and_brings_its_own_python(setup, tmp_path):
    *_, venv, install = setup("install", "pod")[0]
    assert venv[-3:] == ["--python", "3.12", f"{tmp_path}/lsl-jax-env"]
    assert install[-1] == f"{tmp_path}/lsl-jax-source[tpu]"
    assert (tmp_path / "lsl-jax-source/lsl_jax/report/page.html").exists()


def test_a_dry_run_prints_what_would_run_and_runs_nothing(setup):
    arguments = ["run", "pod", "--", "lsl-jax", *AWKWARD]
    calls, done = setup("--dry-run", *arguments)
    assert (calls, shlex.split(done.stdout)) == ([], setup(*arguments)[0][0])
    assert setup("install", "pod", "--dry-run")[0] == setup("install-here", "--dry-run")[0] == []
    assert "--dry-run" in setup("--help")[1].stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "delete",
        "delete a b",
        "delete A;b",
        "run pod",
        "run pod ls -l",
        "delete a --spot",
        "--zone",
    ],
)
def test_a_wrong_command_line_runs_nothing(setup, arguments):
    calls, done = setup(*arguments.split(), status=2)
    assert (calls, done.stderr[:6]) == ([], "Error:")
