"""Tiles of the metrics under which only identical splits score, such as Robinson-Foulds.

Two trees differ by the splits that just one of them has. That is also true of their *departures*
from the tile's majority: the rare splits that a tree has, and the frequent ones that it lacks. In a
posterior, a tree has several times fewer departures than splits.
"""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array, aligned
from gpusplit.backends.cpu.scoring import Scorer
from gpusplit.backends.cpu.simd import LANES, load, splat, store
from gpusplit.backends.local import LocalSplits
from gpusplit.jit import jit, pointer, shift
from gpusplit.metrics.scores import finish

#: The row trees that are compared with a column tree at once.
BATCH = 2 * LANES


class _Departures(NamedTuple):
    """Tree t departs in the local splits ``members[starts[t]:starts[t + 1]]``.

    Attributes
    ----------
    starts, members
        int64 and int32.
    totals
        int64: the weight of each tree's departures.
    """

    starts: Array
    members: Array
    totals: Array


def fill_tile(scorer: Scorer, n: int, local: LocalSplits, diagonal: int, out: Array) -> None:
    """Compute the wanted pairs of a tile whose trees have the same n leaves."""
    n_trees, uses = len(local.totals), local.uses[:, 0] + local.uses[:, 1]
    is_rare = 2 * uses <= n_trees
    departures = _Departures(
        starts=np.zeros(n_trees + 1, np.int64),
        members=np.empty(len(local.members) + 1, np.int32),
        totals=np.empty(n_trees, np.int64),
    )
    # A split that all the trees have is no departure, and `local` may have left it out.
    frequent = np.flatnonzero(~is_rare & (uses < n_trees))
    _list_departures(local, is_rare, frequent, np.full(len(uses), -1, np.int32), departures)
    table = aligned((len(uses) + 1, BATCH), zeroed=True)
    _compare(scorer, n, local, departures, diagonal, table, out)


@jit
def _list_departures(
    local: LocalSplits, is_rare: Array, frequent: Array, last_seen: Array, out: _Departures
) -> None:
    splits, seen, members = pointer(local.members), pointer(last_seen), pointer(out.members)
    filled = 0
    for tree in range(len(out.totals)):
        for place in range(local.starts[tree], local.starts[tree + 1]):
            members[filled] = split = splits[place]
            seen[split] = tree
            filled += pointer(is_rare)[split]
        for split in frequent:
            members[filled] = split
            filled += seen[split] != tree
        total = 0
        for place in range(out.starts[tree], filled):
            total += pointer(local.weights)[members[place]]
        out.starts[tree + 1], out.totals[tree] = filled, total


@jit
def _compare(
    scorer: Scorer,
    n: int,
    local: LocalSplits,
    departures: _Departures,
    diagonal: int,
    table: Array,
    out: Array,
) -> None:
    """`table` is zeroed, with a spare row and then a row for each split.

    It holds a split's weight for each of a batch of row trees that departs in it, so that what a
    column tree has in common with the whole batch is one sum of vectors.
    """
    n_rows, members, starts = len(out), pointer(departures.members), pointer(departures.starts)
    sums, weights = pointer(table), shift(pointer(table), BATCH)
    totals, departed, unit = pointer(local.totals), pointer(departures.totals), scorer.units[n]
    for top in range(0, n_rows, BATCH):
        height = min(BATCH, n_rows - top)
        for i in range(height):
            for place in range(starts[top + i], starts[top + i + 1]):
                weights[members[place] * BATCH + i] = local.weights[members[place]]
        for j in range(max(0, top + diagonal + 1), out.shape[1]):
            first = second = splat(sums, 0)
            for place in range(starts[n_rows + j], starts[n_rows + j + 1]):
                first = first + load(weights, members[place] * BATCH)
                second = second + load(weights, members[place] * BATCH + LANES)
            store(sums, 0, first)
            store(sums, LANES, second)
            for i in range(height):
                weight = totals[top + i] + totals[n_rows + j]
                matched = sums[i] + (weight - departed[top + i] - departed[n_rows + j] >> 1)
                value = finish(weight, matched, unit, scorer.similarity, scorer.normalize)
                pointer(out)[(top + i) * out.shape[1] + j] = value
        for i in range(height):
            for place in range(starts[top + i], starts[top + i + 1]):
                weights[members[place] * BATCH + i] = 0
