"""Gives a tree the supports, and the branch lengths or ages, that a sample has for it."""

from collections.abc import Iterable

import numpy as np

from gpusplit import bitsets
from gpusplit.arrays import Array
from gpusplit.errors import InputError, notice
from gpusplit.forest import Trees, taxon_key
from gpusplit.forest.builder import Builder
from gpusplit.forest.model import EXTRA_SLOTS, FAR, HEIGHT, NEAR, Lengths
from gpusplit.forest.nodes import Nodes, nodes_of
from gpusplit.summaries.ages import ages
from gpusplit.summaries.annotated import AnnotatedTree
from gpusplit.summaries.clades import Clades
from gpusplit.treeset import TreeSet


def annotated(
    tree: TreeSet,
    clades: Clades,
    method: str,
    *,
    dated: bool | None = None,
    outgroup: str | Iterable[str] | None = None,
) -> AnnotatedTree:
    """A tree of the sample's taxa, with all that the sample says of it. See `summarize`."""
    tree = _over_taxa(tree, clades, method)
    if outgroup is not None:
        tree = _rooted_on(tree, outgroup)
    nodes = nodes_of(tree.packed)
    numbers = clades.find(nodes.clades())
    supports = np.where(numbers < 0, 0, clades.frequencies[numbers])
    supports[~has_support(nodes, rooted=clades.rooted)] = np.nan

    if not _has_lengths(clades.sample, dated):
        return AnnotatedTree(tree, supports, clades.rooted, method)
    if clades.rooted and dated is not False:
        heights, intervals, clocklike = ages(nodes, clades.sample)
        if dated or clocklike:
            tree = _with_lengths(tree, nodes, heights[nodes.parents] - heights, heights[-1])
            return AnnotatedTree(tree, supports, True, method, heights=heights, intervals=intervals)
    lengths = np.where(numbers < 0, 0, clades.mean_lengths()[numbers])
    if not clades.rooted and nodes.postfix[-1] == -2:  # The root halves one branch of the sample.
        lengths[nodes.parents == len(lengths) - 1] /= 2
    return AnnotatedTree(_with_lengths(tree, nodes, lengths), supports, clades.rooted, method)


def has_support(nodes: Nodes, *, rooted: bool) -> Array:
    """Which nodes of one tree are a clade of several taxa, or lie below a non-trivial split."""
    sizes = bitsets.sizes(nodes.clades())
    return (sizes > 1) & (rooted | (sizes < sizes[-1] - 1))


def one_tree(tree: object) -> TreeSet:
    """An `AnnotatedTree`'s tree, or whatever `TreeSet.from_trees` takes, if that is one tree."""
    found = tree.tree if isinstance(tree, AnnotatedTree) else TreeSet.from_trees(tree)
    if len(found) != 1:
        raise InputError(f"expected one tree to annotate, not {len(found):,}")
    return found


def require_same_taxa(tree: TreeSet, sample: TreeSet) -> None:
    """Refuse, by name, a taxon that only the tree has, or only the sample."""
    own, wanted = ({taxon_key(t): t for t in taxa} for taxa in (tree.taxa, sample.taxa))
    for key in sorted(own.keys() ^ wanted.keys()):
        where = "the tree but not the sample" if key in own else "the sample but not the tree"
        raise InputError(f"the taxon {(own | wanted)[key]!r} is in {where}")


def _over_taxa(tree: TreeSet, clades: Clades, name: str) -> TreeSet:
    """The tree without lengths, and with the sample's numbers for its taxa."""
    require_same_taxa(tree, clades.sample)
    if clades.rooted:
        tree.require_rooted()
    builder = Builder()
    builder.number(clades.taxa)
    added = builder.copy(tree.packed.without_lengths())
    unrooted = not (clades.rooted or tree.is_rooted[0])
    return TreeSet.of(Trees(builder.forest(), *added), name, unrooted=unrooted)


def _rooted_on(tree: TreeSet, outgroup: str | Iterable[str]) -> TreeSet:
    try:
        return tree.rooted_on(outgroup)
    except InputError as error:
        raise InputError(str(error).replace(tree._describe(0), "the summary tree")) from None


def _has_lengths(sample: TreeSet, dated: bool | None) -> bool:
    if dated:
        sample.require_lengths("a dated summary")
    known = sample.has_lengths
    if known.any() and not known.all():
        notice(f"the summary has no branch lengths: {sample._describe(known.argmin())} lacks them")
    return bool(known.all())


def _with_lengths(
    tree: TreeSet, nodes: Nodes, lengths: Array, height: float | None = None
) -> TreeSet:
    """The tree with a length above each node. By default, its furthest tip is at height 0."""
    n_edges = int(tree.packed.edge_counts()[0])
    values = np.zeros(n_edges + EXTRA_SLOTS)
    values[nodes.slots[:-1]] = lengths[:-1]
    root_edge = np.setdiff1d(np.arange(n_edges), nodes.slots)  # There is one, or none.
    values[root_edge] = values[n_edges + NEAR] + values[n_edges + FAR]
    trees = tree.packed._replace(lengths=Lengths(values, np.zeros(1, np.int64)))
    values[n_edges + HEIGHT] = -nodes_of(trees).heights.min() if height is None else height
    return TreeSet(trees, tree.records, tree.run_info)
