"""A made-up language of three topics, and a tiny encoder for it."""

import json
import string

import numpy as np
import sklearn.datasets
from safetensors.numpy import load_file, save_file

TOPICS = {
    "food": "food bread cheese soup apple butter pasta salad honey pepper".split(),
    "sport": "sport goal match coach tennis league striker medal racket sprint".split(),
    "space": "space orbit planet rocket comet galaxy lunar crater nebula meteor".split(),
}
FILLER = "the a of and with today really quite again maybe".split()
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def make_texts(per_class, seed=0):
    """Texts of 4 to 12 words, and their labels. The classes take turns."""
    rng = np.random.default_rng(seed)
    labels = list(TOPICS) * per_class
    texts = []
    for label in labels:
        words = [*rng.choice(TOPICS[label], rng.integers(3, 8))]
        words += [*rng.choice(FILLER, rng.integers(1, 6))]
        texts.append(" ".join(rng.permutation(words)))
    return texts, labels


def write_encoder(folder, width=32, depth=2):
    """As after pretraining, the words of a topic lie nearer to each other than to the rest."""
    rng = np.random.default_rng(0)
    characters = string.ascii_lowercase + string.digits
    vocabulary = [*SPECIAL, *(word for words in TOPICS.values() for word in words), *FILLER]
    vocabulary += [c for c in characters if c not in vocabulary] + [f"##{c}" for c in characters]
    words = rng.normal(0, 0.05, (len(vocabulary), width))
    for group in TOPICS.values():
        words[[vocabulary.index(word) for word in group]] += rng.normal(0, 0.03, width)
    tensors = {
        "embeddings.word_embeddings.weight": words,
        "embeddings.position_embeddings.weight": rng.normal(0, 0.01, (512, width)),
        "embeddings.token_type_embeddings.weight": rng.normal(0, 0.01, (2, width)),
    }
    norms, dense = ["embeddings.LayerNorm"], {}
    for layer in (f"encoder.layer.{i}." for i in range(depth)):
        norms += [layer + "attention.output.LayerNorm", layer + "output.LayerNorm"]
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            dense[f"{layer}attention.{name}"] = (width, width)
        dense[layer + "intermediate.dense"] = (2 * width, width)
        dense[layer + "output.dense"] = (width, 2 * width)
    for name in norms:
        tensors |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    for name, shape in dense.items():
        tensors |= {
            f"{name}.weight": rng.normal(0, 0.05, shape),
            f"{name}.bias": np.zeros(shape[0]),
        }
    save_file({k: v.astype(np.float32) for k, v in tensors.items()}, folder / "model.safetensors")
    config = {
        "model_type": "bert",
        "vocab_size": len(vocabulary),
        "hidden_size": width,
        "num_hidden_layers": depth,
        "num_attention_heads": 2,
        "intermediate_size": 2 * width,
        "max_position_embeddings": 512,
        "type_vocab_size": 2,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    return folder


def make_twins(folder, rows):
    """Texts whose class is told by which of two words occurs. The encoder takes them for one."""
    tensors = load_file(weights := write_encoder(folder) / "model.safetensors")
    table = tensors["embeddings.word_embeddings.weight"]
    table[len(SPECIAL) + 1] = table[len(SPECIAL)]
    save_file(tensors, weights)
    labels, rng = np.arange(rows) % 2, np.random.default_rng(0)
    return [" ".join([TOPICS["food"][k]] * 3 + [*rng.choice(FILLER, 3)]) for k in labels], labels


def make_moons(rows, degrees=0, seed=0):
    """Two interleaved half circles, turned about their middle."""
    points, labels = sklearn.datasets.make_moons(rows, noise=0.1, random_state=seed)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (points - [0.5, 0.25]) @ [[cos, sin], [-sin, cos]], labels


def make_blobs(shares, rows, seed=0, width=6, apart=3.0):
    """Gaussian classes of unit variance, whose means lie on the first axes."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(
        np.repeat(np.arange(len(shares)), np.multiply(shares, rows).astype(int))
    )
    return rng.normal(size=(len(labels), width)) + apart / 2**0.5 * np.eye(width)[labels], labels
