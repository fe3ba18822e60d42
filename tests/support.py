"""Inputs and helpers that several test files share."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpusplit.metrics import MATCHING_METRICS

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(str(path) for path in (ROOT / "examples").glob("*.t.gz"))
SHARED = Path(os.environ.get("GPUSPLIT_SHARED", ROOT.parent / "shared"))
CASES = json.loads((ROOT / "tests/data/cases.json").read_text())["cases"]
COMMAND = [sys.executable, "-m", "gpusplit"]
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
}
VARIANTS = {name: {"metric": name} for name in MATCHING_METRICS} | {
    "jrf_k2": {"metric": "jrf", "k": 2},
    "jrf_k2_noconflict": {"metric": "jrf", "k": 2, "allow_conflict": False},
    "jrf_half": {"metric": "jrf", "k": 0.5},
}
different_leaves = pytest.mark.filterwarnings("ignore:the trees have different leaves")


def need(condition, reason):
    """Skip without a tool. In CI, which installs them all, that is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("GPUSPLIT_NO_SKIP") else pytest.skip)(reason)


def need_ape():
    found = shutil.which("Rscript") and not subprocess.call(["Rscript", "-e", "library(ape)"])
    need(found, "R's ape is absent")


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"the shared corpus is absent: set GPUSPLIT_SHARED ({name})")
    return SHARED / name


def options_for(key):
    """The API's options for a key of the oracle files."""
    return VARIANTS[key.removesuffix("_normalized")] | {"normalize": key.endswith("_normalized")}


def close_to(value):
    return pytest.approx(value, rel=1e-9, abs=1e-9)


def same_bits(a, b):
    np.testing.assert_array_equal(a, b, strict=True)


def cli(*args, **options):
    options.setdefault("text", True)
    return subprocess.run(
        [*COMMAND, *map(str, args)], capture_output=True, env=ENVIRONMENT, **options
    )


def messy_trees(count, n_leaves, seed, *, polytomies=0.25, missing=0.0):
    """Random trees with polytomies and missing leaves, as nested lists."""
    rng, trees = random.Random(seed), []
    for _ in range(count):
        nodes = [f"t{leaf}" for leaf in range(n_leaves) if leaf < 2 or rng.random() >= missing]
        while len(nodes) > 1:
            rng.shuffle(nodes)
            size = 2
            while rng.random() < polytomies:
                size += 1
            nodes = [nodes[:size], *nodes[size:]]
        trees.append(nodes[0])
    return trees


def newick(node):
    return node if isinstance(node, str) else f"({','.join(map(newick, node))})"


def messy(*args, **options):
    return [newick(tree) + ";" for tree in messy_trees(*args, **options)]
