"""The quartet distance on the CPU: finds the regions in which two trees differ."""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array, aligned
from gpusplit.backends.cpu.nested_pairs import NestedPair, nest_pair, nested_pair
from gpusplit.backends.cpu.routine import CpuRoutine
from gpusplit.backends.cpu.simd import LANES
from gpusplit.backends.cpu.ties import Crossing, binary_ties, own_ties, polytomy_ties, region_under
from gpusplit.backends.nesting import ROOT, Nesting, nested, nesting_at, taxa_in
from gpusplit.jit import helper, inline, jit, pointer
from gpusplit.limits import require_memory
from gpusplit.loops import each, select, steps
from gpusplit.metrics.quartet import QuartetMetric

# The rows of `Work.lists`.
_TWINS_OF_A, _TWINS_OF_B, _TOPS, _IS_LISTED, _NODES_A, _TIPS_A, _NODES_B, _TIPS_B = range(8)
_NESTED_TAXA = 1 << 15


class Work(NamedTuple):
    """One thread's memory.

    Attributes
    ----------
    node_of_row
        int32. For each row of bits, the first tree's node with that clade. Zeros between pairs.
    lists
        int32. Rows with a place for each node. A leaf is its own twin, and none _IS_LISTED.
    vectors
        int64. Room for `binary_ties`.
    counts, branches
        uint16 and int64. Room for a `Crossing`.
    stop
        Not 0 once the job is cancelled.
    """

    node_of_row: Array
    lists: Array
    vectors: Array
    counts: Array
    branches: Array
    stop: Array


@inline
def _index_clades(tree: Nesting, n_taxa: int, work: Work, present: bool) -> None:
    """Enter a tree's nodes in `node_of_row`, or take them out again."""
    for node in steps(n_taxa, tree.rows[ROOT] + 1, 1):
        pointer(work.node_of_row)[tree.rows[node]] = node * present


@inline
def _list_tops(a: Nesting, b: Nesting, n_taxa: int, work: Work) -> int:
    """Find the twins, and list the top node in `a` of each region where the trees differ."""
    twins_of_a, twins_of_b = pointer(work.lists[_TWINS_OF_A]), pointer(work.lists[_TWINS_OF_B])
    tops, is_listed = pointer(work.lists[_TOPS]), pointer(work.lists[_IS_LISTED])
    only_a, only_b = pointer(work.lists[_NODES_A]), pointer(work.lists[_NODES_B])
    for node in range(n_taxa, a.rows[ROOT] + 1):
        twins_of_a[node] = 0
    n_only_a = n_only_b = n_tops = 0
    for node in range(n_taxa, b.rows[ROOT] + 1):
        twins_of_b[node] = twin = pointer(work.node_of_row)[b.rows[node]]
        twins_of_a[twin] = only_b[n_only_b] = node
        n_only_b += twin == 0
    for node in range(n_taxa, a.rows[ROOT] + 1):
        only_a[n_only_a] = node
        n_only_a += twins_of_a[node] == 0
    is_listed[0] = 1  # The node 0 stands for a parent that is inside a region.
    for index in each(n_only_a + n_only_b):
        if index < n_only_a:
            parent = a.parents[only_a[index]]
            top = select(twins_of_a[parent] != 0, parent, 0)
        else:
            top = twins_of_b[b.parents[only_b[index - n_only_a]]]
        tops[n_tops] = top
        n_tops += 1 - is_listed[top]
        is_listed[top] = 1
    for index in each(n_tops):
        is_listed[tops[index]] = 0
    return n_tops


@helper
def _differing_ties(a: Nesting, b: Nesting, n_taxa: int, work: Work) -> int:
    """The ties that just one of two trees has. The clades of `a` are in `node_of_row`."""
    lists, branches, stop = work.lists, work.branches, pointer(work.stop)
    twins_of_a, twins_of_b = pointer(lists[_TWINS_OF_A]), pointer(lists[_TWINS_OF_B])
    room = Crossing(
        pointer(work.counts), pointer(branches[0]), pointer(branches[1]),
        pointer(branches[2]), pointer(branches[3]), pointer(branches[4]),
    )  # fmt: skip
    n_leaves, total = a.sizes[a.rows[ROOT]] + 1, 0
    for index in each(_list_tops(a, b, n_taxa, work)):
        top = pointer(lists[_TOPS])[index]
        in_a = region_under(a, twins_of_a, top, pointer(lists[_NODES_A]), pointer(lists[_TIPS_A]))
        in_b = region_under(
            b, twins_of_b, twins_of_a[top], pointer(lists[_NODES_B]), pointer(lists[_TIPS_B])
        )
        ties_of_a, polytomies_of_a = own_ties(in_a, n_leaves, room.row_sizes)
        ties_of_b, polytomies_of_b = own_ties(in_b, n_leaves, room.row_sizes)
        shared = binary_ties(in_a, in_b, n_leaves, pointer(work.vectors))
        for turn in each(2 if polytomies_of_a + polytomies_of_b else 0):
            own, other = (in_b, in_a) if turn else (in_a, in_b)
            shared += polytomy_ties(own, other, n_leaves, turn == 0, room, stop)
        total += ties_of_a + ties_of_b - 2 * shared
    return total


@jit
def _tile_values(
    rows: Array, columns: Array, diagonal: int, divisor: float, work: Work, out: Array
) -> None:
    """The wanted pairs of some nested trees with the same leaves."""
    n_taxa = taxa_in(rows)
    for i in range(len(rows)):
        a = nesting_at(rows, i)
        _index_clades(a, n_taxa, work, True)
        for j in range(max(0, i + diagonal + 1), len(columns)):
            if not work.stop[0]:
                out[i, j] = _differing_ties(a, nesting_at(columns, j), n_taxa, work) / divisor
        _index_clades(a, n_taxa, work, False)


@jit
def _pair_values(
    first: Array, second: Array, pair: NestedPair, divisors: Array, work: Work, out: Array
) -> None:
    a, b, n_taxa = nesting_at(pair.tables, 0), nesting_at(pair.tables, 1), taxa_in(pair.tables)
    for place in range(len(out)):
        n_leaves, _ = nest_pair(pair, first[place], second[place])
        out[place] = np.nan
        if n_leaves >= 4:
            _index_clades(a, n_taxa, work, True)
            out[place] = _differing_ties(a, b, n_taxa, work) / divisors[n_leaves]
            _index_clades(a, n_taxa, work, False)
        if work.stop[0]:
            return


class QuartetRoutine(CpuRoutine[QuartetMetric]):
    """A tile nests each tree once, and indexes the clades of each row tree once."""

    def pairs(self, first: Array, second: Array) -> Array:
        job, out = self.job, np.empty(len(first))
        pair = nested_pair(job.forest, self.pruning())
        _pair_values(first, second, pair, self.metric.divisors(job), self._work(), out)
        return out

    def tile(self, rows: Array, columns: Array, diagonal: int) -> Array:
        job = self.job
        if not job.same_leaves:
            return super().tile(rows, columns, diagonal)
        block, divisor = np.zeros((len(rows), len(columns))), self.metric.divisors(job)[job.most]
        # Few enough trees are nested at a time that they stay in the cache.
        step = max(1, _NESTED_TAXA // len(job.forest.taxa))
        for top in range(0, len(rows), step):
            row_tables = nested(job.forest, rows[top : top + step])
            for left in range(max(0, top + diagonal + 1), len(columns), step):
                column_tables = nested(job.forest, columns[left : left + step])
                part = np.zeros((len(row_tables), len(column_tables)))
                _tile_values(
                    row_tables, column_tables, diagonal + top - left, divisor, self._work(), part
                )
                block[top : top + step, left : left + step] = part
        return block

    def _work(self) -> Work:
        if not hasattr(self.local, "work"):
            job, forest = self.job, self.job.forest
            n_nodes = 2 * len(forest.taxa) + 2
            lists = np.zeros((8, n_nodes), np.int32)
            lists[_TWINS_OF_A] = lists[_TWINS_OF_B] = np.arange(n_nodes)
            # A tree has a branch more at some node for each split that it lacks.
            trees = np.concatenate((job.rows, job.columns))
            n_splits = forest.offsets[trees + 1] - forest.offsets[trees]
            n_counts = n_nodes * int((forest.leaf_counts(trees) - n_splits).max())
            require_memory(2 * n_counts, "counting quartets at large polytomies")
            self.local.work = Work(
                node_of_row=np.zeros(max(len(forest.bits), len(self.pruning().pruned)), np.int32),
                lists=lists,
                vectors=aligned(LANES * (2 + n_nodes // 2)),
                counts=np.empty(n_counts, np.uint16),
                branches=np.empty((5, n_nodes), np.int64),
                stop=self.stop,
            )
        return self.local.work
