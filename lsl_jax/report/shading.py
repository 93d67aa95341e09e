"""A text's tokens, shaded by their attention to each class."""

from collections.abc import Iterator

import numpy as np

from lsl_jax.recipes.few_label.explain import Matching


def shaded_rows(matching: Matching, top: int) -> Iterator[tuple[str, np.ndarray]]:
    """For the best classes: a heading, and each token's shade from 0 to 1, on one scale."""
    attention = matching.attention[:, :top]
    shades = attention / attention.max(initial=1e-12)
    for k, label in enumerate(matching.classes[:top]):
        scores = f"cosine {matching.cosines[k]:.2f}"
        if matching.probabilities is not None:
            scores = f"probability {matching.probabilities[k]:.2f}, {scores}"
        yield f"{label} ({scores})", shades[:, k]
