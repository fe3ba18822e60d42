"""Rogue taxa: planted ones, the information of a consensus, and the command."""

import itertools
import random
import re

import numpy as np
import pytest

import gpusplit as gs
from gpusplit.io import rogue_table
from gpusplit.simulate import markov_chain, posterior_like, random_trees
from gpusplit.summaries.distinct import Sample
from gpusplit.summaries.information import Pruned
from gpusplit.summaries.rogues import rogues
from tests.support import EXAMPLES, cli, close_to, messy


def planted(texts, *subtrees):
    """The trees, with each subtree next to a random leaf."""
    rng, result = random.Random(0), []
    for text in texts:
        for subtree in subtrees:
            leaf = rng.choice(list(re.finditer(r"t\d+", text)))
            text = f"{text[: leaf.start()]}({leaf[0]},{subtree}){text[leaf.end() :]}"
        result.append(text)
    return result


def test_information_is_treedists():
    """The values are TreeDist 2.14's ConsensusInfo(trees, "phylogenetic")."""
    texts = ["((a,b),c,(d,(e,f)));"] * 2 + ["((a,b),d,(c,(e,f)));", "((a,c),d,(b,(e,f)));"]
    assert rogues(texts).information == close_to(4.15719109447579)
    assert rogues(texts[:3]).information == close_to(7.10238869319158)
    assert rogues(gs.read_trees(EXAMPLES)).information == close_to(377.626132206928)


@pytest.mark.parametrize("n_leaves", [5, 6, 7, 11, 66])
def test_every_gain_is_that_of_pruning_the_trees(n_leaves):
    texts = planted(posterior_like(14, n_leaves - 1, moves=n_leaves // 2), "x")
    texts += [text.replace(f"t{n_leaves - 1}", "x") for text in messy(3, n_leaves, seed=0)]
    trees = gs.TreeSet.from_newick([f"[&W {1 + i % 3}]{text}" for i, text in enumerate(texts)])

    def pruned(some, dropped=()):
        return Pruned(
            Sample.of(some.packed.forest, some.packed.topologies, some.weights), [*dropped]
        )

    for dropped in ([], [0, 2])[: 1 + (n_leaves > 6)]:
        current = pruned(trees, dropped)
        for taxon in set(range(n_leaves)) - set(dropped):
            rest = trees.drop_taxa([trees.taxa[leaf] for leaf in (*dropped, taxon)])
            assert current.information + current.gains()[taxon] == close_to(
                pruned(rest).information
            )


@pytest.mark.parametrize("subtrees", [["x"], ["x", "y", "z"], ["(x,y)"], ["(x,(y,z))"]])
@pytest.mark.parametrize("seed", range(3))
def test_planted_rogues_are_found_and_no_others(subtrees, seed):
    trees = gs.TreeSet.from_newick(planted(posterior_like(200, 40, seed=seed), *subtrees))
    found, expected = rogues(trees), set(re.findall("[xyz]", "".join(subtrees)))
    assert set(found.taxa) == expected
    assert set(sorted(found.instability, key=found.instability.get)[-len(expected) :]) == expected
    for count, total in enumerate(found.gains.cumsum(), start=1):
        after = rogues(trees.drop_taxa(found.taxa[:count]))
        assert after.information == close_to(found.information + total)
    assert after.taxa == []


@pytest.mark.parametrize(
    "texts",
    [
        list(posterior_like(300, 50)),
        markov_chain(300, 30),
        random_trees(100, 20),
        random_trees(1, 20) * 3,
        ["(a,b,c,d,e,f);"],
        ["((a,b),c,d);", "((a,c),b,d);"],
        ["(a,b,c);"],
    ],
    ids=range(7),
)
def test_a_sample_without_a_rogue_gives_none(texts):
    found = rogues(texts)
    assert (found.taxa, found.gains.tolist()) == ([], [])


def test_instability_by_definition():
    texts = messy(12, 9, seed=3)
    trees = gs.TreeSet.from_newick([f"[&W {1 + i}]{text}" for i, text in enumerate(texts * 2)])
    spreads = np.zeros((9, 9))
    for i, j in itertools.permutations(range(9), 2):
        sides = (trees.splits(tree).to_bool() for tree in range(len(trees)))
        logs = np.log([2 + (side[:, i] != side[:, j]).sum() for side in sides])
        spreads[i, j] = np.sqrt(np.cov(logs, aweights=trees.weights, ddof=0))
    expected = dict(zip(trees.taxa, spreads.sum(axis=1) / 8, strict=True))
    assert rogues(trees).instability == close_to(expected)
    assert set(rogues(texts[:1] * 3).instability.values()) == {0}


def test_refusals():
    with pytest.raises(gs.InputError, match=r"tree 2 .* lacks 'd'"):
        rogues("((a,b),c,d); (a,b,c);")
    with pytest.raises(gs.InputError, match="all 0"):
        rogues("[&W 0]((a,b),c,d);")


@pytest.mark.parametrize(("name", "label"), [("out.tsv", '=x "y"'), ("out.csv", "-x, y")])
def test_the_command_writes_what_drop_taxa_reads(tmp_path, name, label):
    sample, table = tmp_path / "sample.nwk", tmp_path / name
    sample.write_text("\n".join(planted(posterior_like(100, 20), f"'{label}'")))
    first = cli("rogues", sample, "-o", table)
    assert "dropping 1 rogue taxon" in first.stderr
    assert len(table.read_text().splitlines()) == 22

    second = cli("rogues", sample, "--drop-taxa", table)
    assert "no rogue taxa" in second.stderr
    assert [line.split("\t")[1] for line in second.stdout.splitlines()] == ["rogue"] + ["no"] * 20


def test_tables_that_are_empty_or_edited():
    def read(*rows):
        return rogue_table.read("list", ["taxon;rogue;gain", *rows], ["a", "b"])

    assert read() == read("a;no;nan", "", ";;") == []
    assert read("a;no", '"b";Yes') == ["b"]
    assert rogue_table.read("list", [], []) is rogue_table.read("list", ["taxon", "a"], []) is None
    with pytest.raises(gs.InputError, match="list, line 3: rogue must be yes or no"):
        read("a;no", "b;maybe")


def test_the_command_drops_the_burn_in_once():
    result = cli("rogues", *EXAMPLES)
    assert result.stderr.count("501 read, 125 dropped as burn-in, 376 kept") == 2
    expected = rogues(gs.read_trees(EXAMPLES, burnin=0.25)).instability
    rows = [line.split("\t") for line in result.stdout.splitlines()[1:]]
    assert {row[0]: float(row[3]) for row in rows} == close_to(expected)
