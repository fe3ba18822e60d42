"""Transfer indices on the CPU: one pass up a tree finds those of sixteen splits at once.

Give a leaf the value -1 if it is in a split's side S, and +1 if not. The values under a clade C
then sum to |C| - 2 |C & S|, and adding |S| gives the leaves in which C and S differ. The least and
the greatest of those sums give the nearest split. No bitset of the tree is read.
"""

from typing import Any

import numpy as np

from gpusplit.arrays import Array, Pointer, aligned
from gpusplit.backends.base import Job
from gpusplit.backends.cpu.nested_pairs import NestedPair, nest_pair, nested_pair
from gpusplit.backends.cpu.pruning import IN_FIRST
from gpusplit.backends.cpu.routine import CpuRoutine
from gpusplit.backends.cpu.simd import LANES, load, maximum, minimum, splat, store
from gpusplit.backends.local import localize
from gpusplit.backends.nesting import ROOT, Nesting, nested, nesting_at, taxa_in
from gpusplit.backends.sides import sought_splits
from gpusplit.bitsets import size_of
from gpusplit.forest import Forest
from gpusplit.jit import helper, inline, jit, pointer, shift
from gpusplit.loops import each, steps
from gpusplit.metrics.transfer import TransferMetric, reciprocal, share

_BATCH = 2 * LANES
#: The trees that a batch of splits visits in turn. Their shares are then summed as vectors.
_TREES_AT_ONCE = 4 * LANES
#: The rows of `values`, each of _BATCH int32, that come before those of the nodes.
_SIZES, _INDICES, _NODES = range(3)
_LEAST_ROWS = 256
_TILE_SPLITS = 1 << 19


def _empty_values(forest: Forest) -> Array:
    return aligned(_BATCH * (_NODES + 64 * forest.bits.shape[1] + len(forest.taxa)), np.int32)


@helper
def _set_leaves(bits: Array, rows: Pointer, count: int, values: Pointer) -> None:
    """Give the leaves their values for a batch of rows. The last row fills any spare lanes."""
    width = bits.shape[1]
    halves, nodes = shift(values, _INDICES * _BATCH), shift(values, _NODES * _BATCH)
    for lane in each(_BATCH):
        split = shift(pointer(bits), rows[min(lane, count - 1)] * width)
        values[_SIZES * _BATCH + lane] = size_of(split, width)
    for half in each(2 * width):
        for lane in each(_BATCH):
            word = pointer(bits)[rows[min(lane, count - 1)] * width + (half >> 1)]
            halves[lane] = word >> np.uint64(32 * (half & 1))
        for part in range(0, _BATCH, LANES):
            members, one = load(halves, part), splat(values, 1)
            for leaf in range(32 * half, 32 * half + 32):
                store(nodes, leaf * _BATCH + part, one - ((members & 1) << 1))
                members = members >> 1


@inline
def _store_indices(values: Pointer, lane: int, least: Any, most: Any, n_leaves: int) -> None:
    sizes = load(values, _SIZES * _BATCH + lane)
    fewest = minimum(sizes + least, splat(values, n_leaves) - sizes - most)
    store(values, _INDICES * _BATCH + lane, fewest)


@helper
def _find_indices(tree: Nesting, n_taxa: int, values: Pointer) -> None:
    """Fill the _INDICES of `values` for the batch whose leaves are set."""
    nodes, root = shift(values, _NODES * _BATCH), tree.rows[ROOT]
    # A single leaf, on either side of a split, stands for the trivial splits.
    least = least_2 = splat(values, -1)
    most = most_2 = splat(values, 1)
    children, place = tree.children, 0
    for node in steps(n_taxa, root + 1, 1):
        left = shift(nodes, children[place] * _BATCH)
        right = shift(nodes, children[place + 1] * _BATCH)
        total, total_2 = load(left, 0) + load(right, 0), load(left, LANES) + load(right, LANES)
        end = tree.first_child[node + 1]
        for further in steps(place + 2, end, 1):
            child = shift(nodes, children[further] * _BATCH)
            total, total_2 = total + load(child, 0), total_2 + load(child, LANES)
        place = end
        store(nodes, node * _BATCH, total)
        store(nodes, node * _BATCH + LANES, total_2)
        least, least_2 = minimum(least, total), minimum(least_2, total_2)
        most, most_2 = maximum(most, total), maximum(most_2, total_2)
    _store_indices(values, 0, least, most, tree.sizes[root] + 1)
    _store_indices(values, LANES, least_2, most_2, tree.sizes[root] + 1)


@jit
def _index_table(bits: Array, rows: Array, tables: Array, values: Array, out: Array) -> None:
    """Write the index of each of some `rows` of `bits` in each nested tree to `out`."""
    indices = shift(pointer(values), _INDICES * _BATCH)
    for top in range(0, len(rows), _BATCH):
        count = min(_BATCH, len(rows) - top)
        _set_leaves(bits, shift(pointer(rows), top), count, pointer(values))
        for tree in range(len(tables)):
            _find_indices(nesting_at(tables, tree), taxa_in(tables), pointer(values))
            for lane in each(count):
                pointer(out)[(top + lane) * out.shape[1] + tree] = indices[lane]


def transfer_indices(forest: Forest, splits: Array, topologies: Array) -> Array:
    """The transfer index of each split in each topology, as int64, splits x topologies.

    Parameters
    ----------
    splits
        uint64. Non-trivial splits, each by either side, packed over the forest's taxa.
    topologies
        Topologies of the forest. Each must have just the leaves that the splits part.
    """
    bits, rows = np.array(splits, order="C"), np.arange(len(splits), dtype=np.int32)
    out, values = np.empty((len(rows), len(topologies)), np.int64), _empty_values(forest)
    for left in range(0, len(topologies), _TREES_AT_ONCE):
        tables = nested(forest, topologies[left : left + _TREES_AT_ONCE])
        part = np.empty((len(rows), len(tables)), np.int64)
        _index_table(bits, rows, tables, values, part)
        out[:, left : left + len(tables)] = part
    return out


@jit
def _sum_shares(
    indices: Array, reciprocals: Array, starts: Array, members: Array, totals: Array
) -> None:
    """Turn a table of indices into shares, and sum the rows of each tree's `members`."""
    shares = pointer(indices)
    for split in range(len(reciprocals)):
        for place in range(split * _TREES_AT_ONCE, (split + 1) * _TREES_AT_ONCE):
            shares[place] = share(shares[place], pointer(reciprocals)[split])
    for tree in range(len(totals)):
        first = second = third = fourth = splat(shares, 0)
        for place in steps(starts[tree], starts[tree + 1], 1):
            row = shift(shares, pointer(members)[place] * _TREES_AT_ONCE)
            first, second = first + load(row, 0), second + load(row, LANES)
            third, fourth = third + load(row, 2 * LANES), fourth + load(row, 3 * LANES)
        total = shift(pointer(totals), tree * _TREES_AT_ONCE)
        store(total, 0, first)
        store(total, LANES, second)
        store(total, 2 * LANES, third)
        store(total, 3 * LANES, fourth)


@jit
def _pair_values(
    first: Array,
    second: Array,
    pair: NestedPair,
    divisors: Array,
    values: Array,
    stop: Array,
    out: Array,
) -> None:
    pruning, unshared, batch = pair.pruning, pointer(pair.splits), pointer(values)
    for place in range(len(out)):
        n_leaves, count = nest_pair(pair, first[place], second[place])
        total = 0
        for tree in range(2):
            listed = 0
            for row in range(count):
                unshared[listed] = row
                listed += pruning.sides[row] == IN_FIRST << tree
            for top in range(0, listed, _BATCH):
                lanes = min(_BATCH, listed - top)
                _set_leaves(pruning.pruned, shift(unshared, top), lanes, batch)
                _find_indices(nesting_at(pair.tables, 1 - tree), taxa_in(pair.tables), batch)
                for lane in each(lanes):
                    size, index = batch[_SIZES * _BATCH + lane], batch[_INDICES * _BATCH + lane]
                    total += share(index, reciprocal(size, n_leaves))
                if stop[0]:
                    return
        out[place] = total / divisors[n_leaves]


class TransferRoutine(CpuRoutine[TransferMetric]):
    """In a tile, each distinct split is looked up once in each tree of the other side."""

    @classmethod
    def tile_shape(cls, job: Job, workers: int) -> tuple[int, int]:
        height, width = super().tile_shape(job, workers)
        if job.paired or not job.same_leaves:
            return height, width
        # Trees share splits along both sides, so a tile should be nearly square.
        most = max(1, _TILE_SPLITS // job.most)
        rows = min(job.shape[0], most, max(height, min(_LEAST_ROWS, int((height * width) ** 0.5))))
        return rows, min(job.shape[1], most, max(1, height * width // rows))

    def pairs(self, first: Array, second: Array) -> Array:
        job, out = self.job, np.empty(len(first))
        _pair_values(
            first, second, nested_pair(job.forest, self.pruning()), self.metric.divisors(job),
            _empty_values(job.forest), self.stop, out,
        )  # fmt: skip
        return out

    def tile(self, rows: Array, columns: Array, diagonal: int) -> Array:
        job = self.job
        if not job.same_leaves or len(rows) * len(columns) == 1:
            return super().tile(rows, columns, diagonal)
        height = len(rows)
        if np.array_equal(rows[1:], columns[: height - 1]):
            # On the diagonal of a matrix, the rows are columns too, and one pass serves both ways.
            forward = self._shares(rows, np.concatenate((rows[:1], columns)))
            beyond = self._shares(columns[height - 1 :], rows)
            totals = forward[:, 1:] + np.vstack((forward[1:, :height], beyond)).T
        else:
            totals = self._shares(rows, columns) + self._shares(columns, rows).T
        return totals / self.metric.divisors(job)[job.most]

    def _shares(self, trees: Array, others: Array) -> Array:
        """int64. The summed shares of the splits of each of some trees, in each of the others."""
        forest = self.job.forest
        sought = sought_splits(localize(self.job, trees, others), 0, len(others))
        values, n_trees = _empty_values(forest), len(trees)
        indices = aligned((len(sought.rows), _TREES_AT_ONCE), zeroed=True)
        reciprocals = reciprocal(sought.sizes, self.job.most)
        sums = np.empty((n_trees, _TREES_AT_ONCE), np.int64)
        totals = np.empty((n_trees, len(others)), np.int64)
        for left in range(0, len(others), _TREES_AT_ONCE):
            if self.stop[0]:
                break
            tables = nested(forest, others[left : left + _TREES_AT_ONCE])
            _index_table(forest.bits, sought.rows, tables, values, indices)
            _sum_shares(indices, reciprocals, sought.starts, sought.members, sums)
            totals[:, left : left + len(tables)] = sums[:, : len(tables)]
        return totals
