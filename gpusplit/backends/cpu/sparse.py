"""The sparse-vector metrics on the CPU. `gpusplit.metrics.sparse` says how the sums are made."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from gpusplit.arrays import Array, Pointer, aligned
from gpusplit.backends.base import Backend
from gpusplit.backends.cpu.pruning import GONE, PENDANT, Pruning, prune
from gpusplit.backends.cpu.routine import CpuRoutine
from gpusplit.backends.cpu.simd import LANES, load, splat, store
from gpusplit.backends.local import LocalSplits, localize
from gpusplit.jit import bit, helper, inline, jit, lowest_bit, pointer, shift
from gpusplit.metrics.base import FEWEST_LEAVES
from gpusplit.metrics.sparse import (
    SparseMetric,
    exponent_above,
    finish,
    is_precise,
    joining_unit,
    lengths_of,
    unit_for,
)

#: Stands in a tile for a pair whose sum must be made again. No result is negative.
_IMPRECISE = -1.0
#: Beside an edge that is 2 to this power times as long, all of a tree's edges are 0 units.
_MOST_SHIFT = 55
#: With fewer rows or columns, laying out a tile costs more than it saves.
_FEWEST_IN_TILE = 3


class Edges(NamedTuple):
    """A job's `Lengths`, and what to make of them. `root` is the taxon at the root, or -1."""

    values: Array
    starts: Array
    power: int
    normalize: bool
    root: int


class PairWork(NamedTuple):
    """One thread's memory for a pair. Its edges are its pruned splits, and then its leaves.

    Attributes
    ----------
    lengths
        float64, 2 x edges: the length in each tree.
    targets
        int32: the edge that each of one tree's branches becomes, or `GONE`.
    edge_of
        int32: the pendant edge of each shared taxon.
    counts, sums
        int64: for each edge, the number of branches that it joins, and their length in units.
    """

    lengths: Array
    targets: Array
    edge_of: Array
    counts: Array
    sums: Array


class TileWork(NamedTuple):
    """Memory for a tile. Its trees are numbered rows first.

    Attributes
    ----------
    table
        float64 zeros, with a column for each row of a batch: the length of each pendant edge, and
        then of each local split.
    exponents
        int64: for each tree, an e such that its differences from a shorter tree are below 2^e.
    totals
        int64, trees x shifts x 2, at first -1: a tree's inner and pendant terms against no edge,
        in the unit of a tree whose exponent is greater by each shift.
    lanes
        int64: room for two vectors.
    """

    table: Array
    exponents: Array
    totals: Array
    lanes: Array


class SparseRoutine(CpuRoutine[SparseMetric]):
    """With the same leaves, a column is compared with a batch of rows at once."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        job, lengths = self.job, lengths_of(self.job)
        self._edges = Edges(
            lengths.values, lengths.starts, self.metric.power, job.normalize, job.root
        )

    def pairs(self, first: Array, second: Array) -> Array:
        room, values = 3 * self.job.most, np.empty(len(first))
        work = PairWork(
            lengths=np.empty((2, room)),
            targets=np.empty(room, np.int32),
            edge_of=np.empty(len(self.job.forest.taxa), np.int32),
            counts=np.empty(room, np.int64),
            sums=np.empty(room, np.int64),
        )
        _compare_pairs(self._edges, first, second, self.pruning(), work, values)
        return values

    def tile(self, rows: Array, columns: Array, diagonal: int) -> Array:
        job = self.job
        if not job.same_leaves or min(len(rows), len(columns)) < _FEWEST_IN_TILE:
            return super().tile(rows, columns, diagonal)
        local, trees = localize(job, rows, columns), np.concatenate((rows, columns))
        work = TileWork(
            table=aligned((job.most + len(local.rows), LANES), np.float64, zeroed=True),
            exponents=np.empty(len(trees), np.int64),
            totals=np.full((len(trees), _MOST_SHIFT + 1, 2), -1),
            lanes=np.zeros(2 * LANES, np.int64),
        )
        block = np.zeros((len(rows), len(columns)))
        edges = self._edges._replace(starts=self._edges.starts[trees])
        if _compare_tile(edges, job.most, local, diagonal, work, block):
            i, j = np.nonzero(block == _IMPRECISE)
            block[i, j] = self.pairs(rows[i], columns[j])
        return block


@inline
def _bits(number: float) -> Any:
    return np.float64(number).view(np.int64)


@inline
def _longest(lengths: Pointer, count: int) -> float:
    """The greatest magnitude. Compared by their bits, the loop becomes vectors."""
    most = 0
    for edge in range(count):
        most = max(most, _bits(abs(lengths[edge])))
    return np.int64(most).view(np.float64)


@inline
def _anchor(unit: float) -> float:
    """The float whose last place is one unit. Adding a term to it rounds as `in_units` does."""
    return unit * 2.0**52


@helper
def _total(differences: Pointer, count: int, power: int, unit: float) -> int:
    """The sum of `in_units`, without a conversion to integers, which AVX2 lacks."""
    anchor, total = _anchor(unit), 0
    for edge in range(count):
        term = differences[edge] * differences[edge] if power == 2 else abs(differences[edge])
        total += _bits(term + anchor)
    return total - count * _bits(anchor)


@jit
def _compare_pairs(
    edges: Edges, first: Array, second: Array, pruning: Pruning, work: PairWork, out: Array
) -> None:
    a, b, power = pointer(work.lengths[0]), pointer(work.lengths[1]), edges.power
    for pair in range(len(first)):
        one, other = first[pair] + 0, second[pair] + 0  # Adding 0 widens them to int64.
        n, n_splits = prune(pruning, one, other, True)
        if n < FEWEST_LEAVES:
            out[pair] = np.nan
            continue
        pruned = pruning.leaves[one] != pruning.leaves[other]
        count, places = n_splits + n, pointer(pruning.places)
        for side in range(2):
            tree, lengths = (other, b) if side else (one, a)
            own = shift(pointer(edges.values), edges.starts[tree])
            n_inner = pruning.offsets[tree + 1] - pruning.offsets[tree]
            if pruned:
                n_branches = _aim(pruning, tree, places, n_splits, edges.root, work)
                _join(own, n_branches, count, work, lengths)
            else:
                for edge in range(n_splits):
                    lengths[edge] = 0
                for branch in range(n_inner):
                    lengths[places[branch]] = own[branch]
                for leaf in range(n):
                    lengths[n_splits + leaf] = own[n_inner + leaf]
            places = shift(places, n_inner)

        unit = unit_for(exponent_above(max(_longest(a, count), _longest(b, count))) + 1, power, n)
        both = _total(a, count, 1, unit) + _total(b, count, 1, unit) if edges.normalize else 0
        both_lengths = both * unit
        for edge in range(count):
            a[edge] -= b[edge]
        total = _total(a, count, power, unit)
        if not is_precise(total, power, n):
            unit = unit_for(exponent_above(_longest(a, count)), power, n)
            total = _total(a, count, power, unit)
        out[pair] = finish(total * unit, both_lengths, power, edges.normalize)


@helper
def _aim(
    pruning: Pruning, tree: int, places: Pointer, n_splits: int, root: int, work: PairWork
) -> int:
    """Fill `work.targets` for a tree of a pruned pair, and return its number of branches."""
    n_inner = pruning.offsets[tree + 1] - pruning.offsets[tree]
    leaves, shared = pruning.bits[pruning.leaves[tree]], pruning.pruned[-1]
    branch, edge = n_inner, n_splits
    for word in range(len(leaves)):
        left = leaves[word]
        while left:
            taxon = 64 * word + lowest_bit(left)
            left ^= bit(taxon)
            is_shared = shared[word] & bit(taxon) != 0
            target = edge if is_shared and taxon != root else GONE
            work.targets[branch] = work.edge_of[taxon] = target
            branch, edge = branch + 1, edge + is_shared
    for inner in range(n_inner):
        place = places[inner]
        work.targets[inner] = work.edge_of[PENDANT - place] if place <= PENDANT else place
    return branch


@helper
def _join(branches: Pointer, n_branches: int, n_edges: int, work: PairWork, out: Pointer) -> None:
    """The length of each edge, as the sum of the branches that `work.targets` gives it."""
    targets, counts, sums = pointer(work.targets), pointer(work.counts), pointer(work.sums)
    for edge in range(n_edges):
        out[edge], counts[edge], sums[edge] = 0, 0, 0
    for branch in range(n_branches):
        edge = targets[branch]
        if edge != GONE:
            counts[edge] += 1
            if abs(branches[branch]) > abs(out[edge]):
                out[edge] = branches[branch]
    for branch in range(n_branches):
        edge = targets[branch]
        if edge != GONE and counts[edge] > 1:
            unit = joining_unit(abs(out[edge]), counts[edge])
            sums[edge] += np.int64(np.rint(branches[branch] / unit))
    for edge in range(n_edges):
        if counts[edge] > 1:
            out[edge] = sums[edge] * joining_unit(abs(out[edge]), counts[edge])


@intrinsic
def _anchored(typing: Any, lengths: Any, other: Any, anchors: Any, squared: Any) -> Any:
    """The bits of each term plus its anchor, for a vector of `lengths` less one `other` length."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, integers = ir.VectorType(ir.DoubleType(), LANES), args[2].type
        one = builder.insert_element(ir.Constant(floats, None), args[1], ir.IntType(32)(0))
        others = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))
        vector = builder.load(builder.bitcast(args[0], floats.as_pointer()), align=8)
        difference = builder.fsub(vector, others)
        unsigned = builder.and_(builder.bitcast(difference, integers), integers(2**63 - 1))
        square, magnitude = builder.fmul(difference, difference), builder.bitcast(unsigned, floats)
        term = builder.select(args[3], square, magnitude)
        return builder.bitcast(builder.fadd(term, builder.bitcast(args[2], floats)), integers)

    return anchors(lengths, types.float64, anchors, types.boolean), emit


@inline
def _column_sums(
    table: Pointer,
    splits: Pointer,
    n_splits: int,
    n: int,
    lengths: Pointer,
    lanes: Pointer,
    squared: bool,
) -> None:
    """From the anchors in `lanes`, put after them one column's sum with each row of a batch.

    The rows' own inner totals are still to be added. So where the column has a split, the term
    that a row has there by itself is taken away, which is exact in whole units.
    """
    anchors, sums = load(lanes, 0), splat(lanes, 0)
    for leaf in range(n):
        own = shift(table, leaf * LANES)
        sums = sums + (_anchored(own, lengths[n_splits + leaf], anchors, squared))
    for place in range(n_splits):
        own = shift(table, (n + splits[place]) * LANES)
        alone = _anchored(own, 0.0, anchors, squared)
        sums = sums + (_anchored(own, lengths[place], anchors, squared) - alone)
    store(lanes, LANES, sums)


@inline
def _own_totals(
    edges: Edges, n: int, local: LocalSplits, work: TileWork, tree: int, exponent: int
) -> Pointer:
    """A tree's entry of `work.totals` for a pair's exponent, which is filled on first use."""
    place = tree * (_MOST_SHIFT + 1) + min(exponent - pointer(work.exponents)[tree], _MOST_SHIFT)
    totals = shift(pointer(work.totals), 2 * place)
    if totals[0] < 0:
        own = shift(pointer(edges.values), edges.starts[tree])
        n_splits = local.starts[tree + 1] - local.starts[tree]
        unit = unit_for(exponent, edges.power, n)
        totals[0] = _total(own, n_splits, edges.power, unit)
        totals[1] = _total(shift(own, n_splits), n, edges.power, unit)
    return totals


@jit
def _compare_tile(
    edges: Edges, n: int, local: LocalSplits, diagonal: int, work: TileWork, out: Array
) -> bool:
    """Fill a tile of trees with the same n leaves. Returns whether any pair is `_IMPRECISE`."""
    (n_rows, n_columns), power, imprecise = out.shape, edges.power, False
    values, members, starts = pointer(edges.values), pointer(local.members), pointer(local.starts)
    table, exponents, lanes = pointer(work.table), pointer(work.exponents), pointer(work.lanes)
    for tree in range(n_rows + n_columns):
        count = starts[tree + 1] - starts[tree] + n
        exponents[tree] = exponent_above(_longest(shift(values, edges.starts[tree]), count)) + 1

    for top in range(0, n_rows, LANES):
        height = min(LANES, n_rows - top)
        for i in range(height):
            own, first = shift(values, edges.starts[top + i]), starts[top + i]
            n_splits = starts[top + i + 1] - first
            for place in range(n_splits):
                table[(n + members[first + place]) * LANES + i] = own[place]
            for leaf in range(n):
                table[leaf * LANES + i] = own[n_splits + leaf]
        for j in range(max(0, top + diagonal + 1), n_columns):
            tree = n_rows + j
            for i in range(height):
                unit = unit_for(max(exponents[top + i], exponents[tree]), power, n)
                lanes[i] = _bits(_anchor(unit))
            own, splits = shift(values, edges.starts[tree]), shift(members, starts[tree])
            n_splits = starts[tree + 1] - starts[tree]
            if power == 2:  # Each call is compiled for its constant.
                _column_sums(table, splits, n_splits, n, own, lanes, True)
            else:
                _column_sums(table, splits, n_splits, n, own, lanes, False)
            for i in range(min(height, j - diagonal - top)):
                exponent = max(exponents[top + i], exponents[tree])
                of_row, both = _own_totals(edges, n, local, work, top + i, exponent), 0
                total = lanes[LANES + i] - n * lanes[i] + of_row[0]
                if edges.normalize:
                    of_column = _own_totals(edges, n, local, work, tree, exponent)
                    both = of_row[0] + of_row[1] + of_column[0] + of_column[1]
                unit = unit_for(exponent, power, n)
                value = finish(total * unit, both * unit, power, edges.normalize)
                if not is_precise(total, power, n):
                    value, imprecise = _IMPRECISE, True
                pointer(out)[(top + i) * n_columns + j] = value
        for i in range(height):
            for place in range(starts[top + i], starts[top + i + 1]):
                table[(n + members[place]) * LANES + i] = 0
    return imprecise
