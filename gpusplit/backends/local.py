"""Numbers the splits of one tile afresh, so that work follows the tile and not the whole sample."""

import functools
from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array
from gpusplit.backends.base import Job
from gpusplit.bitsets import size_of
from gpusplit.jit import jit, pointer, shift
from gpusplit.metrics import MatchingMetric


class LocalSplits(NamedTuple):
    """The splits of a tile's trees: first its rows, then its columns.

    Attributes
    ----------
    starts, members
        Tree t has the local splits ``members[starts[t]:starts[t + 1]]``. Where identical splits
        are paired off, those that every tree has are left out.
    rows, sizes, weights
        For each local split: its row in the forest's bits, its leaves and its weight, which is 0
        unless the metric is a matching one.
    uses
        For each local split, how many row trees and how many column trees have it.
    totals, common
        The total weight of each tree, and that of the splits left out.
    """

    starts: Array
    members: Array
    rows: Array
    sizes: Array
    weights: Array
    uses: Array
    totals: Array
    common: int


@functools.lru_cache(32)
def _weight_by_size(metric: MatchingMetric, n_leaves: int) -> Array:
    return metric.weights(np.arange(n_leaves + 1), n_leaves)


def localize(job: Job, rows: Array, columns: Array) -> LocalSplits:
    """The local splits of some topologies that all have the same leaves."""
    forest, trees = job.forest, np.concatenate((rows, columns))
    entries = int((forest.offsets[trees + 1] - forest.offsets[trees]).sum())
    most = min(entries, len(forest.bits))
    local = LocalSplits(
        starts=np.zeros(len(trees) + 1, np.int64),
        members=np.empty(entries + 1, np.int32),
        rows=np.empty(most, np.int32),
        sizes=np.empty(most, np.int64),
        weights=np.empty(most, np.int64),
        uses=np.zeros((most, 2), np.int32),
        totals=np.zeros(len(trees), np.int64),
        common=0,
    )
    numbers = np.zeros(len(forest.bits), np.int32)  # Only the pages that are touched cost anything.
    if isinstance(job.metric, MatchingMetric):
        weight_by_size, pairs_off = _weight_by_size(job.metric, job.most), job.metric.pairs_off
    else:
        weight_by_size, pairs_off = np.zeros(job.most + 1, np.int64), False
    count, common = _renumber(
        forest.bits, forest.offsets, forest.splits, trees, len(rows),
        weight_by_size, pairs_off, numbers, local,
    )  # fmt: skip
    return LocalSplits(
        local.starts, local.members[: local.starts[-1]], local.rows[:count], local.sizes[:count],
        local.weights[:count], local.uses[:count], local.totals, common,
    )  # fmt: skip


@jit
def _renumber(
    bits: Array,
    offsets: Array,
    splits: Array,
    trees: Array,
    n_rows: int,
    weight_by_size: Array,
    pairs_off: bool,
    numbers: Array,
    local: LocalSplits,
) -> tuple[int, int]:
    members, uses, weights = pointer(local.members), pointer(local.uses), pointer(local.weights)
    number_of, width = pointer(numbers), bits.shape[1]
    count, filled = 0, 0
    for tree in range(len(trees)):
        total = 0
        for place in range(offsets[trees[tree]], offsets[trees[tree] + 1]):
            row = pointer(splits)[place]
            if not number_of[row]:
                size = size_of(shift(pointer(bits), row * width), width)
                local.rows[count], local.sizes[count] = row, size
                weights[count] = weight_by_size[size]
                count += 1
                number_of[row] = count
            split = number_of[row] - 1
            members[filled] = split
            filled += 1
            uses[2 * split + (tree >= n_rows)] += 1
            total += weights[split]
        local.starts[tree + 1], local.totals[tree] = filled, total
    common, kept, start, n_trees = 0, 0, 0, len(trees)
    if not pairs_off:
        return count, common
    for split in range(count):
        common += weights[split] * (uses[2 * split] + uses[2 * split + 1] == n_trees)
    for tree in range(n_trees):
        for place in range(start, local.starts[tree + 1]):
            members[kept] = split = members[place]
            kept += uses[2 * split] + uses[2 * split + 1] != n_trees
        start, local.starts[tree + 1] = local.starts[tree + 1], kept
    return count, common
