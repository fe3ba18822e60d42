"""Makes sure that a matching found on the top bits of the scores is the best on all their bits.

A matching is best if some prices make each row's own column its cheapest. The prices from 32 bits
are wrong by no more than the bits that were dropped, so only edges that are nearly tight can break
that rule. Most of those lie on no cycle, along which rows could trade columns, and are set aside
unread. Over the rest, Bellman-Ford passes in 64 bits look for small raises of the prices that
restore the rule. Where raises chase each other round a cycle, its rows gain by trading, and do.

If the edges are too many, the passes do not end, or a raise is large enough to matter to an edge
that was left out, the certificate refuses.
"""

from typing import NamedTuple

from gpusplit.arrays import Pointer
from gpusplit.backends.cpu.near_edges import NEAR, list_edges, mark_suitors, peel
from gpusplit.backends.cpu.paths import Problem
from gpusplit.backends.cpu.simd import (
    splat,
    store,
    vectors,
)
from gpusplit.jit import as_int32, helper, inline, shift
from gpusplit.loops import each, select, steps

#: Setting edges aside takes at most this many rounds. Each may hide a raise of one unit.
_MOST_ROUNDS = 8
#: There may be so many passes, and one more for every four rows.
_MOST_PASSES, _PASSES_BETWEEN_CYCLES = 256, 4
#: More nearly tight edges than this for each column are not worth checking.
_EDGES_PER_COLUMN = 24


class ExactScores(NamedTuple):
    """Where the int64 scores of a matching lie.

    Row i starts at ``values[starts[i]]``. The first `n_wider` rows have other columns too, and hold
    column j at ``columns[j]``. Past `n_rows` or `n_columns`, scores are 0. If `turned`, the
    solver's rows are these columns.
    """

    values: Pointer
    starts: Pointer
    n_wider: int
    columns: Pointer
    n_rows: int
    n_columns: int
    turned: bool


@inline
def exact_score(exact: ExactScores, row: int, column: int) -> int:
    """The score of one of the solver's rows and columns."""
    i, j = (column, row) if exact.turned else (row, column)
    if i >= exact.n_rows or j >= exact.n_columns:
        return 0
    return exact.values[exact.starts[i] + select(i < exact.n_wider, exact.columns[j], j)]


class _Edges(NamedTuple):
    """The edges that are checked, by row, column and *worth*.

    That is the exact score, less the column's price and the row's profit from 32 bits. Entry i
    of the first `n_rows` is row i's own edge. The others, up to `end`, are its rivals.
    """

    rows: Pointer
    columns: Pointer
    worths: Pointer
    n_rows: int
    end: int


def room_for(stride: int) -> int:
    """The int64 that `certify` needs to work in."""
    return 2 * (stride // 32 + 1) * stride + (4 * _EDGES_PER_COLUMN + 4) * stride


@inline
def _raise_prices(edges: _Edges, raises: Pointer, causes: Pointer) -> bool:
    """Raise each column that a row would rather have than its own. Returns whether any rose."""
    moved = False
    for edge in steps(edges.n_rows, edges.end, 1):
        i, j = edges.rows[edge], edges.columns[edge]
        needed = raises[edges.columns[i]] + edges.worths[edge] - edges.worths[i]
        if needed > raises[j]:
            raises[j], causes[j], moved = needed, edge, True
    return moved


@helper
def _cancel_cycles(edges: _Edges, problem: Problem, causes: Pointer, visits: Pointer) -> int:
    """Follow each raise back to the edge that caused it. In a cycle, rows take those edges.

    Returns what the total gains.
    """
    rows, columns, worths = edges.rows, edges.columns, edges.worths
    n_columns, gain = problem.n_columns, 0
    for j in each(n_columns):
        visits[j] = -1
    for start in each(n_columns):
        j = start
        while visits[j] < 0 and causes[j] >= 0:
            visits[j] = start
            j = columns[rows[causes[j]]]
        while visits[j] == start and causes[j] >= 0:
            edge, i = causes[j], rows[causes[j]]
            causes[j], problem.owners[j], visits[j] = -1, i, n_columns
            gain += worths[edge] - worths[i]
            columns[i], columns[edge] = columns[edge], columns[i]
            worths[i], worths[edge] = worths[edge], worths[i]
            j = columns[edge]
    for j in each(n_columns):  # A row that has moved is no longer the cause of anything.
        if causes[j] >= 0 and visits[columns[rows[causes[j]]]] == n_columns:
            causes[j] = -1
    return gain


@inline
def certify(problem: Problem, exact: ExactScores, drop: int, room: Pointer) -> int:
    """The best exact total of a solved problem, or -1 if it cannot be proved.

    The problem's scores are the exact ones shifted right by `drop`, less their low bits. Its
    owners may change. After a refusal, `room` starts with each column's raise so far.
    """
    k, stride, owners, prices = problem.n_rows, problem.stride, problem.owners, problem.prices
    most, unit, square = _EDGES_PER_COLUMN * stride, 1 << problem.low, k == problem.n_columns
    raises, rows, columns = room, shift(room, stride), shift(room, stride + most)
    worths, marks = shift(columns, most), as_int32(shift(columns, 2 * most))
    pending = shift(worths, most + (stride // 32 + 1) * stride)
    limits, causes = problem.work, shift(problem.work, stride)
    kept, spare = shift(problem.work, 2 * stride), shift(problem.work, 3 * stride)

    mark_suitors(problem, marks, limits, spare)
    # Where some columns are free, a path to one matters as much as a cycle.
    rounds = peel(marks, stride, _MOST_ROUNDS * square, kept, spare)
    total = 0
    for j in each(problem.n_columns):
        i = owners[j]
        if i >= 0:
            score = exact_score(exact, i, j)
            columns[i], worths[i] = j, score & (unit << drop) - 1
            total += score
    rivals = list_edges(problem, marks, kept, shift(rows, k), shift(columns, k), most - k, pending)
    if rivals == 0:
        return total
    for j in vectors(stride):
        store(raises, j, splat(raises, 0))
    if rivals < 0:
        return -1
    for edge in steps(k, k + rivals, 1):
        i, j = rows[edge], columns[edge]
        level = (prices[j] & -unit) - limits[columns[i]] + NEAR * unit
        worths[edge] = exact_score(exact, i, j) - (level << drop)
    edges = _Edges(rows, columns, worths, k, k + rivals)

    for j in vectors(stride):
        store(causes, j, splat(causes, -1))
    passes = 0
    while _raise_prices(edges, raises, causes):
        passes += 1
        if passes == _MOST_PASSES + k // 4:
            return -1
        if passes % _PASSES_BETWEEN_CYCLES == 0:
            total += _cancel_cycles(edges, problem, causes, spare)

    # No edge that was left out is worth this much, and a free column must not be raised.
    least_worth, broken = -(NEAR - 1 - rounds) * unit << drop, 0
    for j in each(problem.n_columns):
        broken |= worths[owners[j]] - least_worth - raises[j] if owners[j] >= 0 else -raises[j]
    return total if broken >= 0 else -1
