"""Each metric against TreeDist, and Robinson-Foulds against rapidtrees, on equal threads."""

import gzip
import importlib.util
import re
import statistics
import zipfile

import numpy as np
from scipy.spatial.distance import squareform

import gpusplit as gs
from bench import inputs
from bench.harness import check, pinned, rate, row, time_call, time_r
from gpusplit.simulate import posterior_like, random_trees

#: Trees of each sample: for cid; for the other metrics that pair splits off; and for the rest.
_COUNTS = {
    "Indo-European": (995, 500, 200),
    "fungus": (1000, 400, 200),
    "HCV": (1000, 400, 250),
    "Austronesian": (400, 150, 50),
    "H3N2": (301, 150, 100),
}


def _versus(metric, name, trees, folder, threads, shape="pdist", repeats=2):
    options = {"metric": metric, "threads": threads, "backend": "cpu", "k": 1 + (metric == "jrf")}
    if metric == "kc":  # Both programs take unrooted trees as rooted where they are written.
        trees = gs.TreeSet.from_newick(trees.to_newick())
    first = trees[:20]
    work = (
        (lambda: gs.cdist(first, trees, **options))
        if shape == "cdist"
        else lambda: gs.pdist(trees, **options)
    )
    path = inputs.write_newick(folder / "trees.nwk", trees)
    # The two take turns, so that both meet the same load on a shared machine.
    runs = [
        (time_call(work, 2), time_r(f"{metric}:{shape}", path, threads)) for _ in range(repeats)
    ]
    ours, theirs = (
        min(side, key=lambda run: run.seconds if run else 0) for side in zip(*runs, strict=True)
    )
    if theirs:
        # In msd we charge for unmatched splits, and TreeDist does not.
        counts = np.array([len(tree.splits()) for tree in trees])
        alike = squareform(counts[:, None] == counts, checks=False) if metric == "msd" else ...
        check(ours.value.ravel()[alike], theirs.value[alike])
    work_name = f"`{metric}`" + ", `cdist` of 20 rows" * (shape == "cdist")
    subject = f"{name}: {len(trees):,} x {len(trees.taxa):,}"
    return row(work_name, subject, ours, rate(ours.value.size, ours.seconds), "TreeDist", theirs)


def against_treedist(metric, size, folder, threads):
    """A row for each of the five real samples. `size` picks among their `_COUNTS`."""
    ratios = [
        _versus(metric, name, inputs.sample(name, counts[size]), folder, threads)
        for name, counts in _COUNTS.items()
    ]
    print_mean(metric, ratios)


def print_mean(metric, ratios):
    """The last row for a metric, if its peer was there."""
    if all(ratios):
        mean = statistics.geometric_mean(ratios)
        print(f"| `{metric}` | **geometric mean of the five** | | | | | | **{mean:.1f}** |")


def cid(folder, threads):
    """The main job, on the five real samples and on random trees."""
    against_treedist("cid", 0, folder, threads)
    for n_leaves, count in ((10, 1500), (50, 400), (200, 100), (1000, 12)):
        _versus("cid", "random", inputs.sample(f"random {n_leaves}", count), folder, threads)
    _versus("cid", "HCV", inputs.sample("HCV", 1000), folder, threads, "cdist")


def held_out(folder, threads):
    """Samples that no tuning has seen."""
    for name in inputs.HELD_OUT:
        _versus("cid", f"held out, {name}", inputs.sample(name, 500), folder, threads)
    _versus(
        "cid", "held out, posterior-like", inputs.sample("posterior 1000 30", 150), folder, threads
    )


def others(folder, threads):
    """The other metrics, on the five real samples. jrf has k = 2."""
    for metric, size in (("pid", 2), ("msid", 2), ("nye", 1), ("jrf", 1), ("msd", 1), ("irf", 0)):
        against_treedist(metric, size, folder, threads)


def gene_trees(folder, threads):
    """Different leaves. TreeDist is timed pair by pair on 20 trees, and scaled to all pairs."""
    trees = inputs.sample("1KP")
    ours = time_call(lambda: gs.pdist(trees, threads=threads, backend="cpu"))
    few = np.arange(0, 420, 21)
    lines = gzip.decompress(inputs.paths("1KP")[0].read_bytes()).splitlines(keepends=True)
    (folder / "published.nwk").write_bytes(b"".join(lines[place] for place in few))
    inputs.write_newick(folder / "topologies.nwk", trees[few])
    for form in ("published", "topologies"):
        theirs = time_r("cid:pairs", folder / f"{form}.nwk", threads)
        if theirs:
            check(squareform(squareform(ours.value)[np.ix_(few, few)]), theirs.value)
            theirs = theirs._replace(seconds=theirs.seconds * ours.value.size / theirs.value.size)
        peer = "TreeDist, scaled, on " + ("the file" if form == "published" else "bare topologies")
        speed = rate(ours.value.size, ours.seconds)
        row("`cid`, different leaves", "1KP: 424 x 51-97", ours, speed, peer, theirs)


def one_pair(folder, threads):
    """`distance` on two Newick strings, parsing included."""
    texts = random_trees(2000, 50)
    ours = time_call(lambda: list(map(gs.distance, texts[::2], texts[1::2])))
    row("`distance`, in a loop", "random: 2 x 50", ours._replace(seconds=ours.seconds / 1000))
    unrelated = random_trees(2, 4000)
    for subject, pair in (
        ("random: 2 x 4,000", unrelated),
        ("1,000 NNI apart: 2 x 20,000", list(posterior_like(2, 20_000, moves=500))),
    ):
        ours = time_call(lambda pair=pair: gs.distance(*pair, threads=threads, backend="cpu"))
        (folder / "trees.nwk").write_text("\n".join(pair))
        theirs = time_r("cid:pairs", folder / "trees.nwk", threads)
        if theirs:
            check(ours.value, theirs.value)
        row("`distance`", subject, ours, "", "TreeDist", theirs)
    one, two = (
        time_call(lambda count=count: gs.distance(*unrelated, threads=count, backend="cpu"))
        for count in (1, 2)
    )
    row("`distance`, 2 threads", "random: 2 x 4,000", two, "", "1 thread", one)


def rapidtrees_matrix(paths, metric="rf"):
    """Its API takes Newick strings and Translate tables, so the file is cut up in Python."""
    import rapidtrees

    trees, tables, which = [], [], []
    for path in paths:
        if path.suffix == ".zip":
            archive = zipfile.ZipFile(path)
            text = archive.read(archive.namelist()[0]).decode()
        else:
            text = gzip.decompress(path.read_bytes()).decode()
        start = re.search(r"^\s*tree ", text, re.I | re.M).start()
        own = [line[line.index("(") :] for line in text[start:].splitlines() if "(" in line]
        which += [len(tables)] * len(own)
        trees += own
        tables.append(dict(re.findall(r"^\s*(\d+)\s+([^\s,;]+)", text[:start], re.M)))
    names = list(map(str, range(len(trees))))
    pairwise = getattr(rapidtrees, f"pairwise_{metric}_from_newick_iter")
    matrix = pairwise(names, iter(trees), tables, which)[1]
    return np.frombuffer(matrix, np.uint32).reshape(len(trees), -1) if metric == "rf" else matrix


def rf(folder, threads):
    """File to matrix, in a running process. Like the command, it skips the branch lengths."""
    for name in ("fungus", "Austronesian"):
        paths, options = inputs.paths(name), {"threads": threads, "backend": "cpu"}
        with pinned(threads):
            ours = time_call(
                lambda p=paths, o=options: gs.pdist(gs.read_trees(p, lengths=False), "rf", **o), 15
            )
            theirs = importlib.util.find_spec("rapidtrees") and time_call(
                lambda p=paths: rapidtrees_matrix(p), 15
            )
        if theirs:
            check(ours.value, squareform(theirs.value))
        speed = rate(ours.value.size, ours.seconds)
        row("`rf`, file to matrix", f"{name}: every tree", ours, speed, "rapidtrees", theirs)


def splits(folder, threads):
    """`split_pairs` against the reference backend."""
    masks = np.random.default_rng(0).random((10_000, 1000)) < 0.5
    a, b = gs.Splits.from_bool(masks[:5000, :500]), gs.Splits.from_bool(masks[5000:, :500])
    ours = time_call(lambda: gs.split_pairs(a, b, backend="cpu", threads=threads))
    theirs = time_call(lambda: gs.split_pairs(a, b, backend="numpy"), 2)
    check(ours.value, theirs.value, 0)
    row(
        "`split_pairs`",
        "5,000 x 5,000 splits of 500 leaves",
        ours,
        rate(25e6, ours.seconds),
        "`numpy` backend",
        theirs,
    )
    ours = time_call(
        lambda: gs.split_pairs(gs.Splits.from_bool(masks), backend="cpu", threads=threads), 1
    )
    row(
        "`split_pairs` (800 MB result)",
        "10,000 x 10,000 splits of 1,000 leaves",
        ours,
        rate(1e8, ours.seconds),
    )
