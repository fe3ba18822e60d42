"""``gpusplit select``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gpusplit.cli.guards import check_tree_output, refuse_overwriting
from gpusplit.cli.options import Compute, Input, tell_runs
from gpusplit.cli.report import ChainFlag, read_as_report
from gpusplit.errors import InputError, log

if TYPE_CHECKING:
    from gpusplit.treeset import TreeSet


def select(
    source: Input,
    compute: Compute,
    output: Annotated[
        Path | None,
        Option(
            "-o",
            "--output",
            metavar="OUT",
            help="A .nwk or .tre file for Newick, or .nex or .trees for NEXUS; it may add .gz.  "
            "[default: Newick on stdout]",
        ),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace OUT if it holds trees.")] = False,
    cluster: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Only cluster N of the report with the same options."),
    ] = None,
    chain: ChainFlag = False,
) -> None:
    """Write the trees that are left after burn-in, thinning, pruning and rooting.

    They keep their branch lengths, weights and rooting, and in NEXUS their names. With --cluster,
    chains get the report's burn-in of 25% unless one is given; only then do --chain and the options
    on distances apply.
    """

    refuse_overwriting([output], source.inputs(), for_trees=True)
    if output:
        check_tree_output(output, force=force)
    if cluster is None:
        (trees,) = source.cut(source.read(lengths=True))
    else:
        trees = _cluster(source, compute, chain, cluster)
    trees.write(output or sys.stdout.buffer)
    log.info(f"wrote {len(trees):,} trees of {len(trees.taxa):,} taxa")


def _cluster(source: Input, compute: Compute, chain: bool, number: int) -> "TreeSet":
    from gpusplit.analysis import clusters
    from gpusplit.analysis.sample import matrix_options, prepare_sample
    from gpusplit.api.distance_matrix import distance_matrix

    with compute.session() as given:
        read, keywords = read_as_report(source, chain)
        sample = prepare_sample(read, rooted=compute.rooted, **keywords)
        tell_runs(sample.trees, source.burnin)
        for note in sample.notes:
            log.info(note)
        with distance_matrix(sample.trees, **matrix_options(sample, given)) as matrix:
            found = clusters(matrix)
    if not found.real:
        raise InputError("the trees have no real cluster structure; leave out --cluster")
    if number > found.labels.max() + 1:
        raise InputError(
            f"there is no cluster {number}: the trees fall into {found.labels.max() + 1}"
        )
    return sample.trees[found.labels == number - 1]
