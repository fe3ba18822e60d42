"""Decides whether a sample is summarized by its clades or by its splits."""

from gpusplit.errors import log, notice
from gpusplit.forest.joining import copied
from gpusplit.forest.nodes import nodes_of
from gpusplit.summaries.ages import ages
from gpusplit.treeset import TreeSet


def settle_roots(sample: TreeSet, rooted: bool | None) -> tuple[TreeSet, bool]:
    """The sample, and whether its roots count. By default they do if every tree has one.

    A time tree with a polytomy at its root looks unrooted, and some programs even mark it so. Among
    mostly rooted trees it is known by its tips, which have the same dates as in the others.
    """
    has_root = sample.is_rooted
    if rooted is False or has_root.all() or 2 * has_root.sum() <= len(sample):
        return sample, bool(has_root.all() if rooted is None else rooted)
    if sample.same_leaves and sample.has_lengths.all():
        records = sample.records.copy()
        records["unrooted"] = False
        unmarked = TreeSet(copied(sample.packed), records, sample.run_info)
        if ages(nodes_of(unmarked.packed, int(has_root.argmax())), unmarked).clocklike:
            if marked := int(sample.records["unrooted"].sum()):
                log.info(f"{marked:,} trees are marked [&U], but are dated like the rooted others.")
            return unmarked, True
    if rooted is None:
        notice(f"the summary is unrooted, because {sample._describe(has_root.argmin())} is")
    return sample, bool(rooted)
