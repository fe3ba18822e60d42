"""What each split of a matching is worth: the prices that say how the matching would change.

Put a price on each split of a sampled tree, and let each split of another tree make its best
*offer*: its greatest score less price, or 0. Whatever the prices, they and the offers add up to at
least the total of the best matching, and at the right prices to exactly that. The right prices form
a range. A new split raises the total by its offer at the highest, and the loss of a split lowers
the total by its offer at the lowest.

The solvers of the backends give totals only. This one gives the two ends of the range. Like them,
it matches only the splits that differ, where the metric pairs identical splits off. No chain of
trades through such a pair beats the direct trade, so its price is just the best offer for it.
"""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array, Pointer
from gpusplit.jit import helper, inline, jit, pointer, shift
from gpusplit.loops import each
from gpusplit.summaries.distinct import Sample

#: Scores are int32 of at most this many bits.
SCORE_BITS = 24
#: One whole split, in the demand that `balance` takes.
WHOLE = 1 << 20
_BALANCING_TURNS = 30
_CLOSED = 1 << 29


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
    """Memory for one matching of the splits that differ. All are int32.

    Attributes
    ----------
    by_own, by_member
        Its scores, with the tree's splits as the rows, and with the topology's.
    own, theirs
        Those splits: as columns of the table, and as places in `Sample.members`.
    prices, matched, lines
        For `_lowest_prices`.
    offers
        The best offer for each of the tree's splits.
    """

    by_own: Array
    by_member: Array
    own: Array
    theirs: Array
    prices: Array
    matched: Array
    offers: Array
    lines: Array


def prices_of(table: Array, twins: Array, sample: Sample) -> Prices:
    """The prices against a tree whose splits are the first columns of `table`.

    `table` holds the scores, with a row for each of the sample's splits. `twins` has, for each of
    the tree's splits, the row that it is paired off with, or -1.
    """
    prices = Prices(
        *np.zeros((2, len(sample.members)), np.int32),
        partners=np.full((len(sample), len(twins)), -1, np.int32),
        losses=np.zeros((len(sample), len(twins)), np.int32),
    )
    twin_columns = np.full(len(table), -1, np.int32)
    twin_columns[twins[twins >= 0]] = np.flatnonzero(twins >= 0)
    most = max(len(twins), int(np.diff(sample.offsets).max()))
    squares, lines = np.empty((2, most * most), np.int32), np.empty((11, most), np.int32)
    work = _Work._make([*squares, *lines[:5], lines[5:]])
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
    prices, matched = pointer(work.prices), pointer(work.matched)
    for tree in range(len(offsets) - 1):
        partners, losses = pointer(out.partners[tree]), pointer(out.losses[tree])
        n_own = n_theirs = 0
        for place in range(offsets[tree], offsets[tree + 1]):
            if twin_columns[members[place]] >= 0:
                partners[twin_columns[members[place]]] = place
            else:
                theirs[n_theirs] = place
                n_theirs += 1
        for split in range(n_splits):
            own[n_own], offers[split] = split, 0
            n_own += partners[split] < 0
        for i in range(n_theirs):
            scores = shift(pointer(table), members[theirs[i]] * pitch)
            for j in range(n_own):
                by_member[i * n_own + j] = by_own[j * n_theirs + i] = scores[own[j]]

        _lowest_prices(by_own, n_own, n_theirs, prices, matched, work.lines)
        for i in range(n_theirs):
            out.lowest[theirs[i]] = prices[i]
        for j in range(n_own):
            if matched[j] >= 0:
                partners[own[j]] = theirs[matched[j]]
                losses[own[j]] = by_own[j * n_theirs + matched[j]] - prices[matched[j]]

        # One side's prices are highest where the other side's are lowest.
        _lowest_prices(by_member, n_theirs, n_own, prices, matched, work.lines)
        for i in range(n_theirs):
            j = matched[i]
            out.highest[theirs[i]] = by_member[i * n_own + j] - prices[j] if j >= 0 else 0
            scores = shift(pointer(table), members[theirs[i]] * pitch)
            _offer(scores, out.highest[theirs[i]], n_splits, offers)

        for place in range(offsets[tree], offsets[tree + 1]):
            twin, scores = (
                twin_columns[members[place]],
                shift(pointer(table), members[place] * pitch),
            )
            if twin >= 0:
                lowest = 0
                for j in each(n_own):
                    lowest = max(lowest, scores[own[j]] - losses[own[j]])
                out.lowest[place], losses[twin] = lowest, scores[twin] - lowest
                out.highest[place] = max(scores[twin] - offers[twin], 0)


@inline
def _relax(
    scores: Pointer, row: int, offset: int, width: int, asked: Pointer, costs: Pointer, via: Pointer
) -> int:
    """Reach the columns from one more row, and return the least cost of any."""
    least = np.int32(_CLOSED)
    for j in range(width):
        cost, known = np.int32(offset + asked[j] - scores[row * width + j]), costs[j]
        via[j] = np.int32(row) if cost < known else via[j]
        costs[j] = min(cost, known)
        least = min(least, min(cost, known))
    return int(least)


@helper
def _lowest_prices(
    scores: Pointer, height: int, width: int, prices: Pointer, matched: Pointer, lines: Array
) -> None:
    """Give each row its column in a best matching, or -1, and each column its lowest price.

    Prices start at 0. Each row in turn takes the cheapest path that ends at a free column, or with
    a row that gives up its own, and prices rise no further than that needs.
    """
    owners, costs, via = pointer(lines[0]), pointer(lines[1]), pointer(lines[2])
    asked, passed, passed_costs = pointer(lines[3]), pointer(lines[4]), pointer(lines[5])
    for j in range(width):
        prices[j], asked[j], owners[j] = 0, 0, -1
    for new_row in range(height):
        for j in range(width):
            costs[j] = _CLOSED
        matched[new_row] = -1
        row, offset, n_passed, leaver, level = new_row, 0, 0, new_row, 0
        while True:
            least = _relax(scores, row, offset, width, asked, costs, via)
            if least >= level:
                column, matched[leaver] = matched[leaver], -1
                break
            column = 0
            while costs[column] != least:
                column += 1
            if owners[column] < 0:
                level = least
                break
            row = owners[column]
            offset = least + scores[row * width + column] - prices[column]
            if offset < level:
                leaver, level = row, offset
            passed[n_passed], passed_costs[n_passed] = column, least
            n_passed += 1
            costs[column], asked[column] = _CLOSED, 2 * _CLOSED
        for step in range(n_passed):
            j = passed[step]
            prices[j] = asked[j] = prices[j] + level - passed_costs[step]
        while column >= 0:
            row = owners[column] = via[column]
            column, matched[row] = matched[row], column
