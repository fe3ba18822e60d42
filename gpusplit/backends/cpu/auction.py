"""Guesses the column prices of a square matching with a short auction.

Shortest augmenting paths are exact from any prices, but take several times fewer steps from good
ones. A bid is cheaper than a step, because several rows bid at once and do not wait for each other.
The guess changes only the speed, never the result.
"""

from typing import Any

from gpusplit.backends.cpu.paths import Problem, score_limit, store_cheapest
from gpusplit.backends.cpu.simd import (
    LANES,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    two_least,
    vectors,
)
from gpusplit.jit import bit_length, inline, shift
from gpusplit.loops import each, select, steps

#: A smaller matching is quicker without an auction.
SMALLEST = 14
_BATCH = 8
_SAMPLE_SPACING = 24  # Four rows in so many give the typical top score.
_FIRST_RISE = 32  # A bid beats the runner-up by this fraction of a typical row's top score,
_RISE_SHRINKS = 6  # and by this many times less in each later phase.
_COARSE_RISE = 10  # This stands for `_FIRST_RISE` where scores have a large grain.
_LEFT_FREE = 128  # A phase ends when only this fraction of the rows is free,
_BIDS_PER_ROW = 8  # or after this many bids for each row.
_MOST_PHASES = 5


@inline
def _enter(known: tuple[Any, Any], key: Any) -> tuple[Any, Any]:
    return minimum(known[0], key), minimum(known[1], maximum(known[0], key))


@inline
def _two_cheapest(problem: Problem, rows: tuple[Any, Any, Any, Any]) -> tuple[Any, Any]:
    """The least key of each of four rows, and the second least."""
    price, none = load(problem.prices, 0), splat(problem.prices, 2**31 - 1)
    a, b = (price - load(rows[0], 0), none), (price - load(rows[1], 0), none)
    c, d = (price - load(rows[2], 0), none), (price - load(rows[3], 0), none)
    for j in steps(LANES, problem.stride, LANES):
        price = load(problem.prices, j)
        a, b = _enter(a, price - load(rows[0], j)), _enter(b, price - load(rows[1], j))
        c, d = _enter(c, price - load(rows[2], j)), _enter(d, price - load(rows[3], j))
    return two_least((a, b, c, d))


@inline
def guess_prices(problem: Problem, grain: int) -> None:
    """Give each column of a problem in 32 bits, just `reset`, a price and a likely row or -1.

    Scores that are all multiples of a large `grain` often tie. Their bids rise faster, and their
    prices are rounded to the grain, so that the ties remain and give a row more tight edges.
    """
    scores, k, stride = problem.scores, problem.n_rows, problem.stride
    prices, owners, limit = problem.prices, problem.owners, score_limit(scores)
    index, ring = (1 << problem.low) - 1, (1 << (problem.low - 1)) - 1
    keys, queue = problem.work, shift(problem.work, 2 * stride)

    tops, sampled = 0, 0
    for first in steps(0, k, _SAMPLE_SPACING):
        store_cheapest(problem, first, keys)
        for row in range(4):
            tops += 2 * limit - (keys[row] & ~index)
        sampled += 4
    step = tops // (sampled * (_COARSE_RISE if grain > index else _FIRST_RISE))

    for _ in range(min(max(bit_length(k) - 6, 1), _MOST_PHASES)):
        for i in vectors(stride):
            store(queue, i, lane_numbers(queue) + i)
            store(owners, i, splat(owners, -1))
        head, tail, rise = 0, k, (step | index) + 1
        while tail - head >= 4 + k // _LEFT_FREE and head < _BIDS_PER_ROW * k:
            batch = min((tail - head) & -4, _BATCH)
            for b in steps(0, batch, 4):
                bidders = shift(queue, (head + b) & ring)
                rows = (
                    shift(scores, bidders[0] * stride),
                    shift(scores, bidders[1] * stride),
                    shift(scores, bidders[2] * stride),
                    shift(scores, bidders[3] * stride),
                )
                best, second = _two_cheapest(problem, rows)
                store(keys, b, minimum((second & ~index) + rise, 4 * limit) | best & index)
            for b in each(batch):
                i, j = queue[(head + b) & ring], keys[b] & index
                bid, price, owner = keys[b] + scores[i * stride + j], prices[j], owners[j]
                loser = select(bid > price, owner, i)
                owners[j], prices[j] = select(bid > price, i, owner), max(price, bid)
                queue[tail & ring] = loser
                tail += loser >= 0
            head += batch
        step //= _RISE_SHRINKS
    grain = min(grain, limit // 2)  # Where all the scores are 0, it may be any size.
    for j in vectors(stride if grain > 2 * index else 0):
        store(prices, j, load(prices, j) + grain // 2 & (-grain | index))
