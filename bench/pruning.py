"""The reducers that skip pairs, against `pdist` of the same trees, which also checks them."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

import gpusplit as gs
from bench import inputs
from bench.harness import check, rate, row, time_call

#: The bounds were tuned on these.
REAL = {"Indo-European": 995, "fungus": 500, "HCV": 500, "Austronesian": 250, "H3N2": 200}
OTHERS = {
    "HCV birth-death": 500, "West Nile": 300, "mammal gene trees": 417,
    "posterior 100 6": 1000, "random 50": 300, "random 200": 50,
    "posterior 1000 6": 500, "posterior 1000 60": 160,
}  # fmt: skip


def _compare(name, count, threads):
    """Print a sample's rows, and return each one's ratio."""
    trees, options = inputs.sample(name, count), {"threads": threads, "backend": "cpu"}
    plain = time_call(lambda: gs.pdist(trees, **options))
    values, square = plain.value, squareform(plain.value)
    tight, loose = np.quantile(values, (0.01, 0.5))
    parts = connected_components(square <= tight)[1]
    works = {
        "`nearest`, 5 neighbours": (gs.nearest, {}, 1, np.sort(square)[:, 1:6]),
        "`pairs_within`, 1st percentile": (
            gs.pairs_within, {"threshold": tight}, 2, values[values <= tight],
        ),
        "`islands`, 1st percentile": (gs.islands, {"threshold": tight}, ..., parts),
        "`islands`, median": (
            gs.islands, {"threshold": loose}, ..., connected_components(square <= loose)[1],
        ),
        "`islands`, every pair": (
            gs.islands, {"threshold": values.max()}, ..., np.zeros(len(trees)),
        ),
        "`medoid`": (gs.medoid, {}, 0, square.sum(axis=1).argmin()),
    }  # fmt: skip
    subject, ratios = f"{name}: {len(trees):,} x {len(trees.taxa)}", {}
    for work, (function, settings, part, expected) in works.items():
        ours = time_call(lambda f=function, s=settings: f(trees, **s, **options))
        check(ours.value[part], expected, 0)
        ratios[work] = row(work, subject, ours, rate(len(values), ours.seconds), "`pdist`", plain)
    return ratios


def pruning(folder, threads):
    """The five real samples, and the geometric means of their ratios."""
    ratios = [_compare(name, count, threads) for name, count in REAL.items()]
    for work in ratios[0]:
        mean = np.exp(np.mean([np.log(one[work]) for one in ratios]))
        print(f"| {work} | geometric mean of the five | | | | `pdist` | | {mean:.2f} |")


def pruning_others(folder, threads):
    """Other published samples, and unrelated or very large trees, which suit bounds least."""
    for name, count in OTHERS.items():
        _compare(name, count, threads)
