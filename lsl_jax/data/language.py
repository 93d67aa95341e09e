"""Whether an English vocabulary suits some texts."""

import re

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from lsl_jax.data.tokenizing import Texts

_SAMPLE, _CHARACTERS = 2000, 500
_SHARED = {"a", "i", "in", "on", "no", "me", "do", "de", "un", "an", "am", "so", "as", "also", "to"}
"""English stop words that other languages in the Latin script use as often."""


def is_english(texts: Texts) -> bool:
    """Whether nearly all the texts are in the Latin script, and rich in English function words.

    In doubt the answer is no: a multilingual encoder reads English, but not the other way around.
    """
    sample = [text[:_CHARACTERS].lower() for text in texts[:: len(texts) // _SAMPLE + 1]]
    words = [re.findall(r"[^\W\d_]+", text) for text in sample]
    foreign = sum(sum(not word.isascii() for word in text) > len(text) / 4 for text in words)
    function_words = ENGLISH_STOP_WORDS - _SHARED
    english = sum(word in function_words for text in words for word in text)
    return foreign <= 0.05 * len(words) and english >= 0.15 * sum(map(len, words))
