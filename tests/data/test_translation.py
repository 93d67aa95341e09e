import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsl_jax.data.translation import RoundTrips, pieces


@given(st.lists(st.sampled_from(["word", "end.", "why?"]), max_size=300))
def test_pieces_are_short_and_lose_no_word(words):
    parts = pieces(" ".join(words))
    assert " ".join(parts).split() == words
    assert all(len(part.split()) <= 60 for part in parts)


def test_a_stopped_run_goes_on_where_it_was(tmp_path):
    texts, journal = [f"text {number}" for number in range(40)], tmp_path / "journal"

    def shout(batch):
        if "text 39" in batch and not journal.read_text().endswith("}\n{"):
            raise KeyboardInterrupt
        return [text.upper() for text in batch]

    first = RoundTrips(journal, "a")
    with pytest.raises(KeyboardInterrupt):
        list(first.run(first.missing(texts), shout, list))
    journal.write_text(journal.read_text() + "\n{")

    second = RoundTrips(journal, "a")
    assert list(second.run(second.missing(texts), shout, list)) == [8]
    assert [RoundTrips(journal, "a")[text] for text in texts] == [text.upper() for text in texts]
    assert len(RoundTrips(journal, "other settings").missing(texts)) == 40
