"""`transfer` against TreeDist, and `quartet` against tqDist, where ``tqdist`` can be imported.

tqDist takes one pair of Newick strings at a time, on one thread. It is timed on a seeded choice of
pairs, and scaled to all of them.
"""

import importlib.util
import itertools
import math
import statistics

import numpy as np
from scipy.spatial.distance import squareform

import gpusplit as gs
from bench import inputs
from bench.harness import check, rate, row, time_call, time_r
from gpusplit.simulate import posterior_like, random_trees

_COUNTS = {"Indo-European": 300, "fungus": 300, "HCV": 400, "Austronesian": 100, "H3N2": 301}
_TQDIST_PAIRS = 200


def _scaled(timing, n_pairs):
    return timing._replace(seconds=timing.seconds * n_pairs / len(timing.value))


def _treedist(trees, values, folder, threads):
    work, few = "transfer:pdist", np.arange(len(trees))
    if len(trees) == 2 or len(trees.packed.leaf_sets()[0]) > 1:
        work, few = "transfer:pairs", few[:: 1 + len(trees) // 21]
    theirs = time_r(work, inputs.write_newick(folder / "trees.nwk", trees[few]), threads)
    if theirs:
        check(squareform(squareform(values)[np.ix_(few, few)]), theirs.value)
    return theirs and _scaled(theirs, len(values))


def _tqdist(trees, values, folder, threads):
    if not importlib.util.find_spec("tqdist"):
        return None
    import tqdist

    pairs = list(itertools.combinations(range(len(trees)), 2))
    chosen = np.random.default_rng(0).permutation(len(pairs))[:_TQDIST_PAIRS]
    texts, fractions, is_binary = [], [], []
    for place in chosen:
        # tqDist cannot prune, so that is done for it, and not timed.
        a, b = (trees[[tree]] for tree in pairs[place])
        shared = sorted(set(a.taxa) & set(b.taxa))
        pair = gs.TreeSet.concat([a, b]).keep_taxa(shared)
        texts.append(inputs.write_newick(folder / "pair.nwk", pair).read_text().split())
        fractions.append(values[place] / math.comb(len(shared), 4))
        is_binary.append(all(len(tree.splits()) == len(shared) - 3 for tree in pair))
    theirs = time_call(lambda: np.array([tqdist.quartet_distance(*pair) for pair in texts]), 2)
    if any(is_binary):  # It counts polytomies in another way.
        check(np.array(fractions)[is_binary], theirs.value[is_binary])
    return _scaled(theirs, len(values))


def _versus(metric, name, trees, folder, threads):
    peer, run = {"transfer": ("TreeDist", _treedist), "quartet": ("tqDist", _tqdist)}[metric]
    ours = time_call(lambda: gs.pdist(trees, metric, threads=threads, backend="cpu"))
    subject = f"{name}: {len(trees):,} x {len(trees.taxa):,}"
    theirs = run(trees, ours.value, folder, threads)
    return row(f"`{metric}`", subject, ours, rate(ours.value.size, ours.seconds), peer, theirs)


def _compare(metric, folder, threads):
    ratios = [
        _versus(metric, name, inputs.sample(name, count), folder, threads)
        for name, count in _COUNTS.items()
    ]
    if all(ratios):
        mean = statistics.geometric_mean(ratios)
        print(f"| `{metric}` | **geometric mean of the five** | | | | | | **{mean:.1f}** |")
    for name, trees in (
        ("West Nile", inputs.sample("West Nile", 300)),
        ("1KP, different leaves", inputs.sample("1KP")),
        ("random", gs.TreeSet.from_newick(random_trees(2, 5000))),
        ("500 NNI apart", gs.TreeSet.from_newick(posterior_like(2, 5000, moves=250))),
    ):
        _versus(metric, name, trees, folder, threads)


def transfer(folder, threads):
    """The transfer distance. With different leaves, TreeDist is timed on 21 trees and scaled."""
    _compare("transfer", folder, threads)


def quartet(folder, threads):
    """The quartet distance."""
    _compare("quartet", folder, threads)
