"""The commands, and their output as other tools read it."""

import gzip
import io
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.distance import squareform

import gpusplit as gs
from gpusplit.simulate import random_trees
from tests.support import COMMAND, ENVIRONMENT, EXAMPLES, cli, messy, same_bits

pandas = pytest.importorskip("pandas")
# Older pandas reads floats exactly only with this argument.
pytestmark = pytest.mark.filterwarnings("ignore:The .float_precision. argument")
NAMES = ["=1+1", "a\tb", "a b", 'say "x", y', "#1", "-2", "new\nline", "é"]


@pytest.fixture
def hostile(tmp_path):
    rows = (f"tree '{name}' = {tree}\n" for name, tree in zip(NAMES, messy(8, 12, 1), strict=True))
    (tmp_path / "t.nex").write_text("".join(rows), encoding="utf-8")
    return tmp_path / "t.nex"


def table(result, **options):
    assert result.returncode == 0, result.stderr
    return pandas.read_csv(
        io.StringIO(result.stdout), sep="\t", float_precision="round_trip", **options
    )


def test_the_example(tmp_path):
    result = cli("dist", *EXAMPLES, "--burnin", "25%", "-o", tmp_path / "d.npy")
    assert (result.returncode, result.stdout) == (0, "")
    assert "501 read, 125 dropped as burn-in, 376 kept" in result.stderr
    trees = gs.read_trees(EXAMPLES, burnin=0.25)
    same_bits(np.load(tmp_path / "d.npy"), gs.pdist(trees))
    assert (tmp_path / "d.labels.txt").read_text().splitlines() == trees.names


@pytest.mark.parametrize("name", ["d.tsv", "d.csv", "d.tsv.gz", "d.csv.gz"])
@pytest.mark.parametrize("long", [False, True])
def test_pandas_reads_every_digit_and_no_label_is_a_formula(hostile, name, long):
    trees, path = gs.read_trees(hostile), hostile.with_name(name)
    gs.pdist(trees, out=path, long=long)
    options = {"sep": "\t" if "tsv" in name else ",", "float_precision": "round_trip"}
    frame = pandas.read_csv(path, index_col=None if long else 0, **options)
    labels = [frame.tree_a[0], *frame.tree_b[:7]] if long else list(frame.index)
    same_bits(frame.cid.to_numpy() if long else squareform(frame.to_numpy()), gs.pdist(trees))
    assert len(set(labels)) == 8 and not [label for label in labels if label[0] in "=+-@"]
    assert long or labels == list(frame.columns)


def test_scikit_bio_reads_stdout_and_phylip(hostile):
    skbio = pytest.importorskip("skbio")
    expected = gs.pdist(gs.read_trees(hostile))
    printed = cli("dist", "-", input=gzip.compress(hostile.read_bytes()), text=False).stdout
    same_bits(
        skbio.DistanceMatrix.read(io.StringIO(printed.decode()), format="lsmat").condensed_form(),
        expected,
    )
    gs.pdist(gs.read_trees(hostile), out=hostile.with_name("d.phy"))
    read = skbio.DistanceMatrix.read(str(hostile.with_name("d.phy")), format="phylip_dm")
    same_bits(read.condensed_form(), expected)


def test_options_reach_the_api(hostile):
    options = ["--metric", "jrf", "--k", "2", "--no-conflict", "--normalize", "--rooted"]
    sample = ["--burnin", "2", "--thin", "2", "--against", hostile, "--drop-taxa", "t1,t2"]
    result = cli("dist", hostile, *options, *sample)
    trees = gs.read_trees(hostile).drop_taxa(["t1", "t2"])
    expected = gs.cdist(
        trees[2::2], trees, "jrf", k=2, allow_conflict=False, normalize=True, rooted=True
    )
    same_bits(table(result, index_col=0).to_numpy(), expected)
    assert "for a percentage, write 2%" in result.stderr


def test_undefined_pairs_are_nan_with_a_note():
    result = cli("dist", "-", input="((a,b),(c,d));((a,c),(b,d));(a,b,x);")
    assert np.isnan(table(result, index_col=0).to_numpy()).sum(axis=1).tolist() == [1, 1, 2]
    assert result.stderr.count("2 of 3 pairs share fewer than four leaves") == 1


def test_reducer_commands(hostile):
    trees = gs.read_trees(hostile)
    full = squareform(gs.pdist(trees))
    assert (
        table(cli("nearest", hostile, "-n", 2)).cid.tolist()
        == np.sort(full)[:, 1:3].ravel().tolist()
    )
    assert len(table(cli("within", hostile, "--threshold", 99))) == 28
    assert table(cli("islands", hostile, "--threshold", 0)).island.tolist() == list(range(8))
    np.testing.assert_allclose(table(cli("sums", hostile))["squares:t.nex"], (full**2).sum(axis=1))
    assert table(cli("histogram", hostile, "--against", hostile)).pairs.sum() == 64
    medoid = table(cli("medoid", hostile))
    assert medoid["index"][0] == full.sum(axis=1).argmin()
    assert gs.distance(medoid.newick[0], trees[medoid["index"][0]]) == 0


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        (None, [], "t.nwk: cannot be read: No such file"),
        ("((a,b),(c,d));\n((a,b),(c,d);\n", [], "t.nwk, line 2, tree 2: unbalanced"),
        ("((a,b),(c,a));", [], "t.nwk, line 1, tree 1: the leaf 'a' occurs twice"),
        ("", [], "t.nwk: no trees"),
        ("((a,b),(c,d));", ["--burnin", "1"], "t.nwk: the burn-in leaves none"),
        ("((a,b),(c,d));", ["--keep-taxa", "a,z"], "no tree has the taxon 'z'"),
        ("((a,b),(c,d));", ["-o", "d.xlsx"], "must end in"),
        ("((a,b),(c,d));", ["-o", "nowhere/d.npy"], "does not exist"),
        ("((a,b),(c,d));", ["--against", "d.tsv"], "may not be an input"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(tmp_path, text, arguments, cause):
    if text is not None:
        (tmp_path / "t.nwk").write_text(text)
    (tmp_path / "d.tsv").write_text("the old result")
    before = sorted(tmp_path.iterdir())
    result = cli("dist", "t.nwk", "-o", "d.tsv", *arguments, cwd=tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("error: ") and cause in result.stderr
    assert ((tmp_path / "d.tsv").read_text(), sorted(tmp_path.iterdir())) == (
        "the old result",
        before,
    )


def test_a_closed_pipe_is_quiet():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": ENVIRONMENT}
    with subprocess.Popen([*COMMAND, "dist", *EXAMPLES], **pipes) as run:
        run.stdout.read(10)
        run.stdout.close()
        assert b"rror" not in run.stderr.read()


def test_the_progress_bar_is_only_for_terminals(capsys):
    trees = random_trees(200, 30)
    gs.pdist(trees)
    assert capsys.readouterr().err == ""
    gs.pdist(trees, progress=True)
    assert "pairs/s" in capsys.readouterr().err


def test_compare_prints_and_draws(tmp_path):
    a, b = "(('$x$','<b>'),c,(d,(e,f)));", "((('$x$','<b>'),c),e,(d,f));"
    result = cli("compare", a, b, "--plot", tmp_path / "m.svg")
    rows = {line.split()[0]: line.split() for line in result.stdout.splitlines() if line}
    for metric in ("cid", "pid", "msd", "rf", "mci", "spi"):
        values = gs.distance(a, b, metric), gs.distance(a, b, metric, normalize=True)
        assert list(map(float, rows[metric][1:3])) == pytest.approx(values, abs=1e-6)
    assert rows["total"][1] == rows["mci"][1]
    assert f"{gs.expected_distance(a, b).mean:.6g}" in rows["Expected"]
    texts = [node.text for node in ElementTree.parse(tmp_path / "m.svg").iterfind(".//{*}text")]
    assert texts.count("$x$") == texts.count("<b>") == 2
    assert "--pick-a" in cli("compare", *EXAMPLES).stderr


def test_help_imports_nothing_heavy():
    script = "import sys, gpusplit.cli; sys.exit(bool({'numpy', 'numba'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, check=True)
    assert all(name in cli("--help").stdout for name in ("dist", "compare", "report", "backends"))
