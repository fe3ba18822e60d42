"""Compares two backends on a few seeded pairs, which reach each kernel that a job needs."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpusplit import bitsets
from gpusplit.arrays import Array
from gpusplit.backends.base import Backend, Job, Tile
from gpusplit.backends.cuda.bins import NARROW, WideJob
from gpusplit.backends.cutoffs import CutoffJob, with_cutoffs
from gpusplit.backends.identity import by_lengths
from gpusplit.forest.builder import ROOT_LABEL
from gpusplit.forest.joining import join
from gpusplit.metrics import FIRST_CELL, METRICS, SPLIT_MEASURES, MatchingMetric, Metric
from gpusplit.metrics.dense import DenseMetric
from gpusplit.simulate import random_trees
from gpusplit.treeset import TreeSet

#: Unrelated trees with this many leaves, and three splits fewer, reach each of the GPU's 32-bit
#: solvers in turn. Solved in 64 bits, they reach those that the same sizes can fall to.
LEAF_COUNTS = tuple(solver.capacities[0] + 3 for solver in NARROW)
#: Without matchings, size matters only in that a split should take more than one word.
_PLAIN_LEAF_COUNT = 70
#: Small pairs share a warp, so it takes more of them to fill one.
_FEW_LEAVES, _SMALL_TREES, _LARGE_TREES = 20, 5, 2
#: Enough for a tile to be taken by its vectors.
_VECTOR_TREES = 8


class Kind(NamedTuple):
    """All that decides which kernels a job runs.

    Attributes
    ----------
    leaf_counts
        The sizes of the trees to try. With none, the job is a table of splits.
    bounded
        Whether it is a `CutoffJob`.
    """

    metric: Metric
    leaf_counts: tuple[int, ...] = ()
    same_leaves: bool = True
    normalize: bool = False
    paired: bool = False
    bounded: bool = False


def kind_of(job: Job | Metric) -> Kind:
    """The kind of a job, or of a table of splits under a measure."""
    if isinstance(job, Metric):
        return Kind(job)
    sizes, bounded = leaf_counts(job.metric, job.most), isinstance(job, CutoffJob)
    return Kind(job.metric, sizes, job.same_leaves, job.normalize, job.paired, bounded)


def _solves_matchings(metric: Metric) -> bool:
    return isinstance(metric, MatchingMetric) and metric.matches


def leaf_counts(metric: Metric, most_leaves: int) -> tuple[int, ...]:
    """The sizes of trees that reach every kernel which trees of up to `most_leaves` can."""
    if not _solves_matchings(metric):
        return (_PLAIN_LEAF_COUNT,)
    outgrown = sum(solver.capacities[-1] < most_leaves - 3 for solver in NARROW)
    return LEAF_COUNTS[: outgrown + 1]


def find_fault(kind: Kind, backend: type[Backend], *, reference: type[Backend]) -> str | None:
    """How `backend` fails, or differs from `reference` in any bit, or None if it does neither."""
    expected = dict(_results(kind, reference, Job))
    passes = {"": Job} | (
        {" in 64 bits": WideJob} if kind.leaf_counts and _solves_matchings(kind.metric) else {}
    )
    try:
        for manner, job_class in passes.items():
            for subject, values in _results(kind, backend, job_class):
                if not np.array_equal(values, expected[subject]):
                    return f"wrong values for {subject}{manner}"
        for n_leaves in kind.leaf_counts if kind.bounded else ():
            if not _bounds_hold(_job(kind, n_leaves, Job), backend, reference):
                return f"wrong bounds for trees of {n_leaves} leaves"
    except Exception as error:  # A driver, a compiler or a kernel can fail in any way.
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None


def find_any_fault(backend: type[Backend], *, reference: type[Backend]) -> str | None:
    """The first fault in any metric or measure, at any size, with or without pruning."""
    kinds = [Kind(measure) for measure in (FIRST_CELL, *SPLIT_MEASURES.values())]
    for metric, same_leaves in itertools.product(METRICS.values(), (True, False)):
        sizes = leaf_counts(metric, LEAF_COUNTS[-1])
        normalize = metric.normalizable and not same_leaves
        # The bounds know no metric, so one of each direction is enough.
        bounded = same_leaves and metric in (METRICS["cid"], METRICS["mci"])
        kinds.append(Kind(metric, sizes, same_leaves, normalize, paired=True, bounded=bounded))
    for kind in kinds:
        if fault := find_fault(kind, backend, reference=reference):
            score = getattr(kind.metric, "score", None)
            return f"{fault} ({score.__name__.replace('_', ' ') if score else kind.metric.title})"
    return None


def _bounds_hold(job: Job, backend: type[Backend], reference: type[Backend]) -> bool:
    """Whether each pair has its value, or else a bound between that and its cutoff.

    The first cutoff lets every pair be ruled out, and the second is exactly one pair's value.
    """
    sign = -1 if job.metric.similarity else 1
    exact = sign * _distances(reference().load(job))
    for cutoff in (-np.inf, np.sort(exact)[len(exact) // 2]):
        found = sign * _distances(backend().load(with_cutoffs(job, cutoff, least_rounds=2)))
        if not ((found == exact) | ((cutoff < found) & (found < exact))).all():
            return False
    return True


def _results(
    kind: Kind, backend: type[Backend], job_class: type[Job]
) -> Iterator[tuple[str, Array]]:
    """What was tried, and its values."""
    if not kind.leaf_counts and isinstance(kind.metric, MatchingMetric):
        yield "a table of splits", _split_table(kind.metric, backend())
    for n_leaves in kind.leaf_counts:
        subject = f"{'' if kind.same_leaves else 'pruned '}trees of {n_leaves} leaves"
        loaded = backend().load(_job(kind, n_leaves, job_class))
        yield subject, _distances(loaded)
        # A tile with different leaves is a list of pairs already, and a dense one may become one.
        if kind.same_leaves and (kind.paired or isinstance(kind.metric, DenseMetric)):
            yield f"a list of {subject}", _paired_distances(loaded)


def _job(kind: Kind, n_leaves: int, job_class: type[Job]) -> Job:
    metric = kind.metric
    count = _LARGE_TREES if n_leaves >= _FEW_LEAVES else _SMALL_TREES
    if isinstance(metric, DenseMetric) and kind.same_leaves:
        count = _VECTOR_TREES
    extra = 0 if kind.same_leaves else 2
    (last,) = random_trees(1, n_leaves + extra, seed=1)
    # The last tree loses its cherries, so that its matchings are not square.
    texts = [*random_trees(count, n_leaves), re.sub(r"\((t\d+,t\d+)\)", r"\1", last)]
    rng = np.random.default_rng(0)
    texts = [re.sub("(?=[,)])", lambda _: f":{rng.random()}", text) for text in texts]
    trees, lengths = TreeSet.from_newick(texts).packed, None
    rooted = metric.always_rooted
    trees, _ = join(trees, trees, rooted=rooted, lengths=metric.needs_lengths)
    if metric.needs_lengths:
        trees, _, lengths = by_lengths(trees, trees)
    topologies = trees.topologies.astype(np.int32)
    return job_class(
        trees.forest,
        rows=topologies,
        columns=topologies,
        symmetric=True,
        metric=kind.metric,
        normalize=kind.normalize,
        fewest=n_leaves + rooted,
        most=n_leaves + rooted + extra,
        same_leaves=kind.same_leaves,
        root=trees.forest.taxa.index(ROOT_LABEL) if rooted else -1,
        lengths=lengths,
    )


def _distances(backend: Backend) -> Array:
    count = len(backend.job.rows)
    with backend.active():
        return backend.to_host(backend.compute(Tile(0, count, 0, count)))[np.triu_indices(count, 1)]


def _paired_distances(backend: Backend) -> Array:
    trees = backend.job.rows
    with backend.active():
        return np.array(backend.to_host(backend.routine.pairs(trees[:1], trees[-1:])))


def _split_table(measure: MatchingMetric, backend: Backend) -> Array:
    shares = np.linspace(0.05, 0.9, 12)[:, None]
    sides = np.random.default_rng(0).random((len(shares), _PLAIN_LEAF_COUNT)) < shares
    with backend.active():
        bits = backend.xp.asarray(bitsets.pack(sides))
        return np.array(
            backend.to_host(backend.score_splits(bits, bits, _PLAIN_LEAF_COUNT, measure))
        )
