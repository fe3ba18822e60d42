"""A report's findings as sentences, and as plain data."""

from typing import Any, NamedTuple

import numpy as np

from gpusplit import __version__
from gpusplit.analysis import SplitFrequencies
from gpusplit.analysis.mixing import FEWEST_TREES
from gpusplit.report.findings import Findings, Group, Reference
from gpusplit.splits import Splits

ENOUGH_ESS = 200
_DISPUTED = 10
_ESS_FIELDS = ("frechet_ess", "median_pseudo_ess", "min_pseudo_ess")


class Verdict(NamedTuple):
    """A short answer and its grounds. `status` is ``ok``, ``problem`` or ``unknown``."""

    status: str
    headline: str
    detail: str


def verdicts(findings: Findings) -> dict[str, Verdict]:
    """Whether the runs agree, and whether they have sampled enough. Neither proves convergence."""
    return {"agreement": _agreement(findings), "sampling": _sampling(findings)}


def _agreement(findings: Findings) -> Verdict:
    found, trees = findings.agreement, findings.trees
    if found is None:
        if len(trees.members()) < 2:
            reason = "There is only one run; it takes two or more, started independently."
        elif (trees.weights != 1).any():
            reason = "Weighted trees do not say how many samples they stand for."
        else:
            reason = f"Each run needs at least {FEWEST_TREES} trees."
        return Verdict("unknown", "Agreement between runs cannot be judged.", reason)
    sizes = "effective sample sizes" if findings.mixing else "sample sizes"
    ratio = f"{found.ratio:.3f} times" if np.isfinite(found.ratio) else "infinitely greater than"
    detail = (
        f"The mean squared distance between runs is {ratio} that within them; at their {sizes}, "
        f"chance gives up to {found.ratio_limit:.3f}."
    )
    if not np.isnan(found.deviation):
        detail += (
            f" The average standard deviation of split frequencies is {found.deviation:.4f}; "
            f"chance gives up to {found.deviation_limit:.4f}."
        )
    if found.disagree:
        return Verdict("problem", "The runs disagree.", detail)
    if _sampling(findings).status == "problem":
        detail += " With so few effective samples, only a large difference would show."
    return Verdict("ok", "The runs show no sign of disagreement.", detail)


def _sampling(findings: Findings) -> Verdict:
    trees, chains, mixing = findings.trees, findings.sample.chains, findings.mixing
    if not chains:
        return Verdict(
            "unknown",
            "These trees are not a chain, so they have no effective sample size.",
            "They carry no MCMC state numbers, and get no default burn-in and no trace. "
            "If they are a chain in sampling order, pass --chain.",
        )
    if len(mixing) < len(chains):
        detail = f"A run has under {FEWEST_TREES} trees; the threshold is an ESS of {ENOUGH_ESS}."
        return Verdict("problem", "There are too few samples.", detail)
    if trees.n_topologies == 1:
        return Verdict(
            "unknown",
            "Every tree has the same topology.",
            f"The ESS is then 1 by definition, against a threshold of {ENOUGH_ESS}. The data may "
            "leave no doubt, or the topology may be fixed or stuck.",
        )
    runs = trees.members()
    lowest = min(mixing, key=lambda run: mixing[run].frechet_ess)
    short = [run for run in mixing if mixing[run].frechet_ess < ENOUGH_ESS]
    detail = (
        f"The {'lowest ' * (len(mixing) > 1)}Fréchet ESS is {int(mixing[lowest].frechet_ess):,}, "
        f"from the {len(runs[lowest]):,} trees of {trees.run_info[lowest].name}; "
        f"the threshold is {ENOUGH_ESS}."
    )
    if not short:
        return Verdict("ok", "Each run has enough effective samples.", detail)
    if len(mixing) > 1:
        detail += (
            f" {len(short)} of the {len(mixing)} runs fall{'s' * (len(short) == 1)} short of it."
        )
    if any(10 * mixing[run].frechet_ess < len(runs[run]) for run in short):
        subject = (
            "The runs are" if len(short) > 1 else "A run is" if len(mixing) > 1 else "The run is"
        )
        return Verdict(
            "problem", f"{subject} poorly mixed, with too few effective samples.", detail
        )
    return Verdict("problem", "There are too few effective samples; run for longer.", detail)


def _split_rows(splits: Splits, shares: Any) -> list[dict[str, Any]]:
    return [
        {"taxa": taxa, "frequencies": column}
        for taxa, column in zip(splits.smaller_sides(), shares.T.tolist(), strict=True)
    ]


def _disputed(found: SplitFrequencies | None) -> list[dict[str, Any]]:
    if found is None:
        return []
    places = found.most_disputed(_DISPUTED)
    return _split_rows(found.splits[places], found.by_group[:, places])


def _group(findings: Findings, group: Group) -> dict[str, Any]:
    trees, place, consensus = findings.trees, group.medoid.place, group.consensus
    run, topologies = trees.run_info[trees.runs[place]], trees.trees.topologies
    return {
        "trees": len(group.members),
        "share": group.share,
        "trees_by_run": [int((trees.runs[group.members] == r).sum()) for r in trees.members()],
        "medoid": {
            "index": place,
            "copies": np.flatnonzero(topologies == topologies[place]).tolist(),
            "name": trees.names[place],
            "file": run.file,
            "index_in_run": int(trees.indices[place]),
            "state": int(trees.states[place]) if trees.states[place] >= 0 else None,
            "distance_sum": group.medoid.total,
            "mean_distance": group.medoid.mean,
            "newick": trees[place].to_newick()[0],
        },
        "consensus": consensus
        and {
            "splits": len(consensus.tree.splits()),
            "clustering_entropy": consensus.clustering_entropy,
            "phylogenetic_information": consensus.phylogenetic_information,
            "newick": consensus.tree.to_newick()[0],
        },
    }


def _reference(reference: Reference) -> dict[str, Any]:
    splits, shares, rows = reference.splits, reference.frequencies, None
    if splits is not None and shares is not None:
        order = np.argsort(shares.mean(axis=0), kind="stable")
        rows = _split_rows(splits[order], shares[:, order])
    return {
        "name": reference.name,
        "coordinates": reference.coordinates.tolist(),
        "mean_distance": reference.mean,
        "rank": reference.rank,
        "runs": [
            {"mean": float(d.mean()), "least": float(d.min()), "most": float(d.max())}
            for d in reference.by_run
        ],
        "splits": rows,
    }


def to_json(findings: Findings) -> dict[str, Any]:
    """The findings as dictionaries, lists and numbers. What does not apply is None or NaN."""
    trees, space, roots = findings.trees, findings.space, findings.roots
    whole = _group(findings, findings.whole)
    likely: Any = [] if roots is None else np.argsort(-roots.overall, kind="stable")[:_DISPUTED]
    return {
        "version": __version__,
        "metric": findings.metric_name,
        "metric_title": findings.metric.title,
        "normalized": findings.normalized,
        "rooted": findings.rooted,
        "backend": findings.backend,
        "trees": len(trees),
        "topologies": trees.n_topologies,
        "taxa": len(trees.taxa),
        "notes": findings.sample.notes,
        "verdicts": {topic: verdict._asdict() for topic, verdict in verdicts(findings).items()},
        "runs": [
            {
                "name": trees.run_info[run].name,
                "file": trees.run_info[run].file,
                "read": trees.run_info[run].read,
                "burnin": trees.run_info[run].burnin,
                "trees": len(members),
                "topologies": trees[members].n_topologies,
                "chain": run in findings.sample.chains,
                **{field: getattr(findings.mixing.get(run), field, None) for field in _ESS_FIELDS},
            }
            for run, members in trees.members().items()
        ],
        "mean_distance": findings.distances.mean,
        "agreement": findings.agreement and findings.agreement._asdict(),
        "medoid": whole["medoid"],
        "consensus": whole["consensus"],
        "pcoa_eigenvalues": space.eigenvalues.tolist(),
        "map": {
            "exact": space.exact,
            "landmarks": len(space.landmarks),
            "variance": space.variance.tolist(),
            "trustworthiness": space.trustworthiness,
            "continuity": space.continuity,
        },
        "disputed_splits": _disputed(findings.frequencies),
        "root_splits": []
        if roots is None
        else _split_rows(roots.splits[likely], roots.by_group[:, likely]),
        "clustering": {
            "real": findings.clusters.real,
            "sampled": findings.clusters.sampled,
            "silhouettes": {str(k): value for k, value in findings.clusters.silhouettes.items()},
            "clusters": [_group(findings, group) for group in findings.cluster_groups],
            "disputed_splits": _disputed(findings.cluster_frequencies),
        },
        "references": [_reference(reference) for reference in findings.references],
    }
