"""Drawings of trees, as cladograms."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gpusplit import bitsets
from gpusplit.api.pair import Match
from gpusplit.arrays import Array
from gpusplit.forest import taxon_key
from gpusplit.forest.nodes import Nodes, nodes_of
from gpusplit.plots.layout import MOST_NUMBERED, Layout, drawing_height, label_width
from gpusplit.plots.style import Margins, new_panels, short, styled
from gpusplit.splits import Splits
from gpusplit.treeset import TreeSet

_SAME, _UNMATCHED = "0.6", "#D55E00"
_BLUES = ListedColormap(matplotlib.colormaps["Blues"](np.linspace(0.5, 1, 64)))


def _draw_cladogram(axes: Any, tree: TreeSet, *, mirrored: bool = False, **style: Any) -> Layout:
    layout = Layout.of(nodes_of(tree.packed))
    layout.draw(axes, mirrored=mirrored, **style)
    axes.set_xlim(*(1.02 * min(layout.x[-1], -1), 0)[:: -1 if mirrored else 1])
    axes.set_axis_off()
    return layout


@styled()
def plot_tree(*trees: TreeSet, titles: tuple[str, ...] = ()) -> Figure:
    """Single trees, side by side. Past 500 leaves they have no labels."""
    labels = min(max(map(label_width, trees)), 3.6)
    figure, panels = new_panels(
        len(trees),
        len(trees),
        width=4.5 * len(trees),
        panel_height=drawing_height(max(int(tree.n_leaves[0]) for tree in trees)),
        margins=Margins(left=0.05, right=0.15 + labels, top=0.3, bottom=0.1),
    )
    for place, (axes, tree) in enumerate(zip(panels, trees, strict=True)):
        _draw_cladogram(axes, tree)
        axes.set_title(titles[place] if titles else "", loc="left")
    return figure


@styled()
def plot_match(
    a: Any, b: Any, match: Match, *, titles: tuple[str, str] = ("A", "B"), units: str = "bits"
) -> Figure:
    """Two trees on their shared leaves, with thick branches where they differ.

    A split that was matched with a different one is blue, and the darker the more leaves would have
    to change sides. One that found no partner is orange. Up to 30 leaves, the blue ones carry their
    rank in `match`, which is the same in both trees.
    """
    keys, n_leaves = set(map(taxon_key, match.first.taxa or ())), match.first.n_leaves
    apart = bitsets.sizes(match.first.bits ^ match.second.bits)
    moved = np.minimum(apart, n_leaves - apart)
    ranks = np.flatnonzero(moved)
    scale = ScalarMappable(Normalize(1, moved.max(initial=2)), _BLUES)
    figure = Figure((10, drawing_height(n_leaves) + 1.3), layout="constrained")
    panels = figure.subplots(1, 2)
    sides = (a, match.first, match.unmatched_first), (b, match.second, match.unmatched_second)
    for axes, (given, matched, unmatched), title in zip(panels, sides, titles, strict=True):
        tree = TreeSet.from_trees(given)
        shared = tree.keep_taxa(label for label in tree.taxa if taxon_key(label) in keys)
        layout = _draw_cladogram(axes, shared, mirrored=axes is panels[1], color=_SAME)
        axes.set_title(short(title))
        alone, _ = _nodes_below(layout.nodes, unmatched)
        layout.draw_branches(axes, alone, width=4, colors=_UNMATCHED)
        paired, places = _nodes_below(layout.nodes, matched[ranks])
        layout.draw_branches(axes, paired, width=4, colors=scale.to_rgba(moved[ranks[places]]))
        numbered = dict(zip(ranks[places] + 1, paired, strict=True))
        for rank, node in numbered.items() if n_leaves <= MOST_NUMBERED else ():
            middle = (layout.x[node] + layout.x[layout.nodes.parents[node]]) / 2, layout.y[node]
            place = {"xytext": (0, 3), "textcoords": "offset points", "ha": "center"}
            axes.annotate(str(rank), middle, fontsize=8, **place)

    kinds = {
        "in both trees": Line2D([], [], color=_SAME, linewidth=0.8),
        "matched with a different split": Line2D([], [], color=_BLUES(0.3), linewidth=3.2),
        "unmatched": Line2D([], [], color=_UNMATCHED, linewidth=3.2),
    }
    title = f"distance: {match.distance:.4g} {units}"
    figure.legend(kinds.values(), kinds, loc="outside upper center", ncols=3, title=title)
    if len(ranks):
        bar: Any = {"shrink": 0.4, "aspect": 40, "pad": 0.1 / figure.get_figheight()}
        bar |= {"location": "bottom", "ticks": MaxNLocator(integer=True)}
        label = "leaves that change sides between the matched splits"
        figure.colorbar(scale, ax=np.ravel(panels), label=label, **bar)
    return figure


def _nodes_below(nodes: Nodes, splits: Splits) -> tuple[Array, Array]:
    """The inner nodes whose branch is one of some splits, and which of them each has."""
    leaf_of = {taxon_key(label): leaf for leaf, label in enumerate(splits.taxa or ())}
    taxa, everyone = nodes.trees.forest.taxa, (1 << splits.n_leaves) - 1
    places = {}
    for place, row in enumerate(splits.bits):
        side = int.from_bytes(row.tobytes(), "little")
        places[side] = places[everyone ^ side] = place
    clades = [1 << leaf_of[taxon_key(taxa[v])] if v >= 0 else 0 for v in nodes.postfix.tolist()]
    for node, parent in enumerate(nodes.parents.tolist()[:-1]):
        clades[parent] |= clades[node]
    found = np.array([places.get(clade, -1) for clade in clades[:-1]], int)
    return np.flatnonzero(found >= 0), found[found >= 0]
