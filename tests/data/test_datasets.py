"""A real TFDS data set, prepared offline in ArrayRecord files."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

from lsl_jax import InputError
from lsl_jax.data.files.reading import read_table
from tests.cli.test_few_label_commands import invoke, parse
from tests.toy import TOPICS, make_texts

TEXTS, LABELS = make_texts(4)


@pytest.fixture(scope="module", autouse=True)
def prepared(tmp_path_factory):
    class ToyTopics(tfds.core.GeneratorBasedBuilder):
        VERSION = "1.0.0"

        def _info(self):
            features = {
                "text": tfds.features.Text(),
                "label": tfds.features.ClassLabel(names=list(TOPICS)),
                "about": {"number": np.int64},
            }
            return self.dataset_info_from_configs(
                features=tfds.features.FeaturesDict(features), disable_shuffling=True
            )

        def _split_generators(self, _):
            unlabeled = self._generate_examples(["한국어 soup"], [-1])
            return {"train": self._generate_examples(TEXTS, LABELS), "pool": unlabeled}

        def _generate_examples(self, texts, labels):
            for number, (text, label) in enumerate(zip(texts, labels, strict=True)):
                yield number, {"text": text, "label": label, "about": {"number": number}}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path_factory.mktemp("tfds")))
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        ToyTopics(file_format="array_record").download_and_prepare()
        yield


def test_a_split_reads_as_a_table_with_texts_and_class_names():
    table = read_table("tfds:toy_topics:train")
    assert (table["text"].tolist(), table["label"].tolist()) == (TEXTS, LABELS)
    assert table["about/number"].tolist() == list(range(12))
    last = read_table("tfds:toy_topics:1.0.0:train[:2]+pool").iloc[2]
    assert (last["text"], last["label"]) == ("한국어 soup", "")


def test_it_works_in_place_of_a_file(tmp_path, tiny_encoder, one_device):
    options = ["--unlabeled", "tfds:toy_topics:pool", "--encoder", tiny_encoder, "--out", tmp_path]
    invoke("train", "few-label", "tfds:toy_topics:train", *options)
    assert parse(invoke("predict", tmp_path, "tfds:toy_topics:train")).prediction.tolist() == LABELS


@pytest.mark.parametrize(
    ("spec", "message"), [("tfds:toy_topics", "names no split"), ("tfds:toy_topics:dev", "dev")]
)
def test_a_wrong_name_is_an_input_error(spec, message):
    with pytest.raises(InputError, match=message):
        read_table(spec)
