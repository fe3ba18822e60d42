"""Shortest augmenting paths: the exact assignment, in integers of 32 or 64 bits.

Each column has a price, and each matched row holds a column that is cheapest for it (price less
score). A free row searches for the nearest free column, prices rise along the way, and the rows on
the path move over. The width is that of the pointers that these functions are given.

The `low` bits of every score are zero. Under each price, they hold a flag for "matched" and the
column's number. One branch-free minimum over such *keys* therefore gives the nearest column and
its number, and prefers a free column on a tie.

Scores are below a sixteenth of the integers' range, `score_limit`. In that unit, prices stay within
(1, 4), a search ends below 3, and keys stay within (0, 6). A column that only pads a vector costs
5.5, which keeps its keys within (3.5, 7.5). A negative key marks a column that the search has
passed.
"""

from typing import Any, NamedTuple

from gpusplit.arrays import Pointer
from gpusplit.backends.cpu.simd import (
    LANES,
    equal,
    first_lane,
    lane_bits,
    lane_numbers,
    least_unsigned,
    load,
    maximum,
    minimum,
    minimum_unsigned,
    padded,
    splat,
    store,
    store_least,
    vectors,
)
from gpusplit.jit import inline, shift
from gpusplit.loops import each, select, steps

#: The rows' worth of room that a `Problem` needs besides its scores.
VECTORS = 8


class Problem(NamedTuple):
    """A matching of every row with a column of its own.

    Attributes
    ----------
    scores
        `n_rows` rows, `stride` apart, with zeros past `n_columns`. There are no more rows than
        columns.
    low
        The bits under each score.
    prices, owners
        For each column: its price, and the row that holds it or -1.
    work
        Room for the rest of the `VECTORS`.
    """

    scores: Pointer
    n_rows: int
    n_columns: int
    stride: int
    low: int
    prices: Pointer
    owners: Pointer
    work: Pointer


@inline
def problem_at(scores: Pointer, n_rows: int, n_columns: int, low: int, room: Pointer) -> Problem:
    """A problem whose vectors lie in `room`, with the owners first."""
    stride = padded(n_columns)
    owners, prices = shift(room, LANES), shift(room, LANES + stride)
    return Problem(scores, n_rows, n_columns, stride, low, prices, owners, shift(prices, stride))


@inline
def score_limit(scores: Pointer) -> int:
    """Every score of this width is below this."""
    return 1 << (lane_bits(scores) - 4)


@inline
def _inside(problem: Problem, first: int) -> Any:
    """A mask of the columns from `first` that are not padding."""
    last = problem.n_columns - 1 - first
    return equal(maximum(lane_numbers(problem.prices), last), last)


@inline
def reset(problem: Problem) -> None:
    """Free every column, and give them all one price."""
    prices, half = problem.prices, score_limit(problem.scores) // 2
    for j in vectors(problem.stride):
        store(prices, j, lane_numbers(prices) + (j + 11 * half) - (_inside(problem, j) & 7 * half))
        store(problem.owners, j, splat(prices, -1))


@inline
def four_rows(problem: Problem, first: int) -> tuple[Any, Any, Any, Any]:
    """Four rows from `first`. The last row stands in for any past it."""
    scores, stride, last = problem.scores, problem.stride, problem.n_rows - 1
    return (
        shift(scores, first * stride),
        shift(scores, min(first + 1, last) * stride),
        shift(scores, min(first + 2, last) * stride),
        shift(scores, min(first + 3, last) * stride),
    )


@inline
def store_cheapest(problem: Problem, first: int, out: Pointer) -> None:
    """Write the least key of each of `four_rows` to `out`."""
    a, b, c, d = four_rows(problem, first)
    price = load(problem.prices, 0)
    best = price - load(a, 0), price - load(b, 0), price - load(c, 0), price - load(d, 0)
    for j in steps(LANES, problem.stride, LANES):
        price = load(problem.prices, j)
        best = (
            minimum(best[0], price - load(a, j)),
            minimum(best[1], price - load(b, j)),
            minimum(best[2], price - load(c, j)),
            minimum(best[3], price - load(d, j)),
        )
    store_least(out, best)


@inline
def _match_greedily(problem: Problem, free_rows: Pointer) -> int:
    """Turn any prices of a square problem into ones that give each row and column a tight edge.

    Columns keep their owners where that edge is tight, and otherwise claim their best row.
    Returns the number of rows that are left, which it lists in `free_rows`.
    """
    scores, k, stride, low = problem.scores, problem.n_rows, problem.stride, problem.low
    prices, owners, index = problem.prices, problem.owners, (1 << low) - 1
    costs, offers = problem.work, shift(problem.work, stride)
    wanted, claims = shift(problem.work, 2 * stride), free_rows
    for i in steps(0, k, 4):
        store_cheapest(problem, i, shift(costs, i))
    for i in vectors(stride):
        store(costs, i, (load(costs, i) & ~index) + lane_numbers(costs) + i)
        store(claims, i, splat(claims, 0))
        store(offers, i, splat(offers, 0))
    for i in steps(0, k, 4):
        a, b, c, d = four_rows(problem, i)
        cost_a, cost_b = splat(costs, costs[i]), splat(costs, costs[min(i + 1, k - 1)])
        cost_c = splat(costs, costs[min(i + 2, k - 1)])
        cost_d = splat(costs, costs[min(i + 3, k - 1)])
        for j in vectors(stride):
            best = maximum(
                maximum(load(a, j) + cost_a, load(b, j) + cost_b),
                maximum(load(c, j) + cost_c, load(d, j) + cost_d),
            )
            store(offers, j, maximum(load(offers, j), best))
    # Entry -1 of `claims` and of `owners` takes the stores that are not wanted.
    for j in each(k):
        claims[offers[j] & index] = j
    for j in each(k):
        i = max(owners[j], 0)
        tight = (owners[j] >= 0) & ((scores[i * stride + j] + costs[i]) ^ offers[j] <= index)
        wanted[j], owners[j] = select(tight, i, offers[j] & index), -1
        claims[select(tight, i, -1)] = j
    n_free = 0
    for i in each(k):
        j = claims[i]
        owners[select(wanted[j] == i, j, -1)], free_rows[n_free] = i, i
        n_free += wanted[j] != i
    # No two offers differ by a whole score, so this brings all of them into range.
    base, flag = 2 * score_limit(scores) - (offers[0] & ~index), 1 << (low - 1)
    for j in vectors(stride):
        inside, free = _inside(problem, j), equal(load(owners, j), -1)
        price = (load(offers, j) & ~index) + base + lane_numbers(prices) + j + flag - (free & flag)
        store(prices, j, load(prices, j) + (price - load(prices, j) & inside))
    return n_free


@inline
def _augment(problem: Problem, free_row: int) -> None:
    """Match one more row."""
    scores, stride, prices, owners = problem.scores, problem.stride, problem.prices, problem.owners
    keys, passed = problem.work, shift(problem.work, stride)
    offsets, flag = shift(problem.work, 2 * stride), 1 << (problem.low - 1)
    row, best = shift(scores, free_row * stride), splat(keys, -1)
    for j in vectors(stride):
        key = load(prices, j) - load(row, j)
        store(keys, j, key)
        best = minimum_unsigned(best, key)
    nearest, count = least_unsigned(best), 0
    while nearest & flag:
        column = nearest & (flag - 1)
        row = shift(scores, owners[column] * stride)
        offset = first_lane(load(row, column) - load(prices, column)) + nearest
        passed[count], offsets[count] = nearest, nearest - prices[column] + row[column]
        count += 1
        best = splat(keys, -1)
        for j in vectors(stride):
            key = load(keys, j)
            key = minimum(key | equal(key, nearest), load(prices, j) + offset - load(row, j))
            store(keys, j, key)
            best = minimum_unsigned(best, key)
        nearest = least_unsigned(best)

    # No predecessors were kept. Going back over the rows, the one that reached a column is the one
    # whose offset gives that column's key.
    end = column = nearest & (flag - 1)
    wanted = nearest - prices[column]
    for back in each(count):
        step = count - 1 - back
        earlier = passed[step] & (flag - 1)
        price, owner = prices[earlier], owners[earlier]
        prices[earlier] = price + (nearest - end + flag + earlier - passed[step])
        on_path = offsets[step] - scores[owner * stride + column] == wanted
        owners[column] = owner  # The last to be written here is the one on the path.
        column, wanted = (
            select(on_path, earlier, column),
            select(on_path, passed[step] - price, wanted),
        )
    owners[column] = free_row
    prices[end] |= flag


@inline
def match_rows(problem: Problem, stop: Pointer) -> None:
    """Give `owners` the best total score, and `prices` that prove it.

    A square problem may start from any owners, and any prices from 1 to 5 times `score_limit`.
    Another must be `reset`, since the columns that stay free must all keep one price. If
    ``stop[0]`` is set meanwhile, the result is void.
    """
    free_rows, n_free = shift(problem.work, 3 * problem.stride + LANES), problem.n_rows
    if problem.n_rows == problem.n_columns:
        n_free = _match_greedily(problem, free_rows)
    else:
        for i in each(n_free):
            free_rows[i] = i
    for number in range(n_free):
        if not stop[0]:
            _augment(problem, free_rows[number])
