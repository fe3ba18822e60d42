"""Common-ancestor heights (Heled and Bouckaert 2013), and intervals for them.

A node's age in one sampled tree is that of the latest common ancestor of its taxa, whether or not
they are a clade there. No node is then older than its parent in any tree, and so nor on average.
"""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array
from gpusplit.forest.nodes import Nodes, unfold
from gpusplit.jit import jit
from gpusplit.limits import require_memory
from gpusplit.treeset import TreeSet

_MASS = 0.95
#: A tip has one date if its heights differ by less than this share of the root's.
_SAME_DATE = 1e-3
#: What is left of a height of 0 after adding up lengths in float64, as a share of the root's.
_NOISE = 1e-12


class Ages(NamedTuple):
    """For each node of a tree, in float64: its mean height, and the two ends of its 95% HPD.

    `clocklike` is whether the sample looks like time trees.
    """

    heights: Array
    intervals: Array
    clocklike: bool


def ages(tree: Nodes, sample: TreeSet) -> Ages:
    """The ages of a tree's nodes in a rooted sample with lengths, whose taxa it has and numbers."""
    n_nodes, weights = len(tree.postfix), sample.weights
    require_memory(8 * n_nodes * len(sample), f"the ages of {n_nodes:,} nodes in every tree")
    table, sums = np.empty((n_nodes, len(sample))), np.zeros(n_nodes)
    tips, ancestors = np.empty(len(sample.taxa), np.int64), np.empty(n_nodes, np.int64)
    for nodes in unfold(sample.packed):
        _common_ancestors(
            tree.postfix, tree.parents, nodes.postfix, nodes.parents, nodes.heights, nodes.ends,
            nodes.first, weights, tips, ancestors, table, sums,
        )  # fmt: skip
    heights = sums / weights.sum()
    intervals = np.array([shortest_interval(row, weights) for row in table])
    for values in (heights, intervals):
        values[np.abs(values) < _NOISE * heights[-1]] = 0
    return Ages(heights, intervals, _is_clocklike(tree, np.ptp(table, axis=1), heights[-1]))


def shortest_interval(values: Array, weights: Array) -> tuple[float, float]:
    """The shortest interval between two of the values that holds at least 95% of their weight.

    >>> shortest_interval(np.array([9.0, 1, 2, 3]), np.array([1.0, 10, 10, 10]))
    (1.0, 3.0)
    """
    if (weights == weights[0]).all():
        values = np.sort(values)
        lasts = np.arange(int(np.ceil(_MASS * len(values) - 1e-9)) - 1, len(values))
    else:
        order = np.argsort(values)
        values, upto = values[order], np.cumsum(weights[order])
        lasts = upto.searchsorted(upto - weights[order] + (_MASS - 1e-12) * upto[-1])
        lasts = lasts[lasts < len(values)]
    first = np.argmin(values[lasts] - values[: len(lasts)])
    return float(values[first]), float(values[lasts[first]])


def _is_clocklike(tree: Nodes, spreads: Array, root_height: float) -> bool:
    """Whether the tips have dates, given how far each node's height ranges over the sample.

    They have if most tips keep one height. Fossils' ages may be sampled, so it is also enough that
    two tips keep theirs while their common ancestor moves. That excludes a tuft of identical
    sequences at the end of the longest branch, which is at 0 in every tree without any clock.
    """
    is_tip = tree.postfix >= 0
    fixed = is_tip & (spreads <= _SAME_DATE * root_height)
    if 2 * fixed.sum() > is_tip.sum():
        return True
    if fixed.sum() < 2:
        return False
    first, ancestor = np.flatnonzero(fixed)[[0, -1]]
    first_leaves = tree.first_leaves()
    while first_leaves[ancestor] > first:
        ancestor = tree.parents[ancestor]
    return bool(spreads[ancestor] > 10 * _SAME_DATE * root_height)


@jit
def _common_ancestors(
    own_postfix: Array,
    own_parents: Array,
    postfix: Array,
    parents: Array,
    heights: Array,
    ends: Array,
    first: int,
    weights: Array,
    tips: Array,
    ancestors: Array,
    table: Array,
    sums: Array,
) -> None:
    """Fill a column of `table` for each sampled tree of a batch, and add it to `sums`.

    A node comes before its ancestors, so two paths meet if the earlier end always takes the step.
    """
    for tree in range(len(ends) - 1):
        for node in range(ends[tree], ends[tree + 1]):
            if postfix[node] >= 0:
                tips[postfix[node]] = node
        for own in range(len(own_postfix)):
            ancestors[own] = tips[own_postfix[own]] if own_postfix[own] >= 0 else -1
        for own in range(len(own_postfix)):
            node = ancestors[own]
            table[own, first + tree] = heights[node]
            sums[own] += weights[first + tree] * heights[node]
            if own_parents[own] >= 0:
                other = ancestors[own_parents[own]]
                while other >= 0 and other != node:
                    node, other = parents[min(node, other)], max(node, other)
                ancestors[own_parents[own]] = node
