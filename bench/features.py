"""Every feature from files to its result, in Python and as a command, on two untuned samples."""

import functools
import io
import itertools

import numpy as np

import gpusplit as gs
from bench import inputs
from bench.harness import duration, time_call, time_command
from bench.summaries import time_trees
from gpusplit import report
from gpusplit.metrics import METRICS
from gpusplit.summaries import METHODS

_TREES_PER_RUN, _LEAVES, _MOVES, _SEED = 1000, 250, 15, 41
#: A feature that takes longer than this many seconds is timed only once.
_BRIEF = 0.5


def features(folder, threads):
    """A row for each feature. The times in Python include reading the files."""
    trees = time_trees(2 * _TREES_PER_RUN, _LEAVES, moves=_MOVES, seed=_SEED)
    large = [folder / "run1.trees", folder / "run2.trees"]
    for path in large:
        gs.TreeSet.from_newick(itertools.islice(trees, _TREES_PER_RUN)).write(path)
    samples = [_features(files, folder, threads) for files in (inputs.paths("primates"), large)]
    warm_up = _features(large, folder, threads, thin=5)  # So that nothing compiles while timed.
    print("\n| feature | small, in Python | small, command | large, in Python | large, command |")
    print("|---|--:|--:|--:|--:|")
    for name in samples[0]:
        samples[0][name][0](), warm_up[name][0]()
        times = [
            duration(_best(timer))
            for call, command in (sample[name] for sample in samples)
            for timer in (
                functools.partial(time_call, call, 1),
                functools.partial(time_command, *command),
            )
        ]
        print(f"| {name} |", " | ".join(times), "|", flush=True)


def _best(timer):
    first = timer().seconds
    return min(first, timer().seconds) if first < _BRIEF else first


def _features(files, folder, threads, thin=1):
    """Each feature's name, its call in Python, and its command. Nothing is dropped as burn-in."""
    first, one = gs.read_trees(files), folder / f"{files[0].stem}.nwk"
    first[0].write(one)
    near = float(np.quantile(gs.pdist(first[:200]), 0.01))
    table, tree = ["-o", folder / "out.tsv"], ["-o", folder / "out.nex", "--force"]

    def feature(function, command, *, lengths=False, threaded=True, step=1, **options):
        options |= {"threads": threads} if threaded else {}
        read = functools.partial(gs.read_trees, files, lengths=lengths, thin=thin * step)
        given = [*files, "--burnin", 0, "--thin", thin * step, *["--threads", threads] * threaded]
        return lambda: function(read(), **options), command + given

    def page(trees, **options):
        return report.to_html(report.examine(trees, **options))

    def write(trees):
        return trees.write(io.BytesIO(), format="nexus")

    found = {}
    for metric in METRICS:
        if not METRICS[metric].similarity:  # A similarity takes as long as its distance.
            step = 1 if getattr(METRICS[metric], "pairs_off", True) else 4
            found[f"`dist`, `{metric}`" + ", every fourth tree" * (step > 1)] = feature(
                functools.partial(gs.pdist, metric=metric),
                ["dist", "--metric", metric, "-o", folder / "out.npy"],
                lengths=metric in ("wrf", "kf"),
                step=step,
            )
    found |= {
        "`nearest`": feature(gs.nearest, ["nearest", *table]),
        "`within`": feature(
            gs.pairs_within, ["within", "--threshold", near, *table], threshold=near
        ),
        "`islands`": feature(gs.islands, ["islands", "--threshold", near, *table], threshold=near),
        "`sums`": feature(gs.distance_sums, ["sums", *table]),
        "`medoid`": feature(gs.medoid, ["medoid", *table]),
        "`histogram`": feature(gs.histogram, ["histogram", *table]),
        "`report`": feature(page, ["report", "-o", folder / "out.html"], lengths=True),
    }
    for method in METHODS:
        found[f"`summary`, `{method}`"] = feature(
            functools.partial(gs.summarize, method=method, distances=True),
            ["summary", "--method", method, *tree],
            lengths=True,
        )
    for measure in ("frequency", "transfer"):
        found[f"`support`, `{measure}`"] = feature(
            functools.partial(gs.support, first[0], measure=measure),
            ["support", one, "--measure", measure, *tree],
        )
    found["`rogues`"] = feature(gs.rogues, ["rogues", *table], threaded=False)
    found["`select`"] = feature(write, ["select", *tree], lengths=True, threaded=False)
    return found
