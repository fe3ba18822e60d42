"""Effective sample sizes of a chain of trees.

The measures are from Magee, Karcher, Matsen and Minin, "How trustworthy is your tree? Bayesian
phylogenetic effective sample size through the lens of Monte Carlo error". One pass over the run's
rows of the distance matrix gives them all.
"""

from typing import Any, NamedTuple

import numpy as np

from gpusplit.analysis.lags import autocovariances, ess_from_covariances, lag_sums
from gpusplit.api.distance_matrix import DistanceMatrix
from gpusplit.arrays import Array
from gpusplit.backends.base import HOST
from gpusplit.errors import InputError

#: The Fréchet correlation needs a lag of 1 with six trees to spare.
FEWEST_TREES = 7


class Mixing(NamedTuple):
    """How well one run has mixed.

    Attributes
    ----------
    frechet_ess
        From the Fréchet correlation of trees at each lag.
    median_pseudo_ess, min_pseudo_ess
        Over all trees, of the ESS of the distances to that tree.
    lag_distances
        The mean distance between trees that are 0, 1, 2 ... samples apart.
    """

    frechet_ess: float
    median_pseudo_ess: float
    min_pseudo_ess: float
    lag_distances: Array


def mixing(matrix: DistanceMatrix, run: int = 0) -> Mixing:
    """The effective sample sizes of one run. A chain of one topology has 1."""
    members = np.flatnonzero(matrix.trees.runs == run)
    n = len(members)
    if n < FEWEST_TREES:
        raise InputError(f"an effective sample size needs {FEWEST_TREES} trees; run {run} has {n}")
    # The run's trees in order of topology, so that each topology's row is read once.
    _, row_of, counts = np.unique(matrix.topology[members], return_inverse=True, return_counts=True)
    order, starts = np.argsort(row_of, kind="stable"), np.append(0, np.cumsum(counts))
    earlier, later, pseudo = np.empty((3, n))

    def work(rows: slice, distances: Any, place: Any) -> Array:
        trees = order[starts[rows.start] : starts[rows.stop]]
        row = row_of[trees] - rows.start
        earlier[trees], later[trees], by_lag = lag_sums(distances, row, trees, place)
        pseudo[trees] = ess_from_covariances(autocovariances(distances, place), n)[row]
        return by_lag

    total = sum(matrix.map_rows(work, members[order[starts[:-1]]], members))
    distances, squares = total / (n - np.arange(n))
    frechet = _frechet_ess(earlier, later, squares) if squares.any() else 1.0
    return Mixing(frechet, float(np.median(pseudo)), float(pseudo.min()), distances)


def frechet_ess_of(distances: Array) -> float:
    """The Fréchet ESS of a short chain, from its square matrix of distances."""
    everyone = np.arange(len(distances))
    earlier, later, by_lag = lag_sums(np.array(distances, order="C"), everyone, everyone, HOST)
    squares = by_lag[1] / (len(distances) - everyone)
    return _frechet_ess(earlier, later, squares) if squares.any() else 1.0


def _frechet_ess(earlier: Array, later: Array, lag_squares: Array) -> float:
    """From each tree's sums of squared distances to the trees before and after it."""
    n = len(earlier)
    lags = np.arange(1, n - 5)
    pairs = (n - lags) * (n - lags - 1.0)
    first = np.cumsum(earlier)[n - lags - 1] / pairs
    last = np.cumsum(later[::-1])[n - lags - 1] / pairs
    spread = 2 * np.sqrt(first * last)
    correlations = np.ones(len(lags) + 1)
    np.divide(first + last - lag_squares[lags], spread, out=correlations[1:], where=spread > 0)
    sums = correlations[: len(correlations) // 2 * 2].reshape(-1, 2).sum(axis=1)
    sums = np.minimum.accumulate(sums[: np.argmax(np.append(sums, -1) < 0)])
    time = 2 * sums.sum() - 1
    return float(n / time) if time > 0 else float(n)
