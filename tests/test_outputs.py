"""Written trees as other programs read them, and outputs that must destroy nothing."""

import errno
import gzip
import io
import os
import subprocess

import pytest
from typer.testing import CliRunner

import gpusplit as gs
from gpusplit.cli import app
from gpusplit.io import output
from tests.support import COMMAND, ENVIRONMENT, EXAMPLES, need_ape, same_bits
from tests.test_reading import NEXUS, TNT, TRACE, TREES, read

LABELS = ["x=y", "a{1}", "b\\s", 'say "x"', "p(q), r:s;", "monk's oak", "[z]", "a*b/c-d", "é", "7"]
AWKWARD = "({},{}:1,({}:1,{}:1):2,(({}:1,{}:1e-7):1,{}:1):3,({}:1,{}:1,{}:0.1):1);".format(
    *("'" + label.replace("'", "''") + "'" for label in LABELS)
).replace("y',", "y':1,")
SAMPLE = """tree one = [&R][&W 0.25] ((ash:1,3:0.30000000000000004):2,(1:1e-9,oak:2):1);
tree two = [&U] ((ash:1,1:1.5):2,3:1,oak:2);
tree three = ((yew:1,1:1):2,3:1,(oak:2,ash:4):1);"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process and in an empty folder. Its errors are raised."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.mark.parametrize("name", ["t.nwk", "t.nex", "t.trees.gz"])
@pytest.mark.parametrize("part", [slice(2), slice(3), slice(1, 2)])
def test_written_trees_read_back_the_same(tmp_path, name, part):
    trees = read(SAMPLE)[part]
    trees.write(tmp_path / name)
    again = gs.read_trees(tmp_path / name)
    for one, other in zip(trees, again, strict=True):
        both = gs.TreeSet.concat([one, other]).to_newick(lengths=True)
        assert both[0] == both[1]
    same_bits(again.weights, trees.weights)
    same_bits(again.records["unrooted"], trees.records["unrooted"])
    assert name == "t.nwk" or again.names == trees.names


@pytest.mark.parametrize("schema", ["newick", "nexus"])
@pytest.mark.parametrize("text", [AWKWARD, SAMPLE, SAMPLE.rpartition("\n")[0]])
def test_dendropy_reads_what_is_written(schema, text):
    dendropy = pytest.importorskip("dendropy")
    trees, file = read(text), io.BytesIO()
    trees.write(file, format=schema)
    data = file.getvalue().decode()
    theirs = dendropy.TreeList.get(data=data, schema=schema, store_tree_weights=True)
    both = gs.TreeSet.concat([trees, gs.TreeSet.from_trees(theirs)])
    ours, again = both[: len(trees)], both[len(trees) :]
    assert again.to_newick(lengths=True) == ours.to_newick(lengths=True)
    assert {taxon.label for taxon in theirs.taxon_namespace} == set(trees.taxa)
    same_bits(again.weights, trees.weights)
    assert [bool(tree.is_rooted) for tree in theirs] == trees.is_rooted.tolist()
    assert schema == "newick" or [t.label.replace(" ", "_") for t in theirs] == trees.names


def test_a_root_of_three_children_is_marked_if_asked():
    for rooted, start in ((False, b"(a"), (True, b"[&R] (a")):
        read("(a,b,c);").write(file := io.BytesIO(), rooted=rooted)
        assert file.getvalue().startswith(start)


def test_ape_reads_what_is_written(tmp_path):
    need_ape()
    trees = read(SAMPLE.replace("oak", "'x=y'"))
    files = {"all.nwk": trees, "all.nex": read(SAMPLE), "two.nex": trees[:2]}
    for name, part in files.items():
        part.write(tmp_path / name)
    script = """library(ape)
    for (trees in list(read.tree("all.nwk"), read.nexus("all.nex"), read.nexus("two.nex")))
      for (i in seq_along(trees)) cat(write.tree(trees[[i]], digits = 17), "\n")"""
    lines = subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path, text=True)
    both = gs.TreeSet.from_trees([*files.values(), lines]).to_newick(lengths=True)
    assert both[:8] == both[8:]


@pytest.mark.parametrize("name", ["m.tsv", "m.csv"])
def test_the_medoids_newick_is_the_tree(run, tmp_path, name):
    pandas = pytest.importorskip("pandas")
    (tmp_path / "t.nwk").write_text(AWKWARD * 2, encoding="utf-8")
    for _ in range(2):  # The table holds a tree, and still may be replaced.
        run("medoid", "t.nwk", "-o", name)
    table = pandas.read_csv(name, sep="\t" if name == "m.tsv" else ",")
    assert gs.TreeSet.from_newick(table.newick[0]).taxa == tuple(LABELS)


def test_select(run, tmp_path):
    options = ["--burnin", "25%", "--thin", "100", "--outgroup", "Ibalia", "--drop-taxa", "Ibalia"]
    run("select", *EXAMPLES, *options, "-o", "s.nex")
    expected = (
        gs.read_trees(EXAMPLES, burnin=0.25, thin=100).rooted_on("Ibalia").drop_taxa("Ibalia")
    )
    found = gs.read_trees("s.nex")
    assert found.names == expected.names and found.has_lengths.all()
    both = gs.TreeSet.concat([expected, found]).to_newick(lengths=True)
    assert both[:8] == both[8:]
    with pytest.raises(gs.InputError, match="add --force"):
        run("select", "-o", "s.nex", *EXAMPLES)
    with pytest.raises(gs.InputError, match="may not be an input"):
        run("select", "s.nex", "-o", "s.nex", "--force")
    run("select", EXAMPLES[0], "--thin", "500", "-o", "s.nex", "--force")
    assert len(run("select", "s.nex").splitlines()) == 2


def test_commands_root_and_collapse(run, tmp_path):
    a, b = "[&U] (a:1,b:1,(c:1,(d:1,e:1)99:1)10:1);", "[&U] (d:1,e:1,(b:1,(a:1,c:1)10:0)99:1);"
    (tmp_path / "a").write_text(a)
    (tmp_path / "b").write_text(b)
    for options, expected in (
        ([], 2),
        (["--min-support", "50"], 0),
        (["--min-length", "0.5"], 1),
        (["--rooted", "--outgroup", "d,e"], 2),
        (["--rooted", "--outgroup", "d,e", "--keep-taxa", "a,b,c"], 2),
    ):
        table = run("dist", "a", "--against", "b", "--metric", "rf", *options)
        assert float(table.split()[-1]) == expected
        rows = [line.split() for line in run("compare", a, "b", *options).splitlines()]
        assert [float(row[1]) for row in rows if row[:1] == ["rf"]] == [expected]


TREE_FILES = [
    *(text.encode() for text in (TREES[0], NEXUS, TRACE, TNT, TRACE.partition("\n")[2])),
    b"My trees\n[&W 1] [a\nb] (\na,b);",
    b"a,b),(c,d));\n((a,b),(c,d));",
    NEXUS.encode("utf-16"),
    TREES[0].encode("utf-16-be"),
    gzip.compress(TREES[0].encode() * 99, mtime=0)[:-9],
]


@pytest.mark.parametrize("content", TREE_FILES)
def test_a_file_of_trees_is_never_replaced_by_a_table(run, tmp_path, content):
    (tmp_path / "t2.txt").write_text("".join(TREES))
    for name in ("t1.txt", "d.labels.txt", "d.columns.txt", "m.svg"):
        (tmp_path / name).write_bytes(content)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for attempt in (
        lambda: run("dist", "-o", "t1.txt", "t2.txt"),
        lambda: run("medoid", "-o", "t1.txt", "t2.txt"),
        lambda: run("dist", "t2.txt", "-o", "d.npy"),
        lambda: run("compare", *TREES, "--plot", "m.svg"),
        lambda: gs.pdist(TREES, out="t1.txt"),
        lambda: gs.cdist(TREES, TREES, out="d.npy"),
    ):
        with pytest.raises(gs.OutputError, match="holds trees"):
            attempt()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["d.npy", "d.tsv", "d.csv.gz", "d.phy"])
def test_an_old_result_is_replaced(tmp_path, name):
    trees = read("#NEXUS\nbegin trees;" + "".join(f"tree '(a)' = {tree}" for tree in TREES * 40))
    for _ in range(2):
        gs.pdist(trees, out=tmp_path / name)
    assert not any(map(output.holds_trees, tmp_path.iterdir()))


@pytest.mark.parametrize(
    "words",
    [
        "dist t.nwk --keep-taxa taxa.txt -o taxa.txt",
        "nearest t.nwk --drop-taxa taxa.txt -o link.txt",
        "islands t.nwk --threshold 1 --outgroup taxa.txt -o hard.txt",
        "dist t.nwk --keep-taxa d.labels.txt -o d.npy",
        "dist t.nwk --keep-taxa d.columns.txt -o d.npy",
        "dist t.nwk --keep-taxa d.tsv.partial -o d.tsv",
        "compare t.nwk t.nwk --keep-taxa m.svg --plot m.svg",
        "select t.nwk --keep-taxa taxa.txt -o taxa.txt",
    ],
)
def test_no_input_is_replaced(run, tmp_path, words):
    (tmp_path / "t.nwk").write_text("".join(TREES))
    for name in ("taxa.txt", "d.labels.txt", "d.columns.txt", "d.tsv.partial", "m.svg"):
        (tmp_path / name).write_text("ash\nelm\nfir\noak\n")
    (tmp_path / "link.txt").symlink_to("taxa.txt")
    (tmp_path / "hard.txt").hardlink_to("taxa.txt")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(gs.InputError, match="may not be an input"):
        run(*words.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_standard_streams_are_not_replaced(tmp_path):
    path = tmp_path / "f.txt"
    path.write_text("".join(TREES))
    options = {"env": ENVIRONMENT, "stderr": subprocess.PIPE}
    with path.open("rb") as given, path.open("ab") as appended:
        for words, stream in (
            (["select", "-", "--force", "-o", path], {"stdin": given}),
            (["dist", path], {"stdout": appended}),
        ):
            result = subprocess.run([*COMMAND, *words], **options, **stream)
            assert result.returncode == 1 and b"input" in result.stderr
    assert path.read_text() == "".join(TREES)


@pytest.mark.filterwarnings("ignore:flock")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_a_file_system_without_flock_or_fallocate(tmp_path, monkeypatch, code):
    def unsupported(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    monkeypatch.setattr(os, "posix_fallocate", unsupported, raising=False)
    path = tmp_path / "d.npy"
    with (
        output.exclusive(output.work_files(path)[-1], path),
        pytest.raises(gs.OutputError, match="another run is writing"),
    ):
        gs.pdist(TREES, out=path)
    for _ in range(2):
        same_bits(gs.pdist(TREES, out=path)[:], gs.pdist(TREES))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["d.labels.txt", "d.npy"]


def test_a_full_disk_is_still_an_error(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    with pytest.raises(gs.OutputError, match="No space"):
        gs.pdist(TREES, out=tmp_path / "d.npy")


def test_a_new_name_reaches_the_disk(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    with output.atomic(path := tmp_path / "d.tsv"):
        pass
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
