"""What a matrix says, without ever holding the matrix.

All of these take `pdist`'s metrics and options. Results are the same on every backend and tiling,
ties go to the earlier tree, and NaN pairs are left out. Under a similarity, nearer means larger.
`nearest`, `pairs_within`, `islands` and `medoid` skip pairs that a bound shows cannot matter.
"""

import contextlib
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

import numpy as np

from gpusplit.api.neighbors import Neighbors
from gpusplit.api.options import Options, prepare, read_for
from gpusplit.arrays import Array
from gpusplit.engine import centre, cutoffs, neighbors
from gpusplit.engine.comparison import Comparison
from gpusplit.engine.groups import group_weights
from gpusplit.engine.histogram import HistogramReducer
from gpusplit.engine.means import Medoid, mean_distances, medoid_of, whole_weights
from gpusplit.engine.runner import Runner
from gpusplit.engine.session import Session, masked_on_host
from gpusplit.engine.sums import sum_powers
from gpusplit.errors import InputError
from gpusplit.metrics import get_metric
from gpusplit.treeset import TreeSet

_MOST_BINS = 1_000_000


class Pairs(NamedTuple):
    """Pairs of trees, by their indices, in the order of the matrix."""

    first: Array
    second: Array
    distances: Array


class Sums(NamedTuple):
    """Trees x runs: the sums of distances and of their squares, and the pairs in each sum."""

    sums: Array
    squares: Array
    counts: Array


class Histogram(NamedTuple):
    """The pairs in each bin. Bin i runs from ``edges[i]`` up to ``edges[i + 1]``."""

    counts: Array
    edges: Array


class TileValues(NamedTuple):
    """A tile. Each row and column is the first tree of a topology, which `*_counts` trees have."""

    rows: Array
    columns: Array
    values: Array
    row_counts: Array
    column_counts: Array


def _prepare(
    trees: Any, others: Any, metric: str, options: Options
) -> tuple[Comparison, Runner, TreeSet]:
    """A comparison, where it runs, and the trees of its columns."""
    a = read_for(metric, trees)
    b = a if others is None else read_for(metric, others)
    return *prepare(a, None if others is None else b, metric, **options), b


@contextlib.contextmanager
def _open(
    trees: Any, others: Any, metric: str, options: Options
) -> Iterator[tuple[Session, TreeSet]]:
    """A context with a comparison's session, and the trees of its columns."""
    comparison, runner, columns = _prepare(trees, others, metric, options)
    with runner.open(comparison) as session:
        yield session, columns


def _open_within(
    trees: Any, others: Any, metric: str, options: Options, threshold: float
) -> Session:
    """A session whose values are exact as far as a threshold."""
    if not threshold >= 0:
        raise InputError(f"the threshold must be 0 or more; got {threshold}")
    comparison, runner, _ = _prepare(trees, others, metric, options)
    return runner.open(cutoffs.for_threshold(comparison, runner, float(threshold)))


def nearest(
    trees: Any,
    others: Any = None,
    metric: str = "cid",
    *,
    n_neighbors: int = 5,
    **options: Unpack[Options],
) -> Neighbors:
    """Each tree's nearest trees among `others`, or else among the rest of its own sample.

    Parameters
    ----------
    trees, others
        Samples, as `cdist` takes them. Without `others`, `trees` is compared with itself.
    n_neighbors
        How many to find for each tree.
    metric, options
        As for `pdist`.

    Returns
    -------
    `Neighbors`, whose `indices` and `distances` have a row for each tree, nearest first.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007, for the default distance.

    Examples
    --------
    >>> trees = ["((a,b),(c,d));", "((a,c),(b,d));", "(a,b,(c,d));"]
    >>> nearest(trees, n_neighbors=1).indices.ravel()
    array([2, 0, 0])
    """
    comparison, runner, columns = _prepare(trees, others, metric, options)
    most = len(columns) - (others is None)
    if not isinstance(n_neighbors, numbers.Integral) or not 1 <= n_neighbors <= most:
        raise InputError(f"the number of neighbours must be from 1 to {most:,}; got {n_neighbors}")
    with runner.open(cutoffs.for_nearest(comparison, runner, int(n_neighbors))) as session:
        found = neighbors.nearest(session, int(n_neighbors))
    return Neighbors(*found, len(columns), others is None)


def pairs_within(
    trees: Any,
    others: Any = None,
    metric: str = "cid",
    *,
    threshold: float,
    **options: Unpack[Options],
) -> Pairs:
    """Every pair at a distance of `threshold` or less. Within one sample, each pair comes once.

    Parameters
    ----------
    trees, others
        Samples, as `cdist` takes them. Without `others`, `trees` is compared with itself.
    threshold
        The greatest distance that counts as close or, under a similarity, the least value.
    metric, options
        As for `pdist`.

    Returns
    -------
    `Pairs`: the index of each pair's `first` and `second` tree, and their `distances`.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007, for the default distance.

    Examples
    --------
    >>> trees = ["((a,b),(c,d));", "((a,c),(b,d));", "(a,b,(c,d));"]
    >>> pairs_within(trees, threshold=0.5)
    Pairs(first=array([0]), second=array([2]), distances=array([0.]))
    """
    with _open_within(trees, others, metric, options, threshold) as session:
        return Pairs(*neighbors.pairs_within(session, float(threshold)))


def islands(
    trees: Any, metric: str = "cid", *, threshold: float, **options: Unpack[Options]
) -> Array:
    """Each tree's island, numbered from 0: the trees joined by steps of `threshold` or less.

    Parameters
    ----------
    trees
        A sample, as `pdist` takes it.
    threshold
        The greatest distance that counts as close or, under a similarity, the least value.
    metric, options
        As for `pdist`.

    Returns
    -------
    An integer for each tree. Islands are numbered in the order of their first trees.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007, for the default distance.

    Examples
    --------
    >>> trees = ["((a,b),(c,d));", "((a,c),(b,d));", "(a,b,(c,d));"]
    >>> islands(trees, threshold=0.5)
    array([0, 1, 0])
    """
    with _open_within(trees, None, metric, options, threshold) as session:
        return neighbors.islands(session, float(threshold))


def distance_sums(
    trees: Any, others: Any = None, metric: str = "cid", **options: Unpack[Options]
) -> Sums:
    """Each tree's sums of distances to each run of `others`, or else of its own sample.

    In its own sample, a tree is paired with itself too.

    Parameters
    ----------
    trees, others
        Samples, as `cdist` takes them. Without `others`, `trees` is compared with itself.
    metric, options
        As for `pdist`.

    Returns
    -------
    `Sums`, whose `sums`, `squares` and `counts` have a row for each tree and a column for each run.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007, for the default distance.

    Examples
    --------
    >>> trees = ["((a,b),(c,d));", "((a,c),(b,d));", "(a,b,(c,d));"]
    >>> distance_sums(trees, metric="rf").sums.ravel()
    array([2., 4., 2.])
    """
    with _open(trees, others, metric, options) as (session, columns):
        weights = group_weights(session.comparison.columns, columns.runs)
        found = sum_powers(session, weights, (1, 2, 0))
    sums, squares, counts = (part[session.comparison.rows.topology] for part in found)
    return Sums(sums, squares, counts.astype(np.int64))


def medoid(trees: Any, metric: str = "cid", **options: Unpack[Options]) -> Medoid:
    """The tree with the least mean distance to the sample, in which ``[&W]`` weights count.

    Where the trees' leaves differ, raw distances mostly measure leaf count, so `normalize` then
    defaults to True, if the metric allows it. Pairs that share under four leaves are left out of a
    tree's mean. A tree that can be compared with under half as much of the sample as some other can
    is not a candidate: one that has a distance only to itself would otherwise always win.

    Parameters
    ----------
    trees
        A sample, as `pdist` takes it.
    metric, options
        As for `pdist`.

    Returns
    -------
    `Medoid`: the tree's index as `place`, and the `total` and `mean` of its distances.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007, for the default distance.

    Examples
    --------
    >>> trees = ["((a,b),(c,d));", "((a,c),(b,d));", "(a,b,(c,d));"]
    >>> best = medoid(trees, "rf")
    >>> best.place, round(best.mean, 2)
    (0, 0.67)
    """
    trees = read_for(metric, trees)
    options.setdefault("normalize", get_metric(metric).normalizable and not trees.same_leaves)
    comparison, runner, _ = _prepare(trees, None, metric, options)
    similarity, one_group = comparison.job.metric.similarity, np.zeros(len(trees), int)
    if cutoffs.can_skip(comparison, runner):
        counts = whole_weights(comparison, trees.weights, one_group)
        sums = centre.central_sums(comparison, runner, counts)[comparison.rows.topology]
        return medoid_of(sums / counts.sum(), trees.weights, similarity=similarity)
    with runner.open(comparison) as session:
        means, shares = mean_distances(session, trees.weights, one_group)
    best = medoid_of(means[:, 0], trees.weights, similarity=similarity)
    return best._replace(total=best.total * float(shares[best.place, 0]))


def histogram(
    trees: Any,
    others: Any = None,
    metric: str = "cid",
    *,
    bins: Any = 64,
    **options: Unpack[Options],
) -> Histogram:
    """The distribution of all pairs' distances.

    Parameters
    ----------
    trees, others
        Samples, as `cdist` takes them. Without `others`, `trees` is compared with itself.
    bins
        A sequence of edges, as in `numpy.histogram`, or the most bins to use. They then start at 0
        and have the least power of two as their width that takes in every pair.
    metric, options
        As for `pdist`.

    Returns
    -------
    `Histogram`: the `counts` of pairs, and the `edges` of their bins.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007, for the default distance.

    Examples
    --------
    >>> trees = ["((a,b),(c,d));", "((a,c),(b,d));", "(a,b,(c,d));"]
    >>> histogram(trees, metric="rf", bins=[0, 1, 3]).counts
    array([1, 2])
    """
    if isinstance(bins, numbers.Integral):
        bins, valid = int(bins), 1 <= int(bins) <= _MOST_BINS
    else:
        bins = np.asarray(bins, float)
        valid = bins.ndim == 1 and 1 < len(bins) <= _MOST_BINS and bool((np.diff(bins) > 0).all())
    if not valid:
        raise InputError(f"bins must be a count from 1 to {_MOST_BINS:,}, or rising edges")
    with _open(trees, others, metric, options) as (session, _):
        comparison = session.comparison
        weights = comparison.rows.counts()[None], comparison.columns.counts()[None]
        reducer = HistogramReducer(comparison, *weights, bins)
        counts, edges = reducer.finish(session.reduce(reducer))
    return Histogram(counts[0, 0], edges)


def tiles(
    trees: Any, others: Any = None, metric: str = "cid", **options: Unpack[Options]
) -> Iterator[TileValues]:
    """The stream of tiles, for reducers of your own.

    It covers each pair of distinct topologies once. Within one sample, the entries on and below the
    matrix's diagonal are NaN, so pairs of trees with one topology are not in it.

    Parameters
    ----------
    trees, others
        Samples, as `cdist` takes them. Without `others`, `trees` is compared with itself.
    metric, options
        As for `pdist`.

    Returns
    -------
    An iterator of `TileValues`. Their `rows` and `columns` are indices of trees.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007, for the default distance.

    Examples
    --------
    >>> trees = ["((a,b),(c,d));", "((a,c),(b,d));", "(a,b,(c,d));"]
    >>> sum(int((tile.values > 1).sum()) for tile in tiles(trees, metric="rf"))
    1
    """
    with _open(trees, others, metric, options) as (session, _):
        rows, columns = session.comparison.rows, session.comparison.columns
        row_counts, column_counts = rows.counts(), columns.counts()
        for (top, bottom, left, right), values in session.each(masked_on_host):
            down, across = slice(top, bottom), slice(left, right)
            firsts = rows.first[down], columns.first[across]
            yield TileValues(*firsts, values, row_counts[down], column_counts[across])
