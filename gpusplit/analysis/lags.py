"""Sums over rows of distances by lag, for the effective sample sizes.

A block of rows is on the host or on a GPU. The GPU uses array operations, which also serve as the
definitions; the host has compiled loops that read each row from its cache.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from gpusplit.arrays import Array
from gpusplit.backends.base import HOST, Place
from gpusplit.compiler import entry_point
from gpusplit.jit import cached, jit, pointer, shift

#: Lags are taken 4 x 3 at a time, over as much of a row as stays in the fastest cache.
_LAGS_AT_ONCE, _CHUNK = 12, 2048
_ANY_ORDER = {"reassoc", "contract"}


def _jit_in_any_order(function: Any) -> Any:
    """Like `jit`, but floats may be summed in any order, which vector instructions need."""
    return cached(functools.partial(entry_point, fastmath=_ANY_ORDER), function)


def lag_sums(distances: Any, rows: Array, trees: Array, place: Place) -> tuple[Array, Array, Array]:
    """Sums along the rows of some trees of a chain.

    Parameters
    ----------
    distances
        float64, in `place`: a row for each of some topologies, and a column for each tree.
    rows, trees
        int64: for each tree, its row and its own column. They are sorted by row, then by column.

    Returns
    -------
    Each tree's sums of squared distances to the earlier and to the later trees; and, as 2 x lags,
    the sums over these trees of the distance to the tree so many samples on, and of its square.
    """
    xp, n = place.xp, distances.shape[1]
    by_lag = xp.zeros((2, n))
    if xp is np:
        earlier, later = np.empty((2, len(trees)))
        _sums_on_host(distances, rows, trees, earlier, later, by_lag)
        return earlier, later, by_lag
    row, tree = xp.asarray(rows), xp.asarray(trees)
    running = xp.cumsum(distances * distances, axis=1)
    earlier = running[row, tree]
    later = running[:, -1][row] - earlier
    step = max(len(distances), (1 << 22) // n)
    for top in range(0, len(trees), step):
        columns = tree[top : top + step, None] + xp.arange(n)
        ahead = distances[row[top : top + step, None], xp.minimum(columns, n - 1)] * (columns < n)
        by_lag += xp.stack((ahead.sum(axis=0), (ahead * ahead).sum(axis=0)))
    return place.to_host(earlier), place.to_host(later), place.to_host(by_lag)


@_jit_in_any_order
def _sums_on_host(
    distances: Array, rows: Array, trees: Array, earlier: Array, later: Array, by_lag: Array
) -> None:
    n, summed, running = distances.shape[1], 0, 0.0
    totals, squares = pointer(by_lag), shift(pointer(by_lag), n)
    for i in range(len(trees)):
        row = shift(pointer(distances), rows[i] * n)
        for j in range(summed, trees[i]):
            running += row[j] * row[j]
        earlier[i], summed = running, trees[i]
        ahead, rest = shift(row, trees[i]), 0.0
        for lag in range(n - trees[i]):
            square = ahead[lag] * ahead[lag]
            totals[lag] += ahead[lag]
            squares[lag] += square
            rest += square
        later[i] = rest
        if i + 1 < len(trees) and rows[i + 1] != rows[i]:
            summed, running = 0, 0.0


def autocovariances(series: Any, place: Place = HOST) -> Array:
    """Rows x lags: each row's autocovariance at the lags from 0 that R's ``ar`` would try."""
    xp, (height, n) = place.xp, series.shape
    n_lags = 1 + min(n - 1, int(10 * math.log10(n)))
    if xp is np:
        products = np.zeros((height, -(-n_lags // _LAGS_AT_ONCE) * _LAGS_AT_ONCE))
        _lagged_products(series, np.zeros(n + products.shape[1] + _LAGS_AT_ONCE), products)
        return products[:, :n_lags] / n
    centred = series - series.mean(axis=1, keepdims=True)
    found = [(centred[:, lag:] * centred[:, : n - lag]).sum(axis=1) for lag in range(n_lags)]
    return place.to_host(xp.stack(found, axis=1)) / n


@register_jitable(forceinline=True, fastmath=_ANY_ORDER)
def _add_three(totals: Any, value: float, three: Any) -> Any:
    a, b, c = totals
    return a + value * three[0], b + value * three[1], c + value * three[2]


@_jit_in_any_order
def _lagged_products(series: Array, scratch: Array, products: Array) -> None:
    """`scratch` is zeros, with room for a row and for every lag to reach past either end.

    Three neighbouring samples times four that are 3 apart give 12 lags for only 7 reads.
    """
    (height, n), centred = series.shape, shift(pointer(scratch), 8)
    for i in range(height):
        row, total = shift(pointer(series), i * n), 0.0
        for j in range(n):
            total += row[j]
        mean = total / n
        for j in range(n):
            centred[j] = row[j] - mean
        for left in range(0, n + 2, _CHUNK):
            here = shift(centred, left)
            for lag in range(0, products.shape[1], _LAGS_AT_ONCE):
                ahead = shift(here, lag)
                a = b = c = d = 0.0, 0.0, 0.0
                for j in range(min(_CHUNK, n + 2 - left)):
                    behind = here[j], here[j - 1], here[j - 2]
                    a, b = _add_three(a, ahead[j], behind), _add_three(b, ahead[j + 3], behind)
                    c, d = _add_three(c, ahead[j + 6], behind), _add_three(d, ahead[j + 9], behind)
                for offset, product in enumerate(a + b + c + d):
                    products[i, lag + offset] += product


def ess_from_covariances(covariances: Array, n: int) -> Array:
    """The ESS of series of `n` samples, from their `autocovariances`. A constant one has 1."""
    ess = np.ones(len(covariances))
    _fit_orders(covariances, n, np.empty((2, covariances.shape[1])), ess)
    return ess


@jit
def _fit_orders(covariances: Array, n: int, scratch: Array, ess: Array) -> None:
    """Levinson's recursion fits every order in turn, and AIC picks one."""
    for i in range(len(covariances)):
        variance = noise = covariances[i, 0]
        weights, before, best = scratch[0], scratch[1], np.inf
        for order in range(covariances.shape[1] if variance > 0 else 0):
            total = 0.0
            if order:
                explained = 0.0
                for lag in range(1, order):
                    explained += weights[lag] * covariances[i, order - lag]
                    before[lag] = weights[lag]
                total = last = weights[order] = (covariances[i, order] - explained) / noise
                for lag in range(1, order):
                    weights[lag] = before[lag] - last * before[order - lag]
                    total += weights[lag]
                noise *= 1 - last * last
            criterion = n * np.log(noise) + 2 * order
            if criterion < best:
                spectrum = noise * n / (n - order - 1) / (1 - total) ** 2
                best, ess[i] = criterion, n * n / (n - 1) * variance / spectrum
