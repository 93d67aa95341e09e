"""A text's tokens, shaded by their attention to each class."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lsl_jax.recipes.probe import Matching

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def shaded_rows(matching: Matching, top: int) -> Iterator[tuple[str, np.ndarray]]:
    """For the best classes: a heading, and each token's shade from 0 to 1, on one scale."""
    attention = matching.attention[:, :top]
    shades = attention / attention.max(initial=1e-12)
    for k, label in enumerate(matching.classes[:top]):
        scores = f"cosine {matching.cosines[k]:.2f}"
        if matching.probabilities is not None:
            scores = f"probability {matching.probabilities[k]:.2f}, {scores}"
        yield f"{label} ({scores})", shades[:, k]


def plot_matching(matching: Matching, top: int = 5) -> "Figure":
    """A heat map of tokens by classes."""
    from matplotlib.figure import Figure

    headings, shades = zip(*shaded_rows(matching, top), strict=True)
    tokens = [token.strip() for token in matching.tokens]
    figure = Figure((4 + 0.25 * len(tokens), 1.5 + 0.35 * len(headings)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(np.array(shades), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(tokens)), tokens, rotation=90, parse_math=False)
    axes.set_yticks(range(len(headings)), headings, parse_math=False)
    return figure
