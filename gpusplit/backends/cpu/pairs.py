"""Matching kernels that take each pair by itself, pruned to the leaves that its trees share."""

from gpusplit.arrays import Array
from gpusplit.backends.cpu.assign import Workspace, assign_table, list_partners
from gpusplit.backends.cpu.pruning import IN_BOTH, IN_FIRST, IN_SECOND, Pruning, prune
from gpusplit.backends.cpu.same_leaves import TOO_LARGE, Work
from gpusplit.backends.cpu.scoring import (
    Scorer,
    clear_padding,
    for_leaves,
    score_row,
    set_column,
    weigh,
)
from gpusplit.backends.cpu.simd import padded
from gpusplit.jit import jit, pointer, shift
from gpusplit.metrics.scores import finish

# The rows of `Work.lists`.
FIRST_LEFT, SECOND_LEFT, SPARE = range(3)


@jit
def list_splits(
    scorer: Scorer, first: int, second: int, keep_common: bool, pruning: Pruning, work: Work
) -> tuple[int, int, int, int, int, int]:
    """Prune two topologies, and list in `work.lists` the splits that are left to match.

    Returns the shared leaves; the distinct splits; the lengths of both lists; W1 + W2; and the
    weight that is paired off.
    """
    n, count = prune(pruning, first, second, keep_common)
    sides, sizes = pointer(pruning.sides), pointer(pruning.sizes)
    first_left, second_left = pointer(work.lists[FIRST_LEFT]), pointer(work.lists[SECOND_LEFT])
    n_first, n_second, weight, matched = 0, 0, 0, 0
    for row in range(count):
        own = weigh(for_leaves(scorer, n), sizes[row], pointer(work.lists[SPARE]))
        paired = (sides[row] == IN_BOTH) & scorer.pairs_off
        weight += own * (1 + (sides[row] == IN_BOTH))
        matched += own * paired
        first_left[n_first] = second_left[n_second] = row
        n_first += (sides[row] != IN_SECOND) & scorer.matches & (not paired)
        n_second += (sides[row] != IN_FIRST) & scorer.matches & (not paired)
    return n, count, n_first, n_second, weight, matched


@jit
def solve_pairs(
    scorer: Scorer, first: Array, second: Array, pruning: Pruning, work: Work, out: Array
) -> None:
    """Solve each of `first` with its partner in `second`."""
    width, pruned, scores = pruning.bits.shape[1], pointer(pruning.pruned), pointer(work.exact)
    lists, block, sizes = work.lists, pointer(work.columns), pointer(pruning.sizes)
    # Splits that are paired off add nothing to a plain distance.
    keep_common = scorer.similarity | scorer.normalize | (not scorer.pairs_off)
    for pair in range(len(first)):
        # Adding 0 widens to int64, so that one compiled list_splits serves Python too.
        n, _, height, count, weight, matched = list_splits(
            scorer, first[pair] + 0, second[pair] + 0, keep_common, pruning, work
        )
        if max(height, count) > work.largest:
            out[pair] = TOO_LARGE
            continue
        if height and count:
            stride, scoring = padded(count), for_leaves(scorer, n)
            clear_padding(block, count, width)
            for column in range(count):
                row = lists[SECOND_LEFT, column]
                set_column(block, stride, column, shift(pruned, row * width), sizes[row], width)
            for number in range(height):
                row = lists[FIRST_LEFT, number]
                score_row(
                    scoring, shift(pruned, row * width), sizes[row], width,
                    block, count, stride, shift(scores, number * stride),
                )  # fmt: skip
            matched += assign_table(scores, height, count, pointer(lists[SPARE]), work.solver)
        out[pair] = finish(weight, matched, scorer.units[n], scorer.similarity, scorer.normalize)
        if work.solver.stop[0]:
            return


@jit
def solve(table: Array, n_columns: int, partners: Array, space: Workspace) -> int:
    """The best total of a table for `assign_table`. Each row's column, or -1, goes to `partners`.

    That is int64, with room for an entry for each row or column.
    """
    total = assign_table(pointer(table), len(table), n_columns, pointer(partners), space)
    list_partners(space, len(table), n_columns, pointer(partners))
    return total
