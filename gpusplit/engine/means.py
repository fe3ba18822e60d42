"""Each tree's weighted mean distance to groups of trees, and the tree with the best mean."""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array
from gpusplit.engine.comparison import Comparison
from gpusplit.engine.groups import MOST_WEIGHT, group_weights
from gpusplit.engine.source import Source
from gpusplit.engine.sums import sum_powers
from gpusplit.errors import InputError


class Medoid(NamedTuple):
    """The most central tree: its index, and the weighted sum and mean of its distances.

    They are over all the trees that it has a distance to, itself included.
    """

    place: int
    total: float
    mean: float


def means_from_sums(sums: Array, mass: Array) -> Array:
    """Topologies x groups: sums over the weight that went into them.

    It is NaN for a tree that can be compared with under half as much weight as some other can.
    """
    return sums / np.where((2 * mass >= mass.max(axis=0)) & (mass > 0), mass, np.nan)


def whole_weights(comparison: Comparison, weights: Array, groups: Array) -> Array:
    """`group_weights` of the columns, for trees whose weights need not be whole numbers."""
    if not weights.sum() > 0:
        raise InputError("the trees' weights are all 0")
    scale = 1 if (weights == 1).all() else MOST_WEIGHT / 2 / weights.sum()
    return group_weights(comparison.columns, groups, np.rint(weights * scale))


def mean_distances(source: Source, weights: Array, groups: Array) -> tuple[Array, Array]:
    """Trees x groups: the weighted mean distance to the group's trees, the tree itself included.

    Also, in the same shape, the share of the sample's weight that each mean is over.
    """
    comparison = source.comparison
    counts = whole_weights(comparison, weights, groups)
    has_nan = comparison.job.fewest < 4
    sums, *defined = sum_powers(source, counts, (1, 0) if has_nan else (1,))
    mass = defined[0] if has_nan else np.broadcast_to(counts.sum(axis=1), sums.shape)
    topology = comparison.rows.topology
    return means_from_sums(sums, mass)[topology], mass[topology] / counts.sum()


def medoid_of(means: Array, weights: Array, *, similarity: bool = False) -> Medoid:
    """The tree with the best of `mean_distances`."""
    place = int(np.nanargmax(means) if similarity else np.nanargmin(means))
    return Medoid(place, float(means[place] * weights.sum()), float(means[place]))
