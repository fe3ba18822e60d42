"""Arrays of splits, and `gpusplit.info`."""

import itertools
import math
import tracemalloc
from collections import Counter

import numpy as np
import pytest

import gpusplit as gs
from gpusplit import backends, info
from gpusplit.metrics import SPLIT_MEASURES
from tests import naive
from tests.support import close_to, same_bits


def about(value):
    return pytest.approx(value, abs=1e-6)


def test_six_leaves(backend):
    counts = info.n_unrooted(6), info.trees_matching_split(2, 4), info.trees_matching_split(3, 3)
    assert (*counts, info.trees_consistent_with_two_splits(6, 2, 3)) == (105, 15, 9, 3)
    assert [info.split_information(2, 4), info.split_information(3, 3)] == about(
        [2.807355, 3.544321]
    )
    assert info.split_joint_information(6, 2, 3) == about(5.129283)
    a, b = gs.Splits.from_text("AB|CDEF"), gs.Splits.from_text("ABC|DEF")
    for name, value in (("shared", 1.222392), ("different", 3.906891)):
        assert getattr(info, f"split_{name}_information")(6, 2, 3) == about(value)
        assert gs.split_pairs(a, b, f"{name}_information", backend=backend)[0, 0] == about(value)


def test_a_hundred_leaves(backend):
    a, b = (gs.Splits.from_bool(np.arange(100) < size) for size in (60, 50))
    assert gs.split_counts(a, b, backend=backend).tolist() == [[[[50, 10], [0, 40]]]]
    assert [*gs.clustering_entropy(a), *gs.clustering_entropy(b)] == about([0.970951, 1])
    expected = {
        "joint_entropy": 1.360964,
        "mutual_information": 0.609987,
        "entropy_distance": 0.750978,
    }
    assert {m: gs.split_pairs(a, b, m, backend=backend)[0, 0] for m in expected} == about(expected)


def test_dice():
    assert info.information(1 / 36) == about(5.169925)
    assert info.entropy([2, 1, 1, 2]) == about(1.918296)
    even, high = gs.Splits.from_text("246|135"), gs.Splits.from_text("456|123")
    assert gs.split_pairs(even, high, "joint_entropy")[0, 0] == about(1.918296)


@pytest.mark.parametrize("n", range(4, 9))
def test_counts_equal_enumeration(n):
    labels = "abcdefgh"[:n]
    trees = naive.all_unrooted(list(labels))
    assert info.n_unrooted(n) == info.n_rooted(n - 1) == len(trees)
    prefixes = {a: frozenset({frozenset(labels[:a]), frozenset(labels[a:])}) for a in range(n + 1)}
    having = Counter()
    for tree in trees:
        own = naive.splits(tree, frozenset(labels))
        present = [a for a in prefixes if prefixes[a] in own or min(a, n - a) < 2]
        having.update(itertools.product(present, repeat=2))
    for a1, a2 in itertools.product(prefixes, repeat=2):
        assert info.trees_consistent_with_two_splits(n, a1, a2) == having[a1, a2]
        assert info.trees_matching_split(a1, n - a1) == having[a1, a1]
        assert info.split_joint_information(n, a1, a2) == close_to(
            math.log2(len(trees) / having[a1, a2])
        )


def test_accuracy_at_100000_leaves():
    n = 100_000
    assert info.split_information(2, n - 2) == pytest.approx(math.log2(2 * n - 5), rel=1e-14)
    exact = math.log2(info.n_unrooted(n) // info.trees_matching_split(40_000, 60_000))
    assert info.split_information(40_000, 60_000) == pytest.approx(exact, rel=1e-14)
    shared = math.log2((2 * n - 5) / (2 * n - 7))
    assert info.split_shared_information(n, 2, n - 2) == pytest.approx(shared, rel=1e-9)
    splits = gs.Splits.from_bool(np.arange(n) < [[2], [40_000]])
    assert gs.phylogenetic_information(splits).tolist() == close_to([math.log2(2 * n - 5), exact])


@pytest.mark.parametrize("n", [1, 5, 64, 65, 700])
def test_every_measure_equals_its_definition(backend, n):
    rng = np.random.default_rng(n)
    nested = np.arange(n) < np.array([0, 1, 2, n // 2, n - 1, n])[:, None]
    masks = np.vstack((nested, ~nested[2:4], rng.random((3, n)) < 0.4))
    a, b = gs.Splits.from_bool(masks), gs.Splits.from_bool(masks[1:])
    sets = [(set(np.flatnonzero(mask)), set(np.flatnonzero(~mask))) for mask in masks]
    counts = gs.split_counts(a, b, backend=backend)
    found = {measure: gs.split_pairs(a, b, measure, backend=backend) for measure in SPLIT_MEASURES}
    for (i, one), (j, other) in itertools.product(enumerate(sets), enumerate(sets[1:])):
        cells = [len(x & y) for x in one for y in other]
        assert counts[i, j].ravel().tolist() == cells
        joint, shared = naive.entropy(*cells), naive.shared_information(one, other)
        mutual = naive.score(one, other, "cid")
        both = naive.information(*map(len, one)) + naive.information(*map(len, other))
        expected = mutual, joint, joint - mutual, shared, both - 2 * shared
        assert [table[i, j] for table in found.values()] == close_to(expected)
    for measure, table in found.items():
        same_bits(table, gs.split_pairs(a, b, measure, backend="numpy"))


def test_tables_wider_than_a_block(fast_backend):
    splits = gs.Splits.from_bool(np.random.default_rng(0).random((70, 600)) < 0.5)
    same_bits(
        gs.split_counts(splits, backend=fast_backend), gs.split_counts(splits, backend="numpy")
    )


def test_device_arrays_stay_on_the_device(cuda, monkeypatch):
    xp = backends.backend_class("cuda")().xp
    if xp.__class__.__name__ == "ArrayModule":
        for module in ("gpusplit.splits", "gpusplit.api.split_arrays"):
            monkeypatch.setattr(
                f"{module}.array_module", lambda a: np if type(a) is np.ndarray else xp
            )
    monkeypatch.setattr(backends.backend_class("cuda"), "to_host", None)
    mask = np.random.default_rng(1).random((9, 70)) < 0.5
    for function in (gs.split_pairs, gs.split_counts, gs.clustering_entropy):
        found = function(gs.Splits.from_bool(xp.asarray(mask)))
        same_bits(found.get(), function(gs.Splits.from_bool(mask)))


def test_a_large_table_needs_little_more_than_its_result():
    splits = gs.Splits.from_bool(np.random.default_rng(2).random((2500, 1000)) < 0.5)
    gs.split_pairs(splits[:2])
    tracemalloc.start()
    result = gs.split_pairs(splits, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * result.nbytes
    same_bits(result[-3:], gs.split_pairs(splits[-3:], splits, backend="numpy"))


def test_text_trees_and_leaf_order():
    splits = gs.Splits.from_text(["ash,red elm|fir,oak,yew", "yew,oak|red_elm,ash,fir"])
    assert splits.to_text() == ["ash,red elm|fir,oak,yew", "oak,yew|ash,fir,red elm"]
    tree = "((yew,oak),fir,(red_elm,ash));"
    own = gs.Splits.from_tree(tree)
    assert (gs.split_pairs(splits, own, "entropy_distance").min(axis=1) == 0).all()
    assert gs.clustering_entropy(tree)[0] == close_to(2 * naive.entropy(2, 3))
    assert gs.phylogenetic_information(tree)[0] == close_to(2 * math.log2(5))


@pytest.mark.parametrize(
    "call",
    [
        lambda: gs.Splits.from_text("AB|BC"),
        lambda: gs.Splits.from_text("ABCD"),
        lambda: gs.Splits.from_bool([[0, 2, 1]]),
        lambda: gs.Splits(np.array([[255]], np.uint64), 4),
        lambda: gs.split_pairs(gs.Splits.from_text("AB|CD"), gs.Splits.from_text("AB|CE")),
        lambda: gs.split_pairs(gs.Splits.from_text("AB|CD"), gs.Splits.from_text("AB|CDE")),
        lambda: info.n_rooted(-1),
        lambda: info.split_joint_information(5, 2, 6),
        lambda: info.information(1.5),
        lambda: info.entropy([0, 0]),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(gs.InputError):
        call()
