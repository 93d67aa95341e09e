"""The matching probe: how an encoder relates one text's tokens to each class's words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from lsl_jax.data.packing import Layout, pack
from lsl_jax.recipes.encoder import Encoder
from lsl_jax.recipes.few_label.pcm import MOST_SLOTS
from lsl_jax.training.inference import infer


class Matching(NamedTuple):
    """One text beside some classes, the best first."""

    tokens: list[str]
    """The text's tokens, without any prefix. One that starts a word begins with a space."""
    classes: list[Any]
    attention: np.ndarray
    """`[tokens, classes]`: the first layer's attention from each token to each class.
    Later layers mix the tokens, and their attention no longer follows the words."""
    cosines: np.ndarray
    """Between the mean of the text's tokens and the output at each class."""
    probabilities: np.ndarray | None
    """A trained model's, which then rank the classes in place of the cosines."""


def match(
    encoder: Encoder,
    text: str,
    classes: Sequence[Any],
    words: Sequence[Sequence[str]],
    probabilities: np.ndarray | None = None,
) -> Matching:
    """Encode `[CLS] text [SEP] c1 … cK [SEP]`, where `ck` stands for class k's `words`.

    Departure from the paper's probe: a class takes one slot, as in PCM itself, however many tokens
    its name has. So neither a name's length nor its place in the list affects its score.
    """
    shown = np.arange(len(classes))
    if probabilities is not None:
        shown = np.argsort(-probabilities, kind="stable")[:MOST_SLOTS]
    table, tokenizer = np.asarray(encoder.params["words"]), encoder.tokenizer
    ids = [tokenizer.word_ids(words[k]) for k in shown.tolist()]
    vectors = np.stack([table[group].sum(0) / max(len(group), 1) for group in ids])
    tokens = encoder.tokenize([text])
    layout = Layout.fitting(tokens.lengths, len(shown))
    packed = pack(tokens, np.eye(1, layout.texts, dtype=int), layout)
    [(_, encoded)] = infer(encoder.network.probe, (encoder.device_params, vectors), [packed])

    cosines = normalize(encoded.slots[0, 0]) @ normalize(encoded.vectors[0, :1])[0]
    own = slice(1 + tokens.prefix_length, tokens.lengths[0] - 1)
    attention = encoded.attention[0, 0, own][:, packed.slot_columns[0, 0]]
    order = np.argsort(-cosines, kind="stable") if probabilities is None else np.arange(len(shown))
    return Matching(
        tokenizer.pieces(tokens[0][own]),
        [classes[k] for k in shown[order]],
        attention[:, order],
        cosines[order],
        None if probabilities is None else probabilities[shown],
    )
