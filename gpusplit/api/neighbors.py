"""What `nearest` returns, and the forms in which scikit-learn, HDBSCAN and UMAP take it."""

from typing import Any, NamedTuple

import numpy as np

from gpusplit.arrays import Array
from gpusplit.errors import InputError


class Neighbors(NamedTuple):
    """Each tree's neighbours, nearest first. Where it has too few, -1 and NaN fill the row."""

    indices: Array
    distances: Array
    n_candidates: int
    within_sample: bool

    def to_graph(self, *, include_self: bool = True, symmetric: bool = False) -> Any:
        """A SciPy CSR matrix of distances, as scikit-learn's ``metric="precomputed"`` takes it.

        Zero distances are stored. Within one sample each tree is, as scikit-learn expects, its own
        first neighbour, unless `include_self` is False.

        With `symmetric`, it is the graph that HDBSCAN takes. Two trees are joined if either is a
        neighbour of the other. A distance of 0 is stored as the least positive number, and parts
        that no neighbours connect are joined by one edge, twice as long as the longest real one.
        """
        from scipy.sparse import csr_matrix

        if symmetric:
            if not self.within_sample:
                raise InputError("a symmetric graph is for neighbours within one sample")
            return _symmetric(self.to_graph(include_self=False))
        indices, distances = self.with_self() if include_self and self.within_sample else self[:2]
        found = indices >= 0
        starts = np.append(0, np.cumsum(found.sum(axis=1)))
        return csr_matrix(
            (distances[found], indices[found], starts), (len(found), self.n_candidates)
        )

    def with_self(self) -> tuple[Array, Array]:
        """Indices and distances with each tree first, as UMAP's ``precomputed_knn`` takes them."""
        if not self.within_sample:
            raise InputError(
                "with_self() is for neighbours within one sample; these are among other trees, so "
                "use .indices and .distances"
            )
        own = np.arange(len(self.indices))[:, None]
        return np.hstack((own, self.indices)), np.hstack((0.0 * own, self.distances))


def _symmetric(graph: Any) -> Any:
    """SciPy's spanning trees take a 0 for no edge, and HDBSCAN refuses a graph that is in parts."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components

    graph.data = np.maximum(graph.data, np.finfo(float).tiny)
    first = np.unique(connected_components(graph, directed=False)[1], return_index=True)[1]
    longest = graph.data.max(initial=0)
    length = 2 * longest if longest > np.finfo(float).tiny else 1.0
    graph += csr_matrix((np.full(len(first) - 1, length), (first[:-1], first[1:])), graph.shape)
    return graph.maximum(graph.T)
