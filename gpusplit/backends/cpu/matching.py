"""The matching metrics on the CPU: picks a kernel for each tile, and gives it memory."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np

from gpusplit import bitsets
from gpusplit.arrays import Array, aligned
from gpusplit.backends.base import Backend, Job, Tile
from gpusplit.backends.cpu import assign, pairs, same_leaves, shared_splits
from gpusplit.backends.cpu.routine import CpuRoutine
from gpusplit.backends.cpu.same_leaves import TOO_LARGE, Work
from gpusplit.backends.cpu.scoring import Scorer, compile_score, memorize, score_rows
from gpusplit.backends.cpu.screening import Screener
from gpusplit.backends.cpu.simd import padded
from gpusplit.backends.cutoffs import CutoffJob
from gpusplit.backends.local import localize
from gpusplit.limits import require_memory
from gpusplit.metrics import MatchingMetric, lookup
from gpusplit.metrics.scores import finish

_CACHE_SCORES = 2 << 20
_MEMO_SCORES = 2 << 20
_FEW_SCORES = 4_000_000
#: A score is at most the weight of either split, but for the rounding of a few table entries.
_ROUNDING = 16
#: A matching with more rows than this, or more words to count, gets memory of its own, and threads
#: if there are idle ones.
_LARGEST_IN_TILE, _MOST_WORDS_IN_TILE = 1200, 30_000_000


class Matching(NamedTuple):
    """One solved pair.

    `splits` are the distinct splits on the `leaves` that the trees share, and `sides` says which
    tree has each. `first` and `second` list the splits that the solver matched with each other.
    """

    leaves: Array
    splits: Array
    sides: Array
    first: Array
    second: Array
    value: float


def _scorer(metric: MatchingMetric, fewest: int, most: int, normalize: bool) -> Scorer:
    address, tables = compile_score(metric.score).address, lookup(metric, fewest, most)
    return Scorer(address, *tables, metric.pairs_off, metric.matches, metric.similarity, normalize)


def as_columns(splits: Array) -> Array:
    """Splits as `scoring.set_column` lays them out."""
    columns = np.zeros((splits.shape[1] + 1, padded(len(splits))), np.int64)
    columns[0, : len(splits)] = bitsets.sizes(splits)
    columns[1:, : len(splits)] = splits.view(np.int64).T
    return columns


def score_splits(
    splits: Array, columns: Array, count: int, n_leaves: int, metric: MatchingMetric
) -> Array:
    """`Backend.score_splits`, against `count` splits from `as_columns`."""
    out = np.empty((len(splits), padded(count)), np.int64)
    scorer = _scorer(metric, n_leaves, n_leaves, False)
    score_rows(scorer, n_leaves, np.array(splits, order="C"), columns, count, out)
    return out[:, :count]


class MatchingRoutine(CpuRoutine[MatchingMetric]):
    """Tiles of trees with the same leaves reuse their scores. Other pairs are taken one by one."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        job, metric = self.job, self.metric
        self._scorer = _scorer(metric, job.fewest, job.most, job.normalize)
        width = job.forest.bits.shape[1]
        self._largest = min(_LARGEST_IN_TILE, math.isqrt(_MOST_WORDS_IN_TILE // width))
        n_pairs = math.prod(job.shape)
        if job.same_leaves and metric.matches and n_pairs * job.most**2 > _FEW_SCORES:
            entries = min(_MEMO_SCORES, int(n_pairs * metric.matching_size(job) ** 2) // 32)
            self._scorer = memorize(self._scorer, job.most, entries)

    @classmethod
    def tile_shape(cls, job: Job, workers: int) -> tuple[int, int]:
        rows, columns = super().tile_shape(job, workers)
        if not cast(MatchingMetric, job.metric).matches:
            rows = math.ceil(rows / shared_splits.BATCH) * shared_splits.BATCH
        if isinstance(job, CutoffJob):  # Its pairs are quicker, so more must share a tile's setup.
            rows = max(rows, min(4 * rows, job.shape[0] // (8 * workers - 7)))
        return rows, columns

    def pairs(self, first: Array, second: Array) -> Array:
        values = np.zeros(len(first))
        pairs.solve_pairs(self._scorer, first, second, self.pruning(), self._work(), values)
        self._solve_large(first, second, values)
        return values

    def tile(self, rows: Array, columns: Array, diagonal: int) -> Array:
        job, metric = self.job, self.metric
        if len(rows) == len(columns) == 1:
            return self.pairs(rows, columns)[None]
        if not job.same_leaves:
            return super().tile(rows, columns, diagonal)
        if diagonal == -len(rows) and len(rows) > 4 * len(columns) and metric.matches:
            return self.tile(columns, rows, -len(columns)).T  # The kernels reuse work along a row.
        block, local = np.zeros((len(rows), len(columns))), localize(job, rows, columns)
        if metric.matches:
            marks = np.zeros((2, len(local.rows)), np.int64)
            highest = int(local.weights.max(initial=0)) + _ROUNDING
            if isinstance(job, CutoffJob) and job.known:
                job.known.enter(rows, columns, block)
            if (
                isinstance(job, CutoffJob)
                and np.diff(local.starts).max() <= self._largest
                and self._screener(job).may_pay(local, len(columns))
            ):
                if not Screener.has_room_for(local):
                    return self._in_halves(rows, columns, diagonal)
                trees = np.concatenate((rows, columns))
                self._screener(job).screen(trees, local, highest, diagonal, block)
            same_leaves.match_tile(
                self._scorer, job.most, job.forest.bits, local, highest, metric.grain_for(job.most),
                diagonal, marks, self._work(), block,
            )  # fmt: skip
            self._solve_large(rows[:, None], columns, block)
        else:
            shared_splits.fill_tile(self._scorer, job.most, local, diagonal, block)
        return block

    def _in_halves(self, rows: Array, columns: Array, diagonal: int) -> Array:
        """A tile with too many splits to screen at once, cut across its longer side."""
        block = np.empty((len(rows), len(columns)))
        for top, bottom, left, right in Tile(0, len(rows), 0, len(columns)).halves():
            shifted = max(diagonal + top - left, top - bottom)
            block[top:bottom, left:right] = self.tile(
                rows[top:bottom], columns[left:right], shifted
            )
        return block

    def _screener(self, job: CutoffJob) -> Screener:
        if not hasattr(self.local, "screener"):
            self.local.screener = Screener(job, self._scorer, self.threads, self.stop)
        return self.local.screener

    def _solve_large(self, first: Array, second: Array, values: Array) -> None:
        """Replace each `TOO_LARGE`. The topologies broadcast to the shape of `values`."""
        if self.job.most > self._largest:
            first, second = np.broadcast_arrays(first, second)
            for place in map(tuple, np.argwhere(values == TOO_LARGE)):
                if not self.stop[0]:
                    values[place] = self.match(int(first[place]), int(second[place])).value

    def match(self, first: int, second: int) -> Matching:
        """Solve one pair of topologies, of any size."""
        job, scorer, pruning, work = self.job, self._scorer, self.pruning(), self._work()
        n, count, height, width, weight, matched = pairs.list_splits(
            scorer, first, second, True, pruning, work
        )
        rows, columns = work.lists[pairs.FIRST_LEFT, :height], work.lists[pairs.SECOND_LEFT, :width]
        paired = np.empty(0, int), np.empty(0, int)
        if height and width:
            size = 16 * padded(height) * padded(width) * min(self.threads, job.n_pairs)
            require_memory(size, f"matching {height:,} splits with {width:,}")
            scores = np.empty((height, padded(width)), np.int64)
            block = as_columns(pruning.pruned[columns])

            def score(top: int) -> None:
                part = slice(top, top + 64)
                if not self.stop[0]:
                    splits = pruning.pruned[rows[part]]
                    score_rows(scorer, n, splits, block, width, scores[part])

            with ThreadPoolExecutor(max(1, self.threads // job.n_pairs)) as pool:
                list(pool.map(score, range(0, height, 64)))
            if not self.stop[0]:
                space = assign.workspace(height, width, self.stop)
                partners = work.lists[pairs.SPARE]
                matched += pairs.solve(scores, width, partners, space)
                held = np.flatnonzero(partners[:height] >= 0)
                held = held[np.argsort(partners[held])]
                paired = held, partners[held]
        return Matching(
            pruning.pruned[-1],
            pruning.pruned[:count],
            pruning.sides[:count],
            rows[paired[0]],
            columns[paired[1]],
            float(finish(weight, matched, scorer.units[n], scorer.similarity, scorer.normalize)),
        )

    def _work(self) -> Work:
        if not hasattr(self.local, "work"):
            job = self.job
            most, largest = padded(job.most + 1), min(job.most, self._largest)
            cached = _CACHE_SCORES if job.n_pairs > 1 and not job.paired else 0
            self.local.work = Work(
                solver=assign.workspace(largest, largest, self.stop),
                largest=largest,
                columns=np.zeros((2, most * (job.forest.bits.shape[1] + 1)), np.int64),
                lists=np.empty((5, 2 * most + 16), np.int64),
                cache=aligned(cached, np.int32),
                exact=aligned(cached + padded(largest) ** 2),
            )
        return self.local.work
