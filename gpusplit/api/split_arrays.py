"""Information in splits: between every pair of two arrays of them, and in each split or tree."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusplit import backends, bitsets
from gpusplit.arrays import Array
from gpusplit.engine.threads import on_threads
from gpusplit.errors import InputError
from gpusplit.forest import taxon_key
from gpusplit.limits import require_memory, thread_count
from gpusplit.metrics import FIRST_CELL, MATCHING_METRICS, SPLIT_MEASURES, MatchingMetric
from gpusplit.metrics.matching import total_weights
from gpusplit.splits import Splits, array_module
from gpusplit.treeset import TreeSet

_HOST_ENTRIES, _DEVICE_ENTRIES, _MOST_ROWS = 1 << 17, 1 << 24, 1 << 18


def split_counts(
    a: Splits, b: Splits | None = None, *, backend: str = "auto", threads: int | None = None
) -> Array:
    """How each split of `a` and each split of `b` sort the leaves into four cells.

    Parameters
    ----------
    a, b
        `Splits` of the same leaves, which are matched by label if both have labels. Without
        `b`, `a` is compared with itself.
    backend, threads
        See `gpusplit.Options`.

    Returns
    -------
    An int32 array of len(a) x len(b) x 2 x 2, with ``[[p, q], [r, s]]`` for each pair. p counts
    the leaves on the first side of both splits, q those on the first side of `a` only, r those
    on the first side of `b` only, and s the rest. Splits in CuPy arrays give a CuPy array.

    Examples
    --------
    >>> split_counts(Splits.from_text("AB|CDEF"), Splits.from_text("ABC|DEF"))[0, 0].tolist()
    [[2, 0], [1, 3]]
    """
    a, b = _aligned(a, b)
    sizes_a, sizes_b = a.sizes, b.sizes

    def write(p: Any, rows: slice, out: Any) -> None:
        q, r = sizes_a[rows, None] - p, sizes_b - p
        out[..., 0, 0], out[..., 0, 1], out[..., 1, 0] = p, q, r
        out[..., 1, 1] = a.n_leaves - p - q - r

    return _table(a, b, FIRST_CELL, (2, 2), np.int32, write, backend, threads)


def split_pairs(
    a: Splits,
    b: Splits | None = None,
    measure: str = "mutual_information",
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> Array:
    """The information that each split of `a` has in common with each split of `b`, or has not.

    Parameters
    ----------
    a, b
        `Splits` of the same leaves, which are matched by label if both have labels. Without
        `b`, `a` is compared with itself.
    measure
        ``mutual_information``, ``joint_entropy`` or ``entropy_distance`` (the second less the
        first), which go with `clustering_entropy`. Or ``shared_information`` or
        ``different_information``, which go with `phylogenetic_information`.
    backend, threads
        See `gpusplit.Options`.

    Returns
    -------
    A float64 array of len(a) x len(b), in bits. Splits in CuPy arrays give a CuPy array.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007.

    Examples
    --------
    >>> split_pairs(Splits.from_text("AB|CDEF"), Splits.from_text("ABC|DEF")).round(3)
    array([[0.459]])
    """
    if measure not in SPLIT_MEASURES:
        raise InputError(f"unknown measure {measure!r}; choose from {', '.join(SPLIT_MEASURES)}")
    a, b = _aligned(a, b)
    metric = SPLIT_MEASURES[measure]
    unit = metric.unit_for(a.n_leaves)

    def write(scores: Any, rows: slice, out: Any) -> None:
        array_module(out).divide(scores, unit, out=out)

    return _table(a, b, metric, (), np.float64, write, backend, threads)


def clustering_entropy(splits_or_trees: Any) -> Array:
    """The uncertainty about which side of a split a random leaf is on.

    It is -p log2 p - (1 - p) log2 (1 - p), where p is the share of the leaves on one side.

    Parameters
    ----------
    splits_or_trees
        `Splits`; or a `TreeSet`, Newick strings or other libraries' trees.

    Returns
    -------
    float64, in bits: a value for each split, or for each tree the sum over its splits.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007.

    Examples
    --------
    >>> clustering_entropy(Splits.from_text(["AB|CDEF", "ABC|DEF"])).round(3)
    array([0.918, 1.   ])
    >>> clustering_entropy("((A,B),C,(D,E,F));").round(3)
    array([1.918])
    """
    return _weights(splits_or_trees, MATCHING_METRICS["cid"])


def phylogenetic_information(splits_or_trees: Any) -> Array:
    """The information in a split: -log2 of the share of unrooted binary trees that have it.

    Parameters
    ----------
    splits_or_trees
        `Splits`; or a `TreeSet`, Newick strings or other libraries' trees.

    Returns
    -------
    float64, in bits: a value for each split, or for each tree the sum over its splits.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007.

    Examples
    --------
    >>> phylogenetic_information(Splits.from_text("AB|CDEF")).round(3)  # 15 of 105 trees have it.
    array([2.807])
    """
    return _weights(splits_or_trees, MATCHING_METRICS["pid"])


def _weights(subject: Any, metric: MatchingMetric) -> Array:
    if isinstance(subject, Splits):
        n = subject.n_leaves
        by_size = metric.weights(np.arange(n + 1), n) / metric.unit_for(n)
        return array_module(subject.bits).asarray(by_size)[subject.sizes]
    trees = TreeSet.from_trees(subject, lengths=False).packed
    topologies, which = np.unique(trees.topologies, return_inverse=True)
    units = [metric.unit_for(n) for n in trees.forest.leaf_counts(topologies).tolist()]
    return (total_weights(trees.forest, topologies, metric) / units)[which]


def _aligned(a: Splits, b: Splits | None) -> tuple[Splits, Splits]:
    """Both arrays with their leaves in one order."""
    b = a if b is None else b
    if not (isinstance(a, Splits) and isinstance(b, Splits)):
        raise InputError("expected Splits; make them with Splits.from_bool, from_text or from_tree")
    if a.n_leaves != b.n_leaves:
        raise InputError(f"the splits have {a.n_leaves:,} and {b.n_leaves:,} leaves")
    if array_module(a.bits) is not array_module(b.bits):
        raise InputError("one array of splits is on the GPU and the other is not")
    if a.taxa is None or b.taxa is None or a.taxa == b.taxa:
        return a, b
    places = {taxon_key(label): place for place, label in enumerate(b.taxa)}
    for label in a.taxa:
        if taxon_key(label) not in places:
            raise InputError(f"the splits have different taxa: only the first has {label!r}")
    order = np.array([places[taxon_key(label)] for label in a.taxa])
    return a, Splits(bitsets.select(b.bits, order, array_module(b.bits)), a.n_leaves, a.taxa)


def _table(
    a: Splits,
    b: Splits,
    metric: MatchingMetric,
    entry: tuple[int, ...],
    dtype: Any,
    write: Callable[[Any, slice, Any], None],
    name: str,
    threads: int | None,
) -> Array:
    """Score a few rows at a time, and let `write` turn them into the result."""
    xp, threads = array_module(a.bits), thread_count(threads)
    if xp is not np and name not in ("auto", "cuda"):
        raise InputError(f"splits on the GPU need the cuda backend, not {name}")
    # A host result crosses the bus, which takes about as long as the CPU needs for narrow splits.
    seconds = 0.3e-9 * len(a) * len(b) * a.bits.shape[1] / threads
    name = backends.choose(name if xp is np else "cuda", seconds, metric)
    backend = backends.backend_class(name)(threads)
    shape = len(a), len(b), *entry
    if xp is np:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        require_memory(size, f"a table of {len(a):,} x {len(b):,} splits")
    result = xp.empty(shape, dtype)
    if not result.size:
        return result
    step = min(_MOST_ROWS, max(1, (_DEVICE_ENTRIES if name == "cuda" else _HOST_ENTRIES) // len(b)))
    rows, columns = backend.xp.asarray(a.bits), backend.xp.asarray(b.bits)

    def work(top: int) -> None:
        part = slice(top, top + step)
        scores = backend.score_splits(rows[part], columns, a.n_leaves, metric)
        write(backend.to_host(scores) if xp is np else scores, part, result[part])

    tops = range(0, len(a), step)
    if name == "cpu" and len(tops) > 1:
        list(on_threads(work, tops, threads))
    else:  # The GPU works in the caller's own stream.
        list(map(work, tops))
    return result
