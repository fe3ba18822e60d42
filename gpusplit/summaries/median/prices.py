"""What each split of a matching is worth: the prices that say how the matching would change.

Put a price on each split of a sampled tree, and let each split of another tree make its best
*offer*: its greatest score less price, or 0. Whatever the prices, they and the offers add up to at
least the total of the best matching, and at the right prices to exactly that. The right prices form
a range. A new split raises the total by its offer at the highest, and the loss of a split lowers
the total by its offer at the lowest.

The ``cpu`` backend's solver matches the splits that differ, and the two ends of the range follow
from that matching. Where the metric pairs identical splits off, no chain of trades through such a
pair beats the direct trade, so its price is just the best offer for it.
"""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array, Pointer
from gpusplit.backends.cpu.assign import Workspace, assign_table, list_partners, workspace
from gpusplit.backends.cpu.simd import padded
from gpusplit.jit import helper, inline, jit, pointer, shift
from gpusplit.loops import each
from gpusplit.summaries.distinct import Sample

#: Scores are int32 of at most this many bits.
SCORE_BITS = 24
#: One whole split, in the demand that `balance` takes.
WHOLE = 1 << 20
_BALANCING_TURNS = 30
#: The solver is quickest on scores that fill its own top bits.
_SOLVER_SHIFT = 16


class Prices(NamedTuple):
    """One tree's best matching with each topology of a sample. All are int32.

    Attributes
    ----------
    lowest, highest
        The range of the price of each of `Sample.members`.
    partners
        Topologies x the tree's splits: the place in `Sample.members` of its partner, or -1.
    losses
        In the same shape: how much lower the total would be without the split.
    """

    lowest: Array
    highest: Array
    partners: Array
    losses: Array


class _Work(NamedTuple):
    """Memory for one matching of the splits that differ.

    Attributes
    ----------
    solver, exact, chosen
        The solver's workspace, and as int64 its scores and the split that it gives each member.
    by_own, by_member
        The same scores, with the tree's splits as the rows, and with the topology's. These and the
        rest are int32.
    own, theirs
        Those splits: as columns of the table, and as places in `Sample.members`.
    matched, prices, profits
        For `_lowest_prices`.
    offers
        The best offer for each of the tree's splits.
    """

    solver: Workspace
    exact: Array
    chosen: Array
    by_own: Array
    by_member: Array
    own: Array
    theirs: Array
    matched: Array
    prices: Array
    profits: Array
    offers: Array


def prices_of(table: Array, twins: Array, sample: Sample) -> Prices:
    """The prices against a tree whose splits are the first columns of `table`.

    `table` holds the scores, with a row for each of the sample's splits. `twins` has, for each of
    the tree's splits, the row that it is paired off with, or -1.
    """
    prices = Prices(
        lowest=np.zeros(len(sample.members), np.int32),
        highest=np.zeros(len(sample.members), np.int32),
        partners=np.full((len(sample), len(twins)), -1, np.int32),
        losses=np.zeros((len(sample), len(twins)), np.int32),
    )
    twin_columns = np.full(len(table), -1, np.int32)
    twin_columns[twins[twins >= 0]] = np.flatnonzero(twins >= 0)
    most = max(len(twins), int(np.diff(sample.offsets).max()))
    work = _Work(
        workspace(most, most, stop=np.zeros(1, np.int64)),
        np.empty(most * padded(most), np.int64),
        np.empty(most, np.int64),
        *np.empty((2, most * most), np.int32),
        *np.empty((6, most), np.int32),
    )
    _price_all(table, twin_columns, sample.offsets, sample.members, work, prices)
    return prices


def best_offers(table: Array, sample: Sample, prices: Array) -> Array:
    """int32, topologies x the columns of `table`: the offers, at a price for each member."""
    offers = np.zeros((len(sample), table.shape[1]), np.int32)
    tops = table.max(axis=1, initial=0)
    _offer_all(table, tops, sample.offsets, sample.members, prices, offers)
    return offers


def balance(table: Array, demand: Array, sample: Sample, prices: Array, steps: Array) -> None:
    """Move `prices` towards those that give the closest bound for an average tree.

    That tree has a share `demand`, out of `WHOLE`, of the split of each column. A price rises while
    more than one whole split makes its best offer there, and falls while less does. Its step, at
    first the member's `steps`, shrinks each time that it turns back.
    """
    most = int(np.diff(sample.offsets).max())
    columns, rows = np.empty((2, table.shape[1]), np.int32), np.empty((2, most + 1), np.int64)
    _balance_all(table, demand, sample.offsets, sample.members, prices, steps, columns, rows)


@jit
def _balance_all(
    table: Array,
    demand: Array,
    offsets: Array,
    members: Array,
    prices: Array,
    steps: Array,
    columns: Array,
    rows: Array,
) -> None:
    width, best, wanted = table.shape[1], pointer(columns[0]), pointer(columns[1])
    claims, last_way = pointer(rows[0]), pointer(rows[1])
    for tree in range(len(offsets) - 1):
        start, n_members = offsets[tree], offsets[tree + 1] - offsets[tree]
        for turn in range(_BALANCING_TURNS):
            for column in range(width):
                best[column], wanted[column] = 0, n_members
            for i in range(n_members):
                scores, price = shift(pointer(table), members[start + i] * width), prices[start + i]
                claims[i] = 0
                for column in range(width):
                    offer, known = np.int32(scores[column] - price), best[column]
                    wanted[column] = np.int32(i) if offer > known else wanted[column]
                    best[column] = max(offer, known)
            for column in range(width):
                claims[wanted[column]] += demand[column]
            for i in range(n_members):
                way, place = np.sign(claims[i] - WHOLE), start + i
                if turn and way * last_way[i] < 0:
                    steps[place] = steps[place] * 2 // 3
                prices[place] = min(max(0, prices[place] + way * steps[place]), 1 << SCORE_BITS)
                last_way[i] = way


@jit
def _offer_all(
    table: Array, tops: Array, offsets: Array, members: Array, prices: Array, offers: Array
) -> None:
    width = table.shape[1]
    for tree in range(len(offers)):
        best = shift(pointer(offers), tree * width)
        for place in range(offsets[tree], offsets[tree + 1]):
            if prices[place] < tops[members[place]]:
                _offer(shift(pointer(table), members[place] * width), prices[place], width, best)


@inline
def _offer(scores: Pointer, price: int, width: int, best: Pointer) -> None:
    for column in range(width):
        best[column] = max(best[column], np.int32(scores[column] - price))


@jit
def _price_all(
    table: Array, twin_columns: Array, offsets: Array, members: Array, work: _Work, out: Prices
) -> None:
    n_splits, pitch = out.partners.shape[1], table.shape[1]
    by_own, by_member = pointer(work.by_own), pointer(work.by_member)
    own, theirs, offers = pointer(work.own), pointer(work.theirs), pointer(work.offers)
    matched, prices, profits = pointer(work.matched), pointer(work.prices), pointer(work.profits)
    exact, chosen = pointer(work.exact), pointer(work.chosen)
    for tree in range(len(offsets) - 1):
        partners, losses = pointer(out.partners[tree]), pointer(out.losses[tree])
        n_own = n_theirs = 0
        for place in range(offsets[tree], offsets[tree + 1]):
            if twin_columns[members[place]] >= 0:
                partners[twin_columns[members[place]]] = place
            else:
                theirs[n_theirs] = place
                n_theirs += 1
        for split in each(n_splits):
            own[n_own], offers[split], matched[split] = split, 0, -1
            n_own += partners[split] < 0
        for i in each(n_theirs):
            scores, chosen[i] = shift(pointer(table), members[theirs[i]] * pitch), -1
            for j in each(n_own):
                by_member[i * n_own + j] = by_own[j * n_theirs + i] = score = scores[own[j]]
                exact[i * padded(n_own) + j] = score << _SOLVER_SHIFT
        if n_own and n_theirs:
            assign_table(exact, n_theirs, n_own, chosen, work.solver)
            list_partners(work.solver, n_theirs, n_own, chosen)

        for i in each(n_theirs):
            if chosen[i] >= 0:
                matched[chosen[i]], partners[own[chosen[i]]] = i, theirs[i]
        _lowest_prices(by_own, n_own, n_theirs, matched, prices, profits)
        for j in each(n_own):
            losses[own[j]] = profits[j]
        for i in each(n_theirs):
            out.lowest[theirs[i]], matched[i] = prices[i], chosen[i]

        # One side's prices are highest where the other side's are lowest.
        _lowest_prices(by_member, n_theirs, n_own, matched, prices, profits)
        for i in each(n_theirs):
            out.highest[theirs[i]] = profits[i]
            _offer(shift(pointer(table), members[theirs[i]] * pitch), profits[i], n_splits, offers)

        for place in range(offsets[tree], offsets[tree + 1]):
            twin = twin_columns[members[place]]
            if twin >= 0:
                scores, lowest = shift(pointer(table), members[place] * pitch), 0
                for j in each(n_own):
                    lowest = max(lowest, scores[own[j]] - losses[own[j]])
                out.lowest[place], losses[twin] = lowest, scores[twin] - lowest
                out.highest[place] = max(scores[twin] - offers[twin], 0)


@helper
def _lowest_prices(
    scores: Pointer, height: int, width: int, matched: Pointer, prices: Pointer, profits: Pointer
) -> None:
    """The lowest prices at which each row prefers its column in a best matching, which may be -1.

    A row's profit is its score there less the price. Prices start at 0, and rise only as far as
    some row would pay. That row's own price may rise in turn, and then it would pay more.
    """
    for j in each(width):
        prices[j] = 0
    for i in each(height):
        profits[i] = -1
    changed = True
    while changed:
        changed = False
        for i in each(height):
            row, j = shift(scores, i * width), matched[i]
            profit = row[j] - prices[j] if j >= 0 else 0
            if profit != profits[i]:
                profits[i], changed = profit, True
                _offer(row, profit, width, prices)
