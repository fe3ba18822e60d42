"""``gpusplit support``."""

import dataclasses
from typing import Annotated

from typer import Argument, Option

from gpusplit.cli.options import Input, _labels
from gpusplit.cli.report import ChainFlag
from gpusplit.cli.summary import TreeOutput, read_sample
from gpusplit.errors import InputError, log


def support(
    tree: Annotated[str, Argument(metavar="TREE", help="A file with the one tree to annotate.")],
    source: Input,
    outputs: TreeOutput,
    measure: Annotated[
        str, Option(metavar="NAME", help="frequency, transfer or gcf.")
    ] = "frequency",
    rooted: Annotated[bool, Option("--rooted", help="Count clades, not splits.")] = False,
    threads: Annotated[
        int | None, Option(metavar="N", help="CPU threads.  [default: all usable cores]")
    ] = None,
    chain: ChainFlag = False,
) -> None:
    """A given tree, with the sample's support for each of its branches.

    Chains get a burn-in of 25% unless one is given. --min-support and --min-length apply to the
    sample only. --outgroup roots the given tree, and with --rooted the sample too.
    """
    from gpusplit.limits import thread_count
    from gpusplit.reading import read_trees
    from gpusplit.summaries import supports

    supports.check_measure(measure, rooted=rooted)
    threads = thread_count(threads)
    outputs.check([tree, *source.inputs()])
    given = read_trees(tree)
    if len(given) != 1:
        raise InputError(
            f"{tree} holds {len(given):,} trees; the first file must hold the one tree to annotate"
        )
    trees = read_sample(source, chain=chain)
    if rooted or source.outgroup is None:
        given, trees = source.cut(given, trees)
    else:  # Few samples have the outgroup on one branch of every tree.
        given = given.rooted_on(_labels(source.outgroup))
        given, trees = dataclasses.replace(source, outgroup=None).cut(given, trees)
    found = supports.support(given, trees, measure, rooted=rooted, threads=threads)
    if not trees.same_leaves:
        log.info(
            "The trees' leaves differ: each support is among those that could show the branch."
        )
    outputs.write([found], [f"support from {len(trees):,} trees"])
