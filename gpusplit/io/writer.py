"""Trees as Newick and NEXUS. Lengths have the fewest digits that read back exactly."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import orjson

from gpusplit.arrays import Array
from gpusplit.errors import InputError
from gpusplit.forest import Trees
from gpusplit.forest.nodes import Nodes, unfold
from gpusplit.io.newick import quote
from gpusplit.io.records import Recorded

#: Gives the labels and the comments of some nodes: each None, or a string for every node. An inner
#: node's label follows its ')'. A comment, brackets included, goes before the node's ':'.
Annotate = Callable[[Nodes], tuple[Sequence[str] | None, Sequence[str] | None]]

_ENDINGS = {
    "newick": (".nwk", ".newick", ".tre", ".tree", ".treefile", ".txt"),
    "nexus": (".nex", ".nexus", ".nxs", ".trees", ".t"),
}


def format_of(path: Path) -> str:
    """The format of trees that a file's name asks for."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    for kind, endings in _ENDINGS.items():
        if ending in endings:
            return kind
    raise InputError(
        f"{path}: the name must end in .nwk or .tre for Newick, or in .nex or .trees for NEXUS "
        "(and may add .gz)"
    )


def newick(
    trees: Trees,
    *,
    lengths: bool = False,
    annotate: Annotate | None = None,
    tips: Sequence[str] | None = None,
) -> Iterator[str]:
    """Each tree as Newick, rooted as it is held. `tips` is the text to write for each taxon."""
    tips = [quote(label) for label in trees.forest.taxa] if tips is None else tips
    texts = np.array([*tips, ")"], object)
    for nodes in unfold(trees):
        is_leaf, is_root = nodes.postfix >= 0, nodes.parents < 0
        # A node's text is: the '(' of those that start with it; itself; and a ',' or ';'.
        opened = np.bincount(nodes.first_leaves()[~is_leaf], minlength=len(is_leaf))
        depths, which = np.unique(opened, return_inverse=True)
        columns = [np.array(["(" * depth for depth in depths.tolist()], object)[which]]
        columns.append(texts[np.where(is_leaf, nodes.postfix, -1)])
        labels, comments = annotate(nodes) if annotate else (None, None)
        if labels is not None:
            columns.append(np.where(is_leaf, "", _objects([t and quote(t) for t in labels])))
        if comments is not None:
            columns.append(_objects(comments))
        if lengths and trees.lengths and len(is_leaf):
            columns.append(_length_texts(nodes.lengths))
        columns.append(_objects(["", ","])[(np.roll(is_leaf, -1) & ~is_root).view(np.int8)])
        pieces = np.stack(columns, axis=1).ravel().tolist()
        bounds = (nodes.ends * len(columns)).tolist()
        for start, end in itertools.pairwise(bounds):
            text = "".join(pieces[start:end])
            yield f"({text});" if end - start == len(columns) else text + ";"


def _objects(texts: Sequence[str]) -> Array:
    return np.array(texts, object)


def _length_texts(lengths: Array) -> Array:
    text = orjson.dumps(lengths, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode()
    return _objects((":" + text.replace(",", ",:")).replace(":null", "").split(","))


def write(
    file: IO[bytes],
    sample: Recorded,
    names: Sequence[str],
    kind: str,
    annotate: Annotate | None,
    rooted: bool,
) -> None:
    """Write trees with their lengths, weights and rooting, and in NEXUS their `names`."""
    trees, records = sample.packed, sample.records
    if not trees.forest.leaf_counts(trees.topologies).all():
        raise InputError("a tree has no leaves left, and cannot be written")
    has_root = (trees.roots & 1) | rooted
    marks = np.where(records["unrooted"], "[&U] ", np.where(has_root, "[&R] ", "")).tolist()
    weights = ["" if math.isnan(w) else f"[&W {w!r}] " for w in records["weight"].tolist()]
    starts, tips, end = [""] * len(marks), None, b""
    if kind == "nexus":
        head, tips = _nexus_head(trees)
        file.write(head.encode(errors="replace"))
        starts, end = [f"\ttree {_nexus_word(name)} = " for name in names], b"end;\n"
    texts = newick(trees, lengths=True, annotate=annotate, tips=tips)
    for line in zip(starts, marks, weights, texts, strict=True):
        file.write("".join(line).encode(errors="replace") + b"\n")
    file.write(end)


def _nexus_word(label: str) -> str:
    return f"'{label}'" if quote(label) == label and label.startswith("*") else quote(label)


def _nexus_head(trees: Trees) -> tuple[str, list[str] | None]:
    """All that comes before the first tree, and the text for each taxon's tip."""
    present = trees.taxon_numbers().tolist()
    labels = [quote(trees.forest.taxa[taxon]) for taxon in present]
    lines = ["#NEXUS", "", "begin taxa;", f"\tdimensions ntax={len(labels)};", "\ttaxlabels"]
    lines += [*(f"\t\t{label}" for label in labels), "\t;", "end;", "", "begin trees;"]
    if len(trees.leaf_sets()[0]) > 1:  # ape gives every tree all the taxa of a Translate table.
        return "\n".join(lines) + "\n", None
    tips = [""] * len(trees.forest.taxa)
    for key, taxon in enumerate(present, 1):
        tips[taxon] = str(key)
    table = ",\n".join(f"\t\t{key} {label}" for key, label in enumerate(labels, 1))
    lines += ["\ttranslate", table, "\t;"]
    return "\n".join(lines) + "\n", tips
