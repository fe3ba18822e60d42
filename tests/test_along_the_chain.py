"""Lengths in the verdicts, the suggested burn-in, and how much longer to run, fooled both ways."""

import io
import re

import dendropy
import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import squareform

import gpusplit as gs
from gpusplit import analysis
from gpusplit.analysis.growth import series_growth
from gpusplit.analysis.lengths import compare_series
from gpusplit.analysis.mixing import frechet_ess_of
from gpusplit.report import examine, examine_matrix, prepare_sample, to_json, verdicts
from gpusplit.report.advice import outlook, suggested_burnin
from gpusplit.report.chains import DISTANCE
from gpusplit.simulate import markov_chain, posterior_like, random_trees
from tests.support import EXAMPLES, close_to, shared
from tests.test_agreement import runs

STEPS = np.arange(1000)


def noise(seed, time=1, count=1000):
    """A stationary series of variance 1, with this autocorrelation time."""
    memory, shocks = (time - 1) / (time + 1), np.random.default_rng(seed).normal(size=count + 500)
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], shocks)[500:]


def chains(*texts, **options):
    return examine(runs(*texts, states=True), "rf", **options)


def with_lengths(trees, lengths):
    bare = (tree.replace(",", ":0,").replace(")", ":0)") for tree in trees)
    return [
        tree.replace("t0:0", f"t0:{length}") for tree, length in zip(bare, lengths, strict=True)
    ]


def test_tree_length_and_root_height_match_dendropy():
    trees = gs.read_trees(shared("corpus/samples/beast2_h3n2.trees.gz"))[[300, 7, 7, 150]]
    found = analysis.length_series(trees)
    for place, text in enumerate(trees.to_newick(lengths=True)):
        tree = dendropy.Tree.get(data=text, schema="newick")
        assert found["tree length"][place] == close_to(tree.length())
        assert found["root height"][place] == close_to(tree.max_distance_from_root())


def test_h3n2_disagrees_with_itself_times_ten():
    trees = gs.read_trees(shared("corpus/samples/beast2_h3n2.trees.gz"))
    lengths = trees.packed.lengths
    longer = trees.packed._replace(lengths=type(lengths)(10 * lengths.values, lengths.starts))
    texts = [sample.to_newick(lengths=True) for sample in (trees, gs.TreeSet.of(longer))]
    findings = chains(*texts)
    assert findings.agreement.failed == ["tree length", "root height"]
    assert "The mean root height is" in verdicts(findings)["agreement"].detail
    assert analysis.agreement(runs(texts[0], texts[0])).obstacle == "copies"


def test_without_lengths_both_verdicts_say_topology_only():
    for lengths in (None, 1):
        said = verdicts(chains(*(markov_chain(500, 12, lengths=lengths, seed=s) for s in (1, 2))))
        assert [v.status for v in said.values()] == ["ok", "ok"]
        assert ["topology only" in v.detail for v in said.values()] == [lengths is None] * 2


def test_slow_lengths_behind_a_fast_topology_pass_neither_verdict():
    texts = [with_lengths(markov_chain(1000, 12, seed=s), 9 + noise(s, 100)) for s in (1, 2)]
    findings = chains(*texts)
    assert min(found.frechet_ess for found in findings.mixing.values()) > 500
    assert findings.agreement.obstacle == "slow lengths"
    assert verdicts(findings)["sampling"].status == "problem"


def test_a_fixed_age_is_not_held_against_a_chain_but_must_agree():
    def fixed(seed, age):
        return with_lengths(markov_chain(500, 12, seed=seed), age + 1e-7 * noise(seed, 300, 500))

    assert {v.status for v in verdicts(chains(fixed(1, 65), fixed(2, 65))).values()} == {"ok"}
    assert "root height" in analysis.agreement(runs(fixed(1, 65), fixed(2, 66))).failed


@pytest.mark.parametrize("time", [1, 20, 200])
def test_skewed_and_slow_lengths_raise_few_false_alarms(time):
    trials = ({run: np.exp(noise(3 * n + run, time)) for run in range(3)} for n in range(100))
    assert sum(compare_series(series, 0.01).failed for series in trials) <= 3


@pytest.mark.parametrize(
    ("other", "aspect"),
    [
        (noise(2, 5) + 1, "level"),
        (noise(2, 5) * 3, "spread"),
        (noise(2, 5) + 1 - 1000 * (STEPS == 0), "level"),  # One wild value restores the mean.
        (np.full(1000, 1.5), "level"),
    ],
)
def test_differences_in_lengths_are_found(other, aspect):
    found = compare_series({0: 9 + noise(1, 5), 1: 9 + noise(3, 5), 4: 9 + other}, 0.01)
    assert (found.failed, found.aspect, found.pair[1]) == (True, aspect, 2)


@pytest.mark.parametrize("time", [1, 5, 20])
def test_a_stationary_trace_needs_no_burnin(time):
    shapes = (lambda x: x, np.exp, lambda x: 1.0 * (x > 1.5))
    found = [analysis.settling(shape(noise(n, time))) for n in range(30) for shape in shapes]
    assert sum(start > 100 for start, _ in found) <= 4
    assert sum(not settled for _, settled in found) <= 9


@pytest.mark.parametrize(
    ("added", "least", "most"),
    [
        (1000 * (STEPS == 0), 1, 30),
        (50 * np.exp(-STEPS / 40), 120, 300),
        (2 * (STEPS < 400), 380, 450),  # A plateau that starts within the later range.
        (1000 * (STEPS == 0) + 2 * (STEPS < 400), 380, 450),
        (5 * (abs(STEPS - 250) < 150), 380, 450),  # It starts well, and then strays.
    ],
)
def test_a_burnin_is_found(added, least, most):
    found = [analysis.settling(noise(seed, 5) + added) for seed in range(20)]
    assert sum(settled and least <= start <= most for start, settled in found) >= 18


@pytest.mark.parametrize("added", [STEPS / 100, 4 * (STEPS > 600), 4 * (STEPS > 900)])
def test_a_trace_that_moves_late_is_not_settled(added):
    assert not any(analysis.settling(noise(seed, 5) + added).settled for seed in range(20))


def test_the_suggested_burnin_names_its_trace():
    good, elsewhere = markov_chain(1000, 30), markov_chain(400, 30, posterior=1)
    found = suggested_burnin(chains(markov_chain(1000, 30, seed=1), elsewhere + good[400:]))
    assert found.percent in (40, 41) and found.settled and not found.enough
    assert "distance to the medoid of run2" in found.reason and "--burnin" in found.reason
    found = suggested_burnin(chains(with_lengths(good, 9 + noise(0) + 9 * (STEPS < 100))))
    assert found.percent in (10, 11) and found.enough and "tree length" in found.reason
    assert suggested_burnin(chains(good)).percent <= 2
    assert suggested_burnin(chains(good[:20])) is None


def test_running_as_much_longer_as_advised_is_about_enough():
    reached = []
    for seed in range(5):
        whole = markov_chain(4000, 30, time=8, seed=seed)
        found = outlook(chains(whole[:600]))
        assert (found.helps, found.unit) == ("yes", "states")
        reached.append(chains(whole[: 600 + found.more]).mixing[0].frechet_ess)
    assert 160 < np.median(reached) < 260
    assert outlook(chains(markov_chain(500, 30))) is None


def test_more_of_the_same_is_not_advised_where_it_would_not_help():
    peaks = [markov_chain(300, 30, time=2, posterior=peak) for peak in (1, 2)]
    assert outlook(chains(*peaks)).helps == "no"
    assert outlook(chains(peaks[0] + peaks[1], burnin=0)).helps == "doubtful"
    assert sum(series_growth(noise(seed, 20)).stalled for seed in range(100)) <= 3
    assert series_growth(STEPS + noise(0)).stalled


@pytest.mark.parametrize(("every", "helps"), [(5, "doubtful"), (1, "no")])
def test_a_small_difference_is_not_blamed_on_the_data(every, helps):
    def run(seed, every):
        cherries = ("(x,y),z" if index % every else "(x,z),y" for index in range(600))
        trees = markov_chain(600, 30, seed=seed)
        return [re.sub(r"t0\b", f"({c})", tree) for c, tree in zip(cherries, trees, strict=True)]

    findings = chains(run(1, 50), run(2, every))
    assert findings.agreement.disagree
    assert outlook(findings).helps == helps


def test_growth_is_what_shorter_chains_would_give():
    trees = gs.read_trees(EXAMPLES, burnin=101)
    findings = examine(trees)
    curve, splits = findings.chains[1].growth["topology"], findings.split_growth
    early = trees[trees.indices < 101 + 120]
    with gs.distance_matrix(early) as matrix:
        assert (curve.counts[2], curve.ess[2]) == (
            120,
            close_to(analysis.mixing(matrix, 1).frechet_ess),
        )
    shorter, whole = analysis.split_frequencies(early), findings.agreement.frequencies
    assert (splits.shares[11], splits.deviations[11]) == (
        0.3,
        close_to(shorter.average_deviation()),
    )
    assert splits.deviations[-1] == close_to(findings.agreement.deviation)
    disputed = shorter.of(whole.splits[whole.most_disputed(4)])
    assert splits.disputed[:, :, 11] == close_to(shorter.by_group[:, disputed].T)


def test_the_growth_of_a_thinned_run_is_near_the_exact_one():
    texts = markov_chain(2400, 30, time=4)
    curve = chains(texts, burnin=0).chains[0].growth["topology"]
    exact = frechet_ess_of(squareform(gs.pdist(texts[:1200], "rf")))
    assert (curve.counts[4], curve.ess[4]) == (1200, pytest.approx(exact, rel=0.15))


def test_the_trace_passes_over_a_rare_medoid_but_not_a_common_one():
    texts = [*random_trees(1, 60), *posterior_like(99, 60)]
    findings = chains(texts)
    trace, medoid = findings.chains[0].traces[DISTANCE], findings.whole.medoid.place + 25
    exact = gs.cdist(texts[medoid], texts, "rf")[0]
    assert trace.min() > 0 and np.flatnonzero(trace != exact).tolist() == [medoid]
    assert np.mean(chains(markov_chain(100, 6)).chains[0].traces[DISTANCE] == 0) > 0.2


def test_a_matrix_that_is_handed_over_gives_the_same_findings():
    read = gs.read_trees([io.StringIO("".join(markov_chain(80, 12, lengths=1)))])
    sample = prepare_sample(read, chain=True)
    with gs.distance_matrix(sample.trees) as matrix:
        findings = examine_matrix(sample, matrix)
    assert repr(to_json(findings)) == repr(to_json(examine(read, chain=True)))
