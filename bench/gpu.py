"""Everything worth doing on a machine with a GPU, offline and in under ten minutes.

It runs the GPU tests, runs the kernels under compute-sanitizer, and times cuda against cpu on all
cores. A step that fails or runs out of time does not stop the others.
"""

import argparse
import shutil
import subprocess
import sys
import warnings

import gpusplit as gs
from bench import harness, inputs
from bench.harness import check, row, time_call
from gpusplit import backends
from gpusplit.simulate import posterior_like, random_trees

_TESTS = [f"tests/test_{name}.py" for name in ("cuda", "distances", "oracle", "reducers", "splits")]
_SELF = [sys.executable, "-m", "bench.gpu"]


def kernels():
    """Launch every kernel once, on little enough input for a sanitizer."""
    samples = [random_trees(4, n_leaves) for n_leaves in (20, 50, 90, 125, 200)]
    samples += [list(posterior_like(40, 60)), samples[1] + random_trees(3, 40)]
    for trees in samples:
        check(gs.pdist(trees, backend="cuda"), gs.pdist(trees, backend="numpy"), 0)


def timings():
    """cuda against cpu, on distinct topologies, after warming both up."""
    harness.print_setting()
    published = [("cid", name, None) for name in inputs.FILES] + [("pid", "fungus", 1000)]
    seeded = [("cid", "random 50", 2000), ("cid", "random 200", 300), ("cid", "random 1000", 40)]
    seeded += [(metric, "posterior 100 6", 10_000) for metric in ("cid", "rf")]
    for metric, name, count in published * inputs.CORPUS.exists() + seeded:
        trees = inputs.sample(name, count)
        ours, theirs = (
            time_call(lambda t=trees, m=metric, b=backend: gs.pdist(t, m, backend=b), 3)
            for backend in ("cuda", "cpu")
        )
        check(ours.value, theirs.value, 0)
        speed = f"{ours.value.size / ours.seconds / 1e6:.3g} million pairs a second"
        subject = f"{name}: {len(trees):,} x {len(trees.taxa):,}"
        row(f"`{metric}` on `cuda`", subject, ours, speed, "`cpu`, all cores", theirs)


def _passes(title, command, seconds):
    print(f"\n== {title}", flush=True)
    try:
        return subprocess.run(command, cwd=inputs.ROOT, timeout=seconds).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"stopped after {seconds} s")
        return False


def main():
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["kernels", "timings"], help="run only this")
    part = parser.parse_args().part
    warnings.simplefilter("ignore", gs.GpusplitWarning)
    usable, reason = backends.status("cuda")
    if not usable:
        sys.exit(reason)
    if part:
        return kernels() if part == "kernels" else timings()
    steps = {"tests": ([sys.executable, "-m", "pytest", "-q", "-m", "gpu", *_TESTS], 200)}
    for tool in ("memcheck", "racecheck", "synccheck"):
        checked = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *_SELF, "kernels"]
        steps[tool] = checked, 60
    steps["timings"] = [*_SELF, "timings"], 200
    failed = [
        title
        for title, (command, seconds) in steps.items()
        if not (shutil.which(command[0]) and _passes(title, command, seconds))
    ]
    return sys.exit(f"\nfailed or could not run: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
