import json
from pathlib import Path

import numpy as np
import pytest

from lsl_jax import InputError
from lsl_jax.saving.folder import FORMAT, Saved, read_folder, write_folder
from lsl_jax.training import arrays


def model(number):
    return Saved({"number": number}, {"w": np.full(2000, number, "f")}, f"tokenizer {number}")


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def test_saving_again_replaces_the_model_and_keeps_the_users_files(tmp_path):
    write_folder(tmp_path, "kind", model(1))
    (tmp_path / "notes.txt").write_text("mine")
    write_folder(tmp_path, "kind", model(2)._replace(tokenizer=None))
    assert listing(tmp_path) == ["arrays", "model.json", "notes.txt"]
    assert read_folder(tmp_path)[1].arrays["w"][0] == 2


@pytest.mark.parametrize("failing_move", [None, *range(6)])
def test_a_save_that_fails_at_any_point_leaves_the_old_model(tmp_path, monkeypatch, failing_move):
    write_folder(tmp_path, "kind", model(1))
    rename, moves = Path.rename, iter(range(99))

    def fail(*_):
        raise OSError("No space left on device")

    def move(source, target):
        ours = source.name in ("arrays", "tokenizer.json", "model.json")
        return fail() if ours and next(moves) == failing_move else rename(source, target)

    monkeypatch.setattr(
        *((arrays, "save_arrays", fail) if failing_move is None else (Path, "rename", move))
    )
    with pytest.raises(OSError, match="No space"):
        write_folder(tmp_path, "kind", model(2))
    assert listing(tmp_path) == ["arrays", "model.json", "tokenizer.json"]
    assert read_folder(tmp_path)[1].tokenizer == "tokenizer 1"


def test_a_folder_of_other_things_is_not_written_to(tmp_path):
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(InputError, match="no lsl_jax model"):
        write_folder(tmp_path, "kind", model(1))
    with pytest.raises(InputError, match="is a file"):
        write_folder(tmp_path / "model.json" / "inside", "kind", model(1))


@pytest.mark.parametrize("name", ["model.json", "tokenizer.json", "arrays"])
def test_a_damaged_folder_is_named_as_such(tmp_path, name):
    write_folder(tmp_path, "kind", model(1))
    for file in filter(Path.is_file, [tmp_path / name, *(tmp_path / name).rglob("*")]):
        file.write_bytes(file.read_bytes()[:5])
    with pytest.raises(InputError, match="is damaged"):
        read_folder(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"library": "lsl_jax", "format": FORMAT + 1}))
    with pytest.raises(InputError, match="upgrade lsl_jax"):
        read_folder(tmp_path)
