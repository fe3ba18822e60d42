"""Counting trees, and the information in splits. Counts are exact; information is in bits.

Trees are binary. A split is given by the sizes of its sides. Two nested splits of n leaves are
given by a1 and a2, the sizes of one side of each, of which the smaller lies within the larger.

>>> n_unrooted(6), trees_matching_split(2, 4), trees_consistent_with_two_splits(6, 2, 3)
(105, 15, 3)
>>> round(split_shared_information(6, 2, 3), 6)
1.222392
"""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusplit.errors import InputError, LimitError

_MOST_LEAVES = 1_000_000


def _counts(*values: int, most: int = _MOST_LEAVES) -> list[int]:
    for value in values:
        if not isinstance(value, numbers.Integral) or value < 0:
            raise InputError(
                f"a number of leaves must be a whole number of 0 or more; got {value!r}"
            )
        if value > _MOST_LEAVES:
            raise LimitError(f"{value:,} leaves is past the limit of {_MOST_LEAVES:,}")
        if value > most:
            raise InputError(f"a side of {value:,} leaves does not fit in a tree of {most:,}")
    return [int(value) for value in values]


def n_rooted(n: int) -> int:
    """The rooted trees of n leaves: (2n - 3)!!."""
    (n,) = _counts(n)
    return math.perm(2 * n - 2, n - 1) >> (n - 1) if n > 1 else 1


def n_unrooted(n: int) -> int:
    """The unrooted trees of n leaves: (2n - 5)!!."""
    return n_rooted(max(_counts(n)[0] - 1, 0))


def _clades(n: int, a1: int, a2: int) -> list[int]:
    """The leaves of the rooted trees that two nested splits leave free to vary."""
    small, large = sorted(_counts(a1, a2, most=_counts(n)[0]))
    small, large = (min(max(size, 1), n - 1) for size in (small, large))  # No side, or one leaf.
    return [small, n - large, large - small + 1] if n > 1 else []


def trees_consistent_with_two_splits(n: int, a1: int, a2: int) -> int:
    """The unrooted trees of n leaves that have both nested splits."""
    return math.prod(map(n_rooted, _clades(n, a1, a2)))


def trees_matching_split(a: int, b: int) -> int:
    """The unrooted trees that have a given split with sides of a and b leaves."""
    return trees_consistent_with_two_splits(sum(_counts(a, b)), a, a)


def _log_ratio(above: Sequence[int], below: Sequence[int]) -> float:
    """log2 of a product of `n_rooted` over another. Common factors cancel before any rounding."""
    uses = np.zeros(max([1, *above, *below]), np.int64)
    for sign, sizes in ((1, above), (-1, below)):
        for size in sizes:
            uses[1:size] += sign
    factors = np.flatnonzero(uses)
    return math.fsum(uses[factors] * np.log2(2 * factors - 1))


def split_joint_information(n: int, a1: int, a2: int) -> float:
    """-log2 of the share of trees that have both nested splits."""
    clades = _clades(n, a1, a2)
    return _log_ratio([max(n - 1, 0)], clades)


def split_information(a: int, b: int) -> float:
    """-log2 of the share of trees that have a split with sides of a and b leaves."""
    return split_joint_information(sum(_counts(a, b)), a, a)


def split_shared_information(n: int, a1: int, a2: int) -> float:
    """The information of each nested split, less their joint information."""
    both = _clades(n, a1, a2)
    return _log_ratio([max(n - 1, 0), *both], _clades(n, a1, a1) + _clades(n, a2, a2))


def split_different_information(n: int, a1: int, a2: int) -> float:
    """The information of each nested split, less twice what they share."""
    return _log_ratio(_clades(n, a1, a1) + _clades(n, a2, a2), 2 * _clades(n, a1, a2))


def information(p: Any) -> Any:
    """-log2 p: the information in an outcome of probability p, or in each of an array of them."""
    p = np.asarray(p, float)
    if not ((p >= 0) & (p <= 1)).all():
        raise InputError("a probability must be from 0 to 1")
    with np.errstate(divide="ignore"):
        bits = 0 - np.log2(p)
    return bits if p.ndim else float(bits)


def entropy(weights: Any) -> float:
    """The Shannon entropy of a distribution, given as counts or as probabilities."""
    weights = np.asarray(weights, float)
    if not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
        raise InputError("weights must be finite, none below 0 and not all 0")
    p = weights[weights > 0] / weights.sum()
    return math.fsum(p * information(p))
