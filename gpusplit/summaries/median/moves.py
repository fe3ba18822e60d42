"""The moves that the search may make from a tree."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpusplit import bitsets
from gpusplit.arrays import Array
from gpusplit.summaries.distinct import Sample, in_order, keys_of

#: How many of the sample's most frequent splits may be added, for each leaf.
_FREQUENT_PER_LEAF = 6
#: A split that is more frequent than this is never removed to make room for another.
_SETTLED = 0.9
#: The subtrees around a node are regrouped only if there are at most this many.
_MOST_SUBTREES = 12


class Moves(NamedTuple):
    """Changes to a tree. Each removes some of its splits, and adds one or none.

    Attributes
    ----------
    tree, candidates
        uint64. The tree's splits, and those that may be added.
    added
        int64. The candidate that each move adds, or -1.
    removed
        bool, moves x the tree's splits.
    """

    tree: Array
    candidates: Array
    added: Array
    removed: Array

    def apply(self, chosen: list[int]) -> Array:
        """The tree after some moves that are `independent`."""
        kept, added = ~self.removed[chosen].any(axis=0), self.added[chosen]
        return in_order(np.vstack((self.tree[kept], self.candidates[added[added >= 0]])))

    def independent(self, order: Iterable[int]) -> list[int]:
        """Each of these moves that can be made together with those taken before it."""
        chosen, gone, new = [], np.zeros(len(self.tree), bool), self.candidates[:0]
        for move in order:
            split = self.candidates[max(0, self.added[move]) : self.added[move] + 1]
            repeated = (split[:, None] == new).all(axis=2).any()
            if not (repeated or (gone & self.removed[move]).any() or conflicts(split, new).any()):
                chosen.append(move)
                gone, new = gone | self.removed[move], np.vstack((new, split))
        return chosen


def conflicts(a: Array, b: Array) -> Array:
    """Whether each split of `a` conflicts with each of `b`. All are sides without taxon 0."""
    shared = bitsets.overlaps(a, b)
    return (shared > 0) & (shared < bitsets.sizes(a)[:, None]) & (shared < bitsets.sizes(b))


def grafts(tree: Array, other: Array) -> Iterator[Array]:
    """For each region in which two trees differ, the first with the second's splits there.

    A region is a set of splits that are linked by conflicts, so the rest of the tree fits either.
    """
    from scipy.sparse.csgraph import connected_components  # It is slow to import.

    own, theirs = keys_of(tree), keys_of(other)
    differing = np.vstack((tree[~np.isin(own, theirs)], other[~np.isin(theirs, own)]))
    count, regions = connected_components(conflicts(differing, differing), directed=False)
    for region in range(count):
        either = np.vstack((tree, differing[regions == region]))
        _, first, copies = np.unique(keys_of(either), return_index=True, return_counts=True)
        yield either[first[copies == 1]]


def moves_from(tree: Array, sample: Sample, frequencies: Array) -> Moves:
    """The moves from a tree, given the frequency of each of the sample's splits.

    A move removes a split; or adds a frequent split, or one that joins two neighbouring subtrees,
    and removes those that conflict with it; or takes one subtree across one branch.
    """
    n, rows = len(sample.taxa), sample.rows_of(tree)
    unsettled = np.append(frequencies, 0)[rows] <= _SETTLED
    frequent = sample.bits[np.argsort(-frequencies, kind="stable")[: _FREQUENT_PER_LEAF * n]]
    regrouped, replaced = _regroupings(tree, n, unsettled)
    regrouped = np.where(regrouped[:, :1] & np.uint64(1), regrouped ^ sample.everyone, regrouped)

    splits = np.vstack((frequent, regrouped))
    replaced, sizes = np.append(np.full(len(frequent), -1), replaced), bitsets.sizes(splits)
    is_new = (sizes >= 2) & (sizes <= n - 2) & ~np.isin(keys_of(splits), keys_of(tree))
    splits, replaced = splits[is_new], replaced[is_new]
    candidates = in_order(splits)
    added = keys_of(candidates).searchsorted(keys_of(splits))
    added, replaced = np.unique(np.stack((added, replaced)), axis=1)
    removed = conflicts(candidates, tree)[added]
    removed[replaced >= 0, replaced[replaced >= 0]] = True

    allowed = ~(removed & ~unsettled).any(axis=1)
    used, added = np.unique(added[allowed], return_inverse=True)
    return Moves(
        tree=tree,
        candidates=candidates[used],
        added=np.append(added, np.full(len(tree), -1)),
        removed=np.vstack((removed[allowed], np.eye(len(tree), dtype=bool))),
    )


def _regroupings(tree: Array, n_leaves: int, unsettled: Array) -> tuple[Array, Array]:
    """Splits, by either side, near a tree's own; and the one that each replaces, or -1."""
    nodes = list(_nodes(tree, n_leaves))
    splits, replaced = [tree[:0]], [np.empty(0, np.int64)]

    def join(a: Array, b: Array, replacing: int) -> None:
        if max(len(a), len(b)) <= _MOST_SUBTREES:
            splits.append((a[:, None] | b).reshape(-1, tree.shape[1]))
            replaced.append(np.full(len(a) * len(b), replacing))

    for branches, sides in nodes:
        if len(sides) > 3:
            join(sides, sides, -1)
        for place in np.flatnonzero((branches >= 0) & np.append(unsettled, False)[branches]):
            branch, others = branches[place], np.delete(sides, place, axis=0)
            if len(sides) > 3:  # One subtree crosses the branch.
                join(sides[place : place + 1], others, branch)
            if place:  # An interchange: a subtree from each end of the branch.
                join(nodes[branch][1][1:], others, -1)
    return np.vstack(splits), np.concatenate(replaced)


def _nodes(tree: Array, n_leaves: int) -> Iterator[tuple[Array, Array]]:
    """The node at the lower end of each split, and then the node next to taxon 0.

    For each: its branches, as places in `tree` or -1 if pendant, and the taxa beyond each of them.
    The branch towards taxon 0 comes first.
    """
    leaves = bitsets.pack(np.eye(n_leaves, dtype=bool))
    everyone, top = np.bitwise_or.reduce(leaves), len(tree)
    clades = np.vstack((tree, everyone ^ leaves[0], leaves[1:]))
    branches = np.append(np.arange(top), np.full(n_leaves, -1))
    # Taken from the largest down, a clade's parent is the last one that had its first taxon.
    parents, innermost = np.full(len(clades), -1), np.full(n_leaves, top)
    for clade in np.argsort(-bitsets.sizes(tree), kind="stable"):
        inside = bitsets.unpack(tree[clade], n_leaves)
        parents[clade] = innermost[inside.argmax()]
        innermost[inside] = clade
    parents[top + 1 :] = innermost[1:]
    for node in range(top + 1):
        children = np.flatnonzero(parents == node)
        sides = np.vstack((everyone ^ clades[node], clades[children]))
        yield np.append(branches[node], branches[children]), sides
