"""Whether runs agree: which can be compared, the tests, and whether those had power enough."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from gpusplit.analysis.frequencies import Occurrences, SplitFrequencies
from gpusplit.analysis.independence import History
from gpusplit.analysis.lengths import LengthTest, compare_series, series_by_run
from gpusplit.analysis.mixing import FEWEST_TREES
from gpusplit.analysis.run_distances import RunDistances
from gpusplit.analysis.split_tests import SAMPLES_PER_DEGREE, SplitTests, compare_splits
from gpusplit.arrays import Array
from gpusplit.errors import InputError
from gpusplit.treeset import TreeSet

#: The chance of a false alarm that each test is allowed.
_SPLITS_LEVEL, _ROOT_LEVEL, _DISTANCES_LEVEL, _LENGTHS_LEVEL = 0.02, 0.01, 0.01, 0.01
#: For ``ok``, the tests must have been able to see this difference, as of 0.8 against 0.2.
MUST_DETECT = 0.6
#: And this difference in tree length or root height, in standard deviations.
MUST_DETECT_DEVIATIONS = 1
#: For ``ok``, every difference in frequency must also be below this.
LARGE_DIFFERENCE = 0.3

Status = Literal["ok", "problem", "unknown"]
Obstacle = Literal[
    "one run", "short runs", "weights", "copies", "different leaves", "no frequent split",
    "one topology", "stuck run", "large difference", "low power", "slow lengths",
]  # fmt: skip


class SetAside(NamedTuple):
    """Why a run was not tested. If it is a copy, `original` is the number of the run it repeats."""

    reason: Literal["short runs", "weights", "copies"]
    original: int | None = None


class DistanceTest(NamedTuple):
    """The mean squared distance between runs over that within them, and the most due to chance."""

    ratio: float
    limit: float


@dataclass(frozen=True)
class Agreement:
    """What `agreement` found. A test that could not be made is None.

    Attributes
    ----------
    runs
        The numbers of the runs that were compared: the rows of every array of frequencies.
    set_aside
        The runs that could not be tested, by number.
    frequencies
        Of every split in those runs.
    splits, roots
        The tests of each frequent split, and of each frequent place of the root.
    distances
        The test of whole trees.
    stuck
        The runs compared whose trees are all the same.
    lengths
        The tests of ``tree length`` and ``root height``, for those that two runs have. A run that
        repeats another's topologies takes part, since its lengths may be its own.
    """

    runs: list[int]
    set_aside: dict[int, SetAside]
    frequencies: SplitFrequencies | None = None
    splits: SplitTests | None = None
    roots: SplitTests | None = None
    distances: DistanceTest | None = None
    stuck: tuple[int, ...] = ()
    lengths: dict[str, LengthTest] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        """``problem`` if a test failed; else ``unknown`` if there is an `obstacle`; else ``ok``."""
        return "problem" if self.failed else "unknown" if self.obstacle else "ok"

    @property
    def disagree(self) -> bool:
        """Whether a test failed. False does not mean that the runs agree: see `status`."""
        return bool(self.failed)

    @property
    def split_tests(self) -> dict[str, SplitTests]:
        """Those of `roots` and `splits` that tested anything, by name."""
        both = {"roots": self.roots, "splits": self.splits}
        return {name: tests for name, tests in both.items() if tests and len(tests.splits)}

    @property
    def failed(self) -> list[str]:
        """Which of ``roots``, ``splits``, ``distances`` and the `lengths` differ beyond chance."""
        names = [name for name, tests in self.split_tests.items() if len(tests.failures())]
        if self.distances and self.distances.ratio > self.distances.limit:
            names.append("distances")
        return names + [name for name, test in self.lengths.items() if test.failed]

    @property
    def maxdiff(self) -> float:
        """The largest difference between two runs in a split's frequency, or NaN."""
        return self.frequencies.largest_difference() if self.frequencies else np.nan

    @property
    def deviation(self) -> float:
        """The average standard deviation of split frequencies, or NaN."""
        return self.frequencies.average_deviation() if self.frequencies else np.nan

    @property
    def detectable(self) -> float:
        """The least difference in frequency that would be found in any split tested, or NaN."""
        worst = [tests.detectable.max() for tests in self.split_tests.values()]
        return float(max(worst, default=np.nan))

    @property
    def obstacle(self) -> Obstacle | None:
        """The first reason, if any, why passing the tests would not show that the runs agree."""
        if len({*self.runs, *self.set_aside}) < 2:
            return "one run"
        if len(set(self.runs) - set(self.set_aside)) < 2:
            reasons = {aside.reason for aside in self.set_aside.values()}
            if "copies" in reasons:
                return "copies"
            return "weights" if "weights" in reasons and len(self.runs) > 1 else "short runs"
        if self.splits is None:
            return "different leaves"
        tested = self.split_tests.values()
        largest = max((np.ptp(tests.frequencies, axis=0).max() for tests in tested), default=0)
        if largest >= LARGE_DIFFERENCE:
            return "large difference"
        if self.stuck:
            return "one topology" if len(self.stuck) == len(self.runs) else "stuck run"
        if not len(self.splits.splits):
            return "no frequent split"
        if self.detectable > MUST_DETECT:
            return "low power"
        slow = any(test.detectable > MUST_DETECT_DEVIATIONS for test in self.lengths.values())
        return "slow lengths" if slow else None


def agreement(
    trees: TreeSet,
    distances: RunDistances | None = None,
    ess: Mapping[int, float] | None = None,
    *,
    rooted: bool = False,
) -> Agreement:
    """Test whether the runs of a sample come from one distribution.

    Each frequent split is tested at its own effective sample size, and so is the place of the root
    if all the trees have one, and tree length and root height where they have lengths. The trees
    of a run are never assumed to be independent. This takes time in proportion to the number of
    trees, and needs no distances.

    Parameters
    ----------
    trees
        The runs after burn-in, each in the order in which it was sampled. A run that is very
        short, has weights, or repeats another is set aside.
    distances, ess
        `run_distances` of the same trees, and the Fréchet ESS of each of `runs_with_ess`, by its
        number. With both, whole trees are tested too, which finds many small differences.
    rooted
        Test clades, not splits.

    Returns
    -------
    The tests, and their `Agreement.status`.

    Examples
    --------
    >>> import io
    >>> from gpusplit import read_trees
    >>> from gpusplit.simulate import markov_chain
    >>> def run(**options):
    ...     return io.StringIO("".join(markov_chain(600, 20, time=3, **options)))
    >>> agreement(read_trees(run(seed=1), run(seed=2))).status
    'ok'
    >>> found = agreement(read_trees(run(seed=1), run(seed=2, first_split=0.8)))
    >>> found.status, sorted(found.splits.splits[found.splits.failures()].smaller_sides())
    ('problem', [['t0', 't1'], ['t0', 't2']])
    """
    if not isinstance(trees, TreeSet) or (distances is None) != (ess is None):
        raise InputError("agreement takes a TreeSet, and perhaps both distances and each run's ESS")
    members, set_aside = trees.members(), _untestable(trees)
    runs = [run for run in members if run not in set_aside]
    if len(runs) < 2:
        return _without_tests(trees, set_aside, rooted)

    series = {name: found for name, found in series_by_run(trees, runs).items() if len(found) > 1}
    lengths = {name: compare_series(series[name], _LENGTHS_LEVEL / len(series)) for name in series}
    with_roots = all(trees.is_rooted[members[run]].all() for run in runs)
    histories = _histories(trees, runs, with_roots or rooted)
    set_aside |= _copies(histories)
    originals = [run for run in runs if run not in set_aside]
    # Runs that began alike may still have parted, so two copies are tested all the same.
    runs = originals if len(originals) > 1 else runs
    stuck = tuple(run for run in runs if len(histories[run].visited) == 1)
    found = Agreement(runs, set_aside, stuck=stuck, lengths=lengths)
    if distances is not None and ess is not None:
        places = [list(members).index(run) for run in runs]
        sizes = np.array([min(ess[run], len(members[run])) for run in runs])
        test = _compare_distances(distances.mean_squares[np.ix_(places, places)], sizes)
        found = replace(found, distances=test)

    compared = trees[np.isin(trees.runs, runs)]
    if not compared.same_leaves:
        return found
    occurrences = Occurrences.of_splits(compared, rooted=rooted)
    frequencies, splits = _compare(occurrences, compared, _SPLITS_LEVEL)
    roots = (
        _compare(Occurrences.of_roots(compared), compared, _ROOT_LEVEL)[1] if with_roots else None
    )
    return replace(found, frequencies=frequencies, splits=splits, roots=roots)


def runs_with_ess(trees: TreeSet) -> list[int]:
    """The numbers of the runs that have an effective sample size: enough trees, and no weights."""
    untestable = _untestable(trees)
    return [run for run in trees.members() if run not in untestable]


def _untestable(trees: TreeSet) -> dict[int, SetAside]:
    weighted, found = trees.weights != 1, {}
    for run, members in trees.members().items():
        if weighted[members].any():
            found[run] = SetAside("weights")
        elif len(members) < FEWEST_TREES:
            found[run] = SetAside("short runs")
    return found


def _without_tests(trees: TreeSet, set_aside: dict[int, SetAside], rooted: bool) -> Agreement:
    """Weighted runs cannot be tested, but their split frequencies can be set side by side."""
    runs = [run for run in trees.members() if set_aside.get(run) != SetAside("short runs")]
    compared, frequencies = trees[np.isin(trees.runs, runs)], None
    if len(runs) > 1 and compared.same_leaves:
        frequencies, _ = Occurrences.of_splits(compared, rooted=rooted).frequencies(compared.runs)
    return Agreement(runs, set_aside, frequencies)


def _histories(trees: TreeSet, runs: list[int], with_roots: bool) -> dict[int, History]:
    keys = (trees.packed.topologies.astype(np.int64) << 32) + trees.packed.roots * with_roots
    numbers, members = np.unique(keys, return_inverse=True)[1], trees.members()
    return {
        run: History(
            numbers[members[run]], [trees.states[members[run]], trees.indices[members[run]]]
        )
        for run in runs
    }


def _copies(histories: dict[int, History]) -> dict[int, SetAside]:
    """The runs that repeat a longer or an earlier one."""
    originals: list[int] = []
    copies = {}
    for run in sorted(histories, key=lambda run: -len(histories[run].trees)):
        original = next((o for o in originals if histories[run].repeats(histories[o])), None)
        if original is None:
            originals.append(run)
        else:
            copies[run] = SetAside("copies", original)
    return copies


def _compare(
    occurrences: Occurrences, trees: TreeSet, level: float
) -> tuple[SplitFrequencies, SplitTests]:
    found, rows = occurrences.frequencies(trees.runs)
    return found, compare_splits(occurrences, list(trees.members().values()), found, rows, level)


def _compare_distances(mean_squares: Array, ess: Array) -> DistanceTest:
    """Test the runs x runs mean squared distances.

    If R runs sample one distribution, the variance between their means is about m times that
    within a run, where m is the mean of 1 / ESS. It scatters most when a single direction of tree
    space carries all of it, and is then m times a chi-squared variable over its R - 1 degrees of
    freedom. The limit is for that worst case, with F for chi-squared since each ESS is an estimate.
    """
    from scipy.special import fdtri

    degrees = len(ess) - 1
    worst = fdtri(degrees, max(ess.sum() / SAMPLES_PER_DEGREE, 1), 1 - _DISTANCES_LEVEL)
    share = min(float(np.mean(1 / ess)), 0.5)
    within = float(mean_squares.diagonal().mean())
    between = float(mean_squares[np.triu_indices(len(ess), 1)].mean())
    ratio = between / within if within else (np.inf if between else 1.0)
    return DistanceTest(ratio, float(1 + worst * share / (1 - share)))
