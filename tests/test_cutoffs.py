"""Skipping pairs: bounds never pass a value, results keep their bits, and pairs are skipped."""

import importlib.util
import io

import numpy as np
import pytest

import gpusplit as gs
from gpusplit import backends
from gpusplit.api.options import prepare
from gpusplit.backends import selfcheck
from gpusplit.backends.cpu import assign, screening
from gpusplit.backends.cuda import sources
from gpusplit.backends.cutoffs import score_needed
from gpusplit.backends.selfcheck import find_fault
from gpusplit.engine import centre, cutoffs
from gpusplit.metrics import METRICS
from gpusplit.metrics.scores import finish
from gpusplit.simulate import posterior_like, random_trees
from tests.emulator import kernels
from tests.support import VARIANTS, messy, need, same_bits
from tests.test_streaming import LOOPBACK

SOLVING = {key: options for key, options in VARIANTS.items() if key not in ("rf", "irf")}
STAR = f"({','.join(f't{leaf}' for leaf in range(9))});"
#: With so few leaves, many pairs have exactly the same value. Some trees repeat.
TIED = [*posterior_like(40, 9, moves=3), *messy(12, 9, 1), STAR, *posterior_like(6, 9, moves=3)]


@pytest.fixture
def eager(monkeypatch):
    """Use bounds however small the job, and whatever they cost."""
    monkeypatch.setattr(cutoffs, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(cutoffs, "_MOST_GUESSED", 0.3)
    monkeypatch.setattr(cutoffs, "_SPARE_GUESSES", 0)
    monkeypatch.setattr(cutoffs, "_LEAF_SECONDS", 0)
    monkeypatch.setattr(centre, "_FEWEST_TOPOLOGIES", 0)
    monkeypatch.setattr(centre, "_bounds_pay", lambda *_: True)
    monkeypatch.setattr(screening, "_SURELY_SAVED", 1e6)


@pytest.fixture
def solved(monkeypatch):
    """Counts the matchings that the CPU has solved since it was last asked."""
    spaces, make = [], assign.workspace
    monkeypatch.setattr(assign, "workspace", lambda *args: spaces.append(make(*args)) or spaces[-1])

    def count():
        return sum(int(spaces.pop().counts[assign.SOLVED]) for _ in range(len(spaces)))

    return count


def bounded(trees, others, cutoff_of, least_rounds=0, *, metric="cid", **options):
    """Every pair's value, checked against what it gets under a cutoff. Returns the share cut."""
    sides = gs.TreeSet.from_newick(trees), others and gs.TreeSet.from_newick(others)
    exact = cutoffs.all_values(*prepare(*sides, metric, **options | {"backend": "cpu"}))
    comparison, runner = prepare(*sides, metric, **options)
    wanted = ~np.isnan(exact)
    cutoff = cutoff_of(np.sort(exact[wanted]))
    found = cutoffs.all_values(cutoffs.up_to(comparison, cutoff, least_rounds=least_rounds), runner)
    exact, found = exact[wanted], found[wanted]
    assert ((found == exact) | ((cutoff < found) & (found < exact))).all()
    assert (np.abs(found) < comparison.bound).all()
    assert comparison.job.metric.similarity or (found >= 0).all()
    return np.mean(found != exact)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("variant", SOLVING)
def test_bounds_under_every_metric(eager, variant, normalize):
    options = SOLVING[variant] | {"normalize": normalize, "backend": "cpu"}
    large = [*posterior_like(14, 70, moves=25), *messy(6, 70, 2)]
    for trees, others in ((TIED, None), (large, None), (large[5:], large[:7])):
        assert bounded(trees, others, lambda values: values[len(values) // 10], **options) > 0.2
        assert bounded(trees, others, lambda _: -np.inf, 6, **options) > 0.5
        assert bounded(trees, others, lambda values: values[-1], **options) == 0


@pytest.mark.parametrize(("order", "n_leaves"), [("rising", 9), ("falling", 17), ("shuffled", 45)])
def test_bounds_on_the_gpu(emulated, order, n_leaves):
    """Pairs that are ruled out share warps with pairs that are not."""
    emulated.order = kernels.ORDERS[order]
    trees = [*posterior_like(6, n_leaves, moves=n_leaves), *messy(2, n_leaves, 3)]
    for options in ({}, {"metric": "msd"}, {"metric": "spi", "normalize": True}):
        options["backend"] = "cuda"
        assert 0.1 < bounded(trees, None, lambda values: values[8], **options) < 0.7
    assert bounded(trees, None, lambda _: -np.inf, 3, backend="cuda") > 0.8


def test_a_tile_with_too_many_splits_is_screened_in_parts(eager, monkeypatch):
    monkeypatch.setattr(screening.Screener, "has_room_for", lambda local: len(local.rows) < 150)
    trees = random_trees(30, 20)
    for others in (None, trees[:9]):
        assert bounded(trees, others, lambda values: values[20], backend="cpu") > 0.7


@pytest.mark.parametrize("similarity", [False, True])
@pytest.mark.parametrize("normalize", [False, True])
def test_the_score_needed_allows_for_rounding(similarity, normalize):
    rng, unit, sign = np.random.default_rng(0), 85.0 * 2**40, 1 - 2 * similarity
    weight = rng.integers(1, 1 << 61, 10_000) >> rng.integers(50, size=10_000)
    matched = rng.integers(weight // 2 + 1)
    cutoff = sign * finish(weight, matched, unit, similarity, normalize)
    below = np.ceil(score_needed(weight, cutoff, unit, similarity, normalize)).astype(int) - 1
    assert (sign * finish(weight, below, unit, similarity, normalize) > cutoff).all()
    assert (matched - below <= weight * 1e-11 + 4).all()


def results(trees, others, limit, metric, **options):
    found = [
        *gs.nearest(trees, others, metric, n_neighbors=1, **options)[:2],
        *gs.nearest(trees, others, metric, n_neighbors=3, **options)[:2],
        *gs.pairs_within(trees, others, metric, threshold=limit, **options),
    ]
    if others is None:
        found += [gs.islands(trees, metric, threshold=limit, **options)]
        found += gs.medoid(trees, metric, **options)
    return found


def compare_with_all_pairs(monkeypatch, trees, others, metric, normalize, **where):
    """The threshold is a value that several pairs have."""
    values = np.sort(gs.cdist(trees, others or trees, metric, normalize=normalize), axis=None)
    limit = values[len(values) // 5 * (-1 if METRICS[metric].similarity else 1)]
    found = results(trees, others, limit, metric, normalize=normalize, **where)
    monkeypatch.setattr(cutoffs, "can_skip", lambda *_: False)
    expected = results(trees, others, limit, metric, normalize=normalize, backend="cpu")
    for ours, theirs in zip(found, expected, strict=True):
        same_bits(ours, theirs)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("metric", ["cid", "pid", "msd", "nye", "mci"])
@pytest.mark.parametrize("others", [None, TIED[50:10:-2]], ids=["within", "against"])
def test_results_keep_their_bits_and_ties(eager, monkeypatch, others, metric, normalize):
    if normalize:
        monkeypatch.setattr("gpusplit.engine.tiling._SHORT_SECONDS", 0)
        monkeypatch.setattr(backends.backend_class("cpu"), "tile_shape", lambda *_: (11, 13))
    compare_with_all_pairs(monkeypatch, TIED, others, metric, normalize, backend="cpu", threads=2)


def test_results_on_the_gpu(eager, monkeypatch, cuda):
    compare_with_all_pairs(monkeypatch, TIED[::4], None, "cid", False, backend=cuda)


def test_results_on_a_cluster(eager, monkeypatch):
    need(importlib.util.find_spec("distributed"), "Dask is not installed")
    import distributed

    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(protocol="tcp", **options, **LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        compare_with_all_pairs(monkeypatch, TIED, None, "cid", False, client=client)


def test_the_medoid_follows_weights_and_ties_go_to_the_earlier_tree(eager, monkeypatch):
    weights = np.random.default_rng(0).random(len(TIED)) * (np.arange(len(TIED)) % 5 > 0)
    weights[44:48] *= 30  # These are unrelated to the rest.
    text = "".join(
        f"[&W {weight:.12f}] {tree}\n" for weight, tree in zip(weights, TIED, strict=True)
    )
    five = gs.TreeSet.from_newick(random_trees(300, 5))
    every_tree = five[
        np.unique(five.packed.topologies, return_index=True)[1]
    ]  # All sums are equal.
    assert len(every_tree) == 15
    samples = gs.read_trees(io.StringIO(text)), every_tree
    found = [gs.medoid(sample, backend="cpu") for sample in samples]
    assert found[0].place != gs.medoid(TIED).place
    monkeypatch.setattr(cutoffs, "can_skip", lambda *_: False)
    assert found == [gs.medoid(sample, backend="cpu") for sample in samples]


def test_most_pairs_are_skipped_by_default(solved):
    trees, options = gs.TreeSet.from_newick(posterior_like(500, 50, moves=25)), {"backend": "cpu"}
    limit, everything = np.quantile(gs.pdist(trees, **options), 0.01), solved()
    assert everything > 120_000
    for function, settings, share in (
        (gs.pairs_within, {"threshold": limit}, 0.03),
        (gs.islands, {"threshold": limit}, 0.03),
        (gs.nearest, {}, 0.15),
        (gs.medoid, {}, 0.2),
    ):
        function(trees, **settings, **options)
        assert 0 < solved() < share * everything, function.__name__


def test_screening_stops_where_it_rules_out_nothing(monkeypatch):
    """A row that was screened has NaN under the diagonal."""
    comparison, _ = prepare(gs.TreeSet.from_newick(random_trees(200, 30)), None, "cid")

    def rows_screened(cutoff):
        backend = backends.backend_class("cpu")().load(cutoffs.up_to(comparison, cutoff).job)
        return np.isnan(backend.compute(backends.Tile(0, 200, 0, 200))[:, 0]).sum()

    assert rows_screened(np.inf) < 30 < 150 < rows_screened(0)


def test_the_self_check_finds_a_bound_that_is_too_close(emulated, monkeypatch):
    monkeypatch.setattr(selfcheck, "find_fault", find_fault)
    launch = emulated.launch

    def spoiled(program, name, blocks, threads, shared, *args):
        launch(program, name, blocks, threads, shared, *args)
        given = sources.PROGRAMS[program].arguments(*args)
        if getattr(given, "needed", None) is not None:
            given.matched[...] -= given.matched // 2

    comparison, runner = prepare(gs.TreeSet.from_newick(TIED), None, "cid", backend="cuda")
    assert runner.choose(cutoffs.up_to(comparison, 1).job) == "cuda"
    emulated.launch = spoiled
    monkeypatch.setattr(backends, "_faults", {})
    assert runner.choose(comparison.job) == "cuda"
    with pytest.raises(gs.BackendError, match="wrong bounds"):
        runner.choose(cutoffs.up_to(comparison, 1).job)
