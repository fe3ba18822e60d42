"""The definitions, with sets and floats, apart from the package. Trees are nested lists."""

import functools
import itertools
import math

import numpy as np
from scipy.optimize import linear_sum_assignment


def leaves(node):
    return frozenset([node]) if isinstance(node, str) else frozenset().union(*map(leaves, node))


def clades(node):
    if not isinstance(node, str):
        yield leaves(node)
        for child in node:
            yield from clades(child)


def splits(tree, kept):
    sides = ((clade & kept, kept - clade) for clade in clades(tree))
    return {frozenset(pair) for pair in sides if min(map(len, pair)) >= 2}


@functools.cache
def log_rooted(m):
    return math.log2(math.prod(range(2 * m - 3, 0, -2)))


def entropy(*counts):
    return -sum(c / sum(counts) * math.log2(c / sum(counts)) for c in counts if c)


def information(a, b):
    return log_rooted(a + b - 1) - log_rooted(a) - log_rooted(b) if min(a, b) >= 2 else 0


def shared_information(one, other):
    n = sum(map(len, one))
    for x, y in itertools.product(one, other):
        if x and y and not x & y:
            both = log_rooted(len(x)) + log_rooted(len(y)) + log_rooted(n - len(x) - len(y) + 1)
            joint = log_rooted(n - 1) - both
            return information(*map(len, one)) + information(*map(len, other)) - joint
    return 0


def score(one, other, metric, k=1, allow_conflict=True):
    p, q, r, s = (len(x & y) for x, y in itertools.product(one, other))
    n = p + q + r + s
    if metric in ("cid", "mci"):
        return entropy(p + q, r + s) + entropy(p + r, q + s) - entropy(p, q, r, s)
    if metric in ("pid", "spi"):
        return shared_information(one, other)
    if metric in ("msid", "msi"):
        return max(information(p, s), information(q, r))
    if metric in ("nye", "jrf"):
        jaccard = max(min(p / (n - s), s / (n - p)), min(q / (n - r), r / (n - q)))
        return jaccard**k if allow_conflict or 0 in (p, q, r, s) else 0
    if metric == "msd":
        return (min(p + q, r + s) + min(p + r, q + s) - min(p + s, q + r)) / 2
    return (one == other) * (information(p + q, r + s) if metric == "irf" else 1)


def distance(a, b, metric="cid", normalize=False, rooted=False, **options):
    """By the full assignment: no split is paired off first."""
    if rooted:
        a, b = [a, "root"], [b, "root"]
    kept = leaves(a) & leaves(b)
    if len(kept) < 4:
        return math.nan
    first, second = list(splits(a, kept)), list(splits(b, kept))
    weight = sum(score(split, split, metric, **options) for split in first + second)
    table = np.array([[score(x, y, metric, **options) for y in second] for x in first], float)
    table = table.reshape(len(first), len(second))
    matched = table[linear_sum_assignment(table, maximize=True)].sum()
    if metric in ("mci", "spi", "msi"):
        return matched if not normalize else 2 * matched / weight if weight else 1
    return (weight - 2 * matched) / (weight or 1 if normalize else 1)


def all_unrooted(labels):
    """Every binary tree, with the first label at the root."""

    def insert(node, leaf):
        yield [node, leaf]
        if not isinstance(node, str):
            yield from ([grown, node[1]] for grown in insert(node[0], leaf))
            yield from ([node[0], grown] for grown in insert(node[1], leaf))

    trees = [labels[1]]
    for leaf in labels[2:]:
        trees = [grown for tree in trees for grown in insert(tree, leaf)]
    return [[labels[0], tree] for tree in trees]
