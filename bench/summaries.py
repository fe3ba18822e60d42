"""Summary trees, from a file to a file, against sumt. It is timed if it is on the PATH."""

import random
import re
import shutil
import subprocess
import time

import numpy as np

import gpusplit as gs
from bench import harness
from gpusplit.simulate import posterior_like

#: sumt's options for the same tree. Its consensus is unrooted, and has mean branch lengths.
SUMT = {"mcc": "--mcc --caheight", "hipstr": "--hip --caheight", "majority": "--con --biplen"}


def time_trees(count, n_leaves, *, moves=6, seed=0):
    """Newick for rooted trees near one topology, in which the tip tN is always N % 4 old."""
    rng = random.Random(seed)
    for text in posterior_like(count, n_leaves, moves=moves, seed=seed):
        stack = []
        for token in re.findall(r"t\d+|\)", text):
            if token != ")":
                stack.append((token, int(token[1:]) % 4))
                continue
            children = stack.pop(), stack.pop()
            height = max(age for _, age in children) + 0.1 + rng.random()
            stack.append((f"({','.join(f'{t}:{height - age!r}' for t, age in children)})", height))
        yield stack[0][0] + ";"


def summaries(folder, threads):
    path = folder / "sample.trees"
    gs.TreeSet.from_newick(time_trees(10_000, 100, moves=20)).write(path)
    for method in SUMT:
        against_sumt(path, "10,000 simulated time trees of 100 leaves", method, threads)


def against_sumt(path, subject, method, threads):
    """The default command also prints three mean distances, which sumt does not compute."""
    out, rooted = path.with_name("ours.nex"), method != "majority"
    command = ["summary", path, "--method", method, *([] if rooted else ["--unrooted"])]
    command += ["--burnin", 0, "--threads", threads, "-o", out, "--force"]

    def in_python():
        gs.summarize(gs.read_trees(path), method, rooted=rooted).write(out)

    with harness.pinned(threads):
        peer, peers_tree = _time_sumt(path, SUMT[method].split(), threads)
        timings = {
            f"`summary --method {method}`": harness.time_command(*command, repeats=2),
            "with `--no-distances`": harness.time_command(*command, "--no-distances", repeats=2),
            "`read_trees`, `summarize`, `write`; no start-up": harness.time_call(in_python),
        }
    for work, timing in timings.items():
        harness.row(work, subject, timing, peer=f"`sumt {SUMT[method]}`", theirs=peer)
    if peer:
        tree = gs.read_trees(out)
        harness.check(gs.distance(tree, peers_tree, "rf"), 0)
        lengths = [np.sort(own.packed.edge_lengths(0)) for own in (tree, peers_tree)]
        harness.check(*lengths, tolerance=1e-5)  # sumt writes seven digits.


def _time_sumt(path, options, threads):
    if not shutil.which("sumt"):
        return None, None
    folder = path.with_name("sumt")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    command = ["sumt", *options, "-q", "--cpus", str(threads), "--basename", "tree", path]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    return harness.Timing(seconds), gs.read_trees(list(folder.iterdir()))
