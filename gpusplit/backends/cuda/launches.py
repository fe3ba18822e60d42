"""The sizes of the launches that score splits and solve matchings."""

from typing import Any, NamedTuple

import numpy as np

from gpusplit.backends.cuda import entropies

WARP = 32
#: The largest matching of each bin that a warp solves. Less shared memory means more warps at once.
WARP_BINS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128)
VECTOR_WORDS, BLOCK_VECTOR_WORDS = 4, 6
#: A grid has at most this many blocks along its second and third axes.
MOST_BLOCKS = 65_535
_SQUARE, _COUNT_THREADS, _COUNT_SHARED = 64, 256, 2 * 8 * 66 * 8
_SCORE_THREADS = (32, 8, 1)
MOST_TABLE_ROWS = MOST_BLOCKS * _SCORE_THREADS[1]
_PLAIN_SHARED, _RESERVED_SHARED = 48 << 10, 1 << 10
_MOST_RESIDENT = 32


def blocks_for(items: int, threads: int) -> int:
    """The blocks that give each item a thread."""
    return -(-items // threads)


class Side(NamedTuple):
    """The rows or columns of a batch of tables: bitsets, and for each table ids and sizes."""

    bits: Any
    ids: Any
    sizes: Any


def score_tables(
    device: Any, score: Any, lookup: Any, rows: Side, columns: Side, extents: Any, leaves: Any
) -> Any:
    """Count and score a batch of tables. `lookup` has the metric's tables and their starts."""
    (batch, height), width = rows.ids.shape, columns.ids.shape[1]
    shape = batch, height, width
    cells, scores = device.xp.empty(shape, np.int32), device.xp.empty(shape, np.int64)
    device.launch(
        "counts", "count_cells",
        batch * blocks_for(height, _SQUARE) * blocks_for(width, _SQUARE),
        _COUNT_THREADS, _COUNT_SHARED,
        rows.bits, rows.ids, columns.bits, columns.ids, extents, rows.bits.shape[1],
        height, width, cells,
    )  # fmt: skip
    device.run(
        entropies.score_kernel(score),
        tuple(map(blocks_for, (width, height, batch), _SCORE_THREADS)), _SCORE_THREADS,
        cells, rows.sizes, columns.sizes, extents, leaves, *lookup, scores,
    )  # fmt: skip
    return scores


class Bin(NamedTuple):
    """A launch of ``assign.cu`` for the matchings larger than `smallest`, up to `capacity`."""

    kernel: str
    smallest: int
    capacity: int
    blocks: int
    threads: int
    shared: int
    scratch: int


def plan_bins(device: Any, largest: int, n_pairs: int, budget: int) -> list[Bin]:
    """The launches that solve every matching of up to `largest` columns."""
    bins, smallest = [], 0
    for capacity in WARP_BINS:
        shared = 8 * capacity * (capacity + VECTOR_WORDS)
        if smallest >= largest or shared > device.shared_per_block:
            break
        resident = min(_MOST_RESIDENT, device.shared_per_processor // (shared + _RESERVED_SHARED))
        blocks = min(n_pairs, device.processors * max(resident, 1))
        name = f"assign_warp{blocks_for(capacity, WARP)}"
        bins.append(Bin(name, smallest, capacity, blocks, WARP, shared, 0))
        smallest = capacity
    if smallest < largest:
        threads = min(512, WARP * blocks_for(largest, WARP))
        words = largest * (largest + BLOCK_VECTOR_WORDS)
        blocks = max(1, min(n_pairs, device.processors * (1024 // threads), budget // (8 * words)))
        shared = 8 * (2 * WARP + BLOCK_VECTOR_WORDS * largest)
        shared = shared if shared <= _PLAIN_SHARED else 8 * 2 * WARP
        bins.append(Bin("assign_block", smallest, largest, blocks, threads, shared, blocks * words))
    return bins


def solve_pairs(device: Any, tile: tuple[Any, ...], sizes: Any, matched: Any, budget: int) -> None:
    """Add each pair's best total score to `matched`. `tile` has the fields of that C++ struct."""
    xp = device.xp
    bins = plan_bins(device, int(sizes.max()), len(sizes), budget)
    counters = xp.zeros(len(bins), np.int32)
    for number, one in enumerate(bins):
        # Chunks save atomic operations, but each team should get several.
        chunk = max(1, min(WARP, len(sizes) // (8 * one.blocks)))
        scratch = xp.empty(one.scratch, np.int64) if one.scratch else None
        device.launch(
            "assign", one.kernel, one.blocks, one.threads, one.shared,
            *tile, sizes, one.smallest, one.capacity, chunk, counters[number:], scratch,
            one.shared > 8 * 2 * WARP, matched,
        )  # fmt: skip
