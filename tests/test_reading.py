"""Tree files as programs and people write them."""

import bz2
import csv
import gzip
import io
import lzma
import pickle
import zipfile

import numpy as np
import pytest

import gpusplit as gs
from gpusplit.io import source
from gpusplit.simulate import posterior_like, random_trees
from tests import naive
from tests.support import close_to, different_leaves, messy, messy_trees, newick, same_bits, shared

TREES = ["((ash,elm),(fir,oak),yew);", "((ash,fir),(elm,oak),yew);"]
NEXUS = """#NEXUS
[ID: 1]
Begin taxa; Dimensions ntax=5; Taxlabels ash elm fir oak yew; End;
Begin trees;
  Translate
    2 ash, 3 elm, 7 fir,
    11 oak, 1 yew;
  tree STATE_0 [&lnP=-1.5,x={1,2}] = [&R] ((2[&r="a (b)"]:[&s=1]1.5E-2,3:1):2,(7:1,oak:1):1,1:1);
  tree * STATE_50=[&U][&W 1/4]((2,7),(3,11),yew);
End;
"""
TRACE = "Iteration\tReplicate_ID\tPrior\tpsi\n0\t0\t-1\t{}\n0\t1\t-2.5\t{}".format(*TREES)
TNT = "tread 'it; has (no) names'\n"
TNT += "((ash elm )=95 (fir oak )yew )*\n((ash fir)(elm oak) yew);\nproc-;\n"


def read(text, **options):
    return gs.read_trees(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **options)


def sides(trees):
    return [sorted(tree.splits().smaller_sides()) for tree in trees]


EXPECTED = [[["ash", "elm"], ["fir", "oak"]], [["ash", "fir"], ["elm", "oak"]]]
RESAVES = {
    "plain": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n") + "\n\t\n",
    "title": lambda text: "Kim's trees (run 1, final); 2 of them\n" + text,
    "keywords": lambda text: (
        text.replace("tree", "TREE").replace("Begin", "bEGIN").replace("End", "END")
    ),
    "spaces": lambda text: text.replace("(", " ( ").replace(",", " , ").replace(";", " ; "),
}


@pytest.mark.parametrize("resave", RESAVES.values(), ids=list(RESAVES))
@pytest.mark.parametrize("text", ["\n".join(TREES), "".join(TREES), NEXUS, TRACE, TNT])
def test_formats_survive_resaving(text, resave):
    assert sides(read(resave(text))) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "((ash,elm),(fir,oak),yew)",
        "((ash,\nelm),\n(fir,oak)\n,yew\n);",
        "((ash:1,elm:1):0.2[87],(fir:1,oak:1)91.5/98:0.2,yew)root:0;",
        "((ash:-1e-3,elm:+.5):nan,(fir:1D2,oak:Infinity)'9 5':NA,yew:)100;",
        "((ash:1:90:,elm),(fir,oak)0.5,yew);",
        "[a [nested, it's] one;]((a[x]sh[y],elm),([(]fir,oak),yew)[;];",
        "(((((ash),elm)),((fir,oak)12)node_7,(yew)));",
        "(('ash',\"elm\"),(fir,oak),yew);",
        b"[\xff\x00\xfe]((ash,elm)[\x80],(fir,oak),yew);",
        "tree t = ((ash,elm),(fir,oak),yew);",
        "#NEXUS begin taxa; taxlabels yew ash elm fir oak; end; "
        "begin trees; utree t=((2,3),(4,oak),1);",
    ],
)
def test_ordinary_variation(text):
    trees = read(text)
    assert (sides(trees), len(trees.taxa)) == (EXPECTED[:1], 5)


@pytest.mark.parametrize("text", ["\r\n".join(TREES), NEXUS.replace("\n", "\r\n"), TRACE + "\n"])
def test_any_chunk_boundary(text, monkeypatch):
    chunks = [text.encode()[:size] for size in range(len(text))]
    for head in chunks[text.index("(") + 1 :]:
        pieces = [
            head,
            *(text.encode()[place : place + 3] for place in range(len(head), len(text), 3)),
        ]
        monkeypatch.setattr(source, "chunks", lambda _, pieces=pieces: (piece for piece in pieces))
        assert sides(gs.read_trees("file")) == EXPECTED


def test_underscores_are_spaces():
    a = "((red_oak,pin_oak),(red_elm,wych_elm),red_fir);"
    b = "(('red oak','red elm'),('pin oak','wych elm'),'red fir');"
    assert gs.distance(a, b) == pytest.approx(3.80391, abs=1e-5)
    assert gs.distance(a, a.replace("_", " ")) == 0
    assert gs.distance("((é,b),(c,中));", "((e\u0301,b),(c,中));") == 0


def test_root_counts_only_if_asked():
    a, b = "[&R] (ash,(elm,(fir,(oak,yew))));", "[&U] ((ash,elm),fir,(oak,yew));"
    assert gs.distance(a, b) == 0
    assert gs.distance(a, b.removeprefix("[&U]"), "rf", rooted=True) == 3
    with pytest.raises(gs.InputError, match="marked as unrooted"):
        gs.distance(a, b, "rf", rooted=True)


def test_quoted_punctuation():
    trees = read("(('ash (wild)','elm; form 2'),('fir, 3:1 [x]','monk''s oak'),yew);")
    assert trees.taxa == ("ash (wild)", "elm; form 2", "fir, 3:1 [x]", "monk's oak", "yew")
    assert read(trees.to_newick()[0]).taxa == trees.taxa


def test_each_file_and_block_has_its_own_translate_table():
    block = "begin trees; translate 1 a, 2 {}, 3 {}, 4 d; tree t = ((1,2),(3,4)); end;"
    one, other = block.format("b", "c"), block.format("c", "b")
    assert gs.pdist(gs.read_trees(io.StringIO(one), io.StringIO(other))).tolist() == [2]
    assert gs.pdist(read(one + other)).tolist() == [2]
    assert read(one.replace("a,", "2,").replace("b,", "1,")).taxa == ("2", "1", "c", "d")


def test_link_chooses_the_taxa_block():
    blocks = "".join(f"begin taxa; title {t}; taxlabels {t}1 {t}2 {t}3; end;" for t in "xy")
    trees = read(f"#NEXUS {blocks} begin trees; link Taxa = X; tree t = (1,2,3); end;")
    assert trees.taxa == ("x1", "x2", "x3")


def test_names_states_weights_and_runs():
    trees = gs.read_trees(io.StringIO(NEXUS), io.StringIO(NEXUS), io.StringIO(TRACE))
    assert trees.runs.tolist() == [0, 0, 1, 1, 2, 3]
    assert trees.states.tolist() == [0, 50, 0, 50, 0, 0]
    assert trees.weights.tolist() == [1, 0.25, 1, 0.25, 1, 1]
    assert trees.names[1:3] == ["stream:STATE_50", "stream#2:STATE_0"]
    assert read("tree a = (a,b); tree a = (a,b); tree 'a#2' = (a,b);").names == ["a", "a#3", "a#2"]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"burnin": 3}, range(3, 10)),
        ({"burnin": 0.29}, range(2, 10)),
        ({"burnin": "30%", "thin": 3}, [3, 6, 9]),
        ({"burnin_state": 41}, range(5, 10)),
    ],
)
def test_burnin_and_thinning_are_per_run(options, kept):
    text = "".join(f"tree gen.{10 * place} = {TREES[0]}\n" for place in range(10))
    trees = gs.read_trees(io.StringIO(text), io.StringIO(text), **options)
    assert trees.indices.tolist() == 2 * list(kept)
    assert trees.states.tolist() == 2 * [10 * place for place in kept]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"burnin": 2}, "leaves none of its 2 trees"),
        ({"burnin": 1.0}, "burn-in must be"),
        ({"burnin": "100%"}, "burn-in must be"),
        ({"burnin": -1}, "burn-in must be"),
        ({"burnin": "nan"}, "burn-in must be"),
        ({"burnin_state": 5}, "no state numbers"),
        ({"thin": 0}, "thin must be"),
    ],
)
def test_bad_burnin(options, cause):
    with pytest.raises(gs.InputError, match=cause):
        read("".join(TREES), **options)


@pytest.mark.parametrize(
    "whole", [NEXUS.removesuffix("End;\n"), "\n".join(TREES) + "\n", TRACE + "\n"]
)
def test_a_running_chain_gives_its_whole_trees(whole):
    line = whole.splitlines()[-1].strip()
    for size in range(1, line.rindex(")")):
        with pytest.warns(gs.GpusplitWarning, match="cut off") as told:
            assert sides(read(whole + line[:size])) == EXPECTED
        assert len(told) == 1


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ("((a,b),(c,d);", "never closed"),
        ("(a,b),(c,d));", "after its last"),
        ("((a,b),(c,d))", "expected ';'"),
        ("((a,b),(c,", "never closed"),
        ("((a,b),(c,a));", "'a' occurs twice"),
        ("((a_x,b),(c,'a x'));", "occurs twice"),
        ("((a,b),(c,));", "no label"),
        ("((a b),(c,d));", "expected ','"),
        ("((a:1b:2),(c,d));", "not a number"),
        ("((a:0,1,b:0,2):0,3,c:1,d:1);", "decimal comma"),
        ("((1:0,5,2:0,25),3:1,4:1);", "decimal comma"),
        ("((a,b)0,95,c,d);", "decimal comma"),
        ("((a,b)[oops,(c,d));", "never closed"),
        ("((a,b),('c,d));", "never closed"),
        ("[&W heavy]((a,b),(c,d));", "weight"),
        ("((\xe9,b),(c,d));", "not UTF-8"),
    ],
)
def test_a_broken_tree_is_an_error_with_its_line(broken, cause):
    text = f"((a,b),(c,d));\r\n\r\n{broken}\r\n((a,b),(c,d));\r\n".encode("latin-1")
    line = 4 if broken[-1] != ";" else 3
    with pytest.raises(gs.TreeFileError, match=f"^stream, line {line}, tree 2: .*{cause}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no trees"),
        ("just some\nwords\n", "no trees"),
        (NEXUS.encode("utf-16"), "UTF-16"),
        (NEXUS.encode("utf-16-be"), "UTF-16"),
        (">ash\nACGT\n>elm\nACGA\n", "alignment"),
        (" 2 4\nash ACGT\nelm ACGA\n", "alignment"),
        ("#NEXUS begin data; matrix ash ACGT; end;", "alignment"),
        ("<?xml version='1.0'?><phyloxml/>", "XML"),
        ("((a,b),(c,d));\n((A,b),(c,d));", "letter case"),
        ("a,b),(c,d));\n((a,b),(c,d));", "line 1, tree 1"),
        ("first = (a,b,(c,d));\n((a,b),(c,d));", "line 1, tree 1"),
        (NEXUS.replace("(3,11)", "(3,12)"), "line 9, tree 2: the leaf 12 is not in the Translate"),
        (NEXUS.replace("elm, 7", "elm 7"), "line 5: the Translate entry"),
        (NEXUS.replace("1 yew;", "1 yew"), "Translate"),
        (NEXUS.replace("7 fir", "3 fir"), "key '3' twice"),
        ("(a,'b,c);\n(a,b',c);", "line 1, tree 1: a quote is never closed"),
        ("begin notes; text 'x;\ntree a = (a,b);\n' ; end; tree b = (a,b);", "quote is never"),
        ("begin trees; link taxa = x\ntree a = (a,b); tree b = (a,b);", "expected a TREE"),
        (NEXUS.replace("tree *", "tre *"), "line 9: expected a TREE command"),
        (NEXUS.replace("Begin trees;", "Begin trees"), "line 4"),
        (gzip.compress(NEXUS.encode())[:-90], "cut off"),
        (gzip.compress(NEXUS.encode())[:-8] + bytes(8), "cannot be read"),
        (TRACE.replace("\t", ";"), "save it with tabs"),
        (TREES[0].encode("utf-16-le"), "UTF-16"),
        (TREES[0].encode("utf-32-le"), "UTF-16"),
        (TRACE.encode("utf-16-le"), "UTF-16"),
        (TREES[0] + "\nThanks, Kim", "line 2, .*remove other text.*Thanks"),
        (TRACE + "\nRun finished\n", "line 4: the text 'Run finished' is neither"),
        (TREES[0] + "\n\x1a" + TREES[0], "line 2, .*Ctrl-Z"),
        (TRACE.partition("\n")[2], "line 2, .*several replicates"),
        ("begin data; dimensions ntax=3 nchar=2; matrix a AC b A; end; tree t=(1,2);", "DATA"),
    ],
)
def test_what_cannot_be_read_names_its_cause(text, cause):
    with pytest.raises(gs.TreeFileError, match=cause):
        read(text)


def test_labels_that_differ_in_case_within_a_tree_are_two_taxa():
    assert len(read("((a,A),(b,c));((a,b),(A,c),d);").taxa) == 5
    with pytest.raises(gs.TreeFileError, match="letter case"):
        gs.cdist("((a,b),(c,d),e);", "((a,b),(c,d),E);")


@pytest.mark.parametrize(
    ("text", "leaves"),
    [
        ("(((a)x,b),(c,d));", [4]),
        ("(((a)x,b),(c,d));((a,x),b,(c,d));", [5, 5]),
        ("(((a)b,b),(c,d));", [4]),
        ("(((a)5,b),(c,d));((a,5),b,(c,d));", [4, 5]),
        ("begin taxa; taxlabels a b c d x; end; begin trees; tree t = (((a)x,b),(c,d));", [5]),
        ("Iteration\ttree\n0\t(((a)x[&index=1]:1,b),((c,d))0.9);", [5]),
        (
            "begin trees; translate 1 a, 2 b, 3 c, 4 d; "
            "tree t = (((1)2,3),4); tree u = ((1,2)4,((3)4,4));",
            [4, 4],
        ),
        ("begin trees; translate 1 a, 2 b, 3 c, 4 d, 5 e; tree t = (((1)5,3),4);", [3]),
    ],
)
def test_sampled_ancestors(text, leaves):
    assert read(text).n_leaves.tolist() == leaves


def test_a_sampled_ancestor_equals_a_zero_length_tip_in_another_file():
    files = io.StringIO("((((a,b))x,c),(d,e));"), io.StringIO("((((a,b),x:0),c),(d,e));")
    assert gs.pdist(gs.read_trees(*files), rooted=True).tolist() == [0]


def zipped(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, data in enumerate(members):
            archive.writestr(f"{number}.trees", data)
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zipped])
@pytest.mark.parametrize("name", ["trees", "trees.gz"])
def test_compression_is_told_by_content(tmp_path, compress, name):
    (tmp_path / name).write_bytes(compress(NEXUS.encode()))
    assert sides(gs.read_trees(tmp_path / name)) == EXPECTED
    with (tmp_path / name).open("rb") as file:
        assert sides(gs.read_trees(file)) == EXPECTED
        assert not file.closed


def test_a_zip_of_several_files_is_refused():
    with pytest.raises(gs.TreeFileError, match="holds 2 files"):
        read(zipped(NEXUS, NEXUS))


def test_deep_nesting():
    n = 20_000
    ladder = read("(" * (n - 1) + "t0" + "".join(f",t{leaf})" for leaf in range(1, n)) + ";")
    assert len(ladder.splits()) == n - 3
    assert gs.distance(ladder, ladder.to_newick()[0], rooted=True) == 0
    assert sides(read("(" * 10**6 + TREES[0][:-1] + ")" * 10**6)) == EXPECTED[:1]


def test_limits(monkeypatch):
    with pytest.raises(gs.LimitError, match="limit is 130,000"):
        read("(" + ",".join(map(str, range(130_001))) + ");")
    monkeypatch.setattr("gpusplit.io.reader.MAX_TREES", 3)
    with pytest.raises(gs.LimitError, match="limit of 3 trees"):
        read(TREES[0] * 4)


def test_splits_are_those_of_the_definition_as_taxa_grow():
    nested = messy_trees(20, 30, 1, missing=0.3) + messy_trees(9, 200, 2, missing=0.3)
    files = (io.StringIO(newick(tree)) for tree in nested)
    for tree, read_tree in zip(nested, gs.read_trees(*files), strict=True):
        leaves = naive.leaves(tree)
        found = [
            frozenset({frozenset(s), leaves - set(s)}) for s in read_tree.splits().smaller_sides()
        ]
        assert (set(found), len(found)) == (naive.splits(tree, leaves), len(set(found)))


def test_memory_follows_the_distinct_trees():
    once = list(posterior_like(50, 20))
    small, large = (read("\n".join(once * count)).packed.forest for count in (1, 400))
    assert (large.bits.shape, large.splits.shape) == (small.bits.shape, small.splits.shape)


@different_leaves
def test_treeset_round_trips_and_cuts():
    nested = messy_trees(6, 70, 3, missing=0.1)
    trees = gs.TreeSet.from_newick(map(newick, nested))
    expected = gs.pdist(trees, rooted=True)
    same_bits(gs.pdist(trees.to_newick(), rooted=True), expected)
    same_bits(gs.pdist(pickle.loads(pickle.dumps(trees)), rooted=True), expected)
    assert pickle.loads(pickle.dumps(trees[-1])).names == ["tree_6"]
    assert trees[[4, 1]].names == ["tree_5", "tree_2"]
    kept = trees.taxa[20:50]
    cut = trees.keep_taxa(kept)
    assert cut.taxa == kept == trees.drop_taxa(set(trees.taxa) - set(kept)).taxa

    def prune(node):
        if isinstance(node, str):
            return node if node in kept else []
        return [child for child in map(prune, node) if child]

    assert gs.pdist(cut, rooted=True)[0] == close_to(
        naive.distance(*map(prune, nested[:2]), rooted=True)
    )
    with pytest.raises(gs.InputError, match="no tree has the taxon 'nope'"):
        trees.keep_taxa(["nope"])


LIBRARIES = ["dendropy", "Bio.Phylo", "skbio", "ete3"]


def parser_of(library):
    module = pytest.importorskip(library)
    return {
        "dendropy": lambda text: module.Tree.get(data=text, schema="newick"),
        "Bio.Phylo": lambda text: module.read(io.StringIO(text), "newick"),
        "skbio": lambda text: module.TreeNode.read([text]),
        "ete3": lambda text: module.Tree(text),
    }[library]


@pytest.mark.parametrize("library", LIBRARIES)
def test_other_libraries_trees(library):
    parse = parser_of(library)
    texts = [text.replace("t", "t_") for text in messy(3, 12, 4)]
    same_bits(gs.pdist(list(map(parse, texts)), rooted=True), gs.pdist(texts, rooted=True))
    assert gs.distance(parse(texts[0]), texts[1]) == gs.distance(*texts[:2])


def test_tskit_trees():
    tskit = pytest.importorskip("tskit")
    trees = [tskit.Tree.generate_random_binary(9, random_seed=seed) for seed in (1, 2)]
    assert gs.distance(*trees, "rf", rooted=True) == trees[0].rf_distance(trees[1])
    assert gs.distance(gs.TreeSet.from_trees(trees[0].tree_sequence), trees[0].as_newick()) == 0


def test_what_is_not_a_tree():
    for value, cause in (
        ("run1.t", "read_trees reads files"),
        (3, "cannot take"),
        ([], "no trees"),
    ):
        with pytest.raises(gs.InputError, match=cause):
            gs.pdist(value)
    with pytest.raises(gs.InputError, match="one tree on each side"):
        gs.distance("".join(random_trees(2, 5)), random_trees(1, 5)[0])


def test_the_corpus_has_the_manifests_counts():
    with shared("corpus/MANIFEST.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(rows) > 40
    for row in rows:
        trees = gs.read_trees(shared(f"corpus/{row['file']}"))
        sizes = np.unique(trees.n_leaves)
        taxa = str(sizes[0]) + f"-{sizes[-1]}" * (len(sizes) > 1)
        taxa += f" (union {len(trees.taxa)})" * (not trees.same_leaves)
        # The manifest counts tips, and five leaves of this tree are sampled ancestors.
        expected = "20" if "revbayes_sampled_ancestor" in row["file"] else row["n_taxa"]
        assert (len(trees), taxa) == (int(row["n_trees"]), expected), row["file"]


@pytest.mark.parametrize("filler", ["x", "é"])
def test_labels_of_every_length_are_told_apart_by_any_one_character(filler):
    """The scanner copies sixteen bytes at a time, and compares eight."""
    for length in range(1, 40):
        labels = [filler * at + "y" + filler * (length - 1 - at) for at in range(length)]
        labels += [filler * length, filler * (length + 1), "z"]
        bare, quoted = ",".join(labels), ",".join(f"'{label}':1" for label in labels[::-1])
        trees = gs.TreeSet.from_newick(f"({bare});({quoted});({bare});")
        assert trees.taxa == tuple(labels)
        assert trees.n_leaves.tolist() == [len(labels)] * 3
