import os
from pathlib import Path

import pytest

from lsl_jax.data.files.reading import read_table
from lsl_jax.data.language import is_english

ENGLISH = ["The parcel has not arrived yet.", "Where is my refund?", "Café closed for the day"]


@pytest.mark.parametrize(
    "texts",
    [
        ["배송이 아직 안 왔어요", "환불은 언제 되나요?"],
        ["包裹还没有到", "退款在哪里"],
        ["Das Paket ist noch nicht angekommen.", "Wo ist meine Erstattung?"],
        ["El paquete no ha llegado a mi casa.", "No me han devuelto el dinero"],
        ["Het pakket is nog niet aangekomen.", "Waar blijft mijn geld?", "Ik wil het terugsturen"],
        [*ENGLISH, "배송이 아직 안 왔어요"],
    ],
)
def test_other_languages_and_mixtures_are_not_english(texts):
    assert is_english(ENGLISH)
    assert not is_english(texts)


@pytest.mark.skipif("LSL_DATA" not in os.environ, reason="needs LSL_DATA")
@pytest.mark.parametrize(
    "name", ["ag_news", "banking77", "clinc150", "dbpedia", "imdb", "nsmc", "sst2", "trec"]
)
def test_real_corpora(name):
    table = read_table(Path(os.environ["LSL_DATA"], name, "test.csv.gz"))
    assert is_english(table["text"].tolist()) == (name != "nsmc")
