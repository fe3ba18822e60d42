"""The verdict on whether runs agree, in plain words."""

from collections.abc import Sequence

import numpy as np

from gpusplit.analysis import Agreement, DistanceTest, LengthTest, SplitTests
from gpusplit.analysis.agreement import LARGE_DIFFERENCE, MUST_DETECT
from gpusplit.analysis.mixing import FEWEST_TREES
from gpusplit.arrays import Array
from gpusplit.forest.builder import ROOT_LABEL
from gpusplit.report.phrases import Verdict, ess_text, listed, measure_text, sides
from gpusplit.splits import Splits

_NAMED_TAXA, _NAMED_RUNS = 5, 4
_CANNOT_JUDGE = "Agreement between runs cannot be judged."
_TOO_FEW = "The runs have too few effective samples to show whether they agree."


def agreement_verdict(found: Agreement, names: Sequence[str]) -> Verdict:
    """Which test failed or why none can be trusted, the figures, and what was looked at.

    `names` has each run's name, by its number.
    """
    compared = [names[run] for run in found.runs]
    if found.disagree:
        headline, grounds = "The runs disagree.", _failures(found, compared)
        grounds += [_unlike(name, t, names) for name, t in found.lengths.items() if t.failed]
    elif found.obstacle:
        headline, reason = _obstacle(found, names)
        grounds = [reason]
    else:
        headline = "The runs show no sign of disagreement."
        grounds = [
            f"A difference of {found.detectable:.2f} in any one split's frequency "
            "would very likely have been found."
        ]
    said = [*grounds, *_figures(found), *_scope(found), *_set_aside(found, names)]
    return Verdict(found.status, headline, " ".join(said))


def _noun(splits: Splits) -> str:
    return "clade" if ROOT_LABEL in (splits.taxa or ()) else "split"


def _describe(splits: Splits, shares: Array, place: int, runs: list[str], root: bool) -> str:
    """One split, or one place of the root, with its frequencies in the runs that differ most."""
    taxa, column = listed(sides(splits[place])[0], _NAMED_TAXA), shares[:, place]
    order = np.argsort(-column, kind="stable")
    shown = order if len(order) <= _NAMED_RUNS else order[[0, -1]]
    values = listed([f"{column[run]:.2f} in {runs[run]}" for run in shown], _NAMED_RUNS)
    if root:
        subject = f"The root between {taxa} and the rest"
    elif _noun(splits) == "clade":
        subject = f"The clade of {taxa}"
    else:
        subject = f"The split of {taxa} from the rest"
    return f"{subject} has a frequency of {values}"


def _failures(found: Agreement, runs: list[str]) -> list[str]:
    said = []
    for name, tests in found.split_tests.items():
        failed = tests.failures()
        if len(failed):
            worst = _describe(tests.splits, tests.frequencies, failed[0], runs, name == "roots")
            said.append(f"{worst}, which is more than chance explains.")
        if name == "splits" and len(failed) > 1:
            said.append(f"In all, {len(failed):,} {_noun(tests.splits)}s fail this test.")
    if found.distances and "distances" in found.failed:
        said.append(_too_far_apart(found.distances))
    if (
        set(found.failed) - set(found.lengths) == {"distances"}
        and found.obstacle == "large difference"
    ):
        said.append(f"{_worst(found, runs, by_power=False)[0]}.")
    return said


def _unlike(quantity: str, test: LengthTest, names: Sequence[str]) -> str:
    level = test.aspect == "level"
    values = test.means if level else test.deviations
    both = [f"{measure_text(values[place])} in {names[test.runs[place]]}" for place in test.pair]
    return (
        f"The {'mean' if level else 'standard deviation of'} {quantity} is {listed(both, 2)}, "
        "and the two differ by more than chance explains."
    )


def _too_far_apart(test: DistanceTest) -> str:
    if np.isinf(test.ratio):
        return "Each run keeps to one topology, and not to the same one."
    excess, allowed = (f"{value - 1:,.{2 if value < 1.1 else 0}%}" for value in test)
    return (
        "Trees of different runs lie further apart than trees of one run: their mean squared "
        f"distance is {excess} greater, and chance explains up to {allowed}."
    )


def _obstacle(found: Agreement, names: Sequence[str]) -> tuple[str, str]:
    """The headline and the reason of a verdict of ``unknown``."""
    runs = [names[run] for run in found.runs]
    match found.obstacle:
        case "one run":
            reason = "There is only one run; it takes two or more, started independently."
        case "short runs":
            reason = f"It takes two runs of at least {FEWEST_TREES} trees each."
        case "copies":
            return (
                "The runs are not independent, so their agreement shows nothing.",
                "Give each file once, and start each run from a seed of its own.",
            )
        case "weights":
            reason = "Weights do not say how many samples they stand for, so there is no test."
            if (shares := found.frequencies) and found.maxdiff >= LARGE_DIFFERENCE:
                place = shares.most_disputed(1)[0]
                worst = _describe(shares.splits, shares.by_group, place, runs, False)
                return "The runs differ, perhaps by chance.", f"{worst}. {reason}"
        case "different leaves":
            reason = (
                "The trees have different leaves, so their splits cannot be counted together. "
                "The distances alone can miss a disagreement on a single split."
            )
        case "large difference":
            worst, ess = _worst(found, runs, by_power=False)
            return (
                "The runs differ, and have too few effective samples to be trusted.",
                f"{worst}, but an ESS of only {ess}, so chance cannot be ruled out. "
                "Run for longer.",
            )
        case "one topology":
            reason = (
                "Every run keeps to one topology, so nothing shows that they could have left it."
            )
        case "stuck run":
            stuck = listed([names[run] for run in found.stuck], _NAMED_RUNS)
            reason = f"The topology never changes in {stuck}, though it does in another run."
        case "no frequent split":
            reason = "No split reaches a frequency of 0.1, so there is nothing to agree on."
        case "slow lengths":
            quantity, test = max(found.lengths.items(), key=lambda item: item[1].detectable)
            return (
                _TOO_FEW,
                f"The {quantity} has an ESS of only {ess_text(test.ess.min())} in "
                f"{names[test.runs[test.ess.argmin()]]}: even a difference of a standard deviation "
                "could have been missed. Run for longer.",
            )
        case _:
            worst, ess = _worst(found, runs, by_power=True)
            return (
                _TOO_FEW,
                f"{worst}, but an ESS of only {ess}: even a difference of {MUST_DETECT} "
                "could have been missed. Run for longer.",
            )
    return _CANNOT_JUDGE, reason


def _worst(found: Agreement, runs: list[str], *, by_power: bool) -> tuple[str, str]:
    """The split or root with the largest difference, or the weakest test, and its lowest ESS."""

    def badness(tests: SplitTests) -> Array:
        return tests.detectable if by_power else np.ptp(tests.frequencies, axis=0)

    name, tests = max(found.split_tests.items(), key=lambda item: badness(item[1]).max())
    place = int(badness(tests).argmax())
    described = _describe(tests.splits, tests.frequencies, place, runs, name == "roots")
    return described, ess_text(tests.ess[:, place].min())


def _figures(found: Agreement) -> list[str]:
    if found.frequencies is None:
        return []
    deviation = "not available" if np.isnan(found.deviation) else f"{found.deviation:.4f}"
    return [
        f"The largest difference in a {_noun(found.frequencies.splits)}'s frequency (maxdiff) is "
        f"{found.maxdiff:.3f}; the average standard deviation of split frequencies is {deviation}."
    ]


def _scope(found: Agreement) -> list[str]:
    parts = []
    if found.splits and (count := len(found.splits.splits)):
        parts.append(f"{count:,} frequent {_noun(found.splits.splits)}{'s' * (count > 1)}")
    if "roots" in found.split_tests:
        parts.append("the place of the root")
    if found.distances:
        parts.append("the distances between trees")
    if not parts:
        return []
    scope = "" if found.lengths else ", by topology only"
    return [f"Tested in {len(found.runs):,} runs{scope}: {listed([*parts, *found.lengths], 5)}."]


def _set_aside(found: Agreement, names: Sequence[str]) -> list[str]:
    said = []
    for run, (reason, original) in found.set_aside.items():
        if original is not None:
            why = f"repeats the trees of {names[original]}"
        else:
            why = "has weighted trees" if reason == "weights" else f"has under {FEWEST_TREES} trees"
        if run not in found.runs:
            said.append(f"Set aside: {names[run]}, which {why}.")
        elif original is not None:
            said.append(f"The run {names[run]} {why}.")
    if len(said) > _NAMED_RUNS + 1:
        said[_NAMED_RUNS:] = [f"So were {len(said) - _NAMED_RUNS:,} more runs."]
    return said
