"""A sample's distances, computed once and kept for the steps of an analysis."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

import numpy as np

from gpusplit.api.options import Options, prepare
from gpusplit.arrays import Array
from gpusplit.backends.base import Place
from gpusplit.engine import disk
from gpusplit.engine.groups import group_weights
from gpusplit.engine.histogram import HistogramReducer
from gpusplit.engine.means import mean_distances, means_from_sums
from gpusplit.engine.source import Together
from gpusplit.engine.store import RowFunction, Store
from gpusplit.engine.sums import SumReducer
from gpusplit.errors import InputError
from gpusplit.treeset import TreeSet

DEFAULT_BINS = 96
#: With more runs than this, their histograms cost more than a pass of its own for the means.
_MOST_FUSED_RUNS = 16


class RunTotals(NamedTuple):
    """What one pass over the matrix gives about the runs that have trees. Each tree counts once.

    Attributes
    ----------
    sizes
        int64: the trees in each run.
    sums, squares
        float64, runs x runs: over all ordered pairs, each tree with itself included.
    counts, edges
        int64, runs x runs x bins: a histogram for each run and each later one; and its edges.
    means
        float64: each tree's mean distance to the whole sample.
    """

    sizes: Array
    sums: Array
    squares: Array
    counts: Array
    edges: Array
    means: Array


class DistanceMatrix:
    """All distances within a sample, computed once and read in blocks. See `distance_matrix`.

    Attributes
    ----------
    trees
        The sample.
    backend
        The name of the backend that computed them.
    first, topology
        int64: the first tree of each distinct topology, and each tree's index among those.
    """

    def __init__(self, trees: TreeSet, store: Store, backend: str, threads: int) -> None:
        self.trees, self.backend, self.threads = trees, backend, threads
        self.comparison, self._store = store.comparison, store
        self.first, self.topology = store.comparison.rows
        self._run_totals: dict[int, RunTotals] = {}

    def __len__(self) -> int:
        return len(self.trees)

    def block(self, rows: Any, columns: Any) -> Array:
        """The distances between trees, chosen by slices or arrays of indices."""
        return self._store.read(self._topologies(rows), self._topologies(columns))

    def finite_block(self, rows: Any, columns: Any) -> Array:
        """`block`, for a method that needs a true distance for every pair."""
        block = self.block(rows, columns)
        self._require_distances(block, np)
        return block

    def map_rows(self, function: RowFunction, rows: Any, columns: Any) -> Iterator[Any]:
        """Apply a function to a `finite_block` a few rows at a time, where the matrix is kept.

        Parameters
        ----------
        function
            Called on several threads, with a slice of `rows`, their distances, which it may
            overwrite, and a place. The distances are an array of ``place.xp``, which is NumPy or
            CuPy, and ``place.to_host`` makes a NumPy array of one.
        rows, columns
            Trees, chosen by slices or arrays of indices.

        Returns
        -------
        The function's results, in the order of the rows.
        """

        def checked(part: slice, values: Any, place: Place) -> Any:
            self._require_distances(values, place.xp)
            return function(part, values, place)

        return self._store.map_rows(checked, self._topologies(rows), self._topologies(columns))

    def one_split(self, tree: int) -> float:
        """The distance that replacing one average split of a tree would make."""
        return self.comparison.one_split(tree)

    def mean_distances(self, groups: Array | None = None) -> Array:
        """Trees x groups: the mean distance to each group's trees, weighted by ``[&W]``.

        `groups` numbers each tree's group from 0. By default, the sample is one group.
        """
        weights = self.trees.weights
        if groups is None:
            if (weights == 1).all() and len(np.unique(self.trees.runs)) <= _MOST_FUSED_RUNS:
                return self.run_totals().means[:, None].copy()
            groups = np.zeros(len(self), int)
        return mean_distances(self._store, weights, groups)[0]

    def run_totals(self, bins: int = DEFAULT_BINS) -> RunTotals:
        """Sums and histograms by run, with at most `bins` bins. They are made once."""
        if bins not in self._run_totals:
            self._run_totals[bins] = self._total_by_run(bins)
        return self._run_totals[bins]

    def _total_by_run(self, bins: int) -> RunTotals:
        comparison, runs = self.comparison, np.unique(self.trees.runs, return_inverse=True)[1]
        weights = group_weights(comparison.rows, runs)
        histogram = HistogramReducer(comparison, weights, weights, bins)
        sums = SumReducer(comparison, weights, (1, 2, 0) if comparison.job.fewest < 4 else (1, 2))
        counted, summed = self._store.reduce(Together(histogram, sums))
        limbs = sums.limbs(summed)
        by_run, squares, *_ = sums.floats(limbs)
        overall, _, *defined = sums.floats(limbs.sum(axis=1, keepdims=True))
        means = means_from_sums(overall, defined[0] if defined else np.array([[len(self)]]))
        return RunTotals(
            weights.sum(axis=1),
            weights @ by_run,
            weights @ squares,
            *histogram.finish(counted),
            means[self.topology, 0],
        )

    def _topologies(self, trees: Any) -> Array:
        return np.atleast_1d(self.topology[trees])

    def _require_distances(self, values: Any, xp: Any) -> None:
        job = self.comparison.job
        if job.metric.similarity:
            raise InputError(f"this needs a distance, and {job.metric.title} is a similarity")
        if job.fewest < 4 and xp.isnan(values).any():
            raise InputError("this needs every distance, and some trees share under four leaves")


@contextlib.contextmanager
def distance_matrix(
    trees: Any, metric: str = "cid", **options: Unpack[Options]
) -> Iterator[DistanceMatrix]:
    """Compute a sample's distances once, and keep them for the steps of `gpusplit.analysis`.

    Each pair of topologies is held once. Under ``cuda`` that is on the GPU, if it fits in half of
    the free memory there. Otherwise it is in memory, or past the budget in a temporary file.

    Parameters
    ----------
    trees
        A `TreeSet`, Newick strings, or other libraries' trees.
    metric
        The name of a metric. The default is the clustering information distance.
    options
        See `gpusplit.Options`.

    Returns
    -------
    A context manager, which gives a `DistanceMatrix` and frees it at the end of the ``with``.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007.

    Examples
    --------
    >>> with distance_matrix(["((a,b),(c,d));", "((a,c),(b,d));", "(a,b,(c,d));"]) as matrix:
    ...     matrix.block([0], [1, 2])
    array([[2., 0.]])
    """
    trees = TreeSet.from_trees(trees)
    comparison, runner = prepare(trees, None, metric, **options)
    with contextlib.ExitStack() as stack:
        with runner.open(comparison) as session:
            store = stack.enter_context(disk.temporary(session, np.float64))
        yield DistanceMatrix(trees, store, session.backend_name, runner.threads)
