"""Rogue taxa: those whose wandering hides what the trees agree on."""

from typing import Any, NamedTuple

import numpy as np

from gpusplit.analysis.frequencies import require_same_leaves
from gpusplit.arrays import Array
from gpusplit.errors import InputError
from gpusplit.summaries.distinct import Sample
from gpusplit.summaries.information import Pruned
from gpusplit.summaries.instability import instabilities
from gpusplit.treeset import TreeSet

#: A gain of no more bits than this may be rounding.
_LEAST_GAIN = 1e-6
#: Where no single taxon gains, the most unstable are tried together, up to this many.
_MOST_TOGETHER = 12


class Rogues(NamedTuple):
    """The rogue taxa of a sample.

    Attributes
    ----------
    taxa
        The rogues, in the order in which they are dropped. There may be none.
    gains
        float64. The bits that dropping each, after those before it, adds to the majority consensus.
        Where taxa wander together, all but the last of them may lose bits.
    instability
        For every taxon of the sample, how much it moves: 0 if its paths to the others never change.
    information
        The bits in the majority consensus of all the taxa.
    """

    taxa: list[str]
    gains: Array
    instability: dict[str, float]
    information: float


def rogues(trees: Any) -> Rogues:
    """The taxa whose removal raises the information in a sample's majority consensus.

    The information is the sum, over the consensus's splits, of their phylogenetic information given
    their frequencies. The taxon that gains most is dropped, again and again. Where none gains, the
    most unstable are tried together. A taxon that the result does no worse with is put back.

    Parameters
    ----------
    trees
        The sample, after burn-in. Its trees have one set of leaves, and are taken as unrooted.
        ``[&W]`` weights count.

    Returns
    -------
    `Rogues`: the `taxa` to drop, which may be none, their `gains`, and every taxon's `instability`.

    References
    ----------
    Smith (2022), Systematic Biology 71:1088.

    Examples
    --------
    >>> found = rogues(["(((a,x),b),c,(d,e));", "((a,b),(c,x),(d,e));", "((a,b),c,((d,x),e));",
    ...                 "((a,(b,x)),c,(d,e));", "((a,b),c,(d,(e,x)));"])
    >>> found.taxa, found.gains.round(2).tolist()
    (['x'], [3.04])
    """
    trees = TreeSet.from_trees(trees, lengths=False)
    require_same_leaves(trees, "the search for rogue taxa")
    if not trees.weights.sum() > 0:
        raise InputError("the trees' weights are all 0")
    _, first, which = np.unique(trees.packed.topologies, return_index=True, return_inverse=True)
    distinct = trees.packed.take(first)
    sample = Sample.of(distinct.forest, distinct.topologies, np.bincount(which, trees.weights))
    instability = instabilities(distinct, sample.shares)

    whole = best = Pruned(sample, [])
    while (better := _improved(sample, best, instability)) is not None:
        best = better
    order, gains = _in_order_of_gain(sample, whole, best.dropped)
    return Rogues(
        taxa=[sample.taxa[taxon] for taxon in order],
        gains=np.array(gains),
        instability=dict(zip(sample.taxa, instability.tolist(), strict=True)),
        information=whole.information,
    )


def _improved(sample: Sample, current: Pruned, instability: Array) -> Pruned | None:
    """The sample with more information after one step of the search, or None at its end."""
    gains, dropped = current.gains(), current.dropped
    if gains.max() > _LEAST_GAIN:
        return Pruned(sample, [*dropped, _best(gains)])
    for taxon in dropped:
        restored = Pruned(sample, [other for other in dropped if other != taxon])
        if restored.information >= current.information:
            return restored
    most = max(0, min(_MOST_TOGETHER, len(sample.taxa) - len(dropped) - 4))
    ranked = np.argsort(-instability, kind="stable").tolist()
    unstable = [taxon for taxon in ranked if taxon not in dropped][:most]
    groups = (Pruned(sample, dropped + unstable[:count]) for count in range(2, most + 1))
    best = max(groups, key=lambda pruned: pruned.information, default=current)
    return best if best.information > current.information + _LEAST_GAIN else None


def _in_order_of_gain(
    sample: Sample, whole: Pruned, taxa: list[int]
) -> tuple[list[int], list[float]]:
    """The taxa, each being the best of the rest to drop next, and what each then gains."""
    current, rest, gains = whole, sorted(taxa), []
    while rest:
        following = Pruned(sample, [*current.dropped, rest.pop(_best(current.gains()[rest]))])
        gains.append(following.information - current.information)
        current = following
    return current.dropped, gains


def _best(gains: Array) -> int:
    """The place of the greatest gain, or of the first that differs from it only by rounding."""
    return int(np.argmax(gains >= gains.max() - _LEAST_GAIN / 2))
