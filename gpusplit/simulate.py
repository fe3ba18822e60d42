"""Seeded random trees, for checks and timing, as Newick with the leaves ``t0``, ``t1`` ..."""

import random
from collections.abc import Iterator


class _Tree:
    """A rooted binary tree, made by joining random pairs. Nodes below `n_leaves` are its leaves."""

    def __init__(self, n_leaves: int, rng: random.Random) -> None:
        self.n_leaves, self.children = n_leaves, {}
        roots = list(range(n_leaves))
        for node in range(n_leaves, 2 * n_leaves - 1):
            pair = []
            for _ in range(2):
                place = rng.randrange(len(roots))
                roots[place], roots[-1] = roots[-1], roots[place]
                pair.append(roots.pop())
            self.children[node] = pair
            roots.append(node)
        self.root = roots[0]

    def interchange(self, node: int, side: int, grandchild: int) -> None:
        """Swap a node's child with one of its other child's. Doing it again undoes it."""
        pair = self.children[node]
        below = self.children[pair[side]]
        pair[1 - side], below[grandchild] = below[grandchild], pair[1 - side]

    def newick(self) -> str:
        """The tree as text."""
        pieces, pending = [], [self.root]
        while pending:
            node = pending.pop()
            if node < 0:
                pieces.append(",)"[node])
            elif node < self.n_leaves:
                pieces.append(f"t{node}")
            else:
                pieces.append("(")
                pending += [-1, self.children[node][1], -2, self.children[node][0]]
        return "".join(pieces) + ";"


def random_trees(count: int, n_leaves: int, *, seed: int = 0) -> list[str]:
    """Unrelated binary trees."""
    rng = random.Random(seed)
    return [_Tree(n_leaves, rng).newick() for _ in range(count)]


def posterior_like(count: int, n_leaves: int, *, moves: int = 6, seed: int = 0) -> Iterator[str]:
    """Trees that are each `moves` random nearest-neighbour interchanges from one central tree.

    Two of them differ in a little under 2 x `moves` splits.
    """
    rng = random.Random(seed)
    tree = _Tree(n_leaves, rng)
    for _ in range(count):
        made: list[tuple[int, int, int]] = []
        while len(made) < moves and n_leaves > 2:
            node, side = rng.randrange(n_leaves, 2 * n_leaves - 1), rng.randrange(2)
            if tree.children[node][side] >= n_leaves:
                made.append((node, side, rng.randrange(2)))
                tree.interchange(*made[-1])
        yield tree.newick()
        for move in reversed(made):
            tree.interchange(*move)
