"""Branch lengths, collapsing and rooting, against their definitions on nested tuples."""

import io
import math
import pickle
import random
import struct
from decimal import Decimal

import numpy as np
import pytest

import gpusplit as gs
from gpusplit import bitsets
from gpusplit.forest.assembly import from_splits
from gpusplit.forest.builder import ROOT_LABEL
from gpusplit.forest.joining import join
from gpusplit.forest.nodes import nodes_of
from gpusplit.io import decimals, source, writer
from tests.support import messy_trees
from tests.test_reading import LIBRARIES, parser_of

# A node is (a label or a list of nodes, the length above it, its support). Lengths are eighths, so
# that every sum is exact.


def measured_trees(count, n_leaves, seed, **options):
    rng = random.Random(seed)

    def measure(node):
        body = node if isinstance(node, str) else [measure(child) for child in node]
        made = body, rng.randrange(24) / 8, rng.randrange(100)
        return ([made], rng.randrange(24) / 8, None) if rng.random() < 0.15 else made

    return [measure(tree) for tree in messy_trees(count, n_leaves, seed, **options)]


def text(node):
    body, length, support = node
    if isinstance(body, str):
        return f"{body}:{length}"
    return f"({','.join(map(text, body))}){'' if support is None else support}:{length}"


def parse(nested, **options):
    return gs.TreeSet.from_newick([f"({text(tree)});" for tree in nested], **options)


def walk(node, keep=None, depth=0):
    """(clade, length, depth, support) of every node that has a kept leaf; the node's own last."""
    body, length, support = node
    depth += length
    if isinstance(body, str):
        return [(frozenset([body]), length, depth, None)] if keep is None or body in keep else []
    below = [row for child in body for row in walk(child, keep, depth)]
    clade = frozenset().union(*(row[0] for row in below))
    return [*below, (clade, length, depth, support)] if below else []


def edges(node, keep=None, rooted=False):
    rows, found = walk(node, keep), {}
    everyone = rows[-1][0]
    for clade, length, _, _ in rows:
        if clade != everyone:
            key = clade if rooted else frozenset([clade, everyone - clade])
            found[key] = found.get(key, 0) + length
    return found


def heights(node, keep=None):
    youngest = max(row[2] for row in walk(node))
    return {clade: youngest - depth for clade, _, depth, _ in reversed(walk(node, keep))}


def named(forest, bits):
    return frozenset(np.array(forest.taxa)[bitsets.unpack(bits, len(forest.taxa))].tolist())


def stored_edges(trees, tree):
    forest, topology = trees.forest, trees.topologies[tree]
    everyone = named(forest, forest.bits[forest.leaves[topology]])
    sides = [named(forest, forest.bits[row]) for row in forest.split_rows(topology)]
    sides += [frozenset([forest.taxa[t]]) for t in np.flatnonzero(forest.leaf_mask(topology))]
    keys = [frozenset([side, everyone - side]) for side in sides]
    return dict(zip(keys, trees.edge_lengths(tree).tolist(), strict=True))


def by_clade(trees, tree, column):
    nodes = nodes_of(trees, tree)
    clades = [named(trees.forest, bits) for bits in nodes.clades()]
    pairs = zip(clades, getattr(nodes, column).tolist(), strict=True)
    return {clade: value for clade, value in pairs if not math.isnan(value)}


def check(sample, nested, keep=None):
    assert len(sample) == len(nested) and sample.has_lengths.all()
    for place, tree in enumerate(nested):
        assert stored_edges(sample.packed, place) == edges(tree, keep)
        assert by_clade(sample.packed, place, "lengths") == edges(tree, keep, rooted=True)
        assert by_clade(sample.packed, place, "heights") == heights(tree, keep)


@pytest.mark.parametrize("n_leaves", [3, 5, 9, 70])
def test_lengths_and_heights_survive_everything(n_leaves, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 300)
    monkeypatch.setattr("gpusplit.forest.postfix._BATCH_VALUES", 1000)
    nested = measured_trees(24, n_leaves, n_leaves, missing=0.1 * (n_leaves > 8))
    trees = parse(nested)
    check(trees, nested)
    check(trees[::-5], nested[::-5])
    check(pickle.loads(pickle.dumps(trees[3:5])), nested[3:5])
    check(gs.TreeSet.from_trees(list(trees)), nested)
    check(gs.TreeSet.concat([parse(nested[:9:-1]), trees[:2]]), nested[:9:-1] + nested[:2])
    keep = {f"t{leaf}" for leaf in (0, 1, 2, 5, 66)} & set(trees.taxa)
    whole = [place for place, tree in enumerate(nested) if len(walk(tree, keep)[-1][0]) > 2]
    check(trees.keep_taxa(keep)[whole], [nested[place] for place in whole], keep)
    check(gs.TreeSet.from_newick(trees.to_newick(lengths=True)), nested)


@pytest.mark.parametrize("count", [6, 80])
def test_joined_trees_have_edges_that_are_splits_or_clades(count):
    ours, theirs = measured_trees(count, 9, 1), measured_trees(3, 12, 2)
    a, b = parse(ours).packed, parse(theirs).packed
    assert [trees.lengths for trees in join(a, b)] == [None, None]
    for rooted in (False, True):
        joined = join(a, b, rooted=rooted, lengths=True)
        for trees, nested in zip(joined, (ours, theirs), strict=True):
            for place, tree in enumerate(nested):
                found = stored_edges(trees, place)
                if rooted:
                    found = {min(k, key=lambda s: ROOT_LABEL in s): v for k, v in found.items()}
                    assert found.pop(walk(tree)[-1][0]) == 0
                assert found == edges(tree, rooted=rooted)


def test_lengths_do_not_change_the_numbering():
    nested = measured_trees(30, 8, 3)
    for rooted in (False, True):
        a, b = (
            join(trees, trees, rooted=rooted, lengths=True)[0]
            for trees in (parse(nested * 2).packed, parse(nested * 2, lengths=False).packed)
        )
        assert a.lengths and not b.lengths
        for column in ("bits", "splits", "offsets", "leaves"):
            assert np.array_equal(getattr(a.forest, column), getattr(b.forest, column))
        assert np.array_equal(a.topologies, b.topologies)


def test_the_first_tree_without_lengths_is_named():
    lines = ["(a:1,b:1,c:1):NA", "(a:1,b:1,c)", "(a,b,c)", "(a:1,b:1,c:inf)", "(a:1,b:1.2.3,c:1)"]
    trees = gs.read_trees(io.StringIO("".join(f"tree t{n} = {t};" for n, t in enumerate(lines))))
    assert trees.has_lengths.tolist() == [True, False, False, False, False]
    trees[0].require_lengths("wrf")
    with pytest.raises(gs.InputError, match=r"^wrf needs .* tree 2 \(t1\) of stream lacks"):
        trees.require_lengths("wrf")
    bare = gs.TreeSet.from_newick("(a,b,c);")
    assert bare.packed.lengths is None
    mixed = gs.TreeSet.concat([bare, trees[0], bare])
    assert mixed.has_lengths.tolist() == [False, True, False]
    assert mixed.to_newick(lengths=True)[:2] == ["(a,b,c);", "(a:1.0,b:1.0,c:1.0);"]


@pytest.mark.parametrize(
    "written",
    [
        "((a:1,b:2):3,c:4);",
        "((a[&r=9]:[&r=8] 1.0,b : 2E0[7])95:0.3e1,c:4:90:0.5)root:6;",
        "#NEXUS begin trees; translate 1 a, 2 b, 3 c; tree t = ((1:1,2:2):3,(3:1.5):2.5);",
        "Iteration\tpsi\n0\t((a[&index=1]:1,b:+2):3,c:0.4D1):0;",
    ],
)
def test_lengths_in_every_format(written):
    trees = gs.read_trees(io.StringIO(written))
    assert trees.to_newick(lengths=True) == ["((a:1.0,b:2.0):3.0,c:4.0);"]
    assert trees.root_heights.tolist() == [5]


def test_trees_pruned_to_almost_nothing():
    trees = gs.TreeSet.from_newick("((a:1,b:2):3,c:4); (d:1,e:1);")
    assert trees.keep_taxa(["a", "c"]).to_newick(lengths=True) == ["(a:4.0,c:4.0);", ";"]
    assert trees.keep_taxa(["a"]).root_heights[0] == 1
    assert trees.keep_taxa([]).to_newick(lengths=True) == [";", ";"]
    assert trees[:0].has_lengths.tolist() == trees[:0].to_newick(lengths=True) == []
    with pytest.raises(gs.InputError, match="no leaves left"):
        trees.keep_taxa(["a", "c"]).write(io.BytesIO())


def test_a_sampled_ancestor_is_a_tip_of_length_zero():
    trees = gs.read_trees(io.StringIO("Iteration\tpsi\n0\t((a:1)x:2,(b:1)7:2);"))
    assert trees.to_newick(lengths=True) == ["((a:1.0,x:0.0):2.0,b:3.0);"]


def test_numbers_are_rounded_as_python_rounds_them():
    rng, words = random.Random(0), ["0", "-0.0", "1e-320", "1e308", "9007199254740993", "5.", ".5"]
    for _ in range(20_000):
        value = rng.random() * 10 ** rng.randint(-70, 70)
        halfway = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        digits = str(rng.getrandbits(rng.randint(1, 90)))
        point = rng.randint(0, len(digits))
        words += [repr(value), f"{halfway:.{rng.randint(15, 26)}E}"]
        words += [f"-{digits[:point]}.{digits[point:]}", f"0.{'0' * point}{digits}"]
    places = np.cumsum([0, *(len(word) + 1 for word in words[:-1])])
    data = ",".join(words).encode()
    assert decimals.read(data, places).tobytes() == struct.pack(
        f"{len(words)}d", *map(float, words)
    )
    assert np.isinf(decimals.read_quickly(data, places[9::4])).mean() < 0.03


@pytest.mark.parametrize("library", LIBRARIES)
def test_other_libraries_lengths(library):
    read, nested = parser_of(library), measured_trees(3, 12, 4)
    check(gs.TreeSet.from_trees(read(text(tree) + ";") for tree in nested), nested)


def test_tskit_lengths():
    tree = pytest.importorskip("tskit").Tree.generate_random_binary(9, random_seed=1)
    found = by_clade(gs.TreeSet.from_trees(tree).packed, 0, "heights")
    assert found == {
        frozenset(f"n{u}" for u in tree.samples(v)): tree.time(v) for v in tree.nodes()
    }


def test_short_branches_collapse():
    pair = ["((a:0,b:0):0,c:0,(d:1,e:1):1);", "((a:0,c:0):0,b:0,(d:1,e:1):1);"]
    assert gs.TreeSet.from_newick(pair).n_topologies == 2
    for lengths in (False, True):
        trees = gs.read_trees(io.StringIO("".join(pair)), min_length=1e-6, lengths=lengths)
        assert trees.n_topologies == 1 and trees.has_lengths.all() == lengths


@pytest.mark.parametrize("n_leaves", [4, 6, 20])
def test_collapsing_removes_just_the_weak_edges_wherever_the_root_is(n_leaves):
    nested = measured_trees(150, n_leaves, 5)
    by_length, by_support = parse(nested, min_length=1.5), parse(nested, min_support=50)
    for place, tree in enumerate(nested):
        rows, lengths = walk(tree), edges(tree)
        trivial = {key for key in lengths if min(map(len, key)) == 1}
        long = {key for key, length in lengths.items() if length >= 1.5}
        strong = {frozenset([c, rows[-1][0] - c]) for c, _, _, s in rows if s and s >= 50}
        for trees, kept in ((by_length, long), (by_support, strong & set(lengths))):
            assert stored_edges(trees.packed, place) == {
                key: lengths[key] for key in kept | trivial
            }


@pytest.mark.parametrize(
    ("written", "least", "expected"),
    [
        ("((a,b)69,(c,d)70,(e,f));", 70, "(a,b,(c,d),(e,f));"),
        ("((a,b):1[69],(c,d):1[70],e);", 70, "(a,b,(c,d),e);"),
        ("((a,b)[&height=9,posterior=0.4]:1,(c,d)[&prob=5e-1,x=0]:1,e);", 0.5, "(a,b,(c,d),e);"),
        ("((a,b)'[q1=1;pp1=0.4;pp2=0.6]',(c,d)'0.9':1[&&NHX:B=0],e);", 0.5, "(a,b,(c,d),e);"),
        ("((a,b)99/90,(c,d)80/95,(e,f)79.9/99);", "80/95", "(a,b,(c,d),e,f);"),
        ("((a,b)10,(c,(d,e)90));", 50, "(a,b,c,(d,e));"),
        ("((a,b)10,(c,d)100);", 50, "(a,b,(c,d));"),
    ],
)
def test_supports_as_programs_write_them(written, least, expected):
    assert gs.TreeSet.from_newick(written, min_support=least).to_newick() == [expected]


def test_a_threshold_that_cannot_be_meant():
    for written, least, cause in (
        ("((a,b)0.99,c,d);", 70, "give 0.7"),
        ("((a,b)99/90,c,d);", 70, "such as 0/70"),
        ("((a,b)99,c,d);", "80/95", "as many numbers"),
        ("((a,b)99,c,d);", "high", "must be a number"),
    ):
        with pytest.raises(gs.InputError, match=cause):
            gs.TreeSet.from_newick(written, min_support=least)
    for written, options, cause in (
        ("((a,b)Pinaceae,c,d);", {"min_support": 70}, "no supports"),
        ("((a,b)99,c,d);", {"min_support": 0.7}, "run up to 99"),
        ("((a,b),c,d);", {"min_length": 1}, "no branch lengths"),
    ):
        with pytest.warns(gs.GpusplitWarning, match=cause):
            assert len(gs.TreeSet.from_newick(written, **options).splits()) == 1


@pytest.mark.parametrize("n_leaves", [5, 70])
def test_rooting_moves_only_the_root(n_leaves):
    for tree in measured_trees(6, n_leaves, 6):
        trees, lengths = parse([tree]), edges(tree)
        everyone = frozenset(trees.taxa)
        for key in random.Random(0).sample(sorted(lengths, key=str), 5):
            for side in key:
                rooted = trees.rooted_on(side)
                assert stored_edges(rooted.packed, 0) == lengths
                branches = by_clade(rooted.packed, 0, "lengths")
                expected = edges(tree, rooted=True)
                if not (side in expected and everyone - side in expected):
                    expected = dict.fromkeys(key, lengths[key] / 2)
                assert [branches[part] for part in key] == [expected[part] for part in key]
                assert min(by_clade(rooted.packed, 0, "heights").values()) == 0
                bare = parse([tree], lengths=False).rooted_on(side)
                assert bare.to_newick() == rooted.to_newick()


def test_rooting_uses_the_outgroup_that_each_tree_has():
    trees = gs.TreeSet.from_newick("(a,b,(c,(x,y))); (a,y,(b,c)); ((a,x),b,(c,y)); (a,b,c); (x,y);")
    assert trees[:2].rooted_on(["x", "y"]).to_newick() == ["(((a,b),c),(x,y));", "((a,(b,c)),y);"]
    for place, cause in ((2, "no branch parts"), (3, "no taxon of"), (4, "only taxa of")):
        with pytest.raises(gs.InputError, match=f"^tree {place + 1} of Newick text .*{cause}"):
            trees[[0, place]].rooted_on(["x", "y"])


@pytest.mark.parametrize("rooted", [False, True])
def test_a_tree_from_its_splits(rooted):
    for tree in measured_trees(8, 70, 7):
        lengths = edges(tree, rooted=rooted)
        taxa = sorted(walk(tree)[-1][0])
        sides = {key: key if rooted else min(key, key=len) for key in lengths}
        inner = [key for key in lengths if len(sides[key]) > 1]
        pendant = sorted(set(lengths) - set(inner), key=lambda key: min(sides[key]))
        bits = bitsets.pack(np.array([np.isin(taxa, list(sides[key])) for key in inner]))
        values = np.array([lengths[key] for key in inner + pendant])
        built = from_splits(taxa, bits, rooted=rooted, lengths=values)
        assert built.forest.taxa == tuple(taxa) and stored_edges(built, 0) == edges(tree)
        assert not rooted or by_clade(built, 0, "heights") == heights(tree)
    for rows in ([0b00110, 0b01100], [0b00110, 0b00110], [0b00010], [0b00110] * 99):
        with pytest.raises(gs.InputError, match="splits"):
            from_splits("abcde", np.array(rows, np.uint64)[:, None], rooted=rooted)


def test_nodes_take_labels_and_comments():
    def annotate(nodes):
        sizes = bitsets.sizes(nodes.clades())
        return [f"{size} tips" for size in sizes], [f"[&h={h:g}]" for h in nodes.heights]

    trees = gs.TreeSet.from_newick("((a:1,b:2):3,c:4);").packed
    assert list(writer.newick(trees, lengths=True, annotate=annotate)) == [
        "((a[&h=1]:1.0,b[&h=0]:2.0)'2 tips'[&h=2]:3.0,c[&h=1]:4.0)'3 tips'[&h=5];"
    ]
