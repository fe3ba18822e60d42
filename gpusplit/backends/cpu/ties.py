"""Counts the ties that nodes of two trees share. `gpusplit.metrics.quartet` says what a tie is.

The splits that both trees have cut them into the same *regions*. Nodes of different regions share
no ties, and a region that is one node in both trees cancels, so similar trees cost little.
"""

from typing import Any, NamedTuple

from gpusplit.arrays import Pointer
from gpusplit.backends.cpu.products import add_products, product
from gpusplit.backends.cpu.simd import LANES, less, load, splat, store
from gpusplit.backends.nesting import Nesting
from gpusplit.jit import as_int32, helper, inline, shift
from gpusplit.loops import each, steps


class Region(NamedTuple):
    """One tree's part of a region.

    Attributes
    ----------
    twins
        For each of the tree's nodes, the other tree's node with the same leaves, or 0.
    nodes, n_nodes
        The region's inner nodes, parents first.
    tips, n_tips
        The subtrees that hang from them, which both trees have.
    """

    tree: Nesting
    twins: Pointer
    nodes: Pointer
    n_nodes: int
    tips: Pointer
    n_tips: int


@inline
def region_under(tree: Nesting, twins: Pointer, top: int, nodes: Pointer, tips: Pointer) -> Region:
    """The region under a node that has a twin. `nodes` and `tips` are room for its lists."""
    nodes[0], n_nodes, n_tips, done = top, 1, 0, 0
    while done < n_nodes:
        for place in steps(tree.first_child[nodes[done]], tree.first_child[nodes[done] + 1], 1):
            nodes[n_nodes] = tips[n_tips] = child = tree.children[place]
            n_nodes += twins[child] == 0
            n_tips += twins[child] != 0
        done += 1
    return Region(tree, twins, nodes, n_nodes, tips, n_tips)


@inline
def n_children(tree: Nesting, node: int) -> int:
    """The number of an inner node's children. It has one branch more, to its parent."""
    return tree.first_child[node + 1] - tree.first_child[node]


@inline
def _ordered_pairs(count: int) -> int:
    return count * (count - 1)


@inline
def _fork_ties(xs: Pointer, ys: Pointer, sizes: Pointer, degree: int, rest: int, own: bool) -> int:
    """The ties of a node that have a in a set X, b in a set Y, and c and d among `rest` others.

    Branch i of the node has sizes[i] leaves, xs[i] in X and ys[i] in Y. If z[i] are among the rest,
    this is the sum over i != j of x[i] y[j] pairs(rest - z[i] - z[j]), multiplied out so that one
    pass will do. With `own`, all three sets are all the leaves.
    """
    x_total = y_total = x_pairs = y_pairs = x_rest = y_rest = same_branch = 0
    for branch in each(degree):
        x, y = 0 + xs[branch], 0 + ys[branch]
        z = x if own else sizes[branch] - x - y
        pairs = _ordered_pairs(rest - z)
        x_total, x_pairs, x_rest = x_total + x, x_pairs + x * pairs, x_rest + x * z
        y_total, y_pairs, y_rest = y_total + y, y_pairs + y * pairs, y_rest + y * z
        same_branch += x * y * _ordered_pairs(rest - 2 * z)
    any_branches = x_pairs * y_total + x_total * y_pairs + 2 * x_rest * y_rest
    return any_branches - _ordered_pairs(rest) * x_total * y_total - same_branch


@inline
def _list_branches(tree: Nesting, node: int, n_leaves: int, sizes: Pointer) -> int:
    """Write the leaves on each of a node's branches, that to its parent last. Returns how many."""
    count = n_children(tree, node)
    for branch in each(count):
        sizes[branch] = tree.sizes[tree.children[tree.first_child[node] + branch]]
    sizes[count] = n_leaves - tree.sizes[node]
    return count + 1


@helper
def own_ties(region: Region, n_leaves: int, sizes: Pointer) -> tuple[int, int]:
    """The ties of a region's nodes, and how many of those nodes are polytomies."""
    tree, total, polytomies = region.tree, 0, 0
    for index in each(region.n_nodes):
        node = region.nodes[index]
        if n_children(tree, node) == 2:
            below, left = tree.sizes[node], tree.sizes[tree.children[tree.first_child[node]]]
            total += left * (below - left) * (n_leaves - below) * (n_leaves - 3)
        else:
            degree = _list_branches(tree, node, n_leaves, sizes)
            total += _fork_ties(sizes, sizes, sizes, degree, n_leaves, True) // 2
            polytomies += 1
    return total, polytomies


@inline
def _add_cells(total: Any, a: Any, b: Any, c: Any) -> Any:
    """Add the ties on three cells of different rows and columns. Any one of them has c and d."""
    return add_products(total, product(a, b), product(c, a + b + c - 3))


@inline
def _take_nodes(region: Region, index: int, bounds: Pointer) -> tuple[int, int]:
    """Fill the lanes of three vectors with where binary nodes start, divide and end.

    Begins with node `index` of a region. Returns the next index, and the lanes that are in use.
    """
    tree, lanes = region.tree, 0
    for vector in range(3):
        store(bounds, vector * LANES, splat(bounds, 0))
    while index < region.n_nodes and lanes < LANES:
        node = region.nodes[index]
        index += 1
        if n_children(tree, node) == 2:
            bounds[lanes] = tree.starts[node]
            bounds[LANES + lanes] = tree.starts[tree.children[tree.first_child[node] + 1]]
            bounds[2 * LANES + lanes] = tree.starts[node] + tree.sizes[node]
            lanes += 1
    return index, lanes


@helper
def binary_ties(a: Region, b: Region, n_leaves: int, room: Pointer) -> int:
    """The ties that the regions' nodes of three branches share. Each lane takes a node of `a`.

    `room` is int64, and holds an int32 vector for each node of `b` and three more. A node's vector
    has its leaves under the first child of each lane's node in the low 16 bits, and under the
    second child in the high ones.
    """
    bounds, counts = as_int32(room), shift(as_int32(room), 3 * LANES)
    total, index = splat(room, 0), 0
    while index < a.n_nodes:
        index, lanes = _take_nodes(a, index, bounds)
        if not lanes:
            break
        start, middle, end = load(bounds, 0), load(bounds, LANES), load(bounds, 2 * LANES)
        for number in each(b.n_tips):
            tip = b.tips[number]
            place, size = (
                splat(counts, a.tree.starts[b.twins[tip]]),
                splat(counts, b.tree.sizes[tip]),
            )
            in_first = (less(place, middle) - less(place, start)) & size
            in_second = (less(place, end) - less(place, middle)) & size
            store(counts, tip * LANES, in_first | (in_second << 16))
        sizes = (middle - start) | ((end - middle) << 16)
        for number in each(b.n_nodes):
            node = b.nodes[b.n_nodes - 1 - number]
            place, last = b.tree.first_child[node], b.tree.first_child[node + 1]
            left, right = b.tree.children[place], b.tree.children[place + 1]
            x, y = load(counts, left * LANES), load(counts, right * LANES)
            both = x + y
            for further in steps(place + 2, last, 1):
                both = both + load(counts, b.tree.children[further] * LANES)
            store(counts, node * LANES, both)
            if last == place + 2:
                # x, y and z are the branches of b's node, and 1, 2 and 3 those of a's.
                x1, x2, x3 = _three_cells(x, splat(counts, b.tree.sizes[left]))
                y1, y2, y3 = _three_cells(y, splat(counts, b.tree.sizes[right]))
                z1, z2, z3 = _three_cells(
                    sizes - both, splat(counts, n_leaves - b.tree.sizes[node])
                )
                total = _add_cells(_add_cells(total, x1, y2, z3), x2, y1, z3)
                total = _add_cells(_add_cells(total, x1, y3, z2), x3, y1, z2)
                total = _add_cells(_add_cells(total, x2, y3, z1), x3, y2, z1)
    store(room, 0, total)
    ties = 0
    for lane in range(LANES):
        ties += room[lane]
    return ties


@inline
def _three_cells(packed: Any, size: Any) -> tuple[Any, Any, Any]:
    first, second = packed & 0xFFFF, packed >> 16
    return first, second, size - first - second


class Crossing(NamedTuple):
    """Room to cross a polytomy's branches, the *rows*, with another node's, the *columns*.

    Attributes
    ----------
    counts
        uint16. For each node of the other tree, the leaves that it has in each row.
    row_sizes, column_sizes, columns
        int64. The leaves of each branch, and where each column starts in `counts`.
    cell_rows, cell_columns
        int64. The cells that are not empty.
    """

    counts: Pointer
    row_sizes: Pointer
    column_sizes: Pointer
    columns: Pointer
    cell_rows: Pointer
    cell_columns: Pointer


@helper
def polytomy_ties(
    a: Region, b: Region, n_leaves: int, with_equals: bool, room: Crossing, stop: Pointer
) -> int:
    """The ties that each polytomy of `a` shares with the nodes of `b` that have fewer branches.

    `with_equals` adds the nodes that have as many.
    """
    counts, total = room.counts, 0
    for index in each(a.n_nodes):
        polytomy = a.nodes[index]
        if n_children(a.tree, polytomy) == 2 or stop[0]:
            continue
        n_rows = _list_branches(a.tree, polytomy, n_leaves, room.row_sizes)
        for number in each(b.n_tips):
            tip = b.tips[number]
            size, tally = b.tree.sizes[tip], shift(counts, tip * n_rows)
            place, outside = a.tree.starts[b.twins[tip]] - a.tree.starts[polytomy], size
            for row in each(n_rows - 1):
                tally[row] = inside = size * ((place >= 0) & (place < room.row_sizes[row]))
                place, outside = place - room.row_sizes[row], outside - inside
            tally[n_rows - 1] = outside
        for number in each(b.n_nodes):
            node = b.nodes[b.n_nodes - 1 - number]
            n_columns = _list_branches(b.tree, node, n_leaves, room.column_sizes)
            for column in each(n_columns - 1):
                room.columns[column] = b.tree.children[b.tree.first_child[node] + column] * n_rows
            room.columns[n_columns - 1] = 0  # No node has the number 0, so its place is free.
            for row in each(n_rows):
                below = 0
                for column in each(n_columns - 1):
                    below += counts[room.columns[column] + row]
                counts[node * n_rows + row], counts[row] = below, room.row_sizes[row] - below
            if n_columns < n_rows + with_equals:
                total += _crossed_ties(room, n_rows, n_columns, n_leaves)
    return total


#: With more columns than this, it may be quicker to take the cells that are not empty two by two.
_FEW_COLUMNS = 6


@inline
def _crossed_ties(room: Crossing, n_rows: int, n_columns: int, n_leaves: int) -> int:
    if n_columns > _FEW_COLUMNS:
        n_cells = 0
        for column in each(n_columns):
            for row in each(n_rows):
                room.cell_rows[n_cells], room.cell_columns[n_cells] = row, column
                n_cells += room.counts[room.columns[column] + row] != 0
        if n_cells**2 < n_rows * n_columns**2:
            return _ties_by_cells(room, n_cells, n_leaves)
    total = 0
    for first in each(n_columns):
        for second in each(first):
            xs, ys = (
                shift(room.counts, room.columns[first]),
                shift(room.counts, room.columns[second]),
            )
            rest = n_leaves - room.column_sizes[first] - room.column_sizes[second]
            total += _fork_ties(xs, ys, room.row_sizes, n_rows, rest, False)
    return total


@inline
def _ties_by_cells(room: Crossing, n_cells: int, n_leaves: int) -> int:
    """Put a and b in two cells of different rows and columns, and c and d outside all four."""
    total = 0
    for first in each(n_cells):
        row, column = room.cell_rows[first], room.cell_columns[first]
        xs = shift(room.counts, room.columns[column])
        outside = n_leaves - room.row_sizes[row] - room.column_sizes[column] + xs[row]
        for second in each(first):
            other_row, other_column = room.cell_rows[second], room.cell_columns[second]
            if other_row != row and other_column != column:
                ys = shift(room.counts, room.columns[other_column])
                rest = outside - room.row_sizes[other_row] - room.column_sizes[other_column]
                rest = rest + ys[other_row] + ys[row] + xs[other_row]
                total += _ordered_pairs(rest) * xs[row] * ys[other_row]
    return total
