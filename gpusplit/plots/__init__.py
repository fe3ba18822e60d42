"""Figures. Each function returns a Matplotlib `Figure`, and touches no global state."""

from gpusplit.plots.charts import (
    plot_centrality,
    plot_distances,
    plot_lags,
    plot_space,
    plot_split_frequencies,
    plot_traces,
)
from gpusplit.plots.style import render
from gpusplit.plots.trees import plot_match, plot_tree

__all__ = [
    "plot_centrality",
    "plot_distances",
    "plot_lags",
    "plot_match",
    "plot_space",
    "plot_split_frequencies",
    "plot_traces",
    "plot_tree",
    "render",
]
