"""The search for a median tree, against exhaustive search and brute force."""

import functools
import itertools

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import gpusplit as gs
from gpusplit.analysis import consensus
from gpusplit.api.options import prepare
from gpusplit.backends import backend_class
from gpusplit.metrics import METRICS
from gpusplit.simulate import posterior_like, random_trees
from gpusplit.summaries import median
from gpusplit.summaries.distinct import Sample
from gpusplit.summaries.median.moves import grafts, moves_from
from gpusplit.summaries.median.prices import SCORE_BITS, prices_of
from gpusplit.summaries.median.scoring import Scorer
from tests.support import VARIANTS, close_to, messy, same_bits

DISTANCES = {
    name: VARIANTS[name]
    for name in ("cid", "pid", "msid", "nye", "msd", "irf", "rf", "jrf_k2_noconflict")
} | {"transfer": {"metric": "transfer"}}


def weighted(texts, seed=0):
    weights = np.random.default_rng(seed).random(len(texts)) + 0.05
    return gs.TreeSet.from_newick([f"[&W {w}] {t}" for w, t in zip(weights, texts, strict=True)])


def means(candidates, trees, **options):
    return np.average(gs.cdist(candidates, trees, **options), axis=1, weights=trees.weights)


def search(trees, metric="cid", **options):
    start = consensus(trees, rooted=options.get("rooted", False)).tree
    return median.search(trees, metric, [start], **options)


def partitions(leaves):
    if not leaves:
        yield []
        return
    first, *rest = leaves
    for size in range(len(rest) + 1):
        for others in itertools.combinations(rest, size):
            for more in partitions([leaf for leaf in rest if leaf not in others]):
                yield [(first, *others), *more]


@functools.cache
def subtrees(leaves):
    if len(leaves) == 1:
        return [f"t{leaves[0]}"]
    return [
        f"({','.join(children)})"
        for parts in partitions(leaves)
        if len(parts) > 1
        for children in itertools.product(*map(subtrees, parts))
    ]


@functools.cache
def every_tree(n_leaves, rooted=False):
    """Every topology, resolved or not."""
    if rooted:
        return gs.TreeSet.from_newick([f"{text};" for text in subtrees(tuple(range(n_leaves)))])
    return gs.TreeSet.from_newick([f"(t0,{text});" for text in subtrees(tuple(range(1, n_leaves)))])


def parts_of(trees, metric, **options):
    comparison, runner = prepare(trees, None, metric, **options)
    job, weights = comparison.job, np.bincount(comparison.rows.topology, trees.weights)
    sample, scorer = Sample.of(job.forest, job.rows, weights), Scorer(job.metric, runner)
    return sample, scorer, median._estimator(scorer, metric, len(sample.taxa), 0)


def test_the_enumeration_has_every_tree():
    assert [every_tree(n).n_topologies for n in (6, 7, 8)] == [236, 2752, 39208]  # OEIS A000311


@pytest.mark.parametrize("name", DISTANCES)
@pytest.mark.parametrize("n_leaves", [6, 7, 8])
def test_against_exhaustive_search(n_leaves, name):
    options = DISTANCES[name]
    for texts in (list(posterior_like(12, n_leaves, moves=3)), messy(7, n_leaves, seed=n_leaves)):
        trees = weighted(texts)
        found = search(trees, **options)
        assert found.mean == close_to(means(every_tree(n_leaves), trees, **options).min())
        assert found.mean == close_to(means(found.tree, trees, **options)[0])


@pytest.mark.parametrize("seed", range(3))
def test_rooted_against_exhaustive_search(seed):
    trees = weighted(list(posterior_like(15, 6, moves=3, seed=seed)))
    found = search(trees, rooted=True)
    assert found.mean == close_to(means(every_tree(6, rooted=True), trees, rooted=True).min())
    assert set(found.tree.taxa) == set(trees.taxa)
    assert found.mean == close_to(means(gs.TreeSet.of(found.tree.packed), trees, rooted=True)[0])


@pytest.mark.parametrize("name", DISTANCES)
def test_the_medoid_and_the_starts(name):
    trees, options = weighted(list(posterior_like(80, 20, moves=12))), DISTANCES[name]
    starts = [consensus(trees).tree, gs.TreeSet.from_newick(random_trees(1, 20, seed=9))]
    found, medoid = median.search(trees, starts=starts, **options), gs.medoid(trees, **options)
    assert found.medoid == (medoid.place, pytest.approx(medoid.mean, rel=1e-7), True)
    assert found.start_means == close_to([means(start, trees, **options)[0] for start in starts])
    assert found.mean <= min(found.medoid.mean, *found.start_means)


def test_a_sampled_tree_that_no_climb_reaches_is_found(monkeypatch):
    """With no moves, few guesses and no budget for the medoid, the bounds alone must find it."""
    monkeypatch.setattr(median.Climber, "_step", lambda self, tree: tree)
    for name in ("_MEDOID_PAIRS", "_ROWS_FOR_CLOSER_BOUNDS", "medoid._SHORT_LIST"):
        monkeypatch.setattr(f"gpusplit.summaries.median.{name}", 1)
    for seed in range(5):
        trees = weighted(random_trees(60, 12, seed=seed))
        assert median.search(trees, "cid", []).mean == close_to(means(trees, trees).min())


def test_a_thinned_sample_still_gives_means_over_all_of_it(monkeypatch):
    monkeypatch.setattr(median, "_THINNED", 10)
    trees = weighted(list(posterior_like(600, 15, moves=10)))
    found = search(trees)
    assert found.mean == close_to(means(found.tree, trees)[0])
    assert found.mean <= min(gs.medoid(trees).mean + 1e-7, *found.start_means)


@pytest.mark.parametrize("name", DISTANCES)
def test_lower_bounds_hold(name):
    for texts in (messy(30, 14, seed=1), list(posterior_like(300, 70, moves=15))[:60]):
        sample, scorer, estimator = parts_of(weighted(texts), **DISTANCES[name])
        exact = scorer.means([sample.splits(t) for t in range(len(sample))], sample)
        bounds = estimator.lower_bounds(sample, sample.splits(0))
        assert (bounds <= exact + 1e-9).all()
        assert bounds[0] == pytest.approx(exact[0], rel=1e-3)
        closer = estimator.lower_bounds(sample, sample.splits(0), closer=True)
        assert (closer <= exact + 1e-9).all()
        assert closer.mean() > 0.7 * exact.mean()


@pytest.mark.parametrize("name", DISTANCES)
def test_adding_or_removing_one_split_is_estimated_exactly(name):
    sample, scorer, estimator = parts_of(weighted(messy(20, 12, seed=2)), **DISTANCES[name])
    tree = sample.splits(0)[::2]
    moves = moves_from(tree, sample, sample.frequencies())
    simple = np.flatnonzero(moves.removed.sum(axis=1) + (moves.added >= 0) == 1)
    before, *after = scorer.means([tree, *(moves.apply([move]) for move in simple)], sample)
    assert len(simple) > len(tree)
    estimates = estimator.changes(moves, sample)[simple]
    assert estimates == pytest.approx(np.array(after) - before, abs=1e-4)


def test_a_graft_takes_one_region_from_the_other_tree():
    texts = [
        f"({one},x,{other});"
        for one in ("(a,(b,(c,d)))", "(d,(c,(b,a)))")
        for other in ("(e,(f,g))", "(g,(f,e))")
    ]
    sample = parts_of(gs.TreeSet.from_newick(texts), "cid")[0]
    found = grafts(sample.splits(0), sample.splits(3))
    assert {tree.tobytes() for tree in found} == {sample.splits(t).tobytes() for t in (1, 2)}


@pytest.mark.parametrize("top", [3, 1 << 24])
@pytest.mark.parametrize("shape", [(7, 7), (4, 11), (11, 4), (1, 1)])
def test_prices_are_what_each_split_adds(shape, top):
    def total(scores):
        return scores[linear_sum_assignment(scores, maximize=True)].sum()

    members = np.arange(shape[0], dtype=np.int32)
    sample = Sample((), np.empty((0, 1)), np.array([0, shape[0]]), members, np.ones(1))
    for table in np.random.default_rng(0).integers(top, size=(20, *shape), dtype=np.int32):
        prices, best = prices_of(table, np.full(shape[1], -1), sample), total(table)
        for axis, found in enumerate((prices.highest, prices.losses[0])):
            without = [total(np.delete(table, place, axis)) for place in range(shape[axis])]
            assert found.tolist() == (best - without).tolist()


@pytest.mark.parametrize("name", ["cid", "nye", "msd", "rf"])
@pytest.mark.parametrize("moves", [2, 12])
def test_pairing_twins_off_leaves_the_prices_as_they_are(name, moves):
    trees = gs.TreeSet.from_newick(posterior_like(12, 40, moves=moves))
    sample = parts_of(gs.TreeSet.concat([trees, consensus(trees[:3]).tree]), name)[0]
    metric = METRICS[name]
    for tree in (sample.splits(0), sample.splits(len(sample) - 1), sample.splits(1)[::2]):
        scores = backend_class("numpy")(1).score_splits(sample.bits, tree, 40, metric)
        table = (scores >> int(scores.max()).bit_length() - SCORE_BITS).astype(np.int32, order="C")
        paired = prices_of(table, sample.rows_of(tree), sample)
        in_full = prices_of(table, np.full(len(tree), -1), sample)
        for field in ("lowest", "highest", "losses"):  # Cut short, tied scores differ by a little.
            assert np.abs(getattr(paired, field) - getattr(in_full, field)).max() <= 16


@pytest.mark.parametrize("metric", ["cid", "transfer"])
def test_every_backend_gives_the_same(backend, metric):
    trees = weighted(list(posterior_like(5, 8, moves=4)))
    found, expected = search(trees, metric, backend=backend), search(trees, metric, threads=1)
    assert found.tree.to_newick() == expected.tree.to_newick()
    same_bits([found.mean, *found.medoid], [expected.mean, *expected.medoid])


def test_weights_decide():
    texts = ["((a,b),c,(d,e));", "((a,b),c,(d,e));", "[&W 9]((a,d),c,(b,e));", "[&W 0](a,b,c,d,e);"]
    trees = gs.TreeSet.from_newick(texts)
    assert gs.distance(search(trees).tree, trees[2]) == 0


@pytest.mark.parametrize("text", ["(a,b,c,d,e);", "((a,b),(c,d));", "((a,b),c,(d,e));"])
def test_the_median_of_one_tree_is_itself(text):
    found = search(gs.TreeSet.from_newick(text))
    assert (found.mean, found.medoid, gs.distance(found.tree, text)) == (0, (0, 0, True), 0)


def test_a_slice_whose_forest_has_other_taxa():
    trees = gs.TreeSet.from_newick(["((x,y),(t0,t1),z);", *posterior_like(9, 7, moves=2)])[1:]
    assert search(trees).mean == close_to(means(every_tree(7), trees).min())


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("((a,b),c,d); ((a,b),c,e);", {}, "tree 1 .* lacks"),
        ("((a,b),c,d);", {"metric": "mci"}, "not mci"),
        ("((a,b),c,d);", {"metric": "quartet"}, "quartet"),
        ("((a,b),c,d);", {"normalize": True}, "not normalized"),
        ("[&W 0]((a,b),c,d);", {}, "all 0"),
        ("(a,b,c);", {}, "four leaves"),
        ("((a,b),c,e);", {}, "start from"),
    ],
)
def test_refusals(texts, options, message):
    starts = [gs.TreeSet.from_newick("(a,b,c,d);")]
    with pytest.raises(gs.InputError, match=message):
        median.search(gs.TreeSet.from_newick(texts), starts=starts, **{"metric": "cid"} | options)
