"""Finds the nearly tight edges of a solved matching, and sets aside those that lie on no cycle.

A column's *suitors* are the other columns whose rows would almost as soon have it. Rows can trade
columns only round a cycle of suitors. All of this reads the narrow scores alone.
"""

import numpy as np

from gpusplit.arrays import Pointer
from gpusplit.backends.cpu.paths import Problem
from gpusplit.backends.cpu.simd import (
    LANES,
    equal,
    lane_numbers,
    less,
    load,
    negative_lanes,
    splat,
    store,
    vectors,
)
from gpusplit.jit import inline, lowest_bit, shift
from gpusplit.loops import each, select, steps

#: An edge is nearly tight within this many units. A unit is the last place of a narrow score.
NEAR = 16
_WORD, _COLUMN_BITS = 2**32 - 1, 18


@inline
def mark_suitors(problem: Problem, marks: Pointer, limits: Pointer, starts: Pointer) -> None:
    """For each column, mark the other columns whose rows have a nearly tight edge to it.

    Column m is bit m % 32 of ``marks[m // 32 * stride + j]``. `limits` gets each column's cost to
    its row, plus the margin.
    """
    scores, stride, prices, unit = problem.scores, problem.stride, problem.prices, 1 << problem.low
    for m in each(stride):
        i = problem.owners[m]
        starts[m] = start = max(i, 0) * stride
        limits[m] = select(i >= 0, (prices[m] & -unit) - scores[start + m] + NEAR * unit, 0)
    for first in steps(0, stride, 32):
        end = min(first + 32, stride)
        for j in vectors(stride):
            price, strip, bits = load(prices, j), shift(scores, j), splat(marks, 0)
            for back in vectors(end - first):
                for lane in range(LANES):
                    m = end - 1 - back - lane
                    bits = bits + bits - less(price - load(strip, starts[m]), limits[m])
            itself = (equal(splat(marks, j & -32), first) & 1) << lane_numbers(marks) + (j & 31)
            store(marks, (first >> 5) * stride + j, bits - (bits & itself))


@inline
def peel(marks: Pointer, stride: int, most_rounds: int, kept: Pointer, spare: Pointer) -> int:
    """Set aside, round after round, the columns that have no suitors left. Returns the rounds.

    `kept` gets a bit for each of the other columns.
    """
    words = (stride + 31) >> 5
    for word in each(words):
        kept[word] = -1
    for rounds in each(most_rounds):
        for first in steps(0, stride, 32):
            bits = 0
            for j in steps(first, min(first + 32, stride), LANES):
                suitors = load(marks, j) & kept[0]
                for word in steps(1, words, 1):
                    suitors = suitors | load(marks, word * stride + j) & kept[word]
                bits |= np.int64(negative_lanes(equal(suitors, 0)) ^ 255) << (j - first)
            spare[first >> 5] = bits
        changed, left = 0, 0
        for word in each(words):
            changed |= kept[word] ^ spare[word]
            kept[word] = spare[word]
            left |= spare[word]
        if not (changed and left):
            return rounds + 1
    return most_rounds


@inline
def list_edges(
    problem: Problem,
    marks: Pointer,
    kept: Pointer,
    rows: Pointer,
    columns: Pointer,
    most: int,
    pending: Pointer,
) -> int:
    """List the marked edges between kept columns. Returns their number, or -1 past `most`."""
    stride, count, tail = problem.stride, 0, 0
    for word in each((stride + 31) >> 5):
        for j in each(problem.n_columns if kept[word] else 0):
            suitors = marks[word * stride + j] & kept[word] & _WORD
            pending[tail] = (word << _COLUMN_BITS | j) << 32 | suitors
            tail += suitors != 0
    # A word goes back in the queue while it has bits left, so that no branch depends on them.
    while count < tail:
        if count == most:
            return -1
        entry = pending[count]
        rows[count] = problem.owners[
            32 * (entry >> 32 >> _COLUMN_BITS) + lowest_bit(np.uint64(entry))
        ]
        columns[count] = entry >> 32 & (1 << _COLUMN_BITS) - 1
        pending[tail] = entry = entry & (entry - 1)
        tail += entry & _WORD != 0
        count += 1
    return count
