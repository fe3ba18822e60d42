"""`support`: what a sample says of each branch of a given tree."""

from typing import Any

import numpy as np

from gpusplit import bitsets
from gpusplit.analysis.concordance import Blocks, shares
from gpusplit.analysis.frequencies import require_same_leaves
from gpusplit.arrays import Array
from gpusplit.errors import InputError, notice
from gpusplit.forest import Trees, taxon_key
from gpusplit.forest.builder import ROOT_LABEL
from gpusplit.forest.joining import copied, join
from gpusplit.forest.nodes import Nodes, nodes_of
from gpusplit.summaries.annotated import AnnotatedTree
from gpusplit.summaries.annotating import has_support, one_tree, require_same_taxa
from gpusplit.summaries.clades import weighty
from gpusplit.summaries.transfer import expectations
from gpusplit.treeset import TreeSet

MEASURES = ("frequency", "transfer", "gcf")


def support(
    tree: Any,
    trees: Any,
    measure: str = "frequency",
    *,
    rooted: bool = False,
    threads: int | None = None,
) -> AnnotatedTree:
    """A given tree, with its own root and branch lengths, and a sample's support for each branch.

    Parameters
    ----------
    tree
        One tree: Newick, a `TreeSet` of one, an `AnnotatedTree`, or another library's tree.
    trees
        The sample, in which ``[&W]`` weights count.
    measure
        ``"frequency"``: the share of the trees that have the split. Where trees lack taxa it is a
        gene concordance factor: the share among those with two taxa from each side.
        ``"gcf"``: the same among the trees with a taxon from each of the four subtrees around the
        branch, as Minh and others (2020, Molecular Biology and Evolution 37:2727) define it.
        ``"transfer"``: the transfer bootstrap expectation (Lemoine and others 2018, Nature
        556:452), for which all the trees need the same leaves.
    rooted
        Count clades, and not splits. Not for ``"transfer"``.
    threads
        For ``"transfer"``. The default is every core that the process may use.

    Returns
    -------
    The tree with its `supports`, which are NaN where no tree could have had the branch.

    Examples
    --------
    >>> genes = ["((a,b),c,(d,e));", "((a,c),b,(d,e));", "(a,b,(c,d));", "(b,c,(d,e));"]
    >>> support("((a,b),c,(d,e));", genes).to_newick()
    '((a,b)0.666667,c,(d,e)1.0);'
    """
    check_measure(measure, rooted=rooted)
    given, sample = one_tree(tree), weighty(TreeSet.from_trees(trees, lengths=False))
    if rooted:
        given.require_rooted()
        sample.require_rooted()
    given = TreeSet(copied(given.packed), given.records, given.run_info)
    nodes = nodes_of(given.packed)
    if measure == "transfer":
        supports = _transfer(given, nodes, sample, threads)
    else:
        _tell_of_taxa(given, sample, rooted)
        supports = _concordance(nodes, sample, rooted, around=measure == "gcf")
    supports[~has_support(nodes, rooted=rooted)] = np.nan
    supports[-1] = 1 if rooted else np.nan
    return AnnotatedTree(given, supports, rooted, measure=measure)


def check_measure(measure: str, *, rooted: bool) -> None:
    """Refuse a measure that `support` does not have."""
    if measure not in MEASURES:
        raise InputError(f"the measure must be one of {', '.join(MEASURES)}; got {measure!r}")
    if rooted and measure == "transfer":
        raise InputError("transfer supports are those of splits, and cannot be rooted")


def _tell_of_taxa(tree: TreeSet, sample: TreeSet, rooted: bool) -> None:
    """A taxon on one side only may be misspelled, so it is named."""
    own, theirs = ({taxon_key(label): label for label in t.taxa} for t in (tree, sample))
    if len(own.keys() & theirs.keys()) < 4 - rooted:
        raise InputError(f"the tree shares fewer than {4 - rooted} taxa with the sample")
    for labels, others, where in (
        (own, theirs, "the tree that no tree of the sample has"),
        (theirs, own, "the sample that the tree lacks"),
    ):
        if only := [label for key, label in labels.items() if key not in others]:
            more = f" and {len(only) - 1:,} more" if len(only) > 1 else ""
            notice(f"the supports ignore the taxa of {where}: {only[0]!r}{more}")


def _concordance(nodes: Nodes, sample: TreeSet, rooted: bool, *, around: bool) -> Array:
    """For each node, the share of the trees that show its branch, among those that could."""
    trees, _ = join(sample.packed, sample.packed, rooted=rooted)
    clades = _over_taxa_of(trees, nodes)
    leaves = clades[-1] | bitsets.pack(np.array(trees.forest.taxa, object) == ROOT_LABEL)
    blocks = Blocks(trees, sample.weights, np.zeros(len(sample), np.int64))
    able = blocks.could_show(clades, leaves)
    if around:
        able &= _has_subtrees_around(nodes, blocks.leaves & leaves, clades, rooted)
    return shares(blocks.totals(clades, leaves, able))[0]


def _over_taxa_of(trees: Trees, nodes: Nodes) -> Array:
    """The nodes' clades, packed over the taxa of another forest."""
    numbers = {taxon_key(label): number for number, label in enumerate(nodes.trees.forest.taxa)}
    places = np.array([numbers.get(taxon_key(label), -1) for label in trees.forest.taxa])
    return bitsets.select(nodes.clades(), np.maximum(places, 0)) & bitsets.pack(places >= 0)


def _has_subtrees_around(nodes: Nodes, leaf_sets: Array, clades: Array, rooted: bool) -> Array:
    """Leaf sets x nodes: whether the set has taxa of two subtrees at each end of the branch."""
    inside, parents = bitsets.overlaps(clades, leaf_sets), nodes.parents
    below = np.zeros_like(inside)
    np.add.at(below, parents[:-1], inside[:-1] > 0)
    above = below[parents] - (inside > 0) + (inside[parents] < bitsets.sizes(leaf_sets))
    if not rooted and nodes.postfix[-1] == -2:  # The two branches at the root are one.
        children = np.flatnonzero(parents == len(parents) - 1)
        above[children] = below[children[::-1]]
    return ((below > 1) & (above > 1)).T


def _transfer(tree: TreeSet, nodes: Nodes, sample: TreeSet, threads: int | None) -> Array:
    require_same_leaves(sample, "the transfer measure")
    require_same_taxa(tree, sample)
    values = expectations(tree, sample, threads=threads)
    by_side = dict(zip(map(bytes, tree.splits().bits), values.tolist(), strict=True))
    clades = nodes.clades()
    sides = np.where(clades[:, :1] & np.uint64(1), clades ^ clades[-1], clades)
    return np.array([by_side.get(bytes(side), np.nan) for side in sides])
