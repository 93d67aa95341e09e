"""The expert-utilization plot."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure


def plot_utilization(utilization: pd.DataFrame) -> Figure:
    """A heat map of mean gate weights, with a row for each task and a column for each expert."""
    tasks, experts = utilization.shape
    figure = Figure((2.5 + 0.7 * experts, 1.4 + 0.4 * tasks), layout="constrained")
    axes = figure.subplots()
    axes.imshow(utilization, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(experts), utilization.columns, rotation=30, ha="right", parse_math=False)
    axes.set_yticks(range(tasks), utilization.index, parse_math=False)
    axes.set_title("Mean gate weight")
    for (row, column), weight in np.ndenumerate(utilization):
        color = "white" if weight > 0.6 else "black"
        axes.text(column, row, f"{weight:.2f}", ha="center", va="center", color=color)
    return figure
