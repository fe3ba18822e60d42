"""The exact assignment: the largest total score over one-to-one matchings of rows and columns.

It knows no metric. A matching is solved on the top bits of its scores, in 32-bit integers, of which
a vector instruction takes twice as many. A certificate then proves that it is the best for the
exact scores too. Where the certificate refuses, the same solver goes on from there in 64 bits.
"""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array, Pointer, aligned
from gpusplit.backends.cpu import auction, certificate, paths
from gpusplit.backends.cpu.certificate import ExactScores, exact_score
from gpusplit.backends.cpu.paths import VECTORS, Problem
from gpusplit.backends.cpu.simd import (
    LANES,
    first_lanes,
    least_unsigned,
    load,
    narrow,
    padded,
    splat,
    store,
    vectors,
)
from gpusplit.jit import as_int32, bit_length, helper, inline, pointer, shift
from gpusplit.loops import each, select, steps

_NARROW_BITS = 28
#: A larger matching has so few bits for its scores that it pays to use those that are zero on top.
_LARGE = 128
#: The entries of `Workspace.counts`: the matchings solved, and those of them that needed 64 bits.
SOLVED, WIDENED = 0, 1


class Workspace(NamedTuple):
    """One thread's memory for `assign`, as int64.

    Attributes
    ----------
    memory
        The narrow scores, as int32, which the caller puts there: see `narrow_row`. The solver's
        vectors start at `vectors`, and the certificate's room at `room`.
    counts
        See `SOLVED`.
    stop
        Set from outside to end the solver early. Its result is then void.
    """

    memory: Array
    vectors: int
    room: int
    counts: Array
    stop: Array


def workspace(n_rows: int, n_columns: int, stop: Array) -> Workspace:
    """Memory for a matching of this shape or, if it is square, for any that is no larger."""
    short, long = sorted((padded(n_rows), padded(n_columns)))
    short = long if is_square(n_rows, n_columns) else short
    first_vector = short * long + LANES
    room = first_vector + VECTORS * long // 2
    memory = aligned(room + certificate.room_for(long))
    return Workspace(memory, first_vector, room, np.zeros(2, np.int64), stop)


@inline
def is_square(n_rows: int, n_columns: int) -> bool:
    """Whether a matching is near enough to square to be padded with zero scores."""
    return 5 * min(n_rows, n_columns) >= 4 * max(n_rows, n_columns)


@inline
def is_turned(n_rows: int, n_columns: int) -> bool:
    """Whether the solver takes a matching's columns as its rows."""
    return n_rows > n_columns and not is_square(n_rows, n_columns)


@inline
def stride_for(n_rows: int, n_columns: int) -> int:
    """The distance between the rows of narrow scores that `assign` takes."""
    return padded(max(n_rows, n_columns) if is_square(n_rows, n_columns) else n_columns)


@inline
def low_bits(n_rows: int, n_columns: int) -> int:
    """The bits that the solver needs under each score of a matching."""
    return bit_length(padded(max(n_rows, n_columns)) - 1) + 1


@inline
def bits_to_clear(n_rows: int, n_columns: int) -> int:
    """The low bits to clear in the narrow scores of a matching. A large one clears its own."""
    return low_bits(n_rows, n_columns) * (max(n_rows, n_columns) <= _LARGE)


@inline
def bits_to_drop(highest: int) -> int:
    """How far right to shift scores of up to `highest`, to make them narrow."""
    return max(bit_length(highest) - _NARROW_BITS, 0)


@inline
def narrow_row(exact: Pointer, count: int, drop: int, low: int, out: Pointer) -> None:
    """Write whole vectors of scores as int32, shifted right by `drop`, less `low` bits."""
    for j in vectors(count):
        store(out, j, narrow(load(exact, j) >> drop) & -(1 << low))


@inline
def _lay_out(scores: Pointer, n_rows: int, n_columns: int, prices: Pointer) -> Problem:
    """Pad narrow scores with zeros, and turn them if they have many more rows than columns."""
    stride, square = stride_for(n_rows, n_columns), is_square(n_rows, n_columns)
    short, long = min(n_rows, n_columns), max(n_rows, n_columns)
    if is_turned(n_rows, n_columns):
        given, scores = scores, shift(scores, n_rows * stride)
        for i in each(n_rows):
            for j in each(n_columns):
                scores[j * padded(long) + i] = given[i * stride + j]
        n_rows, n_columns, stride = short, long, padded(long)
    k = long if square else short
    for j in steps(n_columns & -LANES, stride, LANES):
        inside = first_lanes(max(n_columns - j, 0))
        for i in each(n_rows):
            store(scores, i * stride + j, load(scores, i * stride + j) & inside)
    for index in steps(n_rows * stride, k * stride, LANES):
        store(scores, index, splat(scores, 0))
    return paths.problem_at(scores, k, long, low_bits(short, long), prices)


@inline
def _sharpen(problem: Problem, drop: int) -> int:
    """Shift the scores left as far as they go, and clear their low bits. Returns the new `drop`."""
    scores, size = problem.scores, problem.n_rows * problem.stride
    every_bit = splat(scores, 0)
    for index in vectors(size):
        every_bit = every_bit | load(scores, index)
    highest = (1 << _NARROW_BITS) - least_unsigned(splat(scores, 1 << _NARROW_BITS) - every_bit)
    lift = min(_NARROW_BITS - bit_length(highest), problem.low, drop)
    for index in vectors(size):
        store(scores, index, load(scores, index) << lift & -(1 << problem.low))
    return drop - lift


@inline
def _total(problem: Problem) -> int:
    """The total of a solved problem, without its low bits."""
    total = 0
    for j in each(problem.n_columns):
        i = problem.owners[j]
        total += select(i >= 0, problem.scores[max(i, 0) * problem.stride + j] >> problem.low, 0)
    return total


@helper
def _solve_wide(
    solved: Problem, exact: ExactScores, drop: int, scores: Pointer, room: Pointer, stop: Pointer
) -> int:
    """Go on in 64 bits from a problem that the certificate refused, and put its owners right.

    With the certificate's raises, most rows already hold their cheapest column.
    """
    stride, low = solved.stride, solved.low
    raises, room = room, shift(room, stride)
    for i in each(solved.n_rows):
        for j in each(stride):
            scores[i * stride + j] = exact_score(exact, i, j) << low
    problem = paths.problem_at(scores, solved.n_rows, solved.n_columns, low, room)
    prices, owners = problem.prices, problem.owners
    paths.reset(problem)
    if solved.n_rows == solved.n_columns:
        for j in each(solved.n_columns):
            price = (solved.prices[j] & -(1 << low)) << drop
            prices[j] += price + min(raises[j], price >> 4) << low
            owners[j] = solved.owners[j]
    paths.match_rows(problem, stop)
    for j in each(solved.n_columns):
        solved.owners[j] = owners[j]
    return _total(problem)


@helper
def _solve(
    exact: ExactScores,
    drop: int,
    grain: int,
    scores: Pointer,
    prices: Pointer,
    room: Pointer,
    counts: Pointer,
    stop: Pointer,
) -> int:
    problem = _lay_out(as_int32(scores), exact.n_rows, exact.n_columns, as_int32(prices))
    if problem.n_columns > _LARGE:
        drop = _sharpen(problem, drop)
    paths.reset(problem)
    if problem.n_rows == problem.n_columns and problem.n_rows >= auction.SMALLEST:
        auction.guess_prices(problem, grain >> drop)
    paths.match_rows(problem, stop)
    counts[SOLVED] += 1
    if grain >> problem.low >> drop or stop[0]:
        return _total(problem) << problem.low << drop
    total = certificate.certify(problem, exact, drop, room)
    if total >= 0:
        return total
    counts[WIDENED] += 1
    return _solve_wide(problem, exact, drop, scores, room, stop)


@inline
def assign(exact: ExactScores, drop: int, grain: int, space: Workspace) -> int:
    """The best total of some scores, which `space` also has in narrow form, `stride_for` apart.

    All are multiples of `grain`, a power of two. If narrowing dropped only zeros, the matching
    needs no certificate.
    """
    memory, counts, stop = pointer(space.memory), pointer(space.counts), pointer(space.stop)
    prices, room = shift(memory, space.vectors), shift(memory, space.room)
    return _solve(exact, drop, grain, memory, prices, room, counts, stop)


@inline
def assign_table(
    table: Pointer, n_rows: int, n_columns: int, spare: Pointer, space: Workspace
) -> int:
    """`assign`, for int64 scores in rows that are `padded` apart.

    `spare` has room for an entry for each row or column.
    """
    pitch, stride = padded(n_columns), stride_for(n_rows, n_columns)
    every_bit = 0
    for i in each(n_rows):
        spare[i] = i * pitch
        for j in range(n_columns):
            every_bit |= table[i * pitch + j]
    drop, low = bits_to_drop(every_bit), bits_to_clear(n_rows, n_columns)
    scores = as_int32(pointer(space.memory))
    for i in each(n_rows):
        narrow_row(shift(table, i * pitch), n_columns, drop, low, shift(scores, i * stride))
    turned = is_turned(n_rows, n_columns)
    exact = ExactScores(table, spare, 0, as_int32(spare), n_rows, n_columns, turned)
    return assign(exact, drop, every_bit & -every_bit, space)


@inline
def list_partners(space: Workspace, n_rows: int, n_columns: int, out: Pointer) -> None:
    """Write each row's column in the matching that was last solved, or -1."""
    owners = shift(as_int32(shift(pointer(space.memory), space.vectors)), LANES)
    for i in each(n_rows):
        out[i] = -1
    for held in each(max(n_rows, n_columns)):
        owner = owners[held] + 0  # Adding 0 widens it to int64.
        i, j = (held, owner) if is_turned(n_rows, n_columns) else (owner, held)
        if owner >= 0 and i < n_rows and j < n_columns:
            out[i] = j
