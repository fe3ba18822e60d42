"""Counts and scores one split against many.

Each metric's function is compiled into a small loop that the kernels call by its address, so the
kernels themselves are compiled once for all metrics.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from gpusplit.backends.cpu.simd import LANES, bit_counts, load, store
from gpusplit.jit import Array, Pointer, callback, helper, inline, jit, pointer, shift
from gpusplit.bitsets import size_of

_INTS = types.CPointer(types.int64)
_SIGNATURE = types.void(_INTS, types.int64, types.int64, _INTS, types.int64, _INTS, types.int64)


class Scorer(NamedTuple):
    """A metric as the kernels take it. `tables`, `starts` and `units` are from `metrics.lookup`."""

    address: int
    tables: Array
    starts: Array
    units: Array
    pairs_off: bool
    matches: bool
    similarity: bool
    normalize: bool


@functools.cache
def compile_score(score: Callable[..., Any]) -> Any:
    """A metric's loop, which replaces each first cell p with its score, shifted left."""

    def score_cells(
        cells: Pointer, count: int, size: int, sizes: Pointer, n: int, table: Pointer, low: int
    ) -> None:
        for j in range(count):
            p = cells[j]
            cells[j] = score(p, size - p, sizes[j] - p, n - size - sizes[j] + p, table) << low

    return callback(score_cells, _SIGNATURE, f"_{score.__name__}")


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_value(args[1], place) for place in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.void(types.int64, types.Tuple(_SIGNATURE.args)), emit


@inline
def _table(scorer: Scorer, n: int) -> Pointer:
    return shift(pointer(scorer.tables), pointer(scorer.starts)[n])


@inline
def weigh(scorer: Scorer, n: int, size: int, spare: Pointer) -> int:
    """The weight of a split. `spare` has room for two int64."""
    spare[0] = spare[1] = size
    _call(scorer.address, (spare, 1, size, shift(spare, 1), n, _table(scorer, n), 0))
    return spare[0]


@inline
def set_column(
    columns: Pointer, stride: int, j: int, split: Pointer, size: int, width: int
) -> None:
    """Enter a split among `columns`: a row of sizes, then a row for each word."""
    columns[j] = size
    for word in range(width):
        columns[(word + 1) * stride + j] = split[word]


@helper
def score_row(
    scorer: Scorer,
    n: int,
    low: int,
    split: Pointer,
    width: int,
    columns: Pointer,
    count: int,
    stride: int,
    out: Pointer,
) -> None:
    """Score a split against `count` columns. `out` is written to the end of its last vector."""
    for j in range(0, count, LANES):
        store(out, j, bit_counts(load(columns, stride + j) & split[0]))
    for word in range(1, width):
        if width == 2 or split[word]:  # Most splits of a large tree touch few words.
            for j in range(0, count, LANES):
                overlap = load(columns, (word + 1) * stride + j) & split[word]
                store(out, j, load(out, j) + bit_counts(overlap))
    _call(scorer.address, (out, count, size_of(split, width), columns, n, _table(scorer, n), low))


@jit
def score_rows(
    scorer: Scorer, n: int, low: int, splits: Array, columns: Array, count: int, out: Array
) -> None:
    """Score each of `splits` against `count` columns, into the rows of `out`."""
    for i in range(len(splits)):
        score_row(
            scorer, n, low, pointer(splits[i]), splits.shape[1],
            pointer(columns), count, columns.shape[1], pointer(out[i]),
        )  # fmt: skip
