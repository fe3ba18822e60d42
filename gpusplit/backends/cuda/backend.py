"""The ``cuda`` backend: the host's part of each tile.

The bitsets go to the device once. For each tile the host only renumbers splits. Two threads, each
with a stream, take turns, so one tile's copies and host work overlap the other's kernels.
"""

import contextlib
import threading
from typing import Any

import numpy as np

from gpusplit import bitsets
from gpusplit.backends.base import Backend, Job, Tile
from gpusplit.backends.cuda import entropies, launches
from gpusplit.backends.cuda.launches import Side, blocks_for
from gpusplit.backends.cuda.layout import lay_out, memberships
from gpusplit.backends.local import localize
from gpusplit.errors import LimitError
from gpusplit.jit import Array
from gpusplit.limits import format_bytes
from gpusplit.metrics import Metric, lookup

_TILE_SIDE = 2048
#: A tile holds about this much CPU work, so that Ctrl-C and checkpoints do not wait long for it.
_TILE_CPU_SECONDS = 30
_MOST_BUDGET = 4 << 30
_BYTES_PER_SCORE, _BYTES_PER_PAIR = 12, 28
_THREADS = 128


def open_device() -> Any:
    """The current GPU."""
    from gpusplit.backends.cuda.device import Device

    return Device()


class _OverBudgetError(Exception):
    """Part of a tile needs more memory than one thread should take."""


class CudaBackend(Backend):
    """Returns CuPy arrays, which stay on the device until `to_host`."""

    workers = 2

    def __init__(self, threads: int = 1) -> None:
        super().__init__(threads)
        self._device = open_device()
        self.xp = self._device.xp
        self._cancelled = threading.Event()

    def load(self, job: Job) -> "CudaBackend":
        self.job, forest, device = job, job.forest, self._device
        try:
            self._bits, *self._lookup, self._units = device.upload(
                forest.bits, *lookup(job.metric, job.fewest, job.most)
            )
            if not job.same_leaves:
                splits = np.append(forest.splits, np.int32(0))
                self._trees = device.upload(forest.offsets, splits, forest.leaves)
        except MemoryError:
            size = format_bytes(forest.bits.nbytes + forest.splits.nbytes)
            raise LimitError(f"the trees' splits ({size}) do not fit in the GPU's memory") from None
        self._budget = min(_MOST_BUDGET, device.free_memory() // (4 * self.workers))
        return self

    @staticmethod
    def tile_shape(job: Job, workers: int) -> tuple[int, int]:
        n_pairs = int(min(_TILE_SIDE**2, max(1024, _TILE_CPU_SECONDS / job.pair_seconds())))
        # Square tiles share the most splits for their number of pairs.
        side = int(n_pairs**0.5)
        columns = min(len(job.columns), max(side, min(n_pairs // len(job.rows), 16 * side)))
        return min(n_pairs // columns, 16 * side), columns

    def active(self) -> contextlib.AbstractContextManager[None]:  # type: ignore[override]
        return self._device.active()

    def to_host(self, array: Any) -> Array:
        return self._device.download(array)

    def cancel(self) -> None:
        self._cancelled.set()

    def compute(self, tile: Tile) -> Array:
        """A tile, cut into halves until its parts fit in memory."""
        block = self.xp.zeros((tile.bottom - tile.top, tile.right - tile.left))
        parts = [tile]
        while parts and not self._cancelled.is_set():
            top, bottom, left, right = part = parts.pop()
            if not self.job.pairs_in(part):
                continue
            solve = self._same_leaves if self.job.same_leaves else self._pruned
            try:
                values = self._finish(*solve(*self.job.sides(part)))
                place = np.s_[
                    top - tile.top : bottom - tile.top, left - tile.left : right - tile.left
                ]
                block[place] = values.reshape(bottom - top, right - left)
                continue
            except _OverBudgetError:
                pass
            except MemoryError:  # CuPy's OutOfMemoryError: something else has taken memory.
                if (bottom - top) * (right - left) == 1:
                    raise LimitError(
                        "one pair of these trees does not fit in the GPU's memory"
                    ) from None
                self._budget //= 2
            if bottom - top > right - left:
                middle = (top + bottom) // 2
                parts += [part._replace(bottom=middle), part._replace(top=middle)]
            else:
                middle = (left + right) // 2
                parts += [part._replace(right=middle), part._replace(left=middle)]
        return block

    def score_splits(self, a: Array, b: Array, n_leaves: int, metric: Metric) -> Array:
        xp, device = self.xp, self._device
        *tables, extents, leaves = device.upload(
            *lookup(metric, n_leaves, n_leaves)[:2], _int32([[len(a), len(b)]]), _int32([n_leaves])
        )
        rows, columns = (
            Side(
                xp.ascontiguousarray(bits),
                xp.arange(len(bits), dtype=np.int32)[None],
                bitsets.sizes(bits, xp).astype(np.int32)[None],
            )
            for bits in (a, b)
        )
        return launches.score_tables(device, metric.score, tables, rows, columns, extents, leaves)[
            0
        ]

    def _check_budget(self, n_pairs: int, size: int, launchable: bool) -> None:
        if n_pairs > 1 and (size + _BYTES_PER_PAIR * n_pairs > self._budget or not launchable):
            raise _OverBudgetError

    def _sums(self, n_pairs: int) -> list[Any]:
        """Room for each pair's W1 + W2, matched score, and size of matching."""
        return [self.xp.empty(n_pairs, kind) for kind in (np.int64, np.int64, np.int32)]

    def _same_leaves(self, rows: Array, columns: Array, diagonal: int) -> tuple[Any, Any, Any]:
        """Score each distinct split of the rows against each of the columns, once."""
        job, device, n_pairs = self.job, self._device, len(rows) * len(columns)
        local = localize(job, rows, columns)
        layout = lay_out(local, job.metric.pairs_off)
        height, width = len(layout.rows) * job.metric.matches, len(layout.columns)
        size = _BYTES_PER_SCORE * height * width + len(local.totals) * layout.n_common // 8
        self._check_budget(n_pairs, size, height <= launches.MOST_TABLE_ROWS)

        members, presence, split_weights, starts, totals, leaves, extents, *lists = device.upload(
            *memberships(local, layout, len(rows)),
            np.append(local.weights[layout.rows[: layout.n_common]], 0),
            local.starts, local.totals, _int32([job.most]), _int32([[height, width]]),
            *(_int32(of[side][None]) for side in layout[:2] for of in (local.rows, local.sizes)),
        )  # fmt: skip
        weights, matched, sizes = self._sums(n_pairs)
        device.launch(
            "pair_off", "pair_off", blocks_for(n_pairs, _THREADS), _THREADS, 0,
            presence, len(presence), split_weights, starts, totals, local.common,
            len(rows), len(columns), diagonal, weights, matched, sizes,
        )  # fmt: skip
        if height and width:
            sides = Side(self._bits, *lists[:2]), Side(self._bits, *lists[2:])
            table = launches.score_tables(
                device, job.metric.score, self._lookup, *sides, extents, leaves
            )
            tile = table, width, None, starts, members, presence, layout.n_common
            launches.solve_pairs(
                device, (*tile, len(rows), len(columns)), sizes, matched, self._budget
            )
        return weights, matched, leaves

    def _pruned(self, rows: Array, columns: Array, diagonal: int) -> tuple[Any, Any, Any]:
        """Prune each pair to its shared leaves, and give it a table of its own."""
        job, device, xp, n_pairs = self.job, self._device, self.xp, len(rows) * len(columns)
        forest, trees = job.forest, np.concatenate((rows, columns))
        longest = max(1, int((forest.offsets[trees + 1] - forest.offsets[trees]).max()))
        words, n_slots = forest.bits.shape[1], 4 << longest.bit_length()
        size = longest * (_BYTES_PER_SCORE * longest * job.metric.matches + 16 * words + 32)
        self._check_budget(n_pairs, n_pairs * (size + 4 * n_slots), n_pairs <= launches.MOST_BLOCKS)

        pruned = xp.empty((n_pairs * 2 * longest, words), np.uint64)
        sides, split_sizes = (xp.zeros((n_pairs, 2 * longest), np.int32) for _ in range(2))
        leaves, extents = xp.empty(n_pairs, np.int32), xp.zeros((n_pairs, 2), np.int32)
        lists = [xp.empty((n_pairs, longest), np.int32) for _ in range(4)]
        device.launch(
            "prune", "prune_pairs", n_pairs, _THREADS, 0,
            self._bits, words, *self._trees, *device.upload(rows, columns), len(columns), diagonal,
            longest, job.metric.pairs_off, n_slots, xp.zeros(n_pairs * n_slots, np.int32),
            pruned, sides, split_sizes, leaves, extents, *lists,
        )  # fmt: skip
        weights, matched, sizes = self._sums(n_pairs)
        device.run(
            entropies.weigh_kernel(job.metric.score), (blocks_for(n_pairs, _THREADS),), (_THREADS,),
            sides, split_sizes, extents, leaves, *self._lookup, job.metric.pairs_off,
            weights, matched, sizes,
        )  # fmt: skip
        if job.metric.matches:
            both = Side(pruned, *lists[:2]), Side(pruned, *lists[2:])
            table = launches.score_tables(
                device, job.metric.score, self._lookup, *both, extents, leaves
            )
            tile = table, longest, extents, None, None, None, 0, len(rows), len(columns)
            launches.solve_pairs(device, tile, sizes, matched, self._budget)
        return weights, matched, leaves

    def _finish(self, weights: Any, matched: Any, leaves: Any) -> Any:
        values = self.xp.empty(len(weights))
        self._device.run(
            entropies.finish_pairs, (blocks_for(len(values), _THREADS),), (_THREADS,),
            weights, matched, leaves, self._units, self.job.metric.similarity, self.job.normalize,
            values,
        )  # fmt: skip
        return values


def _int32(values: Any) -> Array:
    return np.asarray(values, np.int32)
