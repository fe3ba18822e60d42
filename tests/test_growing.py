"""Files that grow, and the store that grows with them."""

import gzip
import os
import random
from pathlib import Path

import pytest
from xopen import xopen

import gpusplit as gs
from gpusplit.io.branches import Branches
from gpusplit.io.growing import Log, trees_in
from tests.support import EXAMPLES, messy, same_bits, shared

pytestmark = pytest.mark.filterwarnings("ignore::gpusplit.GpusplitWarning")

SMALL = {
    "newick": "(a:1,b:2,(c:3,'d;e':4):5):0.25;\r\n[&W 2] ((a,c),b,'d;e');\n((a,b),(c,f))\n",
    "nexus": "#NEXUS\n[x]\nbegin taxa; taxlabels a b c d; end;\nbegin trees; translate 1 a, 2 b,\n"
    "3 c, 4 d;\ntree STATE_0 = [&R] ((1:1,2[&r=1]:1):1,(3:1,4:1):1);\n"
    "tree STATE_9 = [&U] ((1,3),2,4);\nEnd;\nbegin trees; translate 1 d, 2 c, 3 a, 4 b;\n"
    "tree STATE_20 = ((1,3),2,4);\nend;\n",
    "revbayes": "Iteration\tPosterior\tpsi\n0\t-1.5\t((a:1,b:1):1,(c:1)d:1):0.5;\n"
    "10\t-2.5\t((a:1,c:1):1,(b:1,d:1):1):0.25;\n20\t-2\t((a:1,d:1):1,(b:1,c:1):1);\n",
    "late ancestor": "((a,b),(c)d,e);\n((a,b),(c,d),e);\n((a,c),(b)x,e);\n",
    "tnt": "tread\n(a (b (c d)))*\n(a (c (b d)));\nproc-;\n",
}


def unpacked(path):
    with xopen(path, "rb") as file:
        return file.read()


def append(path, data):
    with Path(path).open("ab") as file:
        file.write(data)


def assert_as_read_whole(logs, **options):
    """The same trees, down to the numbering."""
    ours = trees_in(logs, Branches(**options))
    whole = gs.read_trees([log.name for log in logs], **options)
    assert ours.run_info == whole.run_info
    assert repr(ours.records.tolist()) == repr(whole.records.tolist())
    assert ours.packed.forest.taxa == whole.packed.forest.taxa
    for field in ("bits", "offsets", "splits", "leaves"):
        same_bits(getattr(ours.packed.forest, field), getattr(whole.packed.forest, field))
    same_bits(ours.packed.topologies, whole.packed.topologies)
    same_bits(ours.packed.roots, whole.packed.roots)
    for tree in range(0, len(whole), 1 + len(whole) // 10):
        same_bits(ours.packed.edge_lengths(tree), whole.packed.edge_lengths(tree))


@pytest.mark.parametrize("text", SMALL.values(), ids=SMALL)
def test_a_file_that_grows_byte_by_byte(text, tmp_path):
    path = tmp_path / "log"
    log, counts = Log(path, Branches()), []
    for byte in text.encode():
        append(path, bytes([byte]))
        changed = log.refresh()
        assert changed or len(log) == (counts or [0])[-1]
        counts.append(len(log))
        try:
            gs.read_trees(path)
        except gs.TreeFileError:
            continue  # Watching takes the whole trees that come before such a cut.
        assert_as_read_whole([log])
    assert counts[-1] == len(gs.read_trees(path)) > 1


@pytest.mark.parametrize(
    "name",
    ["examples", "beast2_h3n2.trees", "beast1_wnv.trees", "revbayes_primates.trees"],
)
@pytest.mark.parametrize("options", [{}, {"min_length": 0.02}])
def test_real_logs_in_uneven_pieces_are_read_once(name, options, tmp_path):
    sources = EXAMPLES if name == "examples" else [shared(f"corpus/samples/{name}.gz")]
    texts, rng = [unpacked(source)[:3_000_000] for source in sources], random.Random(1)
    logs = [Log(tmp_path / f"run{run}", Branches(**options)) for run in range(len(texts))]
    longest = max(len(line) for text in texts for line in text.splitlines())
    cuts = [sorted(rng.sample(range(len(text) // 10, len(text)), 6)) for text in texts]
    for step in range(7):
        for log, text, own in zip(logs, texts, cuts, strict=True):
            piece, before = text[[0, *own][step] : [*own, None][step]], log.bytes_read
            append(log.name, piece)
            log.refresh()
            assert len(piece) <= log.bytes_read - before <= len(piece) + longest + 8300
            before = log.bytes_read
            assert not log.refresh()
            assert (log.bytes_read, log.restarts) == (before, 0)
        assert_as_read_whole(logs, **options)


def test_mrbayes_writes_over_its_closing_end(tmp_path):
    lines = unpacked(EXAMPLES[0]).splitlines(keepends=True)
    first = next(place for place, line in enumerate(lines) if b"tree gen" in line)
    path = tmp_path / "run.t"
    path.write_bytes(b"".join(lines[:first]) + b"end;\n")
    log = Log(path, Branches())
    log.refresh()
    assert "no trees" in log.waiting
    for count, line in enumerate(lines[first : first + 8], 1):
        with path.open("r+b") as file:
            file.seek(-len(b"end;\n"), os.SEEK_END)
            for piece in (line[:40], line[40:] + b"en", b"d;\n"):
                file.write(piece)
                file.flush()
                log.refresh()
        assert (len(log), log.restarts) == (count, 0)
        assert_as_read_whole([log])


@pytest.mark.parametrize("count", [100, 400, 500], ids=["shorter", "as long", "longer"])
@pytest.mark.parametrize("how", ["in place", "replaced", "deleted"])
@pytest.mark.parametrize("changed", [slice(0, 1), slice(90, None), slice(50, 95)])
def test_a_log_that_is_written_anew(count, how, changed, tmp_path):
    trees, others = (messy(500, 40, seed, polytomies=0) for seed in (1, 2))
    path = tmp_path / "log"
    path.write_text("\n".join(trees[:400]) + "\n")
    log = Log(path, Branches())
    log.refresh()
    trees[changed] = others[changed]
    if how == "deleted":
        path.unlink()
        assert log.refresh()
        assert "does not exist" in log.waiting
    target = tmp_path / "draft" if how == "replaced" else path
    target.write_text("\n".join(trees[:count]) + "\n")
    target.replace(path)
    os.utime(path, (1, 1))
    assert log.refresh()
    assert (len(log), log.restarts) == (count, 1)
    assert_as_read_whole([log])


def test_a_newer_copy_of_a_log_is_no_restart(tmp_path):
    text, path, draft = unpacked(EXAMPLES[0]), tmp_path / "run.t", tmp_path / "draft"
    log, changes = Log(path, Branches()), []
    for size in (50_000, 50_000, 90_000, None):
        draft.write_bytes(text[:size])
        draft.replace(path)
        changes.append(log.refresh())
    assert (changes, log.restarts) == ([True, False, True, True], 0)
    assert_as_read_whole([log])


def test_a_compressed_log_is_read_again_when_it_changes(tmp_path):
    packed, path = gzip.compress(unpacked(EXAMPLES[0])), tmp_path / "run.t.gz"
    log = Log(path, Branches())
    for piece in (packed[:20], packed[20:30_000], packed[30_000:]):
        append(path, piece)
        log.refresh()
        assert (log.waiting is None) == (len(piece) > 20)
        if len(log):
            assert_as_read_whole([log])
    assert len(log) == 501
    assert not log.refresh()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [("((a,b),c,d));\n", "line 2, tree 2: unbal"), ("([a,b,c);\n(a,b,c);\n", "never closed")],
)
def test_damage_is_an_error_until_it_is_mended(damage, cause, tmp_path):
    path = tmp_path / "log"
    log = Log(path, Branches())
    path.write_text("((a,b),c,d);\n")
    log.refresh()
    append(path, damage.encode())
    for _ in range(2):
        with pytest.raises(gs.TreeFileError, match=cause):
            log.refresh()
    path.write_text("((a,b),c,d);\n" * 3)
    assert log.refresh()
    assert len(log) == 3


def test_only_a_regular_file_is_watched(tmp_path):
    for name in ("-", tmp_path):
        with pytest.raises(gs.InputError, match="only a regular file"):
            Log(name, Branches()).refresh()
