"""Tree length and root height along a chain: their effective sample sizes, and a test of runs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gpusplit.analysis.split_tests import POWER_DEVIATE, SAMPLES_PER_DEGREE, variance_of_mean
from gpusplit.arrays import Array
from gpusplit.treeset import TreeSet

#: Values within this share of each other are one value, written with few digits.
_ROUNDING = 1e-4
#: Of ranks scaled from 0 to 1: a smaller difference in their means is no disagreement.
_LEAST_RANK_DIFFERENCE = 0.03


class LengthTest(NamedTuple):
    """A test of whether one quantity, such as tree length, is alike in all the runs that have it.

    Attributes
    ----------
    runs
        The numbers of those runs.
    means, deviations, ess
        float64: each run's mean, standard deviation and `series_ess`.
    p_value
        The chance of so large a difference between any two runs, in level or in spread, if they
        sample one distribution. It is multiplied by the number of comparisons, and cut off at 1.
    pair, aspect
        The places in `runs` of the two that differ most surely, and ``"level"`` or ``"spread"``.
    detectable
        About the least difference in level, in standard deviations, that would be found 95 times
        in 100. It is 0 if the quantity never changes in any run.
    level
        The chance of a false alarm that is allowed.
    """

    runs: list[int]
    means: Array
    deviations: Array
    ess: Array
    p_value: float
    pair: tuple[int, int]
    aspect: str
    detectable: float
    level: float

    @property
    def failed(self) -> bool:
        """Whether the runs differ by more than chance explains."""
        return self.p_value < self.level


def length_series(trees: TreeSet) -> dict[str, Array]:
    """Each tree's ``tree length`` and ``root height``, as float64, or NaN where it has none.

    A quantity that no tree has is left out.

    >>> length_series(TreeSet.from_newick("((a:1,b:1):2,(c:2,d:2):1); (a:1,b:1,(c:1,d:1):1);"))
    {'tree length': array([9., 5.]), 'root height': array([ 3., nan])}
    """
    lengths = trees.packed.lengths
    if lengths is None or not len(trees):
        return {}
    # In rising order, the stretches between the trees' edges are summed only once in all.
    starts, first, which = np.unique(lengths.starts, return_index=True, return_inverse=True)
    bounds = np.column_stack((starts, starts + trees.packed.edge_counts()[first])).ravel()
    found = {
        "tree length": np.add.reduceat(lengths.values[: bounds[-1] + 1], bounds)[::2][which],
        "root height": np.where(trees.is_rooted, trees.root_heights, np.nan),
    }
    return {name: values for name, values in found.items() if np.isfinite(values).any()}


def series_by_run(trees: TreeSet, runs: list[int]) -> dict[str, dict[int, Array]]:
    """`length_series` for each of some runs, where all of the run's trees have the quantity."""
    members = trees.members()
    found = {
        name: {run: values[members[run]] for run in runs if np.isfinite(values[members[run]]).all()}
        for name, values in length_series(trees).items()
    }
    return {name: series for name, series in found.items() if series}


def is_fixed(values: Array) -> bool:
    """Whether a series never changes by more than rounding, as where a root's age is given."""
    return bool(np.ptp(values) <= _ROUNDING * np.abs(values).max())


def series_ess(values: Array) -> float:
    """The effective sample size of a series, by Geyer's monotone sequence. A fixed one has 1."""
    if is_fixed(values):
        return 1.0
    scaled = values / np.abs(values).max()
    return max(float(scaled.var() / variance_of_mean(scaled[None])[0]), 1.0)


def ranks(values: Array) -> Array:
    """Ranks scaled from 0 to 1. Ties share the mean of theirs."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[which] / len(values)


def compare_series(series: Mapping[int, Array], level: float) -> LengthTest:
    """Test two or more runs' series by Welch's t, each at its own effective sample size.

    Every pair is compared on the ranks of the values, and on the ranks of their distances from the
    median. A few wild values, such as a burn-in leaves behind, therefore cannot hide a difference.
    """
    from scipy.special import stdtr, stdtrit

    raw = list(series.values())
    means, deviations = np.array([(values.mean(), values.std()) for values in raw]).T
    ess, fixed = np.array([series_ess(values) for values in raw]), [is_fixed(v) for v in raw]
    if all(fixed):
        ends = int(means.argmin()), int(means.argmax())
        p_value = float(is_fixed(means))
        return LengthTest(list(series), means, deviations, ess, p_value, ends, "level", 0.0, level)

    pooled, cuts = np.concatenate(raw), np.cumsum([len(values) for values in raw])[:-1]
    first, second = np.triu_indices(len(raw), 1)
    p_values = []
    for values in (pooled, np.abs(pooled - np.median(pooled))):
        parts = np.split(ranks(values), cuts)
        sizes = np.array([series_ess(part) for part in parts])
        centres, variances = np.array([(part.mean(), part.var()) for part in parts]).T
        errors = np.where(fixed, 0, variances / sizes) + 1e-30
        both, gaps = errors[first] + errors[second], np.abs(centres[first] - centres[second])
        doubt = errors**2 / np.maximum(sizes / SAMPLES_PER_DEGREE, 1)
        degrees = both**2 / (doubt[first] + doubt[second])
        chances = 2 * stdtr(degrees, -gaps / np.sqrt(both))
        p_values.append(np.where(gaps < _LEAST_RANK_DIFFERENCE, 1, chances))
    corrected = np.minimum(np.array(p_values) * 2 * len(first), 1)
    # A difference in level also moves a run away from the median, so it is named first.
    aspect = int(corrected[0].min() >= level and corrected[1].min() < corrected[0].min())
    worst = corrected[aspect].argmin()

    least = np.sort(ess)[:2]
    critical = -stdtrit(max(least[0] / SAMPLES_PER_DEGREE, 1), level / (4 * len(first)))
    return LengthTest(
        runs=list(series),
        means=means,
        deviations=deviations,
        ess=ess,
        p_value=float(corrected.min()),
        pair=(int(first[worst]), int(second[worst])),
        aspect=("level", "spread")[aspect],
        detectable=float((critical + POWER_DEVIATE) * np.sqrt((1 / least).sum())),
        level=level,
    )
