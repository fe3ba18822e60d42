"""How close a summary is to its sample, beside the medoid and the majority consensus."""

from typing import Any

import numpy as np

from gpusplit.api.matrices import cdist
from gpusplit.api.reducers import medoid
from gpusplit.arrays import Array
from gpusplit.summaries.annotated import MeanDistances
from gpusplit.treeset import TreeSet

#: The medoid needs every pair. Past so many topologies, a tree that is nearly as central stands in.
MOST_FOR_MEDOID = 200
#: It is the best of so many candidates, each compared with so many trees.
_CANDIDATES, _JUDGES = 16, 250


def mean_distances(
    summary: TreeSet,
    majority: TreeSet,
    sample: TreeSet,
    metric: str,
    options: dict[str, Any],
    *,
    is_medoid: bool,
) -> MeanDistances:
    """The three means, each over the whole sample, in a time that grows only as the sample does."""
    rows = cdist([summary, majority], sample, metric, **options)
    own, of_majority = np.average(rows, axis=1, weights=sample.weights).tolist()
    if is_medoid:
        return MeanDistances(own, own, of_majority, medoid_is_exact=True)
    if sample.n_topologies <= MOST_FOR_MEDOID:
        least = medoid(sample, metric, **options).mean
        return MeanDistances(own, least, of_majority, medoid_is_exact=True)
    central = _central_tree(sample, rows.sum(axis=0), metric, options)
    least = np.average(cdist(central, sample, metric, **options)[0], weights=sample.weights)
    return MeanDistances(own, float(least), of_majority, medoid_is_exact=False)


def _central_tree(
    sample: TreeSet, remoteness: Array, metric: str, options: dict[str, Any]
) -> TreeSet:
    """Of the least remote topologies, the closest to trees that are evenly spread by weight."""
    order = np.argsort(remoteness, kind="stable")
    firsts = np.unique(sample.packed.topologies[order], return_index=True)[1]
    candidates = sample[order[np.sort(firsts)[:_CANDIDATES]]]
    upto = np.cumsum(sample.weights)
    judges = sample[upto.searchsorted((np.arange(_JUDGES) + 0.5) / _JUDGES * upto[-1])]
    return candidates[cdist(candidates, judges, metric, **options).sum(axis=1).argmin()]
