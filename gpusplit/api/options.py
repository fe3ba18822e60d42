"""The keyword options that every comparison takes."""

from typing import Any, TypedDict

from gpusplit import backends
from gpusplit.engine.comparison import Comparison, compare
from gpusplit.engine.runner import Runner
from gpusplit.forest import Trees
from gpusplit.limits import parse_memory, thread_count
from gpusplit.metrics import get_metric
from gpusplit.treeset import TreeSet


class Options(TypedDict, total=False):
    """Keyword options.

    Attributes
    ----------
    normalize
        Scale values to between 0 and 1. Default False. ``kf``, ``path`` and ``kc`` refuse it.
    rooted
        Add one leaf at each tree's root, so that clades are compared. Default False. A tree that is
        marked ``[&U]`` is then refused. ``kc`` is always rooted.
    k, allow_conflict
        For ``jrf``: the exponent (1), and whether conflicting splits may score (True).
    backend
        ``"auto"`` (the default), ``"cuda"``, ``"cpu"`` or ``"numpy"``. All give the same bits.
    threads
        For ``cpu``, and for work on the results. The default is every usable core.
    client
        A `distributed.Client`, whose workers then run the tiles.
    memory
        The budget for tiles and buffers, in bytes or as text such as ``"2GB"``. Default 512 MiB.
        The trees and the returned arrays come on top.
    progress
        Whether to show a progress bar. By default, only on a terminal.
    """

    normalize: bool
    rooted: bool
    k: float
    allow_conflict: bool
    backend: str
    threads: int | None
    client: Any
    memory: int | str | None
    progress: bool | None


def prepare(
    a: TreeSet | Trees,
    b: TreeSet | Trees | None,
    metric: str,
    *,
    paired: bool = False,
    normalize: bool = False,
    rooted: bool = False,
    k: float = 1,
    allow_conflict: bool = True,
    backend: str = "auto",
    threads: int | None = None,
    client: Any = None,
    memory: int | str | None = None,
    progress: bool | None = None,
) -> tuple[Comparison, Runner]:
    """Check the `Options`, and set up the comparison of `a` with `b`, or with itself."""
    chosen = get_metric(metric, k=k, allow_conflict=allow_conflict)
    backends.check_name(backend)
    runner = Runner(backend, thread_count(threads), client, progress, parse_memory(memory))
    first = trees_of(a, rooted=rooted, metric=metric)
    second = None if b is None else trees_of(b, rooted=rooted, metric=metric)
    return compare(first, second, chosen, bool(normalize), bool(rooted), paired=paired), runner


def read_for(metric: str, trees: Any) -> TreeSet:
    """`TreeSet.from_trees`, which reads lengths only if the metric needs them."""
    return TreeSet.from_trees(trees, lengths=get_metric(metric).needs_lengths)


def trees_of(sample: TreeSet | Trees, *, rooted: bool, metric: str = "cid") -> Trees:
    """A sample's trees, which must have the roots and lengths that will count."""
    if isinstance(sample, Trees):
        return sample
    chosen = get_metric(metric)
    if rooted or chosen.always_rooted:
        sample.require_rooted()
    if chosen.needs_lengths:
        sample.require_lengths(metric)
    return sample.packed
