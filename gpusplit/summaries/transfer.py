"""The transfer bootstrap expectation: how nearly the trees of a sample have each split."""

import itertools

import numpy as np

from gpusplit import bitsets
from gpusplit.analysis.frequencies import require_same_leaves
from gpusplit.arrays import Array
from gpusplit.backends.cpu.transfer import transfer_indices
from gpusplit.engine.threads import on_threads
from gpusplit.errors import InputError
from gpusplit.forest import taxon_key
from gpusplit.limits import thread_count
from gpusplit.metrics.transfer import depth
from gpusplit.treeset import TreeSet

_TREES_IN_TASK = 128


def expectations(tree: TreeSet, trees: TreeSet, *, threads: int | None = None) -> Array:
    """The transfer bootstrap expectation of each split of a tree.

    A split's transfer index in another tree is the fewest leaves that must change sides to make it
    a split of that tree. With p leaves on its smaller side, that is at most p - 1. The expectation
    is 1 less the weighted mean index over p - 1.

    Parameters
    ----------
    tree
        One tree.
    trees
        The sample. Every tree has the same leaves as `tree`.
    threads
        The default is every core that the process may use.

    Returns
    -------
    float64, from 0 to 1, for each of ``tree.splits()``.

    References
    ----------
    Lemoine and others (2018), Nature 556:452.

    Examples
    --------
    >>> tree = TreeSet.from_newick("((a,b,c),d,e,f);")
    >>> expectations(tree, TreeSet.from_newick("((a,b,c),d,e,f); ((a,b),c,d,e,f);"))
    array([0.75])
    """
    require_same_leaves(trees, "transfer support")
    splits, total = tree.splits(), trees.weights.sum()
    leaves = _numbers_in(trees, splits.taxa or ())
    if not total > 0:
        raise InputError("the trees' weights are all 0")
    forest = trees.packed.forest
    sides = np.zeros((len(splits), len(forest.taxa)), bool)
    sides[:, leaves] = splits.to_bool()
    topologies, which = np.unique(trees.packed.topologies, return_inverse=True)
    bits, weights = bitsets.pack(sides), np.bincount(which, trees.weights)

    def weighted_indices(left: int) -> Array:
        part = slice(left, left + _TREES_IN_TASK)
        return (transfer_indices(forest, bits, topologies[part]) * weights[part]).sum(axis=1)

    lefts = range(0, len(topologies), _TREES_IN_TASK)
    terms = (term for _, term in on_threads(weighted_indices, lefts, thread_count(threads)))
    means = sum(terms, np.zeros(len(splits))) / total
    return np.maximum(0, 1 - means / depth(splits.sizes, splits.n_leaves))


def _numbers_in(trees: TreeSet, taxa: tuple[str, ...]) -> Array:
    """The number, in the sample's forest, of each of a tree's taxa."""
    keys = {taxon_key(label) for label in trees.taxa} ^ set(map(taxon_key, taxa))
    for label in itertools.chain(taxa, trees.taxa):
        if taxon_key(label) in keys:
            raise InputError(
                "transfer support needs the same leaves in the tree and the sample, and only the "
                f"{'tree' if label in taxa else 'sample'} has {label!r}"
            )
    numbers = {taxon_key(label): number for number, label in enumerate(trees.packed.forest.taxa)}
    return np.array([numbers[taxon_key(label)] for label in taxa])
