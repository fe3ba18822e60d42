"""What a report says first: its verdicts, in plain words."""

from collections.abc import Sequence

import numpy as np

from gpusplit.analysis import series_ess
from gpusplit.analysis.mixing import FEWEST_TREES
from gpusplit.report.advice import outlook, suggested_burnin
from gpusplit.report.agreement_wording import agreement_verdict
from gpusplit.report.chains import ENOUGH_ESS, TOPOLOGY
from gpusplit.report.findings import Findings
from gpusplit.report.phrases import Verdict, ess_text, listed
from gpusplit.report.supported import branch_supports

#: Trees of one file are taken for a chain if it takes this many of them to make an effective one.
_CHAINLIKE_TIME, _FEWEST_TO_LOOK = 4, 50


def verdicts(findings: Findings) -> dict[str, Verdict]:
    """Whether the runs agree, and whether they have sampled enough. Neither proves convergence."""
    return {
        "agreement": agreement_verdict(findings.agreement, findings.sample.labels),
        "sampling": _sampling(findings),
    }


def opening(findings: Findings) -> dict[str, Verdict]:
    """What a report says first. For trees that are no chain, that is which of them stand out.

    The two verdicts then come first only if they have something to warn of.
    """
    both = verdicts(findings)
    if findings.chains:
        return both
    found = {"outliers": _outliers(findings), "concordance": _concordance(findings)}
    if _looks_like_a_chain(findings):
        return both | found
    return found | ({"agreement": both["agreement"]} if findings.agreement.disagree else {})


def sentences(findings: Findings) -> list[str]:
    """A report's conclusions, for the terminal."""
    said = opening(findings)
    if len(findings.agreement.runs) > 1:
        said.setdefault("agreement", verdicts(findings)["agreement"])
    lines = [f"{verdict.headline} {verdict.detail}" for verdict in said.values()]
    advice = outlook(findings), suggested_burnin(findings)
    return [*lines, *(item.reason for item in advice if item)]


def _outliers(findings: Findings) -> Verdict:
    found, reference = findings.conflict, findings.sample.reference
    assert found is not None
    other = "the reference" if reference else "another tree of the sample"
    usual = (
        f"In a typical tree, {np.median(found.scores):.0%} of the splits conflict with {other}. "
        "Missing splits and missing taxa do not count as conflict."
    )
    places = found.ranking()[: found.outlying.sum()]
    if not len(places):
        return Verdict("ok", "No tree stands out for conflict.", usual)
    named = [f"{findings.trees.names[place]} ({found.scores[place]:.0%})" for place in places]
    subject = f"{len(places):,} trees stand" if len(places) > 1 else "One tree stands"
    return Verdict("problem", f"{subject} out for conflict:", f"{listed(named, 6)}. {usual}")


def _concordance(findings: Findings) -> Verdict:
    """A description, and no test: its status is always ``unknown``."""
    tree = (findings.concordance or findings.summaries)[0]
    name = {"given": "reference", "medoid": "most central"}.get(tree.method, "summary")
    supports = branch_supports(tree)
    if not len(supports):
        return Verdict("unknown", f"The {name} tree has no inner branch to test.", "")
    return Verdict(
        "unknown",
        f"Most trees agree on {np.count_nonzero(supports > 0.5):,} of the {len(supports):,} inner "
        f"branches of the {name} tree.",
        f"The median concordance is {np.median(supports):.0%}. That is the share of the trees "
        "that have a branch, among those with the taxa to show it.",
    )


def _looks_like_a_chain(findings: Findings) -> bool:
    """Whether neighbouring trees of some unweighted run are alike."""
    runs = findings.trees.members()
    if findings.mixing:
        return any(1 < m.frechet_ess < len(runs[run]) / 2 for run, m in findings.mixing.items())
    return not findings.trees.ranked_runs() and any(
        1 < series_ess(findings.centrality[members]) < len(members) / _CHAINLIKE_TIME
        for members in runs.values()
        if len(members) >= _FEWEST_TO_LOOK
    )


def _not_a_chain(findings: Findings) -> Verdict:
    headline = "These trees are not a chain, so they have no effective sample size."
    if findings.trees.ranked_runs():
        detail = (
            "They carry weights, as a summary of a chain does. The chain's own file has an ESS."
        )
        return Verdict("unknown", headline, detail)
    detail = "They carry no MCMC state numbers, and get no default burn-in and no trace. "
    if _looks_like_a_chain(findings):
        return Verdict(
            "unknown",
            "These trees look like a chain, but were not marked as one.",
            detail + "Yet neighbouring trees are alike, as in a chain. If it is one, pass --chain.",
        )
    return Verdict(
        "unknown", headline, detail + "If they are a chain in sampling order, pass --chain."
    )


def _sampling(findings: Findings) -> Verdict:
    chains, names, runs = findings.chains, findings.sample.labels, findings.trees.members()
    if not chains:
        return _not_a_chain(findings)
    if not all(chain.growth for chain in chains.values()):
        detail = f"A run has under {FEWEST_TREES} trees; the threshold is an ESS of {ENOUGH_ESS}."
        return Verdict("problem", "There are too few samples.", detail)
    sizes: dict[str, dict[int, float]] = {}
    for run, chain in chains.items():
        for quantity, growth in chain.growth.items():
            sizes.setdefault(quantity, {})[run] = growth.ess[-1]
    detail = _ess_figures(sizes, {run: len(runs[run]) for run in chains}, names)
    if findings.one_topology:
        del sizes[TOPOLOGY]
    lowest = {
        run: min((by[run] for by in sizes.values() if run in by), default=np.inf) for run in chains
    }
    short = [run for run in chains if lowest[run] < ENOUGH_ESS]
    if not short and findings.one_topology:
        detail = (
            "Its ESS is then 1 by definition. The data may leave no doubt, or the topology may be "
            f"fixed or stuck. {detail}"
        )
        return Verdict("unknown", "Every tree has the same topology.", detail)
    if not short:
        return Verdict("ok", "Each run has enough effective samples.", detail)
    if len(chains) > 1:
        detail += f" {len(short)} of the {len(chains)} runs fall{'s' * (len(short) == 1)} short."
    if any(10 * lowest[run] < len(runs[run]) for run in short):
        subject = (
            "The runs are" if len(short) > 1 else "A run is" if len(chains) > 1 else "The run is"
        )
        return Verdict(
            "problem", f"{subject} poorly mixed, with too few effective samples.", detail
        )
    return Verdict("problem", "There are too few effective samples; run for longer.", detail)


def _ess_figures(
    sizes: dict[str, dict[int, float]], counts: dict[int, int], names: Sequence[str]
) -> str:
    """The lowest ESS of each quantity. `sizes` has them by quantity and run."""
    several = len(counts) > 1
    worst = {quantity: min(by, key=by.__getitem__) for quantity, by in sizes.items()}
    run = worst.pop(TOPOLOGY)
    text = (
        f"The {'lowest ' * several}Fréchet ESS is {ess_text(sizes[TOPOLOGY][run])}, "
        f"from the {counts[run]:,} trees of {names[run]}; the threshold is {ENOUGH_ESS}."
    )
    if not worst:
        return f"{text} This is by topology only."
    others = [
        f"{ess_text(sizes[quantity][run])} for {quantity}" + f" ({names[run]})" * several
        for quantity, run in worst.items()
    ]
    return f"{text} The {'lowest ' * several}ESS is {listed(others, 2)}."
