"""Numbers and counts the clades of a sample, and the pairs of children that they split into.

An unrooted sample is read as if it hung from its first taxon. Its splits are then clades, and all
that is built from them is the same whichever taxon that is.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpusplit import bitsets
from gpusplit.analysis.frequencies import require_same_leaves
from gpusplit.arrays import Array
from gpusplit.errors import InputError
from gpusplit.forest.assembly import from_splits
from gpusplit.forest.joining import copied
from gpusplit.forest.model import FAR, HEIGHT
from gpusplit.forest.nodes import Nodes, unfold
from gpusplit.jit import jit
from gpusplit.treeset import TreeSet


class ChildPairs(NamedTuple):
    """Ways in which clades split in two, as three int64 columns of clade numbers."""

    parents: Array
    lefts: Array
    rights: Array


class Clades:
    """The clades of a sample of trees that all have the same leaves.

    With n taxa, a tip's number is its taxon's. Row r of the forest's bits is the clade n + 2r, and
    the rest of the taxa are the clade n + 2r + 1. Many numbers belong to no tree.

    Attributes
    ----------
    sample
        The trees that have any weight, over a forest of just their taxa.
    weights
        float64. Theirs.
    top
        The number of the clade that holds all others.
    """

    def __init__(self, sample: TreeSet, *, rooted: bool, purpose: str) -> None:
        sample = weighty(sample)
        require_same_leaves(sample, purpose)
        if rooted:
            sample.require_rooted()
        if len(sample.taxa) < 4 - rooted:
            raise InputError(f"{purpose} needs trees of at least {4 - rooted} leaves")
        if len(sample.taxa) < len(sample.packed.forest.taxa):
            sample = TreeSet(copied(sample.packed), sample.records, sample.run_info)
        self.sample, self.rooted, self.weights = sample, rooted, sample.weights
        self.forest, self.taxa = sample.packed.forest, sample.taxa
        self._all_row = int(self.forest.leaves[sample.packed.topologies[0]])
        self.top = len(self.taxa) + 2 * self._all_row
        self.count = len(self.taxa) + 2 * len(self.forest.bits)

    def batches(self) -> Iterator[tuple[Nodes, Array, slice]]:
        """Yield some trees' nodes, the int64 number of each node's clade, and the trees' places."""
        trees, forest = self.sample.packed, self.forest
        if not self.rooted:  # With every leaf on its far side, the root is next to the first taxon.
            trees = trees._replace(roots=np.full_like(trees.roots, 2 * self._all_row))
        for nodes in unfold(trees):
            numbers = np.empty(len(nodes.postfix), np.int64)
            topologies = nodes.trees.topologies
            _number(
                nodes.postfix, nodes.slots, nodes.ends, nodes.first_leaves(),
                forest.splits, forest.offsets[topologies], forest.offsets[topologies + 1],
                nodes.trees.roots >> 1, len(self.taxa), self.top, numbers,
            )  # fmt: skip
            yield nodes, numbers, slice(nodes.first, nodes.first + len(topologies))

    @functools.cached_property
    def frequencies(self) -> Array:
        """float64. For each number, the share of the sample's weight that has that clade."""
        totals = np.zeros(self.count)
        for nodes, numbers, places in self.batches():
            np.add.at(totals, numbers, np.repeat(self.weights[places], np.diff(nodes.ends)))
        return totals / totals[self.top]

    def mean_lengths(self) -> Array:
        """float64. The mean length of the branch above each clade where it occurs, or else 0."""
        totals = np.zeros(self.count)
        for nodes, numbers, places in self.batches():
            weights = np.repeat(self.weights[places], np.diff(nodes.ends))
            np.add.at(totals, numbers, weights * nodes.lengths)
        return totals / np.where(self.frequencies > 0, self.frequencies * self.weights.sum(), 1)

    def inner(self) -> Array:
        """The numbers of the clades that occur, but for the tips and the top."""
        seen = np.flatnonzero(self.frequencies)
        return seen[(seen >= len(self.taxa)) & (seen != self.top)]

    def child_pairs(self) -> ChildPairs:
        """The distinct pairs of children of the sample's nodes that have just two."""
        found = []
        for nodes, numbers, _ in self.batches():
            is_pair = nodes.postfix == -2
            if not self.rooted:  # The root's first child is the first taxon, which is above it.
                roots = nodes.ends[1:] - 1
                is_pair[roots] = nodes.postfix[roots] == -3
            parents = np.flatnonzero(is_pair)
            lefts = nodes.first_leaves()[parents - 1] - 1
            found.append(_distinct_pairs(numbers[np.stack((parents, lefts, parents - 1))]))
        return ChildPairs(*_distinct_pairs(np.concatenate(found, axis=1)))

    def bits(self, numbers: Array) -> Array:
        """uint64. The taxa of some clades, packed."""
        everyone, is_tip = self.forest.bits[self._all_row], numbers < len(self.taxa)
        codes = np.where(is_tip, 0, numbers - len(self.taxa))
        bits = self.forest.bits[codes >> 1]
        bits[codes & 1 == 1] ^= everyone
        tips = numbers[is_tip]
        bits[is_tip] = 0
        bits[is_tip, tips >> 6] = np.uint64(1) << (tips & 63).astype(np.uint64)
        if not self.rooted:
            bits[numbers == self.top, 0] ^= np.uint64(1)
        return bits

    def find(self, bits: Array) -> Array:
        """The numbers of some clades, or of splits by either side; -1 for those of no tree."""
        everyone = self.forest.bits[self._all_row]
        if not self.rooted:
            bits = np.where(bits[:, :1] & np.uint64(1), bits ^ everyone, bits)
        seen = np.flatnonzero(self.frequencies)
        known = self.bits(seen)
        likely = np.isin(digests(known), digests(bits))
        numbers = {row.tobytes(): n for row, n in zip(known[likely], seen[likely], strict=True)}
        found = np.array([numbers.get(row.tobytes(), -1) for row in bits], np.int64)
        if not self.rooted:  # All the other taxa are the far side of the first one's own branch.
            found[bitsets.sizes(bits) == len(self.taxa) - 1] = 0
        return found

    def tree_of(self, numbers: Array, name: str) -> TreeSet:
        """The tree, without lengths, of some compatible `inner` clades."""
        tree = from_splits(self.taxa, self.bits(numbers), rooted=self.rooted)
        return TreeSet.of(tree, name, unrooted=not self.rooted)


def weighty(sample: TreeSet) -> TreeSet:
    """The trees whose weight is above 0, of which there must be some."""
    if not len(sample):
        raise InputError("there are no trees to summarize")
    if not sample.weights.sum() > 0:
        raise InputError("the trees' weights are all 0")
    return sample if sample.weights.all() else sample[sample.weights > 0]


def digests(bits: Array) -> Array:
    """uint64. A hash of each row, such that those of disjoint sets add up to their union's."""
    factors = np.random.default_rng(0).integers(0, 1 << 64, bits.shape[1], np.uint64)
    return bits @ (factors | np.uint64(1))


def _distinct_pairs(columns: Array) -> Array:
    """Of the three rows of `ChildPairs`. The two children decide the parent."""
    return columns[:, np.unique(columns[1] << 32 | columns[2], return_index=True)[1]]


@jit
def _number(
    postfix: Array,
    slots: Array,
    ends: Array,
    first_leaves: Array,
    splits: Array,
    first_splits: Array,
    last_splits: Array,
    root_rows: Array,
    n_taxa: int,
    top: int,
    numbers: Array,
) -> None:
    """A node's slot says which split is above it, and no row of bits has the first taxon."""
    for tree in range(len(root_rows)):
        n_splits = last_splits[tree] - first_splits[tree]
        for node in range(ends[tree], ends[tree + 1]):
            extra = slots[node] - n_splits - n_taxa
            if postfix[node] >= 0:
                numbers[node] = postfix[node]
            elif extra == HEIGHT:
                numbers[node] = top
            elif extra >= 0:
                numbers[node] = n_taxa + 2 * root_rows[tree] + (extra != FAR)
            else:
                row = splits[first_splits[tree] + slots[node]]
                numbers[node] = n_taxa + 2 * row + (postfix[first_leaves[node]] == 0)
