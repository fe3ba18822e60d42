"""The samples that are timed: published ones, and seeded ones of any size."""

import functools
import itertools
import os
import random
import re
from pathlib import Path

import numpy as np

import gpusplit as gs
from gpusplit.io import source
from gpusplit.simulate import posterior_like, random_trees

ROOT = Path(__file__).parents[1]
CORPUS = Path(os.environ.get("GPUSPLIT_SHARED", ROOT.parent / "shared")) / "corpus/samples"

#: The solver was tuned on these five, and on random trees of 50 and 200 leaves.
TUNED = {
    "Indo-European": "phlorest_indoeuropean.trees.zip",
    "fungus": "mrbayes_fungus.run?.t.gz",
    "HCV": "beast2_hcv_coal.trees.gz",
    "Austronesian": "phlorest_austronesian.trees.zip",
    "H3N2": "beast2_h3n2.trees.gz",
}
HELD_OUT = {
    "HCV birth-death": "beast2_hcv_bdsky.trees.gz",
    "West Nile": "beast1_wnv.trees.gz",
    "RAxML bootstraps": "raxml_bootstrap_h3.nwk.gz",
    "mammal gene trees": "genetrees_song_mammals.tre.gz",
}
FILES = (
    TUNED
    | HELD_OUT
    | {"1KP": "genetrees_1kp_bs10.tre.gz", "primates": "revbayes_primates.trees.gz"}
)


def paths(name):
    found = sorted(CORPUS.glob(FILES[name]))
    if not found:
        raise SystemExit(f"{CORPUS / FILES[name]} is absent; set GPUSPLIT_SHARED")
    return found


@functools.cache
def sample(name, count=None):
    """Up to `count` trees, evenly spread, of distinct topologies: no pair comes free.

    ``random N`` is unrelated trees of N leaves, and ``posterior N M`` trees that are M interchanges
    from one centre.
    """
    kind, *numbers = name.split()
    if kind == "random":
        return gs.TreeSet.from_newick(random_trees(count, int(numbers[0])))
    if kind == "posterior":
        trees = gs.TreeSet.from_newick(
            posterior_like(count + count // 50, int(numbers[0]), moves=int(numbers[1]))
        )
    else:
        trees = gs.read_trees(paths(name))
    first = np.sort(np.unique(trees.packed.topologies, return_index=True)[1])
    return trees[
        first[np.linspace(0, len(first) - 1, min(count or len(first), len(first))).astype(int)]
    ]


def unpack(packed, path):
    """A compressed file as plain text, which every program reads."""
    with Path(path).open("wb") as file:
        file.writelines(source.chunks(packed))
    return path


def write_newick(path, trees):
    """With plain labels, so that every program reads the same taxa."""
    numbers = {}
    with Path(path).open("w") as file:
        for text in trees.to_newick():
            plain = re.sub(
                r"'(?:[^']|'')*'|[^(),;]+",
                lambda m: f"t{numbers.setdefault(m[0], len(numbers))}",
                text,
            )
            print(plain, file=file)
    return path


def write_beast(path, count, *, run=0, annotated=True):
    """A BEAST log of trees of 100 leaves, about 10 splits apart. Runs share a centre."""
    rng = random.Random(run)
    note = "[&rate={0},height={0}]:{0}" if annotated else ":{0}"
    notes = [note.format(rng.random()) for _ in range(4096)]
    trees = itertools.islice(posterior_like(count * (run + 1), 100), count * run, None)
    with Path(path).open("w") as file:
        table = ",\n".join(f"\t{leaf + 1} taxon_{leaf}" for leaf in range(100))
        file.write(f"#NEXUS\nBegin trees;\nTranslate\n{table}\n;\n")
        keys = {f"t{leaf}": str(leaf + 1) for leaf in range(100)} | {")": ")"}
        for place, tree in enumerate(trees):
            pieces = re.split(r"(t\d+|\))", tree)
            nodes = zip(pieces[1::2], rng.choices(notes, k=len(pieces) // 2), strict=True)
            pieces[1::2] = [keys[node] + text for node, text in nodes]
            file.write(f"tree STATE_{1000 * place} = [&R] {''.join(pieces)}\n")
        file.write("End;\n")
    return path
