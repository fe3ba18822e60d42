"""``gpusplit summary`` and ``support``, their plots, and what other programs read of them."""

import subprocess

import dendropy
import numpy as np
import pytest

import gpusplit as gs
from gpusplit.plots import plot_match, render
from gpusplit.plots.summary import plot_summary
from gpusplit.summaries import METHODS
from tests.support import EXAMPLES, cli, close_to, need_ape
from tests.test_summaries import DATED, below, supports_of


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Every kind of summary, by the path of its NEXUS file. Its Newick lies beside that."""
    folder, example = tmp_path_factory.mktemp("summaries"), gs.read_trees(EXAMPLES)[::20]
    dated = [text.replace("t1:", "'A/swine (2009)':") for text in DATED]
    trees = [gs.summarize(sample, method) for sample in (dated, example) for method in METHODS]
    trees += [gs.summarize(example, "majority", outgroup="Ibalia")]
    trees += [gs.summarize(example.to_newick(), "greedy")]
    trees += [gs.support(example[9], example, measure) for measure in ("transfer", "gcf")]
    for number, tree in enumerate(trees):
        tree.write(folder / f"{number}.nex")
        tree.write(folder / f"{number}.tre")
    return {folder / f"{number}.nex": tree for number, tree in enumerate(trees)}


def test_dendropy_reads_each_output(outputs):
    for path, ours in outputs.items():
        name = {"frequency": "posterior", "gcf": "gCF"}.get(ours.measure, ours.measure)
        nexus = dendropy.Tree.get(path=path, schema="nexus", preserve_underscores=True)
        plain = dendropy.Tree.get(path=path.with_suffix(".tre"), schema="newick")
        assert nexus.is_rooted == plain.is_rooted == (ours.rooted or ours.tree.is_rooted[0])
        nodes, labelled = list(nexus.postorder_node_iter()), list(plain.postorder_node_iter())
        assert list(map(below, nodes)) == ours.clades()
        for read, known in (
            ([node.annotations.get_value(name) for node in nodes], ours.supports),
            ([node.label for node in labelled[:-1]], ours.supports[:-1]),
            ([node.edge.length for node in nodes], ours.nodes.lengths),
        ):
            assert np.array(read, float) == pytest.approx(known, abs=1e-6, nan_ok=True)
        if ours.heights is not None:
            for key, known in (("height", ours.heights), ("height_95%_HPD", ours.intervals)):
                read = [node.annotations.get_value(key) for node in nodes]
                assert np.array(read, float).tolist() == known.tolist()


def test_ape_reads_each_output(outputs):
    need_ape()
    script = """for (path in commandArgs(TRUE))
        for (t in list(ape::read.nexus(path), ape::read.tree(sub("nex$", "tre", path))))
            cat(length(t$tip.label), t$Nnode, format(sum(t$edge.length), digits = 15), "\\n")"""
    script = "{" + " ".join(script.split()) + "}"
    lines = subprocess.check_output(["Rscript", "-e", script, *outputs], text=True).splitlines()
    for line, ours in zip(lines, np.repeat([*outputs.values()], 2), strict=True):
        is_tip = ours.nodes.postfix >= 0
        known = [is_tip.sum(), (~is_tip).sum(), np.nansum(ours.nodes.lengths)]
        assert list(map(float, line.split())) == close_to(known)


def test_a_posterior_goes_to_an_annotated_tree_with_one_burn_in(tmp_path):
    out, picture = tmp_path / "summary.nex", tmp_path / "summary.svg"
    result = cli("summary", *EXAMPLES, "-o", out, "--plot", picture, "--outgroup", "Ibalia")
    assert (result.returncode, result.stdout) == (0, "")
    assert result.stderr.count("The first 25% of each chain") == 1
    sample, tree = gs.read_trees(EXAMPLES, burnin=0.25), gs.read_trees(out)
    means = [float(line.split()[-1]) for line in result.stderr.splitlines()[-3:]]
    majority = gs.summarize(sample, "majority").tree
    own, of_majority = gs.cdist([tree, majority], sample).mean(axis=1)
    assert means == pytest.approx([own, gs.medoid(sample).mean, of_majority], rel=1e-5)
    assert means[0] == min(means)
    assert tree.is_rooted[0] and "Ibalia" in picture.read_text()

    again = cli("support", out, *EXAMPLES, "--burnin", "0.25")
    assert "by default" not in again.stderr
    assert again.stdout == f"[&R] {gs.support(tree, sample).to_newick()}\n"


def test_each_cluster_gets_its_own_tree(tmp_path):
    a, b = "((a,b),(c,d),((e,f),(g,h)));\n", "((a,e),(c,g),((b,f),(d,h)));\n"
    (tmp_path / "two.nwk").write_text(b * 10 + a * 30)
    out = tmp_path / "out.nex"
    result = cli("summary", tmp_path / "two.nwk", "--method", "strict", "--clusters", "-o", out)
    assert "cluster 1 (75%)" in result.stderr
    found = gs.read_trees(out)
    assert found.names == ["cluster_1", "cluster_2"]
    assert gs.cdist(found, [a, b], "rf").tolist() == [[0, 10], [10, 0]]
    assert out.read_text().count("posterior=1.0") == 10


def test_the_commands_replace_no_trees(tmp_path):
    first, second = tmp_path / "1.nwk", tmp_path / "2.nwk"
    for path in (first, second):
        path.write_text("((a,b),c,d);\n((a,b),c,d);\n")
    for arguments, message in (
        (["summary", "-o", first, second], "add --force"),
        (["support", first, second, "-o", first, "--force"], "may not be an input"),
        (["support", first, second], "holds 2 trees"),
        (["summary", first, "--plot", second], "must end in .svg"),
    ):
        result = cli(*arguments)
        assert result.returncode == 1 and message in result.stderr
    assert first.read_text() == second.read_text() == "((a,b),c,d);\n((a,b),c,d);\n"


def test_the_plot_shows_ages_supports_and_intervals():
    summary = gs.summarize([text.replace("t1:", "$x^$:") for text in DATED], "mcc")
    figure = plot_summary(summary)
    (axes,) = figure.axes
    texts = {text.get_text(): text.get_position() for text in axes.texts}
    assert texts["t3"][0] == close_to(-3) and texts["$x^$"][0] == close_to(-1)
    assert {str(int(100 * s)) for s in supports_of(summary).values() if s < 1} <= texts.keys()
    bars = sorted((-bar[1, 0], -bar[0, 0]) for bar in axes.collections[1].get_segments())
    assert bars == sorted(map(tuple, summary.intervals[summary.nodes.postfix < 0]))
    assert b"$x^$" in render(figure, "svg")


def test_only_differences_are_thick_in_a_match():
    a, b = "((a,b),(c,d),(e,(f,(g,h))));", "((a,b),c,d,e,(g,(f,h)));"
    for other, counts in ((a, [[0, 0], [0, 0]]), (b, [[2, 1], [0, 1]])):
        panels = plot_match(a, other, gs.match(a, other)).axes[:2]
        assert [[len(c.get_segments()) for c in axes.collections[1:]] for axes in panels] == counts
