"""Lets fits share what comes out the same in each: tokens, and tuning on a source."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from lsl_jax.data.digests import digest
from lsl_jax.data.tokenizing import Tokenizer
from lsl_jax.recipes.adapt import fit as adapt

TOKENS, TUNED = {}, {}


@contextmanager
def shared_work():
    tokenize, tune = Tokenizer.__call__, adapt.tune_encoder

    def tune_once(encoder, texts, lesson, course):
        key = digest(encoder.fingerprint(), encoder.max_length, texts, lesson, course)
        if key not in TUNED:
            TUNED[key] = tune(encoder, texts, lesson, course)
        return TUNED[key]

    def tokenize_once(tokenizer, texts, max_length):
        key = tokenizer.definition, tokenizer.prefix, tuple(texts), max_length
        if key not in TOKENS:
            TOKENS[key] = tokenize(tokenizer, texts, max_length)
        return TOKENS[key]

    with ExitStack() as stack:
        stack.enter_context(patch.object(Tokenizer, "__call__", tokenize_once))
        stack.enter_context(patch.object(adapt, "tune_encoder", tune_once))
        yield
