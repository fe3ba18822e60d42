"""``gpusplit summary``, and what it shares with ``support`` and ``rogues``."""

import dataclasses
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpusplit.cli.guards import check_tree_output, refuse_overwriting
from gpusplit.cli.options import Input, Measure, _labels, tell_runs
from gpusplit.cli.report import ChainFlag
from gpusplit.errors import InputError, log

if TYPE_CHECKING:
    from gpusplit.summaries import AnnotatedTree
    from gpusplit.treeset import TreeSet

_PICTURES = ("svg", "png", "pdf")


@dataclass
class TreeOutput:
    """Where annotated trees go."""

    output: Annotated[
        Path | None,
        Option(
            "-o",
            "--output",
            metavar="OUT",
            help="A .nex file for NEXUS with annotations, or .tre or .nwk for Newick with supports "
            "as labels.  [default: Newick on stdout]",
        ),
    ] = None
    plot: Annotated[
        Path | None, Option(metavar="OUT.svg", help="Draw the tree, as .svg, .png or .pdf.")
    ] = None
    force: Annotated[bool, Option("--force", help="Replace OUT if it holds trees.")] = False

    def check(self, inputs: list[str]) -> None:
        """Refuse, before any work, outputs that cannot be written or would replace trees."""
        from gpusplit.io.output import check_target

        refuse_overwriting([self.output], inputs, for_trees=True)
        if self.output:
            check_tree_output(self.output, force=self.force)
        if self.plot:
            if self.plot.suffix[1:].lower() not in _PICTURES:
                raise InputError(f"{self.plot}: the name must end in .svg, .png or .pdf")
            refuse_overwriting([self.output, self.plot], inputs, for_trees=True)
            check_target(self.plot)

    def write(self, annotated: "list[AnnotatedTree]", titles: list[str]) -> None:
        """Write the trees to one file, and draw them. Several are named for their clusters."""
        from gpusplit.summaries.annotated import write_together

        names = [f"cluster_{number + 1}" for number in range(len(annotated))]
        write_together(annotated, self.output or sys.stdout.buffer, names=names * (len(names) > 1))
        if self.plot:
            from gpusplit.io.output import atomic
            from gpusplit.plots.style import render
            from gpusplit.plots.summary import plot_summary

            figure = plot_summary(*annotated, titles=tuple(titles))
            with atomic(self.plot) as file:
                file.write(render(figure, self.plot.suffix[1:].lower()))


def read_sample(source: Input, *, chain: bool = False, lengths: bool = False) -> "TreeSet":
    """The trees with all their taxa. Chains get the report's default burn-in, and it is said."""
    from gpusplit.analysis.sample import choose_sample
    from gpusplit.io.burnin import Thinning

    Thinning(source.burnin or 0, source.burnin_state, source.thin)
    sample = choose_sample(
        source.read_files(source.files, lengths=lengths),
        burnin=source.burnin,
        burnin_state=source.burnin_state,
        thin=source.thin,
        chain=chain,
    )
    tell_runs(sample.trees, source.burnin)
    for note in sample.notes:
        log.info(note)
    return sample.trees


def summary(
    source: Input,
    measure: Measure,
    outputs: TreeOutput,
    method: Annotated[
        str,
        Option(
            metavar="NAME", help="median, majority, strict, greedy, mcc, hipstr, ccd0 or medoid."
        ),
    ] = "median",
    threshold: Annotated[
        float | None, Option(metavar="0.5..1", help="For majority: a clade's least frequency.")
    ] = None,
    unrooted: Annotated[
        bool, Option("--unrooted", help="Ignore the roots, even if every tree has one.")
    ] = False,
    dated: Annotated[
        bool | None,
        Option(
            "--dated/--undated",
            help="Give node ages, or mean branch lengths.  [default: ages for time trees]",
            show_default=False,
        ),
    ] = None,
    clusters: Annotated[
        bool, Option("--clusters", help="One tree for each cluster. It compares every pair.")
    ] = False,
    distances: Annotated[
        bool, Option(help="Print the mean distances of the tree, the medoid and the consensus.")
    ] = True,
    chain: ChainFlag = False,
) -> None:
    """One tree for the sample, with supports, and with branch lengths or node ages.

    Chains get a burn-in of 25% unless one is given. The summary is rooted if every tree is.
    --outgroup roots an unrooted summary; with --rooted, it roots every tree first.
    """
    from gpusplit.summaries.methods import check_method, summarize
    from gpusplit.summaries.roots import settle_roots

    options = measure.keywords()
    check_method(method, measure.metric, threshold)
    if unrooted and (measure.rooted or dated):
        raise InputError("--unrooted goes with neither --rooted nor --dated")
    outputs.check(source.inputs())
    trees = read_sample(source, chain=chain, lengths=True)
    trees, outgroup = _cut(source, trees, root_each=bool(measure.rooted or dated))
    asked = True if measure.rooted or dated else False if unrooted or outgroup else None
    trees, rooted = settle_roots(trees, asked)

    samples = _clusters(trees, options) if clusters else [trees]
    options |= {"rooted": rooted, "threshold": threshold, "dated": dated, "outgroup": outgroup}
    if method != "medoid":  # The engine would announce each of several small jobs.
        log.addFilter(lambda record: record.module != "session")
    found, titles = [], []
    for number, sample in enumerate(samples, 1):
        found.append(summarize(sample, method, distances=distances, **options))
        titles.append(f"{method} tree of {len(sample):,} trees")
        if len(samples) > 1:
            share = sample.weights.sum() / trees.weights.sum()
            titles[-1] = f"cluster {number} ({share:.0%}): {titles[-1]}"
        _tell(found[-1], titles[-1], measure.metric if distances else None)
    outputs.write(found, titles)


def _cut(source: Input, trees: "TreeSet", *, root_each: bool) -> tuple["TreeSet", list[str] | None]:
    """The trees cut down, and the outgroup if it is left to root their summary.

    Few samples have the outgroup on one branch of every tree. They need to only if `root_each`, or
    if the outgroup is left out.
    """
    from gpusplit.forest import taxon_key

    if source.outgroup is not None and not root_each:
        (pruned,) = dataclasses.replace(source, outgroup=None).cut(trees)
        outgroup = _labels(source.outgroup)
        if set(map(taxon_key, outgroup)) <= set(map(taxon_key, pruned.taxa)):
            return pruned, outgroup
    return source.cut(trees)[0], None


def _clusters(trees: "TreeSet", options: dict[str, Any]) -> "list[TreeSet]":
    """The trees of each cluster, from the heaviest, as the report finds them."""
    from gpusplit import analysis
    from gpusplit.analysis.frequencies import require_same_leaves
    from gpusplit.api.distance_matrix import distance_matrix

    require_same_leaves(trees, "--clusters")
    if len(trees) > 1:
        with distance_matrix(trees, **options) as matrix:
            found = analysis.clusters(matrix)
        if found.real:
            return [trees[found.labels == label] for label in range(found.labels.max() + 1)]
    log.info("The trees form no distinct clusters, so there is one summary.")
    return [trees]


def _tell(tree: "AnnotatedTree", title: str, metric: str | None) -> None:
    """Say what kind of tree it is, and how close to the sample under `metric`."""
    if tree.heights is not None:
        lengths = "common-ancestor heights and their 95% HPD intervals"
    elif tree.tree.has_lengths[0]:
        lengths = "branch lengths"
    else:
        lengths = "no branch lengths"
    counted = "clades" if tree.rooted else "unrooted splits"
    log.info(f"{title}: {len(tree.tree.taxa):,} taxa, frequencies of {counted}, {lengths}")
    if metric is None or tree.distances is None:
        return
    means = tree.distances
    medoid = "medoid" if means.medoid_is_exact else "most central sampled tree found"
    rows = {
        "this tree" + " (a local optimum)" * (tree.method == "median"): means.summary,
        medoid: means.medoid,
        "majority consensus": means.majority,
    }
    log.info(f"mean {'rooted ' * tree.rooted}{metric} to the sample:")
    for name, mean in rows.items():
        log.info(f"  {name:<{max(map(len, rows))}}  {mean:.6g}")
    if not means.medoid_is_exact:
        log.info("  The medoid may be a little closer; --method medoid compares every pair.")
