"""Reading, writing and starting up."""

import importlib.util
import os

import numpy as np
from scipy.spatial.distance import squareform
from scipy.stats import gmean

import gpusplit as gs
from bench import inputs
from bench.harness import check, pinned, row, time_call, time_command, time_r
from gpusplit.io import tables


def reading(folder, threads):
    """An annotated BEAST log, without lengths as `dist` reads it. ape has the smaller file."""
    _reading_lengths(folder)
    for count in (7_500, 75_000):
        path = inputs.write_beast(folder / "beast.trees", count)
        size = path.stat().st_size / 1e6
        with pinned(1):
            ours = time_call(lambda path=path: len(gs.read_trees(path, lengths=False)), 2)
        theirs = time_r("read", path, 1) if count < 10_000 else None
        if theirs:
            check(ours.value, theirs.value)
        subject = f"BEAST log, {size:,.0f} MB: {count:,} x 100"
        row("reading topologies", subject, ours, f"{size / ours.seconds:,.0f} MB/s", "ape", theirs)
    row("`dist --thin 1000`", subject, time_command("dist", path, "--thin", 1000))


def _reading_lengths(folder):
    """The five tuned samples, unpacked."""
    ratios = []
    for name in inputs.TUNED:
        path = inputs.unpack(inputs.paths(name)[0], folder / "sample.nex")
        with pinned(1):
            ours = time_call(lambda path=path: gs.read_trees(path))
        trees, theirs = ours.value, time_r("read", path, 1, 2)
        if theirs:
            check(trees.has_lengths.sum(), theirs.value)
        speed = f"{path.stat().st_size / 1e6 / ours.seconds:,.0f} MB/s"
        subject = f"{name}: {len(trees):,} x {len(trees.taxa)}"
        ratios.append(row("reading with lengths", subject, ours, speed, "ape", theirs))
    if all(ratios):
        print(f"| reading with lengths | geometric mean | | | | ape | | {gmean(ratios):.1f} |")


def _peers(square, path):
    if importlib.util.find_spec("polars"):
        import polars

        frame = polars.DataFrame(square)
        yield "polars", time_call(lambda: frame.write_csv(path, separator="\t"))
    if importlib.util.find_spec("pyarrow"):
        import pyarrow
        import pyarrow.csv

        table = pyarrow.table({str(place): column for place, column in enumerate(square)})
        options = pyarrow.csv.WriteOptions(delimiter="\t")
        yield "pyarrow", time_call(lambda: pyarrow.csv.write_csv(table, path, options), 1)


def writing(folder, threads):
    """The TSV writer against others, and each format from the command line."""
    trees, path = inputs.sample("posterior 100 6", 5000), folder / "matrix.tsv"
    square = squareform(gs.pdist(trees))

    def write():
        with path.open("wb") as file:
            tables.write_matrix(file, "tsv", trees.names, trees.names, square)

    ours = time_call(write)
    check(np.loadtxt(path, skiprows=1, max_rows=20, usecols=range(1, 5001)), square[:20], 0)
    speed = f"{path.stat().st_size / 1e6 / ours.seconds:,.0f} MB/s"
    for peer, theirs in list(_peers(square, str(path))) or [("", None)]:
        row("writing TSV", "5,000 x 5,000", ours, speed, peer, theirs)
    source = inputs.write_newick(folder / "trees.nwk", trees[:3000])
    for ending in ("npy", "tsv", "csv", "phy", "tsv.gz", "tsv --long"):
        command = "dist", source, "--threads", threads, "-o", *f"{folder}/d.{ending}".split(" ")
        row(
            f"`dist -o d.{ending}`",
            "posterior-like: 3,000 x 100",
            time_command(*command, repeats=2),
        )


def start_up(folder, threads):
    """Whole commands on small input, with and without the compile cache."""
    runs = sorted((inputs.ROOT / "examples").glob("*.t.gz"))
    dist = "dist", *runs, "--burnin", "25%", "-o", folder / "d.npy"
    row("`--help`", "", time_command("--help", repeats=5))
    row("`dist`", "the MrBayes example", time_command(*dist, repeats=5))
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    row("`dist`, first run ever", "the MrBayes example", time_command(*dist, env=fresh))
    pair = inputs.sample("random 100", 2).to_newick()
    row("`compare`", "random: 2 x 100", time_command("compare", *pair, repeats=3))
    runs = sorted((inputs.ROOT / "examples/simulated").glob("run*.trees.gz"))
    for command, name in (("report", "r.html"), ("summary", "s.nex"), ("rogues", "r.tsv")):
        forced = ["--force"] if command == "summary" else []
        timing = time_command(command, *runs, "-o", folder / name, *forced, repeats=2)
        row(f"`{command}`", "the README's example", timing)
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(folder / "another cache")}
    timing = time_command("report", *runs, "-o", folder / "r.html", env=fresh)
    row("`report`, first run ever", "the README's example", timing)
