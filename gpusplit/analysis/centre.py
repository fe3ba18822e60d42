"""How central each tree is, and which is the most central."""

import numpy as np

from gpusplit.api.distance_matrix import DistanceMatrix
from gpusplit.arrays import Array
from gpusplit.engine.means import Medoid, medoid_of


def centrality(matrix: DistanceMatrix, groups: Array | None = None) -> Array:
    """Each tree's mean distance to the sample, or to its own group, weighted by ``[&W]``."""
    return matrix.mean_distances(groups)[np.arange(len(matrix)), 0 if groups is None else groups]


def medoid(matrix: DistanceMatrix) -> Medoid:
    """The tree with the least `centrality`, and the first of them if several tie."""
    return medoid_of(centrality(matrix), matrix.trees.weights)
