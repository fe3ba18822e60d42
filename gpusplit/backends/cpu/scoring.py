"""Counts and scores one split against many.

Each metric's function is compiled into a small loop that the kernels call by its address, so the
kernels themselves are compiled once for all metrics.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from gpusplit.arrays import Array, Pointer
from gpusplit.backends.cpu.simd import (
    LANES,
    bit_counts,
    load,
    padded,
    splat,
    store,
    times,
    vectors,
)
from gpusplit.bitsets import size_of
from gpusplit.jit import callback, helper, inline, jit, pointer, shift
from gpusplit.loops import each, select


class _Table(types.CPointer):
    """A pointer to values that never change, so that LLVM may take lookups out of a loop."""

    def __init__(self) -> None:
        super().__init__(types.int64)
        self.name = "table*"


register_model(_Table)(models.PointerModel)


@lower_builtin(operator.getitem, _Table, types.Integer)
def _look_up(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = builder.load(builder.gep(args[0], [args[1]]))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


_COLUMN_BLOCK = 256
_NO_MEMO = np.empty(0, np.int64)
_INTS = types.CPointer(types.int64)
_ARGUMENTS = _INTS, types.int64, types.int64, _INTS, types.int64, _INTS
_SIGNATURE = types.void(*_ARGUMENTS[:5], _Table())


class Scorer(NamedTuple):
    """A metric as the kernels take it.

    `tables`, `starts` and `units` are from `metrics.lookup`. `memo` may hold, for one leaf count,
    every score of the smaller splits: see `memorize`.
    """

    address: int
    tables: Array
    starts: Array
    units: Array
    pairs_off: bool
    matches: bool
    similarity: bool
    normalize: bool
    memo: Array = _NO_MEMO
    memo_sizes: int = 0


@functools.cache
def compile_score(score: Callable[..., Any]) -> Any:
    """A metric's loop, which replaces each first cell p with its score."""

    def score_cells(
        cells: Pointer, count: int, size: int, sizes: Pointer, n: int, table: Pointer
    ) -> None:
        for j in range(count):
            p, other = cells[j], sizes[j]
            cells[j] = score(p, size - p, other - p, n - size - other + p, table)

    return callback(score_cells, _SIGNATURE, f"_{score.__name__}")


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_value(args[1], place) for place in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.void(types.int64, types.Tuple(_ARGUMENTS)), emit


class Scoring(NamedTuple):
    """A `Scorer` for pairs of `n` leaves, in few enough words to pass around in a hot loop.

    The memo covers splits whose first side has fewer than `memo_sizes` leaves.
    """

    address: int
    n: int
    table: Pointer
    memo: Pointer
    memo_sizes: int


@inline
def for_leaves(scorer: Scorer, n: int) -> Scoring:
    """The scoring of splits with n leaves."""
    table = shift(pointer(scorer.tables), pointer(scorer.starts)[n])
    return Scoring(scorer.address, n, table, pointer(scorer.memo), scorer.memo_sizes)


@inline
def weigh(scoring: Scoring, size: int, spare: Pointer) -> int:
    """The weight of a split. `spare` has room for two int64."""
    sizes = shift(spare, 1)
    spare[0] = sizes[0] = size
    _call(scoring.address, (spare, 1, size, sizes, scoring.n, scoring.table))
    return spare[0]


@inline
def set_column(
    columns: Pointer, stride: int, j: int, split: Pointer, size: int, width: int
) -> None:
    """Enter a split among `columns`: a row of sizes, then a row for each word."""
    columns[j] = size
    for word in each(width):
        columns[(word + 1) * stride + j] = split[word]


@inline
def _memo_start(n: int, size: int, p: int) -> int:
    return (size * (size + 1) // 2 + p) * (n + 1)


@jit
def _fill_memo(scorer: Scorer, n: int, sizes: Array) -> None:
    scoring = for_leaves(scorer, n)
    for size in each(scoring.memo_sizes):
        for p in each(size + 1):
            cells, count = shift(scoring.memo, _memo_start(n, size, p) + p), n - size + 1
            for j in each(count):
                cells[j] = p
            _call(scoring.address, (cells, count, size, shift(pointer(sizes), p), n, scoring.table))


def memorize(scorer: Scorer, n: int, entries: int) -> Scorer:
    """The scorer with a memo of about this many scores, for splits of n leaves.

    A score depends only on the two sizes and the first cell, so a lookup can stand for the metric.
    There is a row for each size and cell, with a column for each size of the other split.
    """
    sizes = min(n + 1, math.isqrt(2 * entries // (n + 1)))
    scorer = scorer._replace(memo=np.empty(_memo_start(n, sizes, 0), np.int64), memo_sizes=sizes)
    _fill_memo(scorer, n, np.arange(n + 1))
    return scorer


@helper
def score_row(
    scoring: Scoring,
    split: Pointer,
    size: int,
    width: int,
    columns: Pointer,
    count: int,
    stride: int,
    out: Pointer,
) -> None:
    """Score a split of `size` leaves against `count` columns, of which there is at least one.

    `out` is written to the end of its last vector. With a memo, so far must the columns be splits
    of the same leaves, or zeros.
    """
    known = size < scoring.memo_sizes
    if not known and 8 * width <= size:  # Few words are likely to be empty.
        for j in vectors(count):
            total = splat(columns, 0)
            for word in range(width):
                total = total + bit_counts(load(columns, (word + 1) * stride + j) & split[word])
            store(out, j, total)
    else:  # With a memo, the first cells are summed straight into its indices.
        pitch, sums, kept = select(known, scoring.n + 1, 1), columns, select(known, -1, 0)
        for word in each(width):
            if split[word] != 0 or size == 0:
                others, mask = shift(columns, (word + 1) * stride), splat(columns, split[word])
                for j in vectors(count):
                    more = times(bit_counts(load(others, j) & mask), pitch)
                    store(out, j, (load(sums, j) & kept) + more)
                sums, kept = out, -1
    if known:
        memo = shift(scoring.memo, _memo_start(scoring.n, size, 0))
        for j in vectors(count):
            for lane in range(LANES):
                out[j + lane] = memo[out[j + lane]]
    else:
        _call(scoring.address, (out, count, size, columns, scoring.n, scoring.table))


@jit
def score_rows(
    scorer: Scorer, n: int, splits: Array, columns: Array, count: int, out: Array
) -> None:
    """Score each of `splits` against `count` columns, into the rows of `out`."""
    scoring, width = for_leaves(scorer, n), splits.shape[1]
    for left in range(0, count, _COLUMN_BLOCK):
        for i in range(len(splits)):
            split = pointer(splits[i])
            score_row(
                scoring, split, size_of(split, width), width, shift(pointer(columns), left),
                min(_COLUMN_BLOCK, count - left), columns.shape[1], shift(pointer(out[i]), left),
            )  # fmt: skip


@inline
def clear_padding(columns: Pointer, count: int, width: int) -> None:
    """Zero the last vector of each row of `count` columns, before `set_column` fills them."""
    for row in each(width + 1):
        store(columns, (row + 1) * padded(count) - LANES, splat(columns, 0))
