"""The vector metrics against their peers, and paired trees against `cdist`."""

import functools
import importlib.util
import math

import numpy as np
from scipy.spatial.distance import squareform

import gpusplit as gs
from bench import inputs
from bench.harness import check, pinned, rate, row, time_call
from bench.metrics import against_treedist, print_mean, rapidtrees_matrix
from gpusplit import bitsets
from gpusplit.simulate import posterior_like

_PAIRS, _SQUARE = 100_000, 1500


def lengths(folder, threads):
    """`wrf` and `kf` from file to matrix, in a running process."""
    for metric in ("wrf", "kf"):
        print_mean(metric, [_from_files(metric, name, threads) for name in inputs.TUNED])


def _from_files(metric, name, threads):
    paths, options = inputs.paths(name), {"threads": threads, "backend": "cpu"}
    with pinned(threads):
        ours = time_call(lambda: gs.pdist(gs.read_trees(paths), metric, **options))
        theirs = importlib.util.find_spec("rapidtrees") and time_call(
            lambda: rapidtrees_matrix(paths, metric)
        )
    if theirs:
        square = np.reshape(theirs.value, (math.isqrt(len(theirs.value)), -1))
        alike = np.ix_(*[_plain(gs.read_trees(paths).packed)] * 2)
        check(squareform(ours.value)[alike], square[alike])
    speed = rate(ours.value.size, ours.seconds)
    return row(
        f"`{metric}`, file to matrix", f"{name}: every tree", ours, speed, "rapidtrees", theirs
    )


def _plain(trees):
    """Which trees rapidtrees gives the usual values. On the others, DendroPy agrees with us.

    They are those with no negative length, and with no leaf beside a root of two children.
    """
    beyond = bitsets.sizes(trees.forest.bits[trees.roots >> 1])
    on_a_leaf = (trees.roots & 1 == 1) & np.isin(beyond, (1, len(trees.forest.taxa) - 1))
    return ~on_a_leaf & [trees.edge_lengths(tree).min() >= 0 for tree in range(len(beyond))]


def paths(folder, threads):
    """`path` and `kc` on the five real samples."""
    for metric in ("path", "kc"):
        against_treedist(metric, 0, folder, threads)


def paired(folder, threads):
    """Pairs of trees from two files, against the time that `cdist` takes for as many pairs."""
    trees = posterior_like(2 * _PAIRS, 100)
    texts = [next(trees) for _ in range(_PAIRS)], list(trees)
    a, b = map(gs.TreeSet.from_newick, texts)
    options = {"threads": threads, "backend": "cpu"}
    for metric in ("cid", "pid", "rf"):
        side = _SQUARE // (8 if metric == "pid" else 1)
        ours = time_call(functools.partial(gs.paired, a, b, metric, **options), 2)
        matrix = time_call(functools.partial(gs.cdist, a[:side], b[:side], metric, **options), 2)
        check(ours.value[:side], matrix.value.diagonal(), tolerance=0)
        scaled = matrix._replace(seconds=matrix.seconds * _PAIRS / side**2)
        subject, speed = f"posterior-like: {_PAIRS:,} pairs x 100", rate(_PAIRS, ours.seconds)
        row(f"`paired`, `{metric}`", subject, ours, speed, "`cdist`, as many pairs", scaled)
