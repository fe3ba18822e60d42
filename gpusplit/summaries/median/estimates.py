"""Estimates of what every move would do, and lower bounds on every sampled tree's mean distance.

Both come from tables of the scores of splits, which the backend computes. The scores are cut to
whole numbers of `SCORE_BITS` bits, so the results are the same on every backend.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gpusplit import backends, bitsets
from gpusplit.arrays import Array
from gpusplit.engine.threads import on_threads
from gpusplit.jit import jit
from gpusplit.limits import require_memory
from gpusplit.metrics import FIRST_CELL, MatchingMetric
from gpusplit.summaries.distinct import TOTAL_COUNT, Sample, keys_of
from gpusplit.summaries.median.moves import Moves
from gpusplit.summaries.median.prices import (
    SCORE_BITS,
    WHOLE,
    Prices,
    balance,
    best_offers,
    prices_of,
)

#: About the most entries of one table, and of the part that a backend scores in one call.
_TABLE_ENTRIES, _HOST_ENTRIES, _DEVICE_ENTRIES = 1 << 22, 1 << 17, 1 << 22
_TREES_IN_PART, _BALANCED_AGAINST = 256, 48
_FEWEST_COLUMNS, _MOST_COLUMNS = 32, 256


class Estimator(ABC):
    """What the search needs from a family of metrics.

    Parameters
    ----------
    measure
        What the backend scores two splits by.
    backend, seconds
        The backend that was asked for, and about how long the CPU would take for all the tables.
    """

    def __init__(
        self, measure: MatchingMetric, n_leaves: int, *, backend: str, seconds: float, threads: int
    ) -> None:
        self._measure, self._n_leaves, self._threads = measure, n_leaves, threads
        self._backend = backends.backend_class(backends.choose(backend, seconds, measure))(threads)

    def changes(self, moves: Moves, sample: Sample) -> Array:
        """About how much each move would add to the tree's mean distance to the sample."""
        parts = self._parts(sample, len(moves.tree) + len(moves.candidates))
        terms = self._each(lambda part: self._part_changes(moves, part), parts)
        return sum(terms, np.zeros(len(moves.added)))

    @abstractmethod
    def lower_bounds(self, sample: Sample, centre: Array, *, closer: bool = False) -> Array:
        """For each topology, a number that its mean distance to the sample is not below.

        `centre` is the splits of a central tree. With `closer`, take longer for higher bounds.
        """

    @abstractmethod
    def _part_changes(self, moves: Moves, part: Sample) -> Array:
        """One part's term of `changes`."""

    def _parts(self, sample: Sample, n_columns: int) -> Iterator[Sample]:
        most_splits = max(_TABLE_ENTRIES // max(1, n_columns), 2 * self._n_leaves)
        size = 4 * (self._threads + 2) * n_columns * min(most_splits, len(sample.bits))
        require_memory(size, f"searching for the median of trees of {self._n_leaves:,} leaves")
        return sample.parts(_TREES_IN_PART, most_splits)

    def _column_blocks(self, sample: Sample) -> list[slice]:
        """The sample's splits in blocks, each of which is scored against them all."""
        fitting = _TABLE_ENTRIES // max(len(sample.bits), len(sample))
        step = min(_MOST_COLUMNS, max(_FEWEST_COLUMNS, fitting))
        return [slice(left, left + step) for left in range(0, len(sample.bits), step)]

    def _each(self, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        return (result for _, result in on_threads(work, items, self._threads))

    def _table(self, rows: Array, columns: Array, drop: int = 0) -> Array:
        """int32, rows x columns: the scores without their `drop` lowest bits."""
        backend, table = self._backend, np.empty((len(rows), len(columns)), np.int32)
        if not table.size:
            return table
        step = max(1, (_DEVICE_ENTRIES if backend.device else _HOST_ENTRIES) // len(columns))
        with backend.active():
            across = backend.xp.asarray(columns)
            for top in range(0, len(rows), step):
                down = backend.xp.asarray(rows[top : top + step])
                scores = backend.score_splits(down, across, self._n_leaves, self._measure)
                table[top : top + step] = backend.to_host((scores >> drop).astype(np.int32))
        return table


class MatchingEstimator(Estimator):
    """For distances of the form W1 + W2 - 2M. See `prices` for the method."""

    def __init__(self, metric: MatchingMetric, n_leaves: int, **where: Any) -> None:
        super().__init__(metric, n_leaves, **where)
        weights, unit = metric.weights(np.arange(n_leaves + 1), n_leaves), metric.unit_for(n_leaves)
        # No two splits score more than the heaviest does with itself.
        self._drop = max(0, int(weights.max()).bit_length() - SCORE_BITS)
        self._weight_by_size, self._unit = weights / unit, unit / 2**self._drop

    def _weights(self, bits: Array) -> Array:
        return self._weight_by_size[bitsets.sizes(bits)]

    def _twins(self, tree: Array, part: Sample) -> Array:
        """The row of the sample that each of a tree's splits is paired off with, or -1."""
        return part.rows_of(tree) if self._measure.pairs_off else np.full(len(tree), -1)

    def _part_changes(self, moves: Moves, part: Sample) -> Array:
        """Exact for adding one split, or removing one that is in doubt."""
        fixed = np.zeros(len(moves.tree), bool)
        if self._measure.pairs_off:  # A split that stays, and has a twin everywhere, is left out.
            rows, gone = part.rows_of(moves.tree), np.zeros(len(part.bits), bool)
            stays = ~moves.removed[moves.added >= 0].any(axis=0)
            fixed = np.append(part.unanimous(), False)[rows] & stays
            gone[rows[fixed]] = True
            part = part.without(gone)
        lost = (moves.removed[:, fixed] * self._weights(moves.tree[fixed])).sum(axis=1)
        rest = moves._replace(tree=moves.tree[~fixed], removed=moves.removed[:, ~fixed])
        return self._priced_changes(rest, part) + lost * part.shares.sum()

    def _priced_changes(self, moves: Moves, part: Sample) -> Array:
        columns = np.vstack((moves.tree, moves.candidates))
        n_own, counts = len(moves.tree), part.counts
        table = self._table(part.bits, columns, self._drop)
        prices = prices_of(table, self._twins(moves.tree, part), part)
        offers = best_offers(table, part, prices.highest)
        of_move, removed = np.ascontiguousarray(moves.removed.nonzero())
        starts = of_move.searchsorted(np.arange(np.count_nonzero(moves.added >= 0) + 1))
        gains = np.zeros(len(moves.added), np.int64)
        added = n_own + moves.added
        _add_gains(table, part.members, prices, offers, counts, added, starts, removed, gains)

        # What each split costs, less twice what it adds to the matchings.
        weights, scale = self._weights(columns) * part.shares.sum(), 2 / self._unit / TOTAL_COUNT
        own = weights[:n_own] - scale * (counts @ prices.losses)
        new = np.where(moves.added >= 0, np.append(weights, 0)[added] - scale * gains, 0)
        return new - np.bincount(of_move, own[removed], len(new))

    def lower_bounds(self, sample: Sample, centre: Array, *, closer: bool = False) -> Array:
        """Each topology's splits get the middle of their range of prices against `centre`.

        A split's offers then do not depend on the tree that it is in, so they are summed over the
        sample once, and a tree's bound is a sum over its splits. For `closer` bounds, the prices
        are first balanced against a few of the topologies.
        """
        if self._measure.pairs_off:  # Splits that all the trees have add to no distance.
            unanimous = sample.unanimous()
            centre = centre[~np.isin(keys_of(centre), keys_of(sample.bits[unanimous]))]
            sample = sample.without(unanimous)
        counts, few = sample.counts, sample.thinned(_BALANCED_AGAINST)
        demand = np.rint(few.frequencies() * WHOLE).astype(np.int64)

        def part_prices(part: Sample) -> Array:
            table = self._table(part.bits, centre, self._drop)
            found = prices_of(table, self._twins(centre, part), part)
            prices = (found.lowest + found.highest) // 2
            if closer:
                steps = (self._weights(part.bits) * self._unit / 16).astype(np.int32)[part.members]
                balance(self._table(part.bits, few.bits, self._drop), demand, part, prices, steps)
            return prices

        def total_offers(block: slice) -> Array:
            table = self._table(sample.bits, sample.bits[block], self._drop)
            return counts @ best_offers(table, sample, prices)

        parts = self._parts(sample, len(few.bits if closer else centre))
        prices = np.concatenate(list(self._each(part_prices, parts)))
        offers = np.concatenate([[], *self._each(total_offers, self._column_blocks(sample))])
        # The bits that were dropped from a score make an offer less than 1 higher.
        offers = (offers / TOTAL_COUNT + 1) / self._unit
        paid = (np.repeat(sample.shares, np.diff(sample.offsets)) * prices).sum() / self._unit
        weights = sample.totals(self._weights(sample.bits))
        return weights + (sample.shares * weights).sum() - 2 * (paid + sample.totals(offers))


@jit
def _add_gains(
    table: Array,
    members: Array,
    prices: Prices,
    offers: Array,
    counts: Array,
    added: Array,
    starts: Array,
    removed: Array,
    gains: Array,
) -> None:
    """Add up the offers of each move's new split, which is column ``added[move]`` of the table.

    The partners of ``removed[starts[move]:starts[move + 1]]`` go at their lowest price.
    """
    for tree in range(len(counts)):
        for move in range(len(starts) - 1):
            column = added[move]
            best = offers[tree, column]
            for place in range(starts[move], starts[move + 1]):
                freed = prices.partners[tree, removed[place]]
                if freed >= 0:
                    best = max(best, table[members[freed], column] - prices.lowest[freed])
            gains[move] += counts[tree] * best


class TransferEstimator(Estimator):
    """For the transfer distance, in which each split goes to the nearest of the other tree's."""

    def __init__(self, n_leaves: int, **where: Any) -> None:
        super().__init__(FIRST_CELL, n_leaves, **where)

    def _depths(self, bits: Array) -> Array:
        """The leaves to move from each split to get a trivial one."""
        sizes = bitsets.sizes(bits)
        return (np.minimum(sizes, self._n_leaves - sizes) - 1).astype(np.int32)

    def _to_move(self, rows: Array, columns: Array) -> Array:
        """int32, rows x columns: the leaves to move from one split to get the other."""
        differ = bitsets.sizes(columns).astype(np.int32) - 2 * self._table(rows, columns)
        differ += bitsets.sizes(rows).astype(np.int32)[:, None]
        return np.minimum(differ, self._n_leaves - differ)

    def _costs(self, to_move: Array, columns: Array, sample: Sample) -> Array:
        """Topologies x columns: what each split adds to a distance from that topology."""
        depths, free = self._depths(columns), np.zeros(len(sample.members), np.int32)
        return 1 - best_offers(depths - to_move, sample, free) / depths

    def _part_changes(self, moves: Moves, part: Sample) -> Array:
        """Exact, unless a move removes both of the two splits that are nearest to a sampled one."""
        columns = np.vstack((moves.tree, moves.candidates))
        n_own, to_move = len(moves.tree), self._to_move(part.bits, columns)
        costs = (part.shares[:, None] * self._costs(to_move, columns, part)).sum(axis=0)
        added = np.where(moves.added >= 0, n_own + moves.added, -1)
        outward = np.append(costs, 0)[added] - (moves.removed * costs[:n_own]).sum(axis=1)

        depths = self._depths(part.bits)[:, None]
        choices = np.hstack((to_move[:, :n_own], depths, depths))
        nearest, two_least = choices.argmin(axis=1), np.partition(choices, 1, axis=1)[:, :2]
        lost = np.vstack((moves.removed.T, np.zeros(len(added), bool)))[nearest]
        after = np.where(lost, two_least[:, 1:], two_least[:, :1])
        steps = np.minimum(after, np.hstack((to_move, depths))[:, added]) - two_least[:, :1]
        return outward + (part.frequencies()[:, None] / depths * steps).sum(axis=0)

    def lower_bounds(self, sample: Sample, centre: Array, *, closer: bool = False) -> Array:
        """The means themselves, up to rounding: both directions are sums over single splits."""

        def both_ways(block: slice) -> tuple[Array, Array]:
            columns = sample.bits[block]
            costs = self._costs(self._to_move(sample.bits, columns), columns, sample)
            outward = (sample.shares[:, None] * costs).sum(axis=0)
            return outward, (costs * frequencies[block]).sum(axis=1)

        frequencies = sample.frequencies()
        by_split, inward = [np.empty(0)], np.zeros(len(sample))
        for outward, term in self._each(both_ways, self._column_blocks(sample)):
            by_split.append(outward)
            inward += term
        return sample.totals(np.concatenate(by_split)) + inward
