"""Compiled loops that turn postfix trees into interned splits and topologies."""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array
from gpusplit.bitsets import intern_row
from gpusplit.jit import bit, helper, inline, jit, mix, pointer, shift
from gpusplit.loops import each

ROWS, TOPOLOGIES, SERIAL = range(3)
DONE, NEEDS_ROOM = -1, -2
_EMPTY = 0


class Tables(NamedTuple):
    """A growing `Forest`, and the hash tables that find its entries.

    `used` counts the ROWS and TOPOLOGIES in use and the trees seen (SERIAL). `seen` holds the
    serial number of the last tree in which each row was a split.
    """

    used: Array
    bits: Array
    seen: Array
    row_slots: Array
    offsets: Array
    splits: Array
    leaves: Array
    topology_slots: Array


@inline
def _keep_row(tables: Tables) -> int:
    """Intern the first unused row."""
    count, slots = tables.used[ROWS], tables.row_slots
    row = intern_row(
        pointer(tables.bits), count, tables.bits.shape[1], pointer(slots), len(slots) - 1
    )
    tables.used[ROWS] = count + (row == count)
    return row


@helper
def _keep_topology(tables: Tables) -> int:
    """Intern the first unused topology. Its splits may come in any order."""
    count, slots = tables.used[TOPOLOGIES], tables.topology_slots
    offsets, splits, seen = tables.offsets, pointer(tables.splits), pointer(tables.seen)
    tables.used[SERIAL] += 1
    serial = tables.used[SERIAL]
    digest = mix(tables.leaves[count], 0)
    end = offsets[count]
    for place in range(offsets[count], offsets[count + 1]):
        row = splits[place]
        if seen[row] != serial:  # Unary nodes and the root repeat a split.
            seen[row] = serial
            splits[end] = row
            end += 1
            digest += mix(row, -1)
    offsets[count + 1] = end
    slot = np.int64(digest) & (len(slots) - 1)
    while slots[slot]:
        other = slots[slot] - 1
        if (
            tables.leaves[other] == tables.leaves[count]
            and offsets[other + 1] - offsets[other] == end - offsets[count]
        ):
            place = offsets[other]
            while place < offsets[other + 1] and seen[splits[place]] == serial:
                place += 1
            if place == offsets[other + 1]:
                return other
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot] = count + 1
    tables.used[TOPOLOGIES] = count + 1
    return count


@jit
def reindex(tables: Tables, n_rows: int, n_topologies: int) -> None:
    """Enter existing rows and topologies into empty hash tables."""
    for _ in range(n_rows):
        _keep_row(tables)
    for _ in range(n_topologies):
        _keep_topology(tables)


@jit
def add_rows(tables: Tables, bits: Array, rows: Array) -> None:
    """Intern sets of leaves, for which there is room, and write their row numbers to `rows`."""
    for place in range(len(bits)):
        for word in range(bits.shape[1]):
            tables.bits[tables.used[ROWS], word] = bits[place, word]
        rows[place] = _keep_row(tables)


@jit
def add_trees(
    tables: Tables,
    postfix: Array,
    ends: Array,
    taxon_of: Array,
    start: int,
    stack: Array,
    clades: Array,
    result: Array,
    node_rows: Array,
) -> tuple[int, int]:
    """Intern trees from number `start` on, writing topology and root to the rows of `result`.

    Tree t is ``postfix[ends[t]:ends[t + 1]]``. Leaves that `taxon_of` maps to -1 are dropped.
    Unless it is empty, `node_rows` gets the row of each node that is a non-trivial split.
    Returns the tree at which it stopped and why: DONE, NEEDS_ROOM, or a taxon that it repeats.
    """
    width = tables.bits.shape[1]
    bits, splits, ops, taxa = (
        pointer(tables.bits),
        pointer(tables.splits),
        pointer(postfix),
        pointer(taxon_of),
    )
    # An entry of `items` is a leaf (-1 - taxon), _EMPTY, or the size of a clade held in `pending`.
    items, pending = pointer(stack), pointer(clades)
    for tree in range(start, len(ends) - 1):
        count = tables.used[TOPOLOGIES]
        filled = tables.offsets[count]
        room = (ends[tree + 1] - ends[tree]) // 2 + 3
        if (
            tables.used[ROWS] + room > len(tables.bits)
            or filled + room > len(tables.splits)
            or count == len(tables.leaves)
        ):
            return tree, NEEDS_ROOM

        spare = shift(bits, tables.used[ROWS] * width)
        for word in range(width):
            spare[word] = 0
        n_leaves, first = 0, 64 * width - 1
        for place in range(ends[tree], ends[tree + 1]):
            taxon = taxa[ops[place]] if ops[place] >= 0 else -1
            if taxon >= 0:
                if spare[taxon >> 6] & bit(taxon):
                    return tree, taxon
                spare[taxon >> 6] |= bit(taxon)
                n_leaves += 1
                first = min(first, taxon)
        tables.leaves[count] = _keep_row(tables)
        everyone = shift(bits, tables.leaves[count] * width)

        depth, held, root, on_edge = 0, 0, -1, 0
        for place in range(ends[tree], ends[tree + 1]):
            if ops[place] >= 0:
                items[depth] = -1 - taxa[ops[place]]
                depth += 1
                continue
            spare = shift(bits, tables.used[ROWS] * width)
            for word in range(width):
                spare[word] = 0
            size, children = 0, 0
            for _ in each(-ops[place]):
                depth -= 1
                item = items[depth]
                children += item != _EMPTY
                if item < 0:
                    spare[~item >> 6] |= bit(~item)
                    size += 1
                elif item > 0:
                    held -= 1
                    size += item
                    for word in range(width):
                        spare[word] |= pending[held * width + word]
            if children < 2:  # The one child, if any, stands for the node.
                item = _EMPTY
                for child in range(depth, depth - ops[place]):
                    item += items[child]
                items[depth] = item
                held += item > 0
                depth += 1
                continue
            items[depth] = size
            depth += 1
            flip = spare[first >> 6] & bit(first) != 0
            for word in range(width):
                pending[held * width + word] = spare[word]
                if flip:
                    spare[word] ^= everyone[word]
            held += 1
            if size == n_leaves:
                on_edge = children == 2
                continue
            row = _keep_row(tables)
            if flip:
                root = row
            if size < n_leaves - 1:
                splits[filled] = row
                filled += 1
                if len(node_rows):
                    node_rows[place] = row
        if root < 0:  # The first leaf is a child of the root.
            spare = shift(bits, tables.used[ROWS] * width)
            for word in range(width):
                spare[word] = everyone[word]
            spare[first >> 6] &= ~bit(first)
            root = _keep_row(tables)
        tables.offsets[count + 1] = filled
        result[0, tree] = _keep_topology(tables)
        result[1, tree] = 2 * root + on_edge
    return len(ends) - 1, DONE
