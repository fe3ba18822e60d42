"""The quartet and transfer distances, against outside values and their definitions."""

import importlib.util
import itertools
import json
import math
import types
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from scipy.spatial.distance import squareform

import gpusplit as gs
from gpusplit.backends import selfcheck
from gpusplit.backends.cpu.backend import CpuBackend
from gpusplit.backends.cpu.transfer import transfer_indices
from gpusplit.backends.cuda.backend import CudaBackend
from gpusplit.backends.selfcheck import find_fault
from gpusplit.metrics import METRICS
from gpusplit.simulate import posterior_like, random_trees
from tests.support import (
    ROOT,
    close_to,
    different_leaves,
    messy,
    messy_trees,
    need,
    newick,
    same_bits,
)

pytestmark = different_leaves
both_metrics = pytest.mark.parametrize("metric", ["transfer", "quartet"])


def clades(node):
    """The leaves under each node of nested lists, the root's last."""
    if isinstance(node, str):
        return [frozenset([node])]
    below = [clade for child in node for clade in clades(child)]
    return [*below, frozenset().union(*below)]


def naive_index(side, other_sides, n):
    return min(min(len(side ^ other), n - len(side ^ other)) for other in other_sides)


def naive_transfer(a, b, leaves):
    n, total = len(leaves), Fraction(0)
    for own, other in ((a, b), (b, a)):
        for side in {side if min(leaves) in side else leaves - side for side in own}:
            if (depth := min(len(side), n - len(side)) - 1) > 0:
                total += Fraction(naive_index(side, other, n), depth)
    return total, 2 * (n - 3)


def naive_quartet(a, b, leaves):
    def shape(sides, four):
        return {frozenset([four & side, four - side]) for side in sides if len(four & side) == 2}

    quartets = list(map(frozenset, itertools.combinations(leaves, 4)))
    return sum(shape(a, four) != shape(b, four) for four in quartets), len(quartets)


def naive(metric, first, second, *, rooted=False, normalize=False):
    a, b = (clades([tree, "root"] if rooted else tree) for tree in (first, second))
    leaves = a[-1] & b[-1]
    if len(leaves) < 4:
        return math.nan
    a, b = ({clade & leaves for clade in tree if clade & leaves} for tree in (a, b))
    value, most = {"transfer": naive_transfer, "quartet": naive_quartet}[metric](a, b, leaves)
    return float(value / most if normalize else value)


@both_metrics
def test_values_agree_with_treedist_and_tqdist(metric, backend):
    cases = json.loads((ROOT / "tests/data/more_metrics.json").read_text())["cases"]
    cases = [case for case in cases if metric in case["expected"]]
    assert len(cases) > 10
    for case in cases:
        if backend != "cpu" and case["a"].count(",") > 70:
            continue
        for key in (metric, f"{metric}_normalized"):
            value = gs.distance(
                case["a"], case["b"], metric, normalize=key != metric, backend=backend
            )
            assert value == close_to(case["expected"][key]), case["name"]


@both_metrics
@pytest.mark.parametrize(
    ("polytomies", "missing", "rooted", "normalize"),
    [(0, 0, False, False), (0.4, 0, True, True), (0.75, 0, False, False), (0.3, 0.35, False, True),
     (0.5, 0.2, True, False)],
)  # fmt: skip
def test_values_are_those_of_the_definition(
    metric, backend, polytomies, missing, rooted, normalize
):
    trees = messy_trees(6, 11, seed=3, polytomies=polytomies, missing=missing)
    trees.append([f"t{leaf}" for leaf in range(11)])
    if missing:
        trees.append(["t0", "t1"])
    options = {"rooted": rooted, "normalize": normalize}
    expected = [naive(metric, a, b, **options) for a, b in itertools.combinations(trees, 2)]
    values = gs.pdist([newick(tree) + ";" for tree in trees], metric, backend=backend, **options)
    np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-9)


def collapsed(texts, share):
    """The trees, each without about this share of its inner branches."""
    rng = np.random.default_rng(0)
    marked = [
        "".join(f"):{int(rng.random() > share)}" if sign == ")" else sign for sign in text)
        for text in texts
    ]
    return gs.TreeSet.from_newick(marked, min_length=0.5).to_newick()


SAMPLES = {
    "similar": lambda: list(posterior_like(5, 70, moves=12)),
    "similar, collapsed": lambda: collapsed(posterior_like(5, 70, moves=25), 0.3),
    "unrelated": lambda: random_trees(3, 67),
    "large polytomies": lambda: messy(4, 66, 1, polytomies=0.9),
    "different leaves": lambda: messy(4, 75, 2, missing=0.2),
}


@both_metrics
@pytest.mark.parametrize("sample", SAMPLES)
def test_tiles_and_single_pairs_have_the_bits_of_the_reference(metric, fast_backend, sample):
    trees = SAMPLES[sample]()
    expected = squareform(gs.pdist(trees, metric, backend="numpy"))
    assert expected[0, 1] > 0
    same_bits(squareform(gs.pdist(trees, metric, backend=fast_backend)), expected)
    same_bits(gs.cdist(trees[1:], trees[:1], metric, backend=fast_backend), expected[1:, :1])
    paired = gs.paired(trees[:2], trees[1:3], metric, backend=fast_backend)
    same_bits(paired, expected[[0, 1], [1, 2]])


@both_metrics
def test_a_large_tile_has_the_values_of_its_pairs(metric):
    trees = gs.TreeSet.from_newick(collapsed(posterior_like(75, 600, moves=60), 0.05))
    values = squareform(gs.pdist(trees, metric, backend="cpu"))
    for i, j in np.random.default_rng(0).integers(len(trees), size=(60, 2)).tolist():
        assert values[i, j] == gs.distance(trees[i], trees[j], metric, backend="cpu")


def caterpillar(leaves):
    return (
        "(" * (len(leaves) - 1)
        + f"t{leaves[0]},"
        + "),".join(f"t{leaf}" for leaf in leaves[1:])
        + ");"
    )


def test_quartet_counts_are_exact_at_the_limit_and_refused_beyond():
    n = 20_000
    leaves = list(range(n))
    # Carrying a leaf from one end to the other changes every quartet that has it.
    moved = caterpillar(leaves[1:] + leaves[:1])
    assert gs.distance(caterpillar(leaves), moved, "quartet", backend="cpu") == math.comb(n - 1, 3)
    assert math.comb(n, 4) < 2**53
    with pytest.raises(gs.LimitError, match="20,000"):
        gs.distance(caterpillar([*leaves, n]), caterpillar([n, *leaves]), "quartet")


def test_two_huge_polytomies():
    n = 3000
    rest = ",".join(f"t{leaf}" for leaf in range(4, n))
    a, b = f"((t0,t1),t2,t3,{rest});", f"(t0,t1,(t2,t3),{rest});"
    # Each resolves the quartets that have its cherry, and they agree on just one.
    assert gs.distance(a, b, "quartet", backend="cpu") == 2 * (math.comb(n - 2, 2) - 1)


def test_transfer_indices_are_those_of_the_definition():
    nested = messy_trees(40, 70, seed=5)
    trees = gs.TreeSet.from_newick([newick(tree) + ";" for tree in nested])
    forest, topologies = trees.packed[:2]
    splits = forest.bits[forest.split_rows(topologies[0])]
    taxa = np.array(forest.taxa)
    sides = [frozenset(taxa[mask]) for mask in gs.bitsets.unpack(splits, 70)]
    others = [clades(tree) for tree in nested]
    expected = [[naive_index(side, other, 70) for other in others] for side in sides]
    assert transfer_indices(forest, splits, topologies).tolist() == expected


@both_metrics
def test_a_gpu_that_is_short_of_memory_gives_the_same_bits(metric, emulated):
    emulated.memory = 8 * 5000
    trees = messy(6, 20, 4)
    same_bits(gs.pdist(trees, metric, backend="cuda"), gs.pdist(trees, metric, backend="cpu"))


def test_the_transfer_kernels_compile_for_the_arguments_that_they_get(emulated):
    need(importlib.util.find_spec("numba_cuda"), "numba-cuda is not installed")
    from numba import cuda, typeof

    signatures, run = {}, emulated.run

    def spy(function, blocks, threads, *args):
        plain = (np.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args)
        signatures[function] = tuple(map(typeof, plain))
        run(function, blocks, threads, *args)

    emulated.run = spy
    for missing in (0, 0.2):
        gs.pdist(messy(3, 9, 1, missing=missing), "transfer", backend="cuda")
    assert len(signatures) == 3
    card = types.SimpleNamespace(compute_capability=(7, 5))
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=card):
        for kernel, signature in signatures.items():
            ptx, _ = cuda.compile_ptx(kernel, signature, cc=card.compute_capability)
            assert ".target sm_75" in ptx
            assert ".local" not in ptx


@both_metrics
@pytest.mark.parametrize("same_leaves", [True, False])
def test_the_self_check_passes_a_sound_gpu(metric, same_leaves, emulated):
    kind = selfcheck.Kind(METRICS[metric], (70,), same_leaves)
    assert find_fault(kind, CudaBackend, reference=CpuBackend) is None
