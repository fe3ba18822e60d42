"""Rules out the pairs of a tile that are beyond their cutoffs, before any is solved.

The bounds are those of `backends.cutoffs`. Every split of the tile's columns is scored against a
row tree A. A's splits then get one set of prices for the whole row, so that each of the others has
one offer, and a pair's first bound is a sum. A pair that passes it gets rounds of its own.
"""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array, Pointer, aligned
from gpusplit.backends.cpu.assign import bits_to_drop, narrow_row
from gpusplit.backends.cpu.offers import CLOSED, LOW, UNIT, Scores, answer_bids, make_bids
from gpusplit.backends.cpu.same_leaves import NEVER, list_unshared, put_common_last
from gpusplit.backends.cpu.scoring import Scorer, Scoring, for_leaves, score_row, set_column
from gpusplit.backends.cpu.simd import LANES, padded, splat, store, vectors
from gpusplit.backends.cpu.turning import turn_square
from gpusplit.backends.cutoffs import MOST_ROUNDS, PATIENCE, CutoffJob, score_needed
from gpusplit.backends.local import LocalSplits
from gpusplit.jit import helper, inline, jit, pointer, shift
from gpusplit.loops import each, steps
from gpusplit.metrics.scores import finish

#: The most scores of a tile's splits against one row tree, and the most that are kept for others.
_MOST_SCORES, _CACHE_SCORES = 3 << 20, 6 << 20
#: Splits are scored, and their scores turned, so many at a time.
_BLOCK = 256
#: Prices take so many steps. Each looks at the first splits, as many as `_FRONT_TREES` have, and
#: at one of so many slices of the others.
_PRICE_STEPS, _FRONT_TREES, _SLICES = 5, 4, 12
#: Rough seconds for: a score, and each word of it; a score's turning and its part in the prices; a
#: vector of a pass; and a split of a pair.
_SCORE_COST, _WORD_COST, _TABLE_COST, _VECTOR_COST, _SPLIT_COST = (
    0.8e-9, 0.3e-9, 0.6e-9, 0.6e-9, 0.6e-9,
)  # fmt: skip
#: Ruling a pair out saves at least about this share of `Job.pair_seconds`, or half as much
#: with so many leaves: that estimate allows for scores which a tile has to find only once.
_SURELY_SAVED, _MANY_LEAVES = 0.8, 1000
#: Screening that saves nothing may take this share of a job's time at once, and as much bit by bit.
_ALLOWANCE = 0.012


class _Memory(NamedTuple):
    """The arrays of `_screen_tile`.

    Attributes
    ----------
    cache, table, packed
        int32 narrow scores. `cache` has a row for each of some splits of the row trees, and after
        `_CACHE_SCORES` for A's others. `table` has A's, turned. `packed` has one pair's.
    columns, exact
        int64: the column trees' splits as `set_column` lays them out, and a `_BLOCK` of scores.
    by_split, by_own
        int32 zeros, in rows: with an entry for each of the tile's splits, and for each of a tree's.
    """

    cache: Array
    table: Array
    packed: Array
    columns: Array
    exact: Array
    by_split: Array
    by_own: Array


class Screener:
    """One thread's memory, and its account of what screening has cost and saved.

    A row is screened only while the account covers it. So where bounds rule out too little, as
    under a loose cutoff, nearly all rows go straight to the solver.
    """

    def __init__(self, job: CutoffJob, scorer: Scorer, threads: int, stop: Array) -> None:
        self._job, self._scorer, self._stop = job, scorer, stop
        self._pair_seconds = _SURELY_SAVED * job.pair_seconds() / (1 + job.most / _MANY_LEAVES)
        self._credit = _ALLOWANCE * self._pair_seconds * job.n_pairs / threads
        if job.least_rounds:  # Such a job is there for its bounds.
            self._credit = np.inf
        self._cache = aligned(_CACHE_SCORES + _MOST_SCORES, np.int32)
        self._table = aligned(_MOST_SCORES, np.int32)

    def may_pay(self, local: LocalSplits, n_columns: int) -> bool:
        """Whether a row's table alone would take less time than solving the row."""
        n_scores = np.count_nonzero(local.uses[:, 1]) * np.diff(local.starts).mean()
        return bool(n_scores * _TABLE_COST < self._pair_seconds * n_columns)

    @staticmethod
    def has_room_for(local: LocalSplits) -> bool:
        """Whether a tile has few enough splits. One pair of up to 1,200 each has."""
        return padded(len(local.rows)) * padded(int(np.diff(local.starts).max())) <= _MOST_SCORES

    def screen(
        self, trees: Array, local: LocalSplits, highest: int, diagonal: int, out: Array
    ) -> None:
        """Enter in `out`, where it is 0, the bound of each pair that is ruled out.

        `trees` are the tile's topologies, rows first, each with fewer than `UNIT` splits. No score
        is above `highest`.
        """
        job, n_splits = self._job, padded(len(local.rows))
        longest = padded(int(np.diff(local.starts).max()))
        memory = _Memory(
            cache=self._cache,
            table=self._table,
            packed=aligned(longest * (longest + 1), np.int32),
            columns=np.zeros(n_splits * (job.forest.bits.shape[1] + 1), np.int64),
            exact=aligned(_BLOCK),
            by_split=np.zeros((9, n_splits + LANES), np.int32),
            by_own=np.zeros((9, longest + 2 * LANES), np.int32),
        )
        self._credit = _screen_tile(
            self._scorer, job.most, job.forest.bits, local, bits_to_drop(highest), diagonal,
            job.cutoffs[trees], job.least_rounds, self._pair_seconds, self._credit,
            memory, self._stop, out,
        )  # fmt: skip


@helper
def _score_split(
    scoring: Scoring,
    split: Pointer,
    size: int,
    words: int,
    columns: Pointer,
    count: int,
    pitch: int,
    drop: int,
    exact: Pointer,
    out: Pointer,
) -> None:
    """The narrow scores of a split against the first `count` of `columns`."""
    for left in steps(0, count, _BLOCK):
        part = min(_BLOCK, count - left)
        score_row(scoring, split, size, words, shift(columns, left), part, pitch, exact)
        narrow_row(exact, part, drop, LOW, shift(out, left))


@inline
def _fill_table(cache: Pointer, starts: Pointer, spare: Pointer, table: Scores) -> None:
    """Fill the table's columns from the rows of `cache` at `starts`."""
    stride = padded(table.n_columns)
    for lane in each(LANES):
        spare[lane] = lane * stride
    for first in steps(0, table.n_rows, _BLOCK // 4):
        for j in vectors(stride):
            for top in steps(first, min(first + _BLOCK // 4, table.n_rows), LANES):
                out = shift(table.first, top * stride + j)
                turn_square(shift(cache, top), shift(starts, j), out, spare)


@inline
def _gather(
    table: Pointer,
    starts: Pointer,
    unshared: Pointer,
    moves: Pointer,
    n_moves: int,
    targets: Pointer,
    pair: Scores,
) -> None:
    """Fill a pair's columns from the table's rows at `starts`, and its rows from those `unshared`.

    `moves` are from `list_unshared`. The table's other columns go to a spare row, after the last.
    """
    stride = padded(pair.n_columns)
    for move in steps(0, n_moves, 3):
        store(targets, moves[move], splat(targets, pair.n_rows * stride))
    for i in each(pair.n_rows):
        targets[unshared[i]] = i * stride
    for move in steps(0, n_moves, 3):
        source, rows = shift(table, moves[move]), shift(targets, moves[move])
        for j in vectors(stride):
            turn_square(source, shift(starts, j), shift(pair.first, j), rows)


@inline
def _step_prices(
    count: int, prices: Pointer, weights: Pointer, demand: Pointer, supply: Pointer, step: int
) -> None:
    """Raise the prices of the splits that more trees want than lack, and lower the others."""
    for j in each(count):
        excess = (demand[j] - supply[j]) / (demand[j] + supply[j] + 0.5)
        price = prices[j] + int(weights[j] * excess * 0.36 / (3 + step))
        prices[j], demand[j] = (min(max(price, 0), weights[j]) & -UNIT) + j, 0


@jit
def _screen_tile(
    scorer: Scorer,
    n: int,
    bits: Array,
    local: LocalSplits,
    drop: int,
    diagonal: int,
    cutoffs: Array,
    least_rounds: int,
    pair_seconds: float,
    credit: float,
    memory: _Memory,
    stop: Array,
    out: Array,
) -> float:
    """`Screener.screen`. It takes the seconds in the account, and returns those that are left."""
    (n_rows, n_columns), words = out.shape, bits.shape[1]
    members, starts, weights = pointer(local.members), pointer(local.starts), pointer(local.weights)
    bit_rows, rows, uses = pointer(bits), pointer(local.rows), pointer(local.uses)
    scoring, sizes, unit = for_leaves(scorer, n), pointer(local.sizes), scorer.units[n]
    cache, columns, exact = pointer(memory.cache), pointer(memory.columns), pointer(memory.exact)
    lines, length = pointer(memory.by_split), memory.by_split.shape[1]
    holders, index_in_a, live = lines, shift(lines, length), shift(lines, 2 * length)
    place_of, cached_at = shift(lines, 3 * length), shift(lines, 4 * length)
    cheapest, bids = shift(lines, 5 * length), shift(lines, 6 * length)
    offers, first_bids = shift(lines, 7 * length), shift(lines, 8 * length)
    lines, length = pointer(memory.by_own), memory.by_own.shape[1]
    prices, own_weights, demand = lines, shift(lines, length), shift(lines, 2 * length)
    supply, sources = shift(lines, 3 * length), shift(lines, 4 * length)
    last_seen, a_left = shift(lines, 5 * length + 1), shift(lines, 6 * length)
    moves, targets = shift(lines, 7 * length), shift(lines, 8 * length)
    pitch = padded(len(local.rows))

    # `holders` counts the columns that have a split, among those that a row wants. The splits are
    # listed from the last column back, so that those which have holders stay at the front.
    n_live, first, n_cached = 0, 0, LANES
    for entry in range(starts[n_rows + n_columns] - 1, starts[n_rows] - 1, -1):
        split = members[entry]
        if not holders[split]:
            live[n_live], place_of[split] = split, n_live
            own = shift(bit_rows, rows[split] * words)
            set_column(columns, pitch, n_live, own, sizes[split], words)
            n_live += 1
        holders[split] += 1

    for i in range(n_rows):
        while first < min(i + diagonal + 1, n_columns):
            for entry in steps(starts[n_rows + first], starts[n_rows + first + 1], 1):
                holders[members[entry]] -= 1
            first += 1
        while n_live and not holders[live[n_live - 1]]:
            n_live -= 1
        a, m, n_wanted = shift(members, starts[i]), starts[i + 1] - starts[i], n_columns - first
        full, new_rows = padded(m), 0.0
        for j in each(m):
            new_rows += (cached_at[a[j]] == 0) / uses[2 * a[j]]
        score_cost = n_live * (_SCORE_COST + words * _WORD_COST)
        cost = n_live * full * _TABLE_COST + n_wanted * m * _SPLIT_COST
        credit += _ALLOWANCE * pair_seconds * n_wanted
        affordable = cost + new_rows * score_cost < min(credit, pair_seconds * n_wanted)
        if stop[0] or not (m and n_live and affordable):
            continue

        # A's splits: their scores, and their first prices.
        put_common_last(a, m, uses, n_columns)
        for j in each(full):
            last_seen[j], prices[j], demand[j] = NEVER, CLOSED, 0
        for j in each(m):
            split = a[j]
            sources[j] = cached_at[split]
            if not cached_at[split]:
                sources[j] = _CACHE_SCORES + j * padded(n_live)
                if uses[2 * split] > 1 and n_cached + padded(n_live) <= _CACHE_SCORES:
                    sources[j] = cached_at[split] = n_cached
                    n_cached += padded(n_live)
                _score_split(
                    scoring, shift(bit_rows, rows[split] * words), sizes[split], words,
                    columns, n_live, pitch, drop, exact, shift(cache, sources[j]),
                )  # fmt: skip
                cost += score_cost
            index_in_a[split], last_seen[j] = (j + 1) * scorer.pairs_off, -1
            own_weights[j] = weights[split] >> drop
            supply[j] = n_wanted - holders[split] * scorer.pairs_off
            share = holders[split] / n_wanted
            prices[j] = (int(own_weights[j] * (0.5 + 0.1 * share**4)) & -UNIT) + j
        for j in steps(m, full, 1):
            sources[j] = sources[0]
        table = Scores(pointer(memory.table), n_live, m)
        _fill_table(cache, sources, targets, table)

        # The prices for the whole row, and each split's offer at them.
        front = min(n_live, _FRONT_TREES * m)  # It has all the frequent splits.
        for step in each(_PRICE_STEPS):
            top = front + (n_live - front) * step // _SLICES
            bottom = top + (n_live - front) // _SLICES
            for start, end, times in ((0, front, 1), (top, bottom, _SLICES)):
                part = Scores(shift(table.first, start * full), end - start, m)
                make_bids(part, prices, cheapest, bids)
                for row in each(part.n_rows):
                    split = live[start + row]
                    bidding = (cheapest[row] < 0) & (index_in_a[split] == 0)
                    demand[cheapest[row] & (UNIT - 1)] += holders[split] * bidding * times
            _step_prices(m, prices, own_weights, demand, supply, step)
        make_bids(table, prices, cheapest, bids)
        for place in each(n_live):
            offers[live[place]] = UNIT - (cheapest[place] & -UNIT)
            first_bids[live[place]] = bids[place]
        all_prices = 0
        for j in each(m):
            all_prices += prices[j] - j
            if scorer.pairs_off:  # A twin is sure to get its weight.
                offers[a[j]] = own_weights[j] + 1 - (prices[j] - j)

        for j in range(first, n_columns):
            if out[i, j] != 0:
                continue
            begin, end = starts[n_rows + j], starts[n_rows + j + 1]
            weight = local.totals[i] + local.totals[n_rows + j]
            cutoff = max(cutoffs[i], cutoffs[n_rows + j])
            needed = score_needed(weight, cutoff, unit, scorer.similarity, scorer.normalize)
            bound = all_prices
            for entry in range(begin, end):
                bound += offers[members[entry]]
            bound = local.common + (bound << drop)
            if bound >= needed or least_rounds:
                n_b, paired_off = 0, local.totals[n_rows + j]
                for entry in steps(begin, end, 1):
                    split = members[entry]
                    twin = index_in_a[split]
                    last_seen[twin - 1], sources[n_b] = j, place_of[split] * full
                    prices[n_b] = first_bids[split]
                    paired_off -= weights[split] * (twin == 0)
                    n_b += twin == 0
                n_a, n_moves = list_unshared(last_seen, m, j, a_left, moves)
                cost += 3 * m * _SPLIT_COST
                if not (n_a and n_b) or paired_off >= needed:
                    continue
                # The sides change places: the bids for the whole row are the pair's first prices.
                pair, n_vectors = Scores(pointer(memory.packed), n_a, n_b), padded(n_b) // LANES
                store(sources, n_b, splat(sources, 0))
                store(prices, n_b, splat(prices, CLOSED))
                _gather(table.first, sources, a_left, moves, n_moves, targets, pair)
                cost += 4 * n_moves * n_vectors * _VECTOR_COST
                for number in each(MOST_ROUNDS):
                    make_bids(pair, prices, cheapest, bids)
                    total, before = answer_bids(pair, bids, prices, cheapest), bound
                    bound = min(bound, paired_off + (total << drop))
                    cost += (2 * n_a * (n_vectors + 1) + 50) * _VECTOR_COST
                    hopeless = number > 0 and bound - PATIENCE * (before - bound) >= needed
                    if number + 1 >= least_rounds and (bound < needed or hopeless):
                        break
            if bound < needed:
                out[i, j] = finish(weight, bound, unit, scorer.similarity, scorer.normalize)
                credit += pair_seconds
        credit -= cost
        for j in each(first):
            out[i, j] = np.nan  # So that the zeros which are left count the pairs to solve.
        for j in each(m):
            index_in_a[a[j]] = 0
    return credit
