"""The dense-vector metrics on the CPU, in both the ways that `gpusplit.metrics.dense` describes."""

import math
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gpusplit import bitsets
from gpusplit.arrays import Array, Pointer, aligned
from gpusplit.backends.ancestry import ancestry
from gpusplit.backends.base import Job
from gpusplit.backends.cpu.pruning import IN_FIRST, Pruning, prune
from gpusplit.backends.cpu.routine import CpuRoutine
from gpusplit.backends.cpu.simd import LANES, splat, store
from gpusplit.jit import bit, helper, inline, jit, pointer, popcount, shift
from gpusplit.metrics.base import FEWEST_LEAVES
from gpusplit.metrics.dense import DenseMetric, overlap

#: Vectors are made a piece at a time, of about this many int16 entries, to stay in the cache.
_PIECE = 1024
#: The int16 entries that one instruction takes, and the columns that share a row's loads.
_STEP, _COLUMNS = 2 * LANES, 4
_TILE_SIDE, _TILE_BYTES = 512, 32 << 20


class DenseRoutine(CpuRoutine[DenseMetric]):
    """Takes a tile by its vectors or pair by pair, whichever is quicker."""

    @classmethod
    def tile_shape(cls, job: Job, workers: int) -> tuple[int, int]:
        # Square tiles make the fewest vectors for their number of pairs.
        side = min(_TILE_SIDE, _TILE_BYTES // (16 * job.most * bitsets.words_for(job.most)))
        side = max(1, min(side, math.isqrt(job.n_pairs // (2 * workers - 1))))
        height, width = (min(side, length) for length in job.shape)
        if cast(DenseMetric, job.metric).prefers_vectors(job, height, width):
            return height, width
        return super().tile_shape(job, workers)

    def pairs(self, first: Array, second: Array) -> Array:
        values, root = np.empty(len(first)), self.job.root if self.metric.clades else -1
        turned = np.empty((self.job.forest.bits.shape[1], 2 * self.job.most), np.uint64)
        cells = np.empty(2 * self.job.most, np.int64)
        _compare_pairs(first, second, root, self.pruning(), turned, cells, self.stop, values)
        return values

    def tile(self, rows: Array, columns: Array, diagonal: int) -> Array:
        job = self.job
        if not self.metric.prefers_vectors(job, len(rows), len(columns)):
            return super().tile(rows, columns, diagonal)
        sets = ancestry(job, np.concatenate((rows, columns)))
        pitch = -(-(_PIECE + job.most) // _STEP) * _STEP
        pieces = aligned((len(sets) + _COLUMNS, pitch), np.int16, zeroed=True)
        squares = np.zeros((len(rows), len(columns)), np.int64)
        norms, lanes = np.zeros(len(sets), np.int64), np.empty(_COLUMNS * LANES, np.int32)
        _multiply(sets, self.metric.clades, diagonal, pieces, lanes, self.stop, norms, squares)
        return np.sqrt(np.abs(norms[: len(rows), None] + norms[len(rows) :] - 2 * squares))


@jit
def _compare_pairs(
    first: Array,
    second: Array,
    root: int,
    pruning: Pruning,
    turned: Array,
    cells: Array,
    stop: Array,
    out: Array,
) -> None:
    """Each pair's value from its unshared splits, which are clades if a `root` is given.

    `turned` gets a row for each word of those splits, and `cells` the leaves that each shares with
    one of them.
    """
    width, pitch = pruning.bits.shape[1], turned.shape[1]
    sides, sizes, both = pointer(pruning.sides), pointer(pruning.sizes), pointer(cells)
    for pair in range(len(first)):
        n, count = prune(pruning, first[pair] + 0, second[pair] + 0, False)
        square = 0  # It may wrap around on the way, but not in the end.
        for row in range(count):
            flip = root >= 0 and pruning.pruned[row, root >> 6] & bit(root) != 0
            sizes[row] = size = n - sizes[row] if flip else sizes[row]
            for other in range(row):
                both[other] = 0
            for word in range(width):
                words, own = shift(pointer(turned), word * pitch), pruning.pruned[row, word]
                words[row] = own = own ^ pruning.pruned[-1, word] if flip else own
                for other in range(row if own else 0):
                    both[other] += popcount(own & words[other])
            signed = 0
            for other in range(row):
                product = overlap(both[other], size, sizes[other], n, root >= 0)
                signed += product if sides[other] == IN_FIRST else -product
            square += overlap(size, size, size, n, root >= 0)
            square += 2 * signed if sides[row] == IN_FIRST else -2 * signed
            if stop[0]:
                return
        out[pair] = math.sqrt(square) if n >= FEWEST_LEAVES else np.nan


@intrinsic
def _add_products(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    """Add to each int32 lane two products of the int16 at `a` and `b`: one instruction on x86."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        short, wide = (ir.VectorType(ir.IntType(bits), _STEP) for bits in (16, 32))
        loaded = (builder.load(builder.bitcast(at, short.as_pointer()), align=2) for at in args[1:])
        products = builder.mul(*(builder.sext(vector, wide) for vector in loaded))
        even, odd = (
            builder.shuffle_vector(products, products, args[0].type(list(range(start, _STEP, 2))))
            for start in (0, 1)
        )
        return builder.add(args[0], builder.add(even, odd))

    return sums(sums, a, b), emit


@helper
def _make_piece(
    sets: Pointer, n_words: int, n: int, first: int, last: int, clades: bool, out: Pointer
) -> int:
    """A tree's entries for leaves `first` to `last`, each with all later leaves.

    `out` starts as zeros. Returns the sum of the entries' squares.
    """
    filled = 0
    for leaf in range(first, last):
        entries, count = shift(out, filled), n - leaf - 1
        for word in range(n_words):
            own, others = sets[word * n + leaf], shift(sets, word * n + leaf + 1)
            if not clades:
                for other in range(count):
                    entries[other] += popcount(own ^ others[other])
            elif own:
                for other in range(count):
                    entries[other] += popcount(own & others[other])
        filled += count
    norm = 0
    for entry in range(filled):
        norm += out[entry] * out[entry]
    return norm


@inline
def _four_products(row: Pointer, columns: Pointer, pitch: int, length: int, lanes: Pointer) -> None:
    a = b = c = d = splat(lanes, 0)
    for start in range(0, length, _STEP):
        own, others = shift(row, start), shift(columns, start)
        a = _add_products(a, own, others)
        b = _add_products(b, own, shift(others, pitch))
        c = _add_products(c, own, shift(others, 2 * pitch))
        d = _add_products(d, own, shift(others, 3 * pitch))
    store(lanes, 0, a)
    store(lanes, LANES, b)
    store(lanes, 2 * LANES, c)
    store(lanes, 3 * LANES, d)


@jit
def _multiply(
    sets: Array,
    clades: bool,
    diagonal: int,
    pieces: Array,
    lanes: Array,
    stop: Array,
    norms: Array,
    out: Array,
) -> None:
    """Add to `out` the products of the rows' and columns' vectors, and to `norms` their squares.

    `sets` is the `ancestry` of the rows and then the columns.
    """
    (n_trees, n_words, n), (n_rows, n_columns), pitch = sets.shape, out.shape, pieces.shape[1]
    last = 0
    while last < n - 1 and not stop[0]:
        first, length = last, 0
        while last < n - 1 and length < _PIECE:
            last, length = last + 1, length + n - last - 1
        for tree in range(n_trees):
            piece = shift(pointer(pieces), tree * pitch)
            for entry in range(pitch):
                piece[entry] = 0
            norms[tree] += _make_piece(pointer(sets[tree]), n_words, n, first, last, clades, piece)
        for left in range(0, n_columns, _COLUMNS):
            columns = shift(pointer(pieces), (n_rows + left) * pitch)
            for i in range(min(n_rows, left + _COLUMNS - 1 - diagonal)):
                row = shift(pointer(pieces), i * pitch)
                _four_products(row, columns, pitch, length, pointer(lanes))
                for j in range(min(_COLUMNS, n_columns - left)):
                    total = 0
                    for lane in range(LANES):
                        total += pointer(lanes)[j * LANES + lane]
                    pointer(out)[i * n_columns + left + j] += total
