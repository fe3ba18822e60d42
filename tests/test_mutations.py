"""Seeded damage to valid files: each outcome is a correct read or a clear error."""

import ast
import io
import random
import re
import subprocess
import sys
import warnings

import gpusplit as gs
from tests import naive
from tests.support import ENVIRONMENT, ROOT, messy
from tests.test_reading import NEXUS, TNT, TRACE


def mutate(text, rng, alphabet):
    data = bytearray(text.encode())
    for _ in range(rng.randint(1, 3)):
        place, length = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 4, 999])
        source = rng.randrange(len(data) + 1)
        data[place : place + length] = rng.choice(
            [b"", bytes([rng.choice(alphabet)]), data[source : source + 9]]
        )
    return bytes(data)


def attempt(data):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gs.GpusplitWarning)
            return gs.read_trees(io.BytesIO(data))
    except gs.TreeFileError as error:
        assert str(error).startswith(("stream", "the labels")) and "\n" not in str(error)
        return None


def parse(text):
    """Bare Newick as nested lists, by Python's own parser. Inner labels are dropped."""
    listed = re.sub(r"\w+", r"'\g<0>'", re.sub(r"\)\w+", ")", text))
    return ast.literal_eval(listed.replace("(", "[").replace(")", "]"))


def check_mutations(count):
    rng, outcomes = random.Random(0), set()
    for _ in range(count):
        trees = attempt(
            mutate(rng.choice([NEXUS, TRACE, TNT]), rng, b"()[],:;'\"= \t\r\n\0\xff*_9e")
        )
        outcomes.add(trees is None)
        if trees is not None:
            again = gs.TreeSet.from_newick(trees.to_newick())
            assert [len(tree.splits()) for tree in again] == [len(tree.splits()) for tree in trees]

        (text,) = messy(1, 8, rng.random())
        data = mutate(text, rng, b"(),t5")
        trees = attempt(data)
        if trees is not None:
            nested = parse(data.decode().split(";")[0])
            leaves = naive.leaves(nested)
            found = {
                frozenset({frozenset(s), leaves - set(s)}) for s in trees.splits().smaller_sides()
            }
            assert (set(trees[0].taxa), found) == (leaves, naive.splits(nested, leaves)), data
    assert outcomes == {True, False}


def test_mutations():
    check_mutations(1500)


def test_mutations_with_bounds_checks(tmp_path):
    script = "from tests.test_mutations import check_mutations; check_mutations(1500)"
    checked = ENVIRONMENT | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=checked, cwd=ROOT, check=True)
