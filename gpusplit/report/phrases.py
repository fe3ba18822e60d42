"""How verdicts, numbers, lists and splits are written, wherever a report writes them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusplit.analysis.agreement import Status
from gpusplit.forest.builder import ROOT_LABEL
from gpusplit.splits import Splits

_NAMED_TAXA = 4
#: A split is told by its difference from one of this many before it, which a reader can still see.
_NEARBY_ROWS = 10


class Verdict(NamedTuple):
    """A short answer and its grounds. `status` is ``ok``, ``problem`` or ``unknown``."""

    status: Status
    headline: str
    detail: str


def ess_text(ess: float | None) -> str:
    """An ESS as it is written everywhere: rounded down, so that 199.96 does not seem to pass."""
    return "n/a" if ess is None else f"{math.floor(10 * ess + 1e-9) / 10:,.1f}"


def measure_text(value: float) -> str:
    """A length or an age, of any scale, to four significant digits."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:#.4g}"


def listed(items: Sequence[str], most: int) -> str:
    """``a, b and c``, or past `most` items ``a, b and 7 more``."""
    items = [*items[: most - 1], f"{len(items) - most + 1:,} more"] if len(items) > most else items
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def sides(splits: Splits) -> list[list[str]]:
    """The taxa that name each split: its smaller side or, if it is a clade, its members."""
    if ROOT_LABEL not in (splits.taxa or ()):
        return splits.smaller_sides()
    taxa, masks = np.array(splits.taxa, object), splits.to_bool()
    return [sorted(taxa[mask ^ mask[taxa == ROOT_LABEL]]) for mask in masks]


def captions(groups: Sequence[Sequence[str]]) -> list[str]:
    """A few words for each of a numbered list of groups of taxa. Different groups never share them.

    A large group that is much like an earlier one is told by the difference. Otherwise its taxa
    that the fewest other groups have are named first.

    >>> captions(["abcdefg", "abcdefh", "abwxyz", "ab"])
    ['g, c, d, e and 3 more', 'as 1, but with h and without g', 'w, x, y, z and 2 more', 'a and b']
    """
    sets, uses = [set(group) for group in groups], Counter(t for group in groups for t in group)
    found: list[str] = []
    for place, group in enumerate(groups):
        differences = {
            other: len(sets[place] ^ sets[other])
            for other in range(max(place - _NEARBY_ROWS, 0), place)
        }
        like = min(differences, key=differences.__getitem__, default=None)
        text = listed(sorted(group, key=uses.__getitem__), _NAMED_TAXA + 1)
        if len(group) <= _NAMED_TAXA + 1:
            text = listed(group, len(group))
        elif text in found or (like is not None and differences[like] <= _NAMED_TAXA):
            like = found.index(text) if text in found else like or 0
            changes = {"with": sets[place] - sets[like], "without": sets[like] - sets[place]}
            parts = [f"{word} {', '.join(sorted(taxa))}" for word, taxa in changes.items() if taxa]
            text = f"as {like + 1}, but {' and '.join(parts)}"
        found.append(text)
    return found
