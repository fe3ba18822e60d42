"""Against values from TreeDist."""

import json

import pytest

import gpusplit as gs
from tests.support import CASES, close_to, different_leaves, options_for, shared

pytestmark = different_leaves

# For the 1KP gene trees, the oracle's sum is from TreeDist's call on a whole list, which disagrees
# with TreeDist's own values for each pair where leaves differ. This is the sum of the latter.
GENE_TREE_SUM = 63783.4259795895


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_generated_pairs(case):
    for key, expected in case["expected"].items():
        options = options_for(key)
        value = gs.distance(case["a"], case["b"], backend="cpu", **options)
        assert value == close_to(expected), key
        assert gs.distance(case["b"], case["a"], backend="cpu", **options) == value
        assert gs.distance(case["a"], case["b"], backend="numpy", **options) == value
        assert gs.pdist([case["a"], case["b"]] * 2, **options)[0] == value


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_generated_pairs_on_cuda(case, cuda):
    # Emulated threads are slow, so the largest trees get one metric.
    keys = [key for key in case["expected"] if not key.endswith("_normalized")]
    for key in ["cid_normalized"] + keys * (case["a"].count(",") < 70):
        pair, options = (case["a"], case["b"]), options_for(key)
        assert gs.distance(*pair, backend=cuda, **options) == gs.distance(*pair, **options), key


def test_published_samples():
    samples = json.loads(shared("oracle/samples.json").read_text())["samples"]
    assert len(samples) > 10
    for sample in samples:
        trees = gs.read_trees(shared(f"corpus/samples/{sample['file']}"))
        assert len(trees) == sample["trees"]
        total = sample["cid_sum_first_100"] if trees.same_leaves else GENE_TREE_SUM
        assert gs.pdist(trees[:100]).sum() == close_to(total)
        for pair in sample["pairs"]:
            for key, expected in pair["expected"].items():
                value = gs.distance(trees[pair["i"]], trees[pair["j"]], **options_for(key))
                assert value == close_to(expected), (sample["file"], key)
