"""Decides which trees a report is about: chains, burn-in, and trees that cannot be compared."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from gpusplit import bitsets
from gpusplit.arrays import Array
from gpusplit.errors import InputError
from gpusplit.forest.joining import join
from gpusplit.io.burnin import Burnin, TooFewTreesError, parse_burnin
from gpusplit.io.labels import printable
from gpusplit.metrics import get_metric
from gpusplit.treeset import TreeSet

DEFAULT_BURNIN = "25%"
_MOST_PLAIN_RUNS = 12
_MOST_REFERENCES = 10

#: Takes the trees that are kept and the reference, and returns both, changed.
AfterBurnin = Callable[[TreeSet, TreeSet | None], Sequence[Any]]


@dataclass(frozen=True)
class Sample:
    """The trees to analyse.

    Attributes
    ----------
    read
        The trees with their burn-in, for the traces.
    chains
        The runs that are MCMC chains.
    notes
        What was done to the trees, in sentences.
    labels
        What to call each run, by its number.
    thin, burnin_moves
        One tree in `thin` was kept; and whether the burn-in is a share, which grows with a chain.
    reference
        Trees to place in the sample.
    """

    trees: TreeSet
    read: TreeSet
    chains: list[int]
    notes: list[str]
    labels: list[str]
    thin: int = 1
    burnin_moves: bool = False
    reference: TreeSet | None = None


def prepare_sample(
    read: TreeSet,
    *,
    burnin: Burnin | None = None,
    burnin_state: int | None = None,
    thin: int = 1,
    chain: bool = False,
    names: Sequence[str] | None = None,
    reference: TreeSet | None = None,
    after_burnin: AfterBurnin | None = None,
    rooted: bool = False,
) -> Sample:
    """The trees that a report is about. The parameters are those of `examine`."""
    if reference is not None and len(reference) > _MOST_REFERENCES:
        raise InputError(
            f"the reference holds {len(reference):,} trees; at most {_MOST_REFERENCES} fit"
        )
    sample = choose_sample(read, burnin=burnin, burnin_state=burnin_state, thin=thin, chain=chain)
    if names is not None:
        sample = replace(sample, labels=_checked_names(names, sample.labels))
    if after_burnin is not None:
        changed, reference = after_burnin(sample.trees, reference)
        sample = replace(sample, trees=changed, read=changed)
    sample = _comparable_part(sample, rooted=rooted)
    if len(sample.trees) < 2:
        raise TooFewTreesError(
            f"a report needs at least two trees, and there is only {len(sample.trees)}"
        )
    if reference is not None:
        sets = (part.leaf_sets()[0] for part in join(reference.packed, sample.trees.packed))
        if bitsets.overlaps(*sets).min() < 4 - rooted:
            raise InputError("the reference shares fewer than four leaves with some of the trees")
    return replace(sample, reference=reference)


def matrix_options(sample: Sample, options: Any, metric: str = "cid") -> Any:
    """The options of a report's distances: where leaves differ, they are normalized if they can be.

    A ``metric`` among the options stands for the parameter.
    """
    needed = not sample.trees.same_leaves and get_metric(options.get("metric", metric)).normalizable
    return options | {"normalize": options.get("normalize", False) or needed}


def _checked_names(names: Sequence[str], defaults: list[str]) -> list[str]:
    labels = [printable(name).strip() for name in names]
    if len(labels) != len(defaults):
        raise InputError(
            f"give one name for each run: got {len(labels):,} for {len(defaults):,} "
            f"({', '.join(defaults[:_MOST_PLAIN_RUNS])})"
        )
    if not all(labels) or len(set(labels)) < len(labels):
        raise InputError("the runs' names must all differ, and none may be empty")
    return labels


def distinctive_parts(names: Sequence[str]) -> list[str]:
    """File names without the words that they all start or end with. A number keeps its word.

    >>> distinctive_parts(["wasps.run1.t.gz", "wasps.run2.t.gz"])
    ['run1', 'run2']
    >>> distinctive_parts(["flu_chain_1.trees", "flu_chain_12.trees"])
    ['chain_1', 'chain_12']
    """
    pieces = [re.split(r"([-_./ ]+)", name) for name in names]  # Words are at the even places.

    def shared(lists: list[list[str]]) -> int:
        same = [len(set(column)) == 1 for column in zip(*lists, strict=False)]
        return min([*same, False].index(False), min(map(len, lists)) - 1) // 2 * 2

    ending = shared([words[::-1] for words in pieces])
    pieces = [words[: len(words) - ending] for words in pieces]
    start = shared(pieces)
    if start and any(words[start].isdecimal() for words in pieces):
        start -= 2
    labels = ["".join(words[start:]) for words in pieces]
    usable = len(names) > 1 and all(labels) and not any("#" in name for name in names)
    return labels if usable else list(names)


def choose_sample(
    read: TreeSet,
    *,
    burnin: Burnin | None,
    burnin_state: int | None,
    thin: int,
    chain: bool,
) -> Sample:
    """Apply the burn-in. By default it is 25% of each chain that has not had one, and no more."""
    runs, chains = read.members(), _chains(read, chain)
    by_default = burnin is None and burnin_state is None
    whole_chains = [run for run in chains if read.indices[runs[run]].min() == 0]
    trees = read.thinned(
        burnin=DEFAULT_BURNIN if by_default else burnin or 0,
        burnin_state=burnin_state,
        thin=thin,
        burnin_runs=whole_chains if by_default else None,
    )
    dropped = sum(run.burnin for run in trees.run_info) - sum(run.burnin for run in read.run_info)
    notes = []
    if by_default and len(whole_chains) < len(chains):
        notes.append("Chains whose first trees had already been dropped got no further burn-in.")
    if by_default and whole_chains:
        notes.append(
            f"The first {DEFAULT_BURNIN} of each {'other ' * bool(notes)}chain was dropped as "
            f"burn-in, by default ({dropped:,} of {len(read):,} trees)."
        )
    elif dropped or (chains and not by_default):
        notes.append(f"{dropped:,} of {len(read):,} trees were dropped as burn-in, as asked.")
    if thin > 1:
        notes.append(f"One tree in {thin:,} was kept.")
    if not chains and len(runs) > _MOST_PLAIN_RUNS:
        notes.append(f"The {len(runs):,} files are taken as one sample.")
        trees = trees.pooled(f"{len(runs):,} files")
    labels = distinctive_parts([run.name for run in trees.run_info])
    moves = by_default or (isinstance(parse_burnin(burnin or 0), Fraction) and burnin_state is None)
    return Sample(trees, read, chains, notes, labels, thin, moves)


def _comparable_part(sample: Sample, *, rooted: bool) -> Sample:
    """The sample without the trees that share too few leaves with others to have a distance."""
    trees, notes = sample.trees, list(sample.notes)
    usable = _comparable(trees, 4 - rooted)
    if 1 < usable.sum() < len(trees):
        names = [trees.names[place] for place in np.flatnonzero(~usable)[:5]]
        notes.append(
            f"{np.count_nonzero(~usable):,} of the trees share fewer than four leaves with others, "
            f"and so have no distance to them. They are left out: {', '.join(names)}"
            + (" and more." if np.count_nonzero(~usable) > len(names) else ".")
        )
        trees = trees[usable]
    chains = [run for run in sample.chains if run in trees.runs]
    return replace(sample, trees=trees, chains=chains, notes=notes)


def _chains(read: TreeSet, declared: bool) -> list[int]:
    """The runs that are chains. Trees ranked by weight never are, and nor is one summary tree."""
    ranked = read.ranked_runs()
    if declared and ranked:
        raise InputError(
            f"{read.run_info[ranked[0]].file}: the trees are in order of weight, as in a .trprobs "
            "file, and so are no chain; leave out --chain, or give the chain's own file"
        )
    return [
        run
        for run, members in read.members().items()
        if len(members) > 1 and (declared or (read.states[members] >= 0).all())
    ]


def _comparable(trees: TreeSet, fewest: int) -> Array:
    """Which trees to keep so that every pair has a distance. The worst offenders go first."""
    sets, which = trees.packed.leaf_sets()
    counts, clashes = np.bincount(which), np.zeros(len(sets), np.int64)
    for rows, shared in bitsets.overlap_blocks(sets, sets):
        clashes[rows] = (shared < fewest) @ counts
    kept = np.ones(len(sets), bool)
    while (clashes * kept).any():
        worst = np.argmax(clashes * kept)
        kept[worst] = False
        clashes -= counts[worst] * (bitsets.sizes(sets & sets[worst]) < fewest)
    return kept[which]
