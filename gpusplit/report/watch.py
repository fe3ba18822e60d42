"""A report that follows tree files while the sampler writes them, and says when it may stop."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, Unpack

from gpusplit.analysis.sample import Sample, matrix_options, prepare_sample
from gpusplit.api.distance_matrix import DistanceMatrix
from gpusplit.api.options import Options, prepare
from gpusplit.engine.growing import GrowingStore
from gpusplit.errors import InputError, TreeFileError
from gpusplit.io.branches import Branches, Support
from gpusplit.io.burnin import Burnin, Thinning, TooFewTreesError
from gpusplit.io.growing import Log, trees_in
from gpusplit.metrics import get_metric
from gpusplit.report.findings import Findings, examine_matrix
from gpusplit.report.phrases import ess_text
from gpusplit.report.wording import verdicts
from gpusplit.treeset import TreeSet, UnrootableError

#: The verdicts must hold while every run grows by one part in this many.
HOLD_PARTS = 10
_Path = str | os.PathLike[str]
#: Takes the trees as read, and returns them, perhaps changed, with keywords for `prepare_sample`.
Adjust = Callable[[TreeSet], tuple[TreeSet, dict[str, Any]]]


class StopRule:
    """Whether the verdicts have passed at every look, while each run grew by a further tenth.

    >>> rule = StopRule()
    >>> [rule.look(True, [count, count]) for count in (1000, 1099, 1100)]
    [False, False, True]
    >>> rule.look(False, [1200, 1200]), rule.look(True, [1300, 1300]), rule.missing([1300, 1400])
    (False, False, 130)
    """

    def __init__(self) -> None:
        self._goals: list[int] | None = None

    def reset(self) -> None:
        """Forget that the verdicts have passed."""
        self._goals = None

    def look(self, passed: bool, counts: Sequence[int]) -> bool:
        """Take in whether the verdicts pass with so many trees in each run. True means stop."""
        if not passed:
            self.reset()
        elif self._goals is None or len(self._goals) != len(counts):
            self._goals = [count + math.ceil(count / HOLD_PARTS) for count in counts]
        return self.missing(counts) == 0

    def missing(self, counts: Sequence[int]) -> int | None:
        """The most trees that any run still lacks, or None if the verdicts do not pass."""
        if self._goals is None:
            return None
        return max(0, *(goal - count for goal, count in zip(self._goals, counts, strict=True)))


class Update(NamedTuple):
    """What one look at the files found.

    Attributes
    ----------
    findings
        What `examine` gives for the files as they are, or None if they have too few trees yet.
    line
        The trees, lowest ESS, largest split difference and verdicts; or what is being waited for.
    changed
        False if the trees are those of the last update, whose findings these then are.
    converged
        Whether both verdicts have been ``ok`` while every run grew by a further tenth.
    bytes_read, pairs_solved
        The work of this update. The pairs are those among the trees after burn-in.
    """

    findings: Findings | None
    line: str
    changed: bool = True
    converged: bool = False
    bytes_read: int = 0
    pairs_solved: int = 0


class Watch:
    """Follows tree files. Each `update` reads only the new bytes, and solves only the new pairs.

    Use it as a context, or call `close`, to free the distances that it keeps.

    Parameters
    ----------
    files
        Paths, which need not exist yet. They are only read.
    metric, burnin, burnin_state, thin, chain, names, reference, options
        As for `examine`.
    min_support, min_length
        As for `read_trees`.
    adjust
        Is given the trees as read at each update. It returns them, perhaps with fewer taxa, and a
        dictionary of further keywords of `examine`, such as ``after_burnin`` to root them.

    Examples
    --------
    >>> with Watch("no-such-run.trees") as watch:
    ...     watch.update().line
    'waiting: no-such-run.trees does not exist yet'
    """

    def __init__(
        self,
        *files: _Path | Sequence[_Path],
        metric: str = "cid",
        burnin: Burnin | None = None,
        burnin_state: int | None = None,
        thin: int = 1,
        chain: bool = False,
        names: Sequence[str] | None = None,
        reference: TreeSet | None = None,
        min_support: Support = None,
        min_length: float | None = None,
        adjust: Adjust | None = None,
        **options: Unpack[Options],
    ) -> None:
        paths = [
            path
            for group in files
            for path in ([group] if isinstance(group, str | os.PathLike) else group)
        ]
        if not paths:
            raise InputError("no tree files were given")
        if get_metric(metric).similarity:
            raise InputError(f"a report needs a distance, and {metric} is a similarity")
        Thinning(burnin or 0, burnin_state, thin)  # A bad option should not wait for the files.
        self._metric, self._options, self._adjust = metric, options, adjust
        self._keywords: dict[str, Any] = {
            "burnin": burnin,
            "burnin_state": burnin_state,
            "thin": thin,
            "chain": chain,
            "names": names,
            "reference": reference,
            "rooted": options.get("rooted", False),
        }
        self._branches = Branches(True, min_support, min_length)
        self._logs = [Log(path, self._branches) for path in paths]
        self._store, self._rule = GrowingStore(), StopRule()
        self._last: Update | None = None  # None while it may be out of date.
        self._restarts = 0
        self._has_read = False  # Whether the last update could read the files.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the distances. A later update would solve them again."""
        self._store.close()

    def update(self) -> Update:
        """Look at the files again. After an error or Ctrl-C, it can be called once more.

        Raises
        ------
        TreeFileError
            If a file is damaged at the first update, or at two in a row. Once may be a file that
            was caught while it was written anew.
        InputError
            If the options do not suit the trees, and more trees would not help.
        """
        bytes_before, pairs_before = self._bytes_read(), self._store.pairs_solved
        last, self._last = self._last, None
        may_be_passing, self._has_read = self._has_read, False
        try:
            changed = [log.refresh() for log in self._logs]
        except TreeFileError as error:
            if not may_be_passing:
                raise
            found = self._waiting(error)
        else:
            self._has_read = True
            found = last._replace(changed=False) if last and not any(changed) else self._examine()
            if found.findings is None and (reason := self._without_trees()):
                found = self._waiting(reason)._replace(changed=found.changed)
            self._last = found
        return found._replace(
            bytes_read=self._bytes_read() - bytes_before,
            pairs_solved=self._store.pairs_solved - pairs_before,
        )

    def _bytes_read(self) -> int:
        return sum(log.bytes_read for log in self._logs)

    def _without_trees(self) -> str | None:
        return next((log.waiting for log in self._logs if log.waiting), None)

    def _waiting(self, reason: object) -> Update:
        self._rule.reset()
        return Update(None, f"waiting: {reason}")

    def _examine(self) -> Update:
        if reason := self._without_trees():
            return self._waiting(reason)
        try:
            sample = self._sample()
        except (TooFewTreesError, UnrootableError) as error:  # The burn-in may yet take that tree.
            return self._waiting(error)
        options = matrix_options(sample, self._options)
        comparison, runner = prepare(sample.trees, None, self._metric, **options)
        store = self._store.update(comparison, runner)
        matrix = DistanceMatrix(sample.trees, store, self._store.backend_name, runner.threads)
        findings = examine_matrix(sample, matrix, self._metric, **options)

        restarts = sum(log.restarts for log in self._logs)
        if restarts != self._restarts:  # The verdicts that held were on other trees.
            self._rule.reset()
        self._restarts = restarts
        statuses = {name: verdict.status for name, verdict in verdicts(findings).items()}
        runs = sample.read.run_info
        counts = [runs[run].read for run in sample.chains] or [len(sample.read)]
        converged = self._rule.look(set(statuses.values()) == {"ok"}, counts)
        line = _line(findings, statuses, self._rule.missing(counts))
        return Update(findings, line, converged=converged)

    def _sample(self) -> Sample:
        read = trees_in(self._logs, self._branches)
        trees = TreeSet(read.packed, read.records, read.run_info)
        trees, more = self._adjust(trees) if self._adjust else (trees, {})
        return prepare_sample(trees, **self._keywords | more)


def _line(findings: Findings, statuses: dict[str, Any], missing: int | None) -> str:
    read = sum(run.read for run in findings.sample.read.run_info)
    sizes = [
        growth.ess[-1] for chain in findings.chains.values() for growth in chain.growth.values()
    ]
    agreement = findings.agreement
    compared = len(agreement.runs) > 1 and not math.isnan(agreement.maxdiff)
    parts = [
        f"{read:,} trees ({len(findings.trees):,} used)",
        f"lowest ESS {ess_text(min(sizes, default=None))}",
        f"largest split difference {f'{agreement.maxdiff:.2f}' if compared else 'n/a'}",
        *(f"{name}: {status}" for name, status in statuses.items()),
    ]
    if missing is not None:
        parts.append(f"must hold for {missing:,} more trees a run" if missing else "converged")
    return " | ".join(parts)
