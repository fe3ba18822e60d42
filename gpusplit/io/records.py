"""What is known about each tree apart from its branches, and about the run that it came from."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gpusplit.arrays import Array
from gpusplit.forest import Trees
from gpusplit.forest.joining import chain
from gpusplit.io.labels import unique

RECORD = np.dtype(
    [
        ("name", object),  # The tree's name in its file, or None.
        ("state", np.int64),  # Its MCMC state, or -1.
        ("run", np.int32),  # Its place in `run_info`.
        ("weight", np.float64),  # Its [&W] weight, or NaN.
        ("unrooted", bool),  # Whether it is marked [&U].
        ("index", np.int32),  # Its place in its run as read.
    ]
)
#: A chain that was resumed may always repeat this many trees.
_FEW_TREES = 10


@dataclass(frozen=True)
class Run:
    """One file, or one replicate or restart within a file.

    Attributes
    ----------
    name
        A short name, unique in its TreeSet.
    file
        The path, as it was given.
    read, burnin
        The trees in the file, and how many of them were dropped as burn-in.
    """

    name: str
    file: str
    read: int
    burnin: int = 0
    #: Tells the pieces of one reading of a run, even after pickling, from a run that looks alike.
    identity: uuid.UUID = field(default_factory=uuid.uuid4, repr=False, compare=False)


class Recorded:
    """Trees with their records and runs. `TreeSet` adds the methods.

    Attributes
    ----------
    packed
        The topologies, roots and lengths, as arrays.
    records
        A read-only `RECORD` for each tree.
    run_info
        The runs that the records refer to.
    """

    def __init__(self, packed: Trees, records: Array, run_info: Sequence[Run]) -> None:
        self.packed, self.records, self.run_info = packed, records, tuple(run_info)
        records.flags.writeable = False


def concatenate(parts: Sequence[Recorded]) -> Recorded:
    """The parts end to end. Pieces of one run are one run again."""
    if len(parts) == 1:
        return parts[0]
    numbers: dict[tuple[uuid.UUID, int], int] = {}
    runs: list[Run] = []
    renumbered: dict[int, Array] = {}  # Slices of one sample share their tuple of runs.
    for part in parts:
        if id(part.run_info) in renumbered:
            continue
        keys = [(run.identity, run.burnin) for run in part.run_info]
        for key, run in zip(keys, part.run_info, strict=True):
            if numbers.setdefault(key, len(runs)) == len(runs):
                runs.append(run)
        renumbered[id(part.run_info)] = np.array([numbers[key] for key in keys])
    records = np.concatenate([part.records for part in parts], dtype=RECORD)
    records["run"] = np.concatenate(
        [renumbered[id(part.run_info)][part.records["run"]] for part in parts]
    )
    names = unique([run.name for run in runs])
    runs = [replace(run, name=name) for run, name in zip(runs, names, strict=True)]
    return Recorded(chain([part.packed for part in parts]), records, runs)


def restarts(states: Array) -> list[int]:
    """The places at which a log's states start again, as where two runs were joined.

    That is a fall to the run's first state or below, or back over most of the run. A smaller fall
    is a chain that was resumed, and states that fall all the time are in no order.

    >>> restarts(np.array([0, 10, 20, 30, 20, 30, 40, 0, 10]))
    [7]
    """
    if states[0] < 0:
        return []
    falls = np.flatnonzero(states[1:] < states[:-1]) + 1
    if 3 * len(falls) > len(states) or states.min() < 0:
        return []
    starts = [0]
    for place in falls.tolist():
        run = states[starts[-1] : place]
        repeated = len(run) - run.searchsorted(states[place])
        if states[place] <= run[0] or repeated > max(_FEW_TREES, len(run) // 2):
            starts.append(place)
    return starts[1:]


def is_ranked(records: Array) -> bool:
    """Whether a run's trees are in order of weight, as in a ``.trprobs`` file, and so no chain."""
    weights = records["weight"][np.argsort(records["index"])]
    falling = (weights[1:] <= weights[:-1]).all() and not np.isnan(weights).any()
    return bool(falling and (weights != 1).any() and (records["state"] < 0).all())
