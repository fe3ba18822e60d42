"""The score of two splits under each metric, written once for all backends.

Each function takes the four cells p = |A1 & A2|, q = |A1 & B2|, r = |B1 & A2| and s = |B1 & B2| as
int64, and a table `t`. NumPy broadcasts it, and Numba compiles it for the CPU and for CUDA. So it
may not branch, every lookup must be in range even where its value is masked, and floats may only
be divided or multiplied: CUDA would fuse a multiplication with an addition.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

Cell = Any


@register_jitable
def first_cell(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """p itself."""
    return p


@register_jitable
def mutual_information(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """n (H1 + H2 - H12). Rounding must not take independent splits below zero."""
    margins = t[p + q] + t[r + s] + t[p + r] + t[q + s]
    return np.maximum(t[p] + t[q] + t[r] + t[s] + t[p + q + r + s] - margins, 0)


@register_jitable
def joint_entropy(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """n H12."""
    return t[p + q + r + s] - t[p] - t[q] - t[r] - t[s]


@register_jitable
def entropy_distance(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """n (H12 - I)."""
    return joint_entropy(p, q, r, s, t) - mutual_information(p, q, r, s, t)


@register_jitable
def split_information(a: Cell, b: Cell, t: Any) -> Cell:
    """The phylogenetic information of a split with sides of a and b leaves."""
    return ((a > 1) & (b > 1)) * (t[np.maximum(a + b - 1, 0)] - t[a] - t[b])


@register_jitable
def shared_information(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """h1 + h2 - h12 for compatible splits, and 0 for those that conflict.

    Take the diagonal that has an empty cell. Its other cell lies between the two splits.
    """
    main = (p == 0) | (s == 0)
    between = main * (p + s) + (1 - main) * (q + r)
    one = main * q + (1 - main) * p
    n = p + q + r + s
    other = n - between - one
    counted = (main | (q == 0) | (r == 0)) & (one > 0) & (other > 0)
    value = t[np.maximum(n - 1, 0)] + t[between + 1] - t[between + one] - t[between + other]
    return counted * value


@register_jitable
def different_information(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """h1 + h2 - 2 shared."""
    both = split_information(p + q, r + s, t) + split_information(p + r, q + s, t)
    return both - 2 * shared_information(p, q, r, s, t)


@register_jitable
def matching_information(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """The information of the most informative split on which the two agree."""
    return np.maximum(split_information(p, s, t), split_information(q, r, t))


@register_jitable
def _power_of_ratio(a: Cell, b: Cell, t: Any) -> Cell:
    """(a / b)^k for a <= b."""
    b = np.maximum(b, 1)
    ratio = np.int64(t[2 * a + 1] / t[2 * b + 1] * 2.0**60)
    return ratio >> np.minimum(t[0] + t[2 * b + 2] - t[2 * a + 2], 63)


@register_jitable
def jaccard(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """J^k, where J is the worse side's Jaccard index under the better pairing of sides."""
    x, y = np.minimum(p, s), np.minimum(q, r)
    return np.maximum(_power_of_ratio(x, x + q + r, t), _power_of_ratio(y, y + p + s, t))


@register_jitable
def compatible_jaccard(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """J^k, or 0 for splits that conflict."""
    return ((p == 0) | (q == 0) | (r == 0) | (s == 0)) * jaccard(p, q, r, s, t)


@register_jitable
def matching_split(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """Both smaller sides, less the leaves that must move to make one split the other."""
    return t[0] * (np.minimum(p + q, r + s) + np.minimum(p + r, q + s) - np.minimum(p + s, q + r))


@register_jitable
def identity(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """1 for identical splits."""
    return ((p + s == 0) | (q + r == 0)) * t[0]


@register_jitable
def identical_information(p: Cell, q: Cell, r: Cell, s: Cell, t: Any) -> Cell:
    """The phylogenetic information of identical splits."""
    return ((p + s == 0) | (q + r == 0)) * split_information(p + q, r + s, t)


@register_jitable
def finish(weight: Cell, matched: Cell, unit: Any, similarity: bool, normalize: bool) -> Any:
    """A pair's value, from W1 + W2 and M. `unit` is the score that stands for 1, or NaN.

    Normalized, two star trees are at distance 0 and have similarity 1.
    """
    if not normalize:
        return (matched if similarity else weight - 2 * matched) / unit
    top = 2 * matched + (weight == 0) if similarity else weight - 2 * matched
    return top / np.maximum(weight, 1) * (unit / unit)
