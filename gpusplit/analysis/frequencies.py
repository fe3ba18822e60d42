"""How often each split occurs, and the consensus that follows."""

from typing import NamedTuple

import numpy as np

from gpusplit import bitsets
from gpusplit.analysis.concordance import PartialSplits, every_split, shares
from gpusplit.api.split_arrays import clustering_entropy, phylogenetic_information
from gpusplit.arrays import Array
from gpusplit.errors import InputError
from gpusplit.forest import Trees, taxon_key
from gpusplit.forest.assembly import from_splits
from gpusplit.forest.builder import ROOT_LABEL
from gpusplit.forest.joining import join
from gpusplit.jit import jit
from gpusplit.splits import Splits
from gpusplit.treeset import TreeSet, splits_of

#: MrBayes leaves out splits that reach this frequency in no run.
LEAST_FREQUENCY = 0.1


class SplitFrequencies(NamedTuple):
    """Splits, and the weighted share of trees that have each: in each group, and `overall`.

    Where the trees' leaves differ, `splits` is `PartialSplits`, and a share is among the trees that
    have two taxa from each side. It is NaN for a group that has no such tree.
    """

    splits: Splits
    by_group: Array
    overall: Array

    def frequent(self) -> Array:
        """Which splits reach a frequency of 0.1 in some group."""
        return np.fmax.reduce(self.by_group) >= LEAST_FREQUENCY

    def average_deviation(self) -> float:
        """The average standard deviation of split frequencies between groups, as in MrBayes.

        It is NaN if there is only one group, or if no split reaches 0.1.
        """
        kept = self.by_group[:, self.frequent() & (np.isfinite(self.by_group).sum(axis=0) > 1)]
        return float(np.nanstd(kept, axis=0, ddof=1).mean()) if kept.size else np.nan

    def largest_difference(self) -> float:
        """The most that a split's frequency differs between two groups: PhyloBayes's maxdiff."""
        return float(self._spreads().max(initial=0))

    def most_disputed(self, count: int) -> Array:
        """The places of the splits whose frequencies differ most between groups."""
        spread = self._spreads()
        return np.argsort(-spread, kind="stable")[: min(count, np.count_nonzero(spread))]

    def _spreads(self) -> Array:
        return np.nan_to_num(np.fmax.reduce(self.by_group) - np.fmin.reduce(self.by_group))

    def of(self, splits: Splits) -> Array:
        """The places of some splits over the same taxa, with -1 for those that no tree has."""
        place = {taxon_key(label): leaf for leaf, label in enumerate(splits.taxa or ())}
        mask = splits.to_bool()[:, [place[taxon_key(label)] for label in self.splits.taxa or ()]]
        whole = np.arange(len(self.splits))
        if isinstance(self.splits, PartialSplits):
            whole = whole[bitsets.sizes(self.splits.leaves) == self.splits.n_leaves]
        known = {self.splits.bits[number].tobytes(): number for number in whole.tolist()}
        return np.array(
            [known.get(row.tobytes(), -1) for row in bitsets.pack(mask ^ mask[:, :1])], int
        )


class Consensus(NamedTuple):
    """A majority-rule tree, and the sums of its splits' entropy and phylogenetic information."""

    tree: TreeSet
    clustering_entropy: float
    phylogenetic_information: float


class Occurrences(NamedTuple):
    """Which splits each tree of a sample has, or which split its root lies on.

    Attributes
    ----------
    trees
        The trees, over the forest whose rows of bits are counted.
    lists
        int32: the number of each tree's list of rows.
    offsets, rows
        int64 and int32: list i is ``rows[offsets[i]:offsets[i + 1]]``.
    weights
        float64: each tree's weight.
    """

    trees: Trees
    lists: Array
    offsets: Array
    rows: Array
    weights: Array

    @classmethod
    def of_splits(cls, trees: TreeSet, *, rooted: bool = False) -> "Occurrences":
        """Each tree's splits, or its clades if `rooted`."""
        require_same_leaves(trees, "comparing split frequencies")
        if rooted:
            trees.require_rooted()
        own, _ = join(trees.packed, trees.packed, rooted=rooted)
        return cls(own, own.topologies, own.forest.offsets, own.forest.splits, trees.weights)

    @classmethod
    def of_roots(cls, trees: TreeSet) -> "Occurrences":
        """The split on which each tree's root lies. An unrooted tree has none."""
        require_same_leaves(trees, "comparing split frequencies")
        rooted = trees.is_rooted
        lists, offsets = np.arange(len(trees), dtype=np.int32), np.append(0, np.cumsum(rooted))
        return cls(trees.packed, lists, offsets, trees.packed.roots[rooted] >> 1, trees.weights)

    def totals(self, groups: Array, rows: Array) -> Array:
        """Groups x `rows`: the weight of the trees of each group, from 0, that have each row."""
        columns = np.full(len(self.trees.forest.bits), -1, np.int32)
        columns[rows] = np.arange(len(rows))
        totals = np.zeros((groups.max() + 1, len(rows)))
        lists = np.array(self.lists, np.int32)
        _add_up(lists, self.offsets, self.rows, self.weights, groups, columns, totals)
        return totals

    def frequencies(self, labels: Array) -> tuple[SplitFrequencies, Array]:
        """The frequencies among the trees of each label, and each split's row in the forest."""
        groups = np.unique(labels, return_inverse=True)[1]
        totals = self.totals(groups, np.arange(len(self.trees.forest.bits)))
        rows, masses = np.flatnonzero(totals.any(axis=0)), np.bincount(groups, self.weights)
        totals = totals[:, rows]
        found = SplitFrequencies(
            splits=splits_of(self.trees.forest, rows, self.trees.topologies[0]),
            by_group=totals / np.where(masses > 0, masses, 1)[:, None],
            overall=totals.sum(axis=0) / masses.sum(),
        )
        return found, rows


@jit
def _add_up(
    lists: Array,
    offsets: Array,
    rows: Array,
    weights: Array,
    groups: Array,
    columns: Array,
    totals: Array,
) -> None:
    """Add each tree's weight to its group's total of each of its rows that has a column."""
    for tree in range(len(lists)):
        group, weight = groups[tree], weights[tree]
        for place in range(offsets[lists[tree]], offsets[lists[tree] + 1]):
            column = columns[rows[place]]
            if column >= 0:
                totals[group, column] += weight


def require_same_leaves(trees: TreeSet, purpose: str) -> None:
    """Refuse, by name, the first tree that lacks a taxon of the others. `purpose` needs them."""
    if trees.same_leaves:
        return
    if not len(trees):
        raise InputError("there are no trees")
    place = int(np.argmax(trees.n_leaves < len(trees.taxa)))
    own = set(trees[place].taxa)
    missing = [label for label in trees.taxa if label not in own]
    more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
    raise InputError(
        f"{purpose} needs trees that all have the same leaves, and {trees._describe(place)} lacks "
        f"{missing[0]!r}{more}; leave out such taxa with --drop-taxa, or in Python with drop_taxa"
    )


def split_frequencies(
    trees: TreeSet, groups: Array | None = None, *, rooted: bool = False
) -> SplitFrequencies:
    """Every split's frequency in each run, or in each of `groups`, which labels the trees.

    Where trees lack taxa, each split is over its own tree's leaves, and its frequency is a gene
    concordance factor: the share among the trees that could have shown it. Every set of leaves is
    then compared with every other.

    >>> genes = TreeSet.from_newick(["((a,b),c,(d,e));", "(a,c,(b,d));", "(b,c,(d,e));"])
    >>> found = split_frequencies(genes)
    >>> dict(sorted(zip(found.splits.to_text(), found.overall.tolist())))
    {'bd|ac': 0.5, 'cde|ab': 0.5, 'de|abc': 1.0, 'de|bc': 1.0}
    """
    labels = trees.runs if groups is None else groups
    if trees.same_leaves or not len(trees):
        return Occurrences.of_splits(trees, rooted=rooted).frequencies(labels)[0]
    if rooted:
        trees.require_rooted()
    own, _ = join(trees.packed, trees.packed, rooted=rooted)
    splits, totals = every_split(own, trees.weights, np.unique(labels, return_inverse=True)[1])
    seen = totals[0].any(axis=0)
    return SplitFrequencies(splits[seen], shares(totals)[:, seen], shares(totals.sum(axis=1))[seen])


def root_frequencies(trees: TreeSet, groups: Array | None = None) -> SplitFrequencies:
    """How often the root lies on each split, by run or group. Unrooted trees count for none."""
    return Occurrences.of_roots(trees).frequencies(trees.runs if groups is None else groups)[0]


def consensus(trees: TreeSet, *, rooted: bool = False) -> Consensus:
    """The tree of the splits that more than half of the trees, by weight, have."""
    require_same_leaves(trees, "a consensus")
    found = split_frequencies(trees, np.zeros(len(trees), int), rooted=rooted)
    majority = found.splits[found.overall > 0.5 + 1e-12]
    taxa, sides = np.array(majority.taxa, object), majority.to_bool()
    if rooted:  # A clade is the side that lacks the leaf that stands for the root.
        root = taxa == ROOT_LABEL
        taxa, sides = taxa[~root], (sides ^ sides[:, root])[:, ~root]
    return Consensus(
        TreeSet.of(from_splits(tuple(taxa), bitsets.pack(sides), rooted=rooted), "consensus"),
        float(clustering_entropy(majority).sum()),
        float(phylogenetic_information(majority).sum()),
    )
