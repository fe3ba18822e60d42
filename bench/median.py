"""How near summaries are to unseen trees, and the time of medians, supports and rogues."""

import numpy as np

import gpusplit as gs
from bench import inputs
from bench.harness import row, time_call
from gpusplit.simulate import posterior_like, random_trees
from gpusplit.summaries import METHODS
from gpusplit.summaries.transfer import expectations


def _halves(trees):
    """The first and the second half of each run."""
    first = np.zeros(len(trees), bool)
    for places in trees.members().values():
        first[places[: len(places) // 2]] = True
    return trees[first], trees[~first]


def unseen(folder, threads):
    """The mean CID from each summary of a sample's first half to its second half."""
    print("\n| sample |", " | ".join(f"`{method}`" for method in METHODS), "|")
    print("|---|" + "--:|" * len(METHODS))

    def compare(title, seen, held_out, rooted=False):
        options = {"rooted": rooted, "threads": threads}
        trees = [gs.summarize(seen, method, **options).to_newick() for method in METHODS]
        means = gs.cdist(trees, held_out, **options).mean(axis=1)
        print(f"| {title} |", " | ".join(f"{mean:.2f}" for mean in means), "|", flush=True)

    for name in inputs.TUNED:
        trees = gs.read_trees(inputs.paths(name), lengths=False, burnin=0.25)
        compare(name, *_halves(trees))
        if trees.is_rooted.all():
            compare(f"{name}, rooted", *_halves(trees), rooted=True)
        if len(trees.run_info) > 1:
            early = trees.runs < len(trees.run_info) // 2
            compare(f"{name}, some runs against the others", trees[early], trees[~early])


def median(folder, threads, moves=(6, 60)):
    """The median and the rogues of 10,000 trees, against all their distances."""
    for count in moves:
        trees = gs.TreeSet.from_newick(posterior_like(10_000, 100, moves=count))
        _against_all_pairs(trees, f"10,000 x 100, {count} interchanges from a centre", threads)


def median_of_many_leaves(folder, threads):
    """The median where trees are large and few, against all their distances."""
    for name, count in (("Austronesian", 500), ("posterior 1000 30", 200), ("random 100", 500)):
        trees = inputs.sample(name, count)
        _against_all_pairs(trees, f"{name}: {len(trees):,} x {len(trees.taxa):,}", threads)


def _against_all_pairs(trees, subject, threads):
    for warm_up in (gs.summarize, gs.rogues, gs.pdist):
        warm_up(trees[:50])
    pairs = time_call(lambda: gs.pdist(trees, threads=threads), repeats=1)
    for name, work in (
        ("`median`", lambda: gs.summarize(trees, threads=threads)),
        ("`rogues`", lambda: gs.rogues(trees)),
    ):
        row(name, subject, time_call(work, repeats=1), peer="our `pdist`", theirs=pairs)


def transfer_support(folder, threads):
    """Transfer supports, against reading the trees."""
    for name, texts in (
        ("500 interchanges from a centre", posterior_like(1000, 2000, moves=500)),
        ("random", random_trees(1000, 2000)),
    ):
        path = folder / "trees.nwk"
        path.write_text("\n".join(texts))
        reading = time_call(lambda path=path: gs.read_trees(path))
        trees = reading.value
        ours = time_call(lambda trees=trees: expectations(trees[0], trees, threads=threads))
        row("transfer supports", f"1,000 x 2,000, {name}", ours, peer="reading", theirs=reading)
