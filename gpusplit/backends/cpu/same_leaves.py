"""The matching kernel for tiles whose trees all have the same leaves."""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array, Pointer
from gpusplit.backends.cpu.assign import (
    Workspace,
    assign,
    bits_to_clear,
    bits_to_drop,
    is_turned,
    narrow_row,
    stride_for,
)
from gpusplit.backends.cpu.certificate import ExactScores
from gpusplit.backends.cpu.scoring import Scorer, clear_padding, for_leaves, score_row, set_column
from gpusplit.backends.cpu.simd import (
    LANES,
    load,
    negative_lanes,
    padded,
    permute,
    splat,
    store,
    vectors,
)
from gpusplit.backends.local import LocalSplits
from gpusplit.jit import as_int32, inline, jit, pointer, popcount, shift
from gpusplit.loops import each, steps
from gpusplit.metrics.scores import finish

#: Stands in a tile for a pair that is too large for the workspace. No result is negative.
TOO_LARGE = -1.0
#: For each byte, the numbers of its set bits and then the others.
_SET_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(LANES) & 1, kind="stable").astype(
    np.int32
)
#: In a list of where splits were last seen, the entries that only pad a vector.
NEVER = 2**31 - 1


class Work(NamedTuple):
    """One thread's memory.

    Attributes
    ----------
    solver, largest
        An `assign.workspace`, and the most rows or columns that it holds.
    columns
        Two blocks of splits as `set_column` lays them out.
    lists
        Rows of int64, each longer than two trees' splits.
    cache
        Rows of narrow scores, as int32.
    exact
        The same rows in full, as int64, and then room for the scores of one matching.
    """

    solver: Workspace
    largest: int
    columns: Array
    lists: Array
    cache: Array
    exact: Array


@inline
def put_common_last(splits: Pointer, count: int, uses: Pointer, n_trees: int) -> None:
    """Reorder a tree's splits, so that those which a pair must match lie in few vectors."""
    front = 0
    for index in each(count):
        split = splits[index]
        splits[index], splits[front] = splits[front], split
        front += 8 * uses[2 * split + 1] < 7 * n_trees


@inline
def list_unshared(
    last_seen: Pointer, count: int, tree: int, unshared: Pointer, moves: Pointer
) -> tuple[int, int]:
    """List the splits that were not last seen in `tree`, and the `moves` that pack a row to them.

    A move is three numbers: a vector's start, its row of `_SET_FIRST`, and where it goes. Returns
    the lengths of both lists.
    """
    n_unshared, n_moves = 0, 0
    for start in steps(0, count, LANES):
        lanes = np.uint64(negative_lanes(load(last_seen, start) - tree))
        order = np.int64(lanes) * LANES
        store(unshared, n_unshared, load(pointer(_SET_FIRST), order) + start)
        moves[n_moves], moves[n_moves + 1], moves[n_moves + 2] = start, order, n_unshared
        n_moves += 3 * (lanes != 0)
        n_unshared += popcount(lanes)
    store(unshared, n_unshared, splat(unshared, 0))
    return n_unshared, n_moves


@inline
def _pack_rows(
    cache: Pointer,
    starts: Pointer,
    n_rows: int,
    moves: Pointer,
    n_moves: int,
    low: int,
    out: Pointer,
    stride: int,
) -> None:
    """Copy the columns that `moves` picks from cached rows. Each spills into the next."""
    for row in each(n_rows):
        source, target = shift(cache, starts[row]), shift(out, row * stride)
        for move in steps(0, n_moves, 3):
            order = load(pointer(_SET_FIRST), moves[move + 1])
            store(target, moves[move + 2], permute(load(source, moves[move]), order) & -(1 << low))


@jit
def match_tile(
    scorer: Scorer,
    n: int,
    bits: Array,
    local: LocalSplits,
    highest: int,
    grain: int,
    diagonal: int,
    marks: Array,
    work: Work,
    out: Array,
) -> None:
    """Solve the wanted pairs of a tile, where `out` is still 0.

    The splits of a row tree A are the columns of each matching. A split that many column trees
    have is scored against all of A once, and a pair then picks the scores that it needs. A rare
    split is scored directly, against only the splits of A that are left to match.

    No score is above `highest`, and all are multiples of `grain`. `marks` is zeroed, with two rows
    of an entry for each split.
    """
    n_rows, width, drop = len(out), bits.shape[1], bits_to_drop(highest)
    members, starts, weights = pointer(local.members), pointer(local.starts), pointer(local.weights)
    bit_rows, rows, uses = pointer(bits), pointer(local.rows), pointer(local.uses)
    scoring, sizes = for_leaves(scorer, n), pointer(local.sizes)
    index_in_a, cached_at = pointer(marks[0]), pointer(marks[1])
    scores = as_int32(pointer(work.solver.memory))
    cache, exact, capacity = pointer(work.cache), pointer(work.exact), len(work.cache)
    all_of_a, rest_of_a = pointer(work.columns[0]), pointer(work.columns[1])
    last_seen = shift(as_int32(pointer(work.lists[0])), 1)
    a_left, b_left = as_int32(pointer(work.lists[1])), pointer(work.lists[2])
    sources, moves = pointer(work.lists[3]), pointer(work.lists[4])
    cache_start = cache_end = 1  # Places in the cache only grow, so older ones are known as stale.
    for i in range(n_rows):
        a, m = shift(members, starts[i]), starts[i + 1] - starts[i]
        full, cache_start, n_open = padded(m), cache_end, 0
        for j in each(out.shape[1]):
            n_open += out[i, j] == 0
        if not n_open:
            continue
        # Caching pays if a split's uses in the tile, times the splits left to match, reach this.
        worth_caching = 3 * m * out.shape[1] // (2 * n_open)
        put_common_last(a, m, uses, out.shape[1])
        if m:
            clear_padding(all_of_a, m, width)
        for index in range(full):
            last_seen[index] = -1 if index < m else NEVER
        for index in each(m):
            index_in_a[a[index]] = (index + 1) * scorer.pairs_off
            own = shift(bit_rows, rows[a[index]] * width)
            set_column(all_of_a, full, index, own, sizes[a[index]], width)
        for j in range(max(0, i + diagonal + 1), out.shape[1]):
            if out[i, j] != 0:
                continue
            n_b, matched = 0, local.totals[n_rows + j]
            for entry in range(starts[n_rows + j], starts[n_rows + j + 1]):
                twin = index_in_a[members[entry]]
                last_seen[twin - 1], b_left[n_b] = j, members[entry]
                n_b += twin == 0
            n_a, n_moves = list_unshared(last_seen, m, j, a_left, moves)
            if max(n_a, n_b) > work.largest:
                out[i, j] = TOO_LARGE
                continue
            n_cached, n_direct = 0, 0
            for entry in each(n_b):
                split = b_left[entry]
                matched -= weights[split]
                if cached_at[split] < cache_start:
                    used = cache_end - cache_start
                    rare = uses[2 * split + 1] * n_a < worth_caching
                    if rare or used + full > capacity or not n_a:
                        b_left[n_direct] = split
                        n_direct += 1
                        continue
                    own = shift(bit_rows, rows[split] * width)
                    score_row(
                        scoring, own, sizes[split], width, all_of_a, m, full, shift(exact, used)
                    )
                    narrow_row(shift(exact, used), m, drop, 0, shift(cache, used))
                    cached_at[split] = cache_end
                    cache_end += full
                sources[n_cached] = cached_at[split] - cache_start
                n_cached += 1
            if n_a and n_b:
                stride, low, pitch = stride_for(n_b, n_a), bits_to_clear(n_b, n_a), padded(n_a)
                _pack_rows(cache, sources, n_cached, moves, n_moves, low, scores, stride)
                for word in each(width + 1 if n_direct else 0):
                    source, target = shift(all_of_a, word * full), shift(rest_of_a, word * pitch)
                    for column in vectors(n_a):
                        for lane in range(LANES):
                            target[column + lane] = source[a_left[column + lane]]
                for row in each(n_direct):
                    sources[n_cached + row] = start = capacity + row * pitch
                    own = shift(bit_rows, rows[b_left[row]] * width)
                    size = sizes[b_left[row]]
                    score_row(scoring, own, size, width, rest_of_a, n_a, pitch, shift(exact, start))
                for row in steps(n_cached, n_b, 1):
                    narrow_row(
                        shift(exact, sources[row]), n_a, drop, low, shift(scores, row * stride)
                    )
                in_full = ExactScores(
                    exact, sources, n_cached, a_left, n_b, n_a, is_turned(n_b, n_a)
                )
                matched += assign(in_full, drop, grain, work.solver)
            weight = local.totals[i] + local.totals[n_rows + j]
            out[i, j] = finish(
                weight, matched, scorer.units[n], scorer.similarity, scorer.normalize
            )
            if work.solver.stop[0]:
                return
        for index in range(m):
            index_in_a[a[index]] = 0
