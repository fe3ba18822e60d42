"""``gpusplit backends``."""

import itertools
import warnings
from typing import Annotated

import typer

import gpusplit
from gpusplit.errors import GpusplitWarning, log

#: Leaves and trees of each check. On a GPU, the sizes reach the warp kernels and the block kernel.
_CHECKS = ((9, 8), (40, 5), (75, 4), (120, 3), (200, 3))


def backends(
    check: Annotated[
        bool, typer.Option("--check", help="Run every metric on each, against the reference.")
    ] = False,
) -> None:
    """List the backends, and whether each can run here."""
    from gpusplit.backends import NAMES, status

    failed = False
    for name in NAMES:
        usable, reason = status(name)
        if check and usable and name != "numpy":
            wrong = _differences(name)
            failed |= bool(wrong)
            reason += (
                f"; DIFFERS from numpy on {', '.join(wrong)}"
                if wrong
                else "; equals numpy bit for bit"
            )
        print(f"{name:6} {'available' if usable else 'unavailable':12} {reason}")
    raise typer.Exit(int(failed))


def _differences(backend: str) -> list[str]:
    """The metrics on which a backend differs from the reference, on seeded random trees."""
    import numpy as np

    from gpusplit.metrics import METRICS
    from gpusplit.simulate import random_trees

    samples = [random_trees(count, n_leaves, seed=n_leaves) for n_leaves, count in _CHECKS]
    samples.append(samples[1] + random_trees(3, 30))
    wrong = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GpusplitWarning)
        log.disabled = True
        for metric, trees in itertools.product(METRICS, samples):
            ours, reference = (gpusplit.pdist(trees, metric, backend=b) for b in (backend, "numpy"))
            if not np.array_equal(ours, reference) and metric not in wrong:
                wrong.append(metric)
    return wrong
