"""`read_trees`, which makes a `TreeSet` from files."""

from collections.abc import Sequence
from typing import Any

from gpusplit.io import sample, source
from gpusplit.io.branches import Branches, Support
from gpusplit.io.burnin import Burnin, Thinning
from gpusplit.treeset import TreeSet


def read_trees(
    *sources: source.Source | Sequence[source.Source],
    burnin: Burnin = 0,
    burnin_state: int | None = None,
    thin: int = 1,
    lengths: bool = True,
    min_support: Support = None,
    min_length: float | None = None,
) -> TreeSet:
    """Read Newick, NEXUS, RevBayes or TNT files, plain or compressed. Trees keep their order.

    Parameters
    ----------
    sources
        Paths, open files, or ``"-"`` for standard input. Each is one run, except that each
        replicate of a RevBayes trace is its own, as is each part of a log whose states start again.
    burnin
        What to drop from the start of each run: a count (``250``), a fraction (``0.25``) or a
        percentage (``"25%"``), rounded down.
    burnin_state
        Instead of `burnin`: drop the trees whose MCMC state is below this.
    thin
        Keep every `thin`-th tree after burn-in.
    lengths
        Whether to keep branch lengths, which take 8 bytes for each branch of each tree.
    min_support, min_length
        Collapse the inner branches whose support, or length, is below this. Branches that have
        none stay. For labels with several supports, give as many: ``"80/95"``.

    Returns
    -------
    A `TreeSet` of the trees of all the sources.

    Raises
    ------
    TreeFileError
        If a file cannot be read safely.

    Examples
    --------
    >>> import io
    >>> log = io.BytesIO(b"((a,b),c,d); ((a,c),b,d); ((a,d),b,c); (a,d,(b,c));")
    >>> read_trees(log, burnin="25%")
    <TreeSet: 3 trees, 2 topologies, 4 taxa>
    """
    thinning = Thinning(burnin, burnin_state, thin)  # A bad option should not wait for a long read.
    flat: list[Any] = [
        s for group in sources for s in (group if isinstance(group, list | tuple) else [group])
    ]
    read = sample.read_files(flat, Branches(lengths, min_support, min_length))
    trees = TreeSet(read.packed, read.records, read.run_info)
    if not thinning.drops_any:
        return trees
    return trees.thinned(burnin=burnin, burnin_state=burnin_state, thin=thin)
