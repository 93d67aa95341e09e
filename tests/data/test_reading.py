import csv
import gzip
import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsl_jax import InputError
from lsl_jax.data.files.reading import read_batches, read_table
from lsl_jax.data.names import find_column

ROWS = [
    ["text", "label"],
    ["one, two; three", "NA"],
    ['a "b"\nc', "007"],
    ["한국어", "1.0"],
    ["x", ""],
]


def delimited(rows=ROWS, **options):
    stream = io.StringIO()
    csv.writer(stream, **options).writerows(rows)
    return stream.getvalue()


def cells(table):
    return [list(table.columns), *table.to_numpy().tolist()]


FILES = {
    "clean.csv": delimited().encode(),
    "semicolons.csv": delimited(delimiter=";").encode(),
    "tabs.tsv": delimited(delimiter="\t").encode(),
    "export.txt": delimited(delimiter="\t").encode(),
    "bom.csv": delimited().encode("utf-8-sig"),
    "wide.csv": delimited().encode("utf-16"),
    "unmarked.tsv": delimited(delimiter="\t").encode("utf-16-le"),
    "old-mac.csv": delimited(lineterminator="\r", quoting=csv.QUOTE_ALL).encode(),
    "hint.csv": ("sep=;\n" + delimited(delimiter=";")).encode(),
    "title.csv": delimited([["Tickets"], [], *ROWS]).encode(),
    "padded.csv": delimited(
        [["Tickets", "", ""], *[[*row, ""] for row in ROWS], [""] * 3]
    ).encode(),
    "zipped.CSV.gz": gzip.compress(delimited().encode()),
    "lines.jsonl": "\n".join(
        json.dumps({"text": t, "label": y or None}) for t, y in ROWS[1:]
    ).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_reads_as_the_clean_one(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    assert cells(read_table(tmp_path / name)) == ROWS


def test_spreadsheets_parquet_and_named_encodings(tmp_path):
    table = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    table.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_bytes(delimited().encode("cp949"))
    for name in ("a.xlsx", "a.parquet", "a.csv"):
        assert cells(read_table(tmp_path / name, "cp949")) == ROWS


CELL = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1).filter(
    lambda cell: cell == cell.strip()
)


@given(st.lists(st.lists(CELL, min_size=2, max_size=2), min_size=1), st.sampled_from(",;\t"))
def test_cells_survive_as_typed(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(delimited([ROWS[0], *rows], delimiter=delimiter).encode())
    assert cells(read_table(path))[1:] == rows


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("pool.txt", 'one, two\n\n"three\n', ["one, two", '"three']),
        ("pool.csv", "text\none; two\nthree; four\n", ["one; two", "three; four"]),
        ("pool.csv", 'Text\n"one, two"\nthree, four\n', ["one, two", "three, four"]),
        ("pool.csv", ",text\n0,one\n1,two\n", ["one", "two"]),
        ("pool.csv", 'text\none\n""\n\ntwo\n', ["one", "", "two"]),
        ("pool.tsv", 'text\tid\n"Up" is good\t1\n', ['"Up" is good']),
    ],
)
def test_plain_texts_are_not_split(name, content, texts, tmp_path):
    (tmp_path / name).write_text(content)
    table = read_table(tmp_path / name)
    assert table[find_column(table, "text", "")].tolist() == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "has no rows"),
        ("a.csv", b"text,label\n", "has no rows"),
        ("a.csv", "text\ncafé".encode("cp1252"), "--encoding"),
        ("a.csv", b"text\nca\0fe", "NUL"),
        ("a.csv", ",".join(map(str, range(20_001))).encode(), "20,001 columns"),
        ("a.csv", b"text,label\none, two,a\n", "row 1 has 3 cells"),
        ("a.csv", b'text,label\n"one,a\ntwo,b\n', "quote"),
        ("a.csv", b"text,text\na,b\n", "several columns are named 'text'"),
        ("a.jsonl", b'{"text": "a"}\n[1]\n', "line 2"),
        ("a.parquet", b"text", "Cannot read"),
        ("a.xlsx", b"text", "Cannot read"),
        ("a.csv.gz", b"text", "Cannot read"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_names_its_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)


def test_columns_are_found_in_any_case():
    table = pd.DataFrame(columns=["TEXT ", "Label"])
    assert find_column(table, "text", "--text-column") == "TEXT "
    with pytest.raises(InputError, match=r"no column 'body', only 'TEXT ', 'Label'.*--text-column"):
        find_column(table, "body", "--text-column")


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_batches_have_the_same_columns_and_every_row_once(ending, tmp_path, monkeypatch):
    monkeypatch.setattr("lsl_jax.data.files.grids._ROWS_AT_ONCE", 2)
    path, late = tmp_path / f"a.{ending}", ["", "", "", "", "x"]
    table = pd.DataFrame({"text": list("abcde"), "column 2": late})
    if ending == "csv":
        path.write_text("text,\na\nb,\n\nc\nd\ne,x\n")
    elif ending == "jsonl":
        rows = [{k: v for k, v in row.items() if v} for row in table.to_dict("records")]
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        table.to_parquet(path)
    assert list(map(len, read_batches(path))) == [2, 2, 1]
    pd.testing.assert_frame_equal(read_table(path), table)


def test_a_long_id_beside_a_gap_survives_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr("lsl_jax.data.files.grids._ROWS_AT_ONCE", 2)
    pq.write_table(pa.table({"id": [2**60 + 1, 5, None, 2**60 + 3]}), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet")["id"].dropna().tolist() == [2**60 + 1, 5, 2**60 + 3]
