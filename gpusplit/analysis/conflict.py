"""Which trees of a sample conflict most with the others, or with a reference.

A distance cannot say: it grows as much when a tree lacks a split as when it has a wrong one, so the
most distant gene trees are the least resolved. Here only the splits that a tree has count, and
only against the taxa that both trees have.
"""

from typing import NamedTuple

import numpy as np

from gpusplit import bitsets
from gpusplit.arrays import Array
from gpusplit.forest import Trees
from gpusplit.forest.joining import join
from gpusplit.forest.nodes import nodes_of
from gpusplit.treeset import TreeSet

#: Each tree gets this many more splits, of the usual conflict, since one of one proves little.
_PRIOR_SPLITS = 5
#: An outlier is this many standard deviations above the median, both of the sample and of chance.
_OUTLYING = 3
_MAD_TO_DEVIATION = 1.4826
_VALUES_AT_ONCE = 1 << 19


class Conflict(NamedTuple):
    """How much each tree conflicts with those that it was compared with.

    Attributes
    ----------
    tested, conflicting
        float64: the tree's splits that still part two taxa from two among those shared, and those
        of them that cannot be in one tree with the other's splits. Both are means over the others.
    scores
        float64, from 0 to 1: the second over the first, drawn towards the sample's usual share
        where there are few splits.
    outlying
        bool: whether the score stands out from the sample's, and by more than chance.
    compared_with
        The number of trees that served for comparison.
    """

    tested: Array
    conflicting: Array
    scores: Array
    outlying: Array
    compared_with: int

    def ranking(self) -> Array:
        """The places of the trees that have any conflict: outliers first, and then by score."""
        order = np.lexsort((-self.scores, ~self.outlying))
        return order[self.conflicting[order] > 0]


def conflict(
    trees: TreeSet,
    reference: TreeSet | None = None,
    *,
    rooted: bool = False,
    panel: int = 25,
    seed: int = 0,
) -> Conflict:
    """Score each tree by the share of its splits that other trees contradict.

    Parameters
    ----------
    trees
        The sample. Its trees may have polytomies and different taxa.
    reference
        What to compare with, such as a species tree. By default it is `panel` trees of the sample,
        drawn with `seed`. No tree is compared with itself.
    rooted
        Compare clades, not splits.

    Examples
    --------
    A wrong tree, a collapsed one and a pruned one:

    >>> species = TreeSet.from_newick("(((a,b),c),d,(e,f));")
    >>> genes = TreeSet.from_newick("(((a,e),c),d,(b,f)); (a,b,c,d,(e,f)); ((a,b),d,(e,f));")
    >>> found = conflict(genes, species)
    >>> found.conflicting.tolist(), found.tested.tolist()
    ([3.0, 0.0, 0.0], [3.0, 1.0, 2.0])
    """
    if rooted:
        trees.require_rooted()
        (reference or trees).require_rooted()
    own, others = join(trees.packed, (reference or trees).packed, rooted=rooted)
    chosen = np.random.default_rng(seed).permutation(len(others.topologies))
    chosen = chosen if reference else chosen[:panel]
    forest = own.forest
    topologies, which = np.unique(own.topologies, return_inverse=True)
    # A row of bits is one side of a split, so it takes the tree's leaves to say which split.
    lists = [forest.split_rows(topology) for topology in topologies]
    owners = np.repeat(np.arange(len(topologies)), [len(rows) for rows in lists])
    keys = (forest.leaves[topologies].astype(np.int64)[owners] << 32) + np.concatenate(lists)
    keys, split_of = np.unique(keys, return_inverse=True)

    found = _test_splits(keys >> 32, keys & 0xFFFFFFFF, others.take(chosen))
    tested, conflicting = (np.bincount(owners, n[split_of], len(topologies))[which] for n in found)
    counts = np.full(len(trees), len(chosen))
    if reference is None:
        counts[chosen] -= 1
        tested[chosen] -= np.bincount(owners, minlength=len(topologies))[which[chosen]]
    tested, conflicting = (total / np.maximum(counts, 1) for total in (tested, conflicting))

    usual = conflicting.sum() / (tested.sum() or 1)
    scores = (conflicting + _PRIOR_SPLITS * usual) / (tested + _PRIOR_SPLITS)
    middle = np.median(scores)
    spread = _MAD_TO_DEVIATION * np.median(np.abs(scores - middle))
    chance = np.sqrt(np.maximum(tested * middle * (1 - middle), 0.5))
    outlying = (scores > middle + _OUTLYING * spread) & (
        conflicting > tested * middle + _OUTLYING * chance
    )
    return Conflict(tested, conflicting, scores, outlying, len(chosen))


def _test_splits(leaves: Array, sides: Array, others: Trees) -> Array:
    """int64, 2 x splits: how many of `others` can test each split, and how many contradict it.

    `leaves` and `sides` are rows of the forest's bits. With another tree's leaves in the order of
    its drawing, each of its clades is a stretch, so running sums count a side's leaves in them all.
    """
    forest, drawings = others.forest, []
    for tree in range(len(others.topologies)):
        nodes = nodes_of(others, tree)
        is_leaf = nodes.postfix >= 0
        ends = np.cumsum(is_leaf)[~is_leaf]
        starts: Array = ends - bitsets.sizes(nodes.clades())[~is_leaf]
        drawings.append((nodes.postfix[is_leaf], starts, ends))

    found, n_taxa = np.zeros((2, len(sides)), np.int64), len(forest.taxa)
    step, counter = max(1, _VALUES_AT_ONCE // n_taxa), np.min_scalar_type(n_taxa)
    for left in range(0, len(sides), step):
        part = slice(left, left + step)
        side = forest.bits[sides[part]]
        both = np.stack((side, forest.bits[leaves[part]] & ~side))
        members = np.ascontiguousarray(bitsets.unpack(both, n_taxa).transpose(2, 0, 1))
        for order, starts, ends in drawings:
            sums = np.zeros((len(order) + 1, *members.shape[1:]), counter)
            for place, taxon in enumerate(order):  # Many times faster than a cumsum down columns.
                np.add(sums[place], members[taxon], out=sums[place + 1])
            inside = sums[ends] - sums[starts]
            found[0, part] += (sums[-1] > 1).all(axis=0)
            found[1, part] += ((inside > 0) & (inside < sums[-1])).all(axis=1).any(axis=0)
    return found
