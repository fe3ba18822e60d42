"""Runs every analysis of a report, on one distance matrix."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import numpy as np

from gpusplit import analysis
from gpusplit.analysis.mixing import FEWEST_TREES
from gpusplit.analysis.sample import AfterBurnin, Sample, matrix_options, prepare_sample
from gpusplit.api.distance_matrix import DistanceMatrix, distance_matrix
from gpusplit.api.matrices import cdist
from gpusplit.api.options import Options
from gpusplit.arrays import Array
from gpusplit.engine.means import Medoid, medoid_of
from gpusplit.errors import InputError
from gpusplit.forest import taxon_key
from gpusplit.io.burnin import Burnin
from gpusplit.metrics import Metric, get_metric
from gpusplit.report.chains import Chain, follow_chains
from gpusplit.report.supported import RogueSearch, concordance, search_for_rogues, summary_tree
from gpusplit.splits import Splits
from gpusplit.summaries import AnnotatedTree
from gpusplit.treeset import TreeSet


class Group(NamedTuple):
    """The whole sample or one cluster: its trees, share of the weight, medoid and consensus."""

    members: Array
    share: float
    medoid: Medoid
    consensus: analysis.Consensus | None


class Reference(NamedTuple):
    """A reference tree against the sample.

    `rank` is 1 plus the number of sampled trees that are more central. `frequencies` is runs x
    `splits`; both are None unless all the trees have its leaves.
    """

    name: str
    coordinates: Array
    mean: float
    rank: int
    by_run: list[Array]
    splits: Splits | None
    frequencies: Array | None


@dataclass(frozen=True)
class Findings:
    """Everything that a report says. Runs are those that have trees, in order.

    `topologies` numbers each tree's topology, rooted if the report is. `mixing` is by run number,
    and also has the runs that are not chains if there are others to compare them with. The rows of
    `roots` are the runs of `agreement`. What no verdict needs is worked out when first asked for.
    """

    sample: Sample
    metric_name: str
    metric: Metric
    normalized: bool
    rooted: bool
    backend: str
    topologies: Array
    distances: analysis.RunDistances
    centrality: Array
    whole: Group
    space: analysis.TreeSpace
    mixing: dict[int, analysis.Mixing]
    chains: dict[int, Chain]
    agreement: analysis.Agreement
    roots: analysis.SplitFrequencies | None
    clusters: analysis.Clusters
    cluster_groups: list[Group]
    cluster_frequencies: analysis.SplitFrequencies | None
    references: list[Reference]

    @property
    def trees(self) -> TreeSet:
        """The trees analysed."""
        return self.sample.trees

    @property
    def chain_mixing(self) -> dict[int, analysis.Mixing]:
        """`mixing`, for the runs that are chains."""
        return {run: found for run, found in self.mixing.items() if run in self.sample.chains}

    @property
    def one_topology(self) -> bool:
        """Whether all the trees of the chains are alike but for their lengths."""
        return len(np.unique(self.topologies[np.isin(self.trees.runs, self.sample.chains)])) == 1

    @functools.cached_property
    def split_growth(self) -> analysis.SplitGrowth | None:
        """Split frequencies along the runs of `agreement`, if those are chains."""
        runs = self.agreement.runs
        if self.agreement.splits is None or not set(runs) <= set(self.chains):
            return None
        return analysis.split_growth(self.trees[np.isin(self.trees.runs, runs)], rooted=self.rooted)

    @functools.cached_property
    def summaries(self) -> list[AnnotatedTree]:
        """The summary tree of the whole sample, and then that of each cluster."""
        trees = self.trees
        return [
            summary_tree(trees[group.members], trees[group.medoid.place], rooted=self.rooted)
            for group in (self.whole, *self.cluster_groups)
        ]

    @functools.cached_property
    def concordance(self) -> list[AnnotatedTree]:
        """Each reference tree, with the sample's support for its branches."""
        references = self.sample.reference or ()
        return [concordance(tree, self.trees, rooted=self.rooted) for tree in references]

    @functools.cached_property
    def rogues(self) -> RogueSearch | None:
        """The taxa whose wandering hides what the trees agree on."""
        return search_for_rogues(self.trees)

    @functools.cached_property
    def conflict(self) -> analysis.Conflict | None:
        """Each tree's conflict with the first reference, or with the sample. Not for chains."""
        if self.chains:
            return None
        reference = self.sample.reference
        return analysis.conflict(self.trees, reference and reference[0], rooted=self.rooted)


def examine(
    read: TreeSet,
    metric: str = "cid",
    *,
    burnin: Burnin | None = None,
    burnin_state: int | None = None,
    thin: int = 1,
    chain: bool = False,
    names: Sequence[str] | None = None,
    reference: TreeSet | None = None,
    after_burnin: AfterBurnin | None = None,
    **options: Unpack[Options],
) -> Findings:
    """Run every step of a report.

    Runs whose trees carry state numbers, or all runs if `chain`, are chains: they get effective
    sample sizes and, unless their first trees are already gone, a burn-in of 25% by default. Where
    leaves differ, distances are normalized. `names` says what to call the runs.

    `after_burnin` takes the trees that are kept and the reference, and returns both, changed: for
    instance rooted. The traces then leave out the burn-in.
    """
    if get_metric(metric).similarity:
        raise InputError(f"a report needs a distance, and {metric} is a similarity")
    sample = prepare_sample(
        read,
        burnin=burnin,
        burnin_state=burnin_state,
        thin=thin,
        chain=chain,
        names=names,
        reference=reference,
        after_burnin=after_burnin,
        rooted=options.get("rooted", False),
    )
    options = matrix_options(sample, options, metric)
    with distance_matrix(sample.trees, metric, **options) as matrix:
        return examine_matrix(sample, matrix, metric, **options)


def _to_reference(sample: Sample, metric: str, options: Options) -> Array:
    """References x trees."""
    if sample.reference is None:
        return np.empty((0, len(sample.trees)))
    return cdist(sample.reference, sample.trees, metric, **options)


def examine_matrix(
    sample: Sample, matrix: DistanceMatrix, metric: str = "cid", **options: Unpack[Options]
) -> Findings:
    """`examine`, for a caller that has the sample and its distances already.

    Parameters
    ----------
    sample
        From `prepare_sample`.
    matrix
        Of ``sample.trees``. It is not needed once this returns.
    metric, options
        Those of the matrix, after `matrix_options`. They serve for the few distances that it
        lacks: from the medoid to the burn-in, and from any reference to the sample.
    """
    trees, reference = sample.trees, sample.reference
    rooted = options.get("rooted", False) or get_metric(metric).always_rooted
    centrality = analysis.centrality(matrix)
    whole = _group(trees, np.arange(len(trees)), centrality, rooted)
    distances, space = analysis.run_distances(matrix), analysis.tree_space(matrix)
    compared = analysis.runs_with_ess(trees)
    mixing = {
        run: analysis.mixing(matrix, run)
        for run, members in trees.members().items()
        if (run in sample.chains and len(members) >= FEWEST_TREES)
        or (run in compared and len(compared) > 1)
    }
    clusters = analysis.clusters(matrix)

    frequencies = cluster_frequencies = None
    if trees.same_leaves:
        if reference is not None:
            frequencies = analysis.split_frequencies(trees, rooted=rooted)
        if clusters.real:
            cluster_frequencies = analysis.split_frequencies(trees, clusters.labels, rooted=rooted)
    ess = {run: found.frechet_ess for run, found in mixing.items()}
    agreement = analysis.agreement(trees, distances, ess, rooted=rooted)
    shown, roots = trees[np.isin(trees.runs, agreement.runs)], None
    if (sample.chains or agreement.roots) and shown.same_leaves and shown.is_rooted.all():
        roots = analysis.root_frequencies(shown)
    references = [
        _reference(tree, row, trees, centrality, space, frequencies, rooted)
        for tree, row in zip(reference or (), _to_reference(sample, metric, options), strict=True)
    ]
    return Findings(
        sample=sample,
        metric_name=metric,
        metric=matrix.comparison.job.metric,
        normalized=options.get("normalize", False),
        rooted=rooted,
        backend=matrix.backend,
        topologies=_topologies(trees, rooted),
        distances=distances,
        centrality=centrality,
        whole=whole,
        space=space,
        mixing=mixing,
        chains=follow_chains(sample, matrix, mixing, whole.medoid.place, metric, options),
        agreement=agreement,
        roots=roots,
        clusters=clusters,
        cluster_groups=_cluster_groups(matrix, clusters, rooted),
        cluster_frequencies=cluster_frequencies,
        references=references,
    )


def _group(trees: TreeSet, members: Array, centrality: Array, rooted: bool) -> Group:
    weights = trees.weights[members]
    medoid = medoid_of(centrality[members], weights)
    return Group(
        members,
        float(weights.sum() / trees.weights.sum()),
        medoid._replace(place=int(members[medoid.place])),
        analysis.consensus(trees[members], rooted=rooted) if trees.same_leaves else None,
    )


def _cluster_groups(
    matrix: DistanceMatrix, clusters: analysis.Clusters, rooted: bool
) -> list[Group]:
    if not clusters.real:
        return []
    centrality = analysis.centrality(matrix, clusters.labels)
    return [
        _group(matrix.trees, np.flatnonzero(clusters.labels == label), centrality, rooted)
        for label in np.unique(clusters.labels)
    ]


def _topologies(trees: TreeSet, rooted: bool) -> Array:
    """A number for each topology. The matrix's own tell trees apart by lengths, in some metrics."""
    return (trees.packed.topologies.astype(np.int64) << 32) + trees.packed.roots * rooted


def _reference(
    tree: TreeSet,
    distances: Array,
    trees: TreeSet,
    centrality: Array,
    space: analysis.TreeSpace,
    frequencies: analysis.SplitFrequencies | None,
    rooted: bool,
) -> Reference:
    mean = float(np.average(distances, weights=trees.weights))
    splits = shares = None
    if frequencies is not None and set(map(taxon_key, trees.taxa)) <= set(
        map(taxon_key, tree.taxa)
    ):
        splits = analysis.split_frequencies(
            tree.keep_taxa(trees.taxa).pooled(""), rooted=rooted
        ).splits
        shares = np.pad(frequencies.by_group, ((0, 0), (0, 1)))[:, frequencies.of(splits)]
    return Reference(
        tree.names[0],
        space.place(distances[space.landmarks]),
        mean,
        1 + int(np.count_nonzero(centrality < mean * (1 - 1e-9))),
        [distances[members] for members in trees.members().values()],
        splits,
        shares,
    )
