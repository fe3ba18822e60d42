"""The cpu backend's assignment, in 32 bits and in 64, against SciPy's."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import gpusplit as gs
from gpusplit.backends.cpu import assign, matching, pairs
from gpusplit.backends.cpu.simd import padded
from gpusplit.simulate import random_trees
from tests.support import EXAMPLES, same_bits


def solve(scores, rng):
    """Check one matching, solved in memory full of rubbish. Returns whether it needed 64 bits."""
    height, width = scores.shape
    space = assign.workspace(height, width, np.zeros(1, np.int64))
    fenced = rng.integers(-(2**63), 2**63, len(space.memory) + 128)
    fences = fenced[:64].copy(), fenced[-64:].copy()
    space = space._replace(memory=fenced[64:-64])
    table = rng.integers(-(2**63), 2**63, (height, padded(width)))
    table[:, :width] = scores
    partners = np.empty(max(height, width), np.int64)
    total = pairs.solve(table, width, partners, space)
    assert total == scores[linear_sum_assignment(scores, maximize=True)].sum()
    rows = np.flatnonzero(partners[:height] >= 0)
    columns = partners[rows]
    assert len(set(rows)) == len(set(columns)) == len(rows) == min(height, width)
    assert scores[rows, columns].sum() == total
    same_bits(np.append(fenced[:64], fenced[-64:]), np.append(*fences))
    return bool(space.counts[assign.WIDENED])


@pytest.mark.parametrize("seed", range(4))
def test_hard_matrices(seed):
    rng = np.random.default_rng(seed)
    for _ in range(400):
        height = int(rng.integers(1, rng.choice([12, 80, 170], p=[0.4, 0.55, 0.05])))
        shape = height, int(rng.choice([height, height + 1, rng.integers(1, 80)]))
        noise = rng.integers(0, 2 ** rng.integers(1, 36), shape)
        scores = [
            rng.integers(0, 2**48, shape),
            rng.integers(0, 3, shape),
            rng.integers(0, 2, shape) * (2**48 - 4) + rng.integers(0, 4, shape),
            rng.integers(0, 2 ** rng.integers(1, 8), shape) * 2**40 + noise,
            np.outer(rng.integers(0, 2**24, height), rng.integers(0, 2**24, shape[1])),
            np.add.outer(rng.integers(0, 2**46, height), rng.integers(0, 2**46, shape[1])) + noise,
            np.zeros(shape, int),
        ][rng.integers(7)]
        solve(scores, rng)


@pytest.mark.parametrize("shape", [(40, 40), (30, 70), (70, 30), (150, 150)])
def test_the_certificate_refuses_scores_that_differ_only_in_their_low_bits(shape):
    rng = np.random.default_rng(0)
    assert solve(2**47 + rng.integers(0, 2**12, shape), rng)
    assert not solve(rng.integers(0, 2**48, shape), rng)


@pytest.mark.parametrize("length", [2, 3, 17, 60])
def test_a_cycle_that_gains_one_last_bit_is_found(length):
    """On their top bits, the diagonal ties with the matching one step beside it."""
    rng = np.random.default_rng(length)
    for better in (0, 1):
        scores = rng.integers(0, 2**40, (length, length))
        rows = np.arange(length)
        scores[rows, rows] = scores[rows, (rows + 1) % length] = 2**47
        scores[0, better] += 1
        assert not solve(scores, rng)


@pytest.mark.parametrize("metric", ["cid", "pid"])
def test_star_trees_write_nothing_outside_their_arrays(metric, monkeypatch):
    whole = []

    def fenced(size, dtype=np.int64):
        whole.append(np.full(size + 128, -7, dtype))
        return whole[-1][64:-64]

    for module in (assign, matching):
        monkeypatch.setattr(module, "aligned", fenced)
    star, resolved = "(a,b,c,d,e,f);", "((a,b),(c,d),(e,f));"
    for trees in ([star, resolved], [resolved, star], [star, resolved, "((a,c),b,d,e,f);"]):
        same_bits(gs.pdist(trees, metric, backend="cpu"), gs.pdist(trees, metric, backend="numpy"))
    assert whole
    for array in whole:
        assert (array[:64] == -7).all() and (array[-64:] == -7).all()


@pytest.mark.parametrize("metric", ["cid", "pid", "msid", "nye", "msd"])
def test_real_pairs_are_certified(metric, monkeypatch):
    spaces, make = [], assign.workspace
    monkeypatch.setattr(assign, "workspace", lambda *args: spaces.append(make(*args)) or spaces[-1])
    for trees in (gs.read_trees(EXAMPLES)[:100], random_trees(20, 60)):
        same_bits(gs.pdist(trees, metric, backend="cpu"), gs.pdist(trees, metric, backend="numpy"))
    solved, widened = sum(space.counts for space in spaces)
    assert solved > 200 and widened <= solved // 50


@pytest.mark.parametrize("size", [14, 33, 64, 129, 300])
@pytest.mark.parametrize("levels", [2, 3, 7, 40])
def test_scores_of_a_large_grain_tie_often_and_need_no_certificate(size, levels):
    rng = np.random.default_rng(size * levels)
    for share in (0.05, 0.5, 1):
        scores = rng.integers(0, levels, (size, size)) * (rng.random((size, size)) < share)
        assert not solve(scores << 40, rng)


def test_a_large_matching_whose_scores_are_all_zero():
    """Each tree resolves only leaves that the other does not, so no two splits score under msd."""
    leaves = [f"t{leaf}" for leaf in range(600)]
    cherries = [f"({a},{b})" for a, b in zip(leaves[::2], leaves[1::2], strict=True)]
    trees = [
        f"({','.join(cherries[:150] + leaves[300:])});",
        f"({','.join(leaves[:300] + cherries[150:])});",
        f"({','.join(leaves)});",
    ]
    assert gs.pdist(trees, "msd", backend="cpu").tolist() == [600, 300, 300]


def test_a_refused_matching_goes_on_from_the_certificates_raises():
    """A long chain of near ties raises prices further than the certificate can vouch for."""
    rng, size = np.random.default_rng(0), 200
    rows = np.arange(size)
    scores = rng.integers(0, 2**40, (size, size))
    scores[rows, rows] = 2**47
    scores[rows[:-1], rows[1:]] = 2**47 + 2**28
    assert solve(scores, rng)
