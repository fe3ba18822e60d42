"""Prices and offers on narrow scores: the passes that bound a matching. See `backends.cutoffs`.

Columns have prices and rows make offers. In a *round*, each row bids between its two best offers,
and each column then asks a price between the two best bids. Leaving the other side a share in this
way brings the bound much closer than best offers alone would.
"""

from typing import Any, NamedTuple

from gpusplit.arrays import Pointer
from gpusplit.backends.cpu.simd import (
    LANES,
    lane_numbers,
    less,
    load,
    maximum,
    minimum,
    padded,
    splat,
    store,
    two_least,
    vectors,
)
from gpusplit.jit import helper, inline, shift
from gpusplit.loops import each, steps

#: Scores have this many low bits clear, where a price may hold the number of its column. An exact
#: score is therefore up to a `UNIT` higher.
LOW = 11
UNIT = 1 << LOW
#: A price that no row makes an offer at, for the columns that only pad a vector.
CLOSED = 1 << 29


class Scores(NamedTuple):
    """int32 scores of up to 28 bits, in rows that are `padded` apart. It has a column."""

    first: Pointer
    n_rows: int
    n_columns: int


@inline
def _keep_two(two: Any, costs: Any) -> Any:
    """The least and the runner-up in each lane, after one more vector."""
    return minimum(two[0], costs), minimum(two[1], maximum(two[0], costs))


@helper
def make_bids(scores: Scores, prices: Pointer, cheapest: Pointer, bids: Pointer) -> None:
    """Give each row its bid, and in `cheapest` its least price less score, or 0 if that is less."""
    stride, last, zero = padded(scores.n_columns), scores.n_rows - 1, splat(prices, 0)
    for top in steps(0, scores.n_rows, 4):
        a = shift(scores.first, top * stride)
        b = shift(scores.first, min(top + 1, last) * stride)
        c = shift(scores.first, min(top + 2, last) * stride)
        d = shift(scores.first, min(top + 3, last) * stride)
        of_a = of_b = of_c = of_d = zero, zero
        for j in vectors(stride):
            price = load(prices, j)
            of_a, of_b = _keep_two(of_a, price - load(a, j)), _keep_two(of_b, price - load(b, j))
            of_c, of_d = _keep_two(of_c, price - load(c, j)), _keep_two(of_d, price - load(d, j))
        least, second = two_least((of_a, of_b, of_c, of_d))
        store(cheapest, top, least)
        store(bids, top, (zero - least - second) >> 1 & -UNIT)


@inline
def answer_bids(scores: Scores, bids: Pointer, prices: Pointer, spare: Pointer) -> int:
    """Give each column its price, and return the bound on the exact scores at these bids.

    `bids` has room for one more, and `spare` for a vector.
    """
    stride, last = padded(scores.n_columns), scores.n_rows - 1
    zero = sums = splat(prices, 0)
    bids[scores.n_rows] = CLOSED
    for j in vectors(stride):
        two, column = (zero, zero), shift(scores.first, j)
        for i in steps(0, scores.n_rows, 2):
            two = _keep_two(two, splat(bids, bids[i]) - load(column, i * stride))
            two = _keep_two(two, splat(bids, bids[i + 1]) - load(column, min(i + 1, last) * stride))
        inside = less(lane_numbers(prices), scores.n_columns - j)
        sums = sums + ((zero - two[0]) >> LOW & inside)
        price = (zero - two[0] - two[1]) >> 1 & -UNIT
        store(prices, j, (price - CLOSED & inside) + CLOSED)
    store(spare, 0, sums)
    total = scores.n_rows * UNIT
    for lane in range(LANES):
        total += spare[lane] * UNIT
    for i in each(scores.n_rows):
        total += bids[i]
    return total
