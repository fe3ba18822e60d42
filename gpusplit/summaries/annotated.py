"""`AnnotatedTree`, the result of a summary, and how it is written."""

import functools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from gpusplit import bitsets
from gpusplit.arrays import Array
from gpusplit.forest.nodes import Nodes, nodes_of
from gpusplit.io import writer
from gpusplit.treeset import TreeSet

#: The name of each measure of support in a NEXUS comment. The first is TreeAnnotator's.
_NEXUS_NAMES = {"frequency": "posterior", "transfer": "transfer", "gcf": "gCF"}


class MeanDistances(NamedTuple):
    """The weighted mean distances to a sample of its summary, medoid and majority consensus.

    The medoid of a large sample may cost far more than the summary. `medoid_is_exact` is then
    False, and `medoid` is that of the most central sampled tree that was found: the true medoid's
    is the same or less.
    """

    summary: float
    medoid: float
    majority: float
    medoid_is_exact: bool


@dataclass(frozen=True, eq=False, repr=False)
class AnnotatedTree:
    """One tree, with what a sample says about each of its nodes.

    The arrays have a row for each node, in the order in which Newick ends them: children come
    before their parent, and the root is last. `clades` names the taxa below each.

    Attributes
    ----------
    tree
        The tree itself, with its branch lengths, as a `TreeSet` of one.
    supports
        float64, from 0 to 1: that of the branch above each node. It is NaN for a tip, for a branch
        that no tree of the sample could have had, and for the root unless `rooted`.
    rooted
        Whether the supports are those of clades, and not of splits.
    method, measure
        How the tree was chosen (``"given"`` if it was not), and what the supports are.
    heights
        float64, or None unless the sample is of time trees: each node's mean age, counted back
        from the youngest tip.
    intervals
        float64, nodes x 2, or None likewise: the shortest interval that holds 95% of those ages.
    distances
        Its `MeanDistances`, if they were measured.
    """

    tree: TreeSet
    supports: Array
    rooted: bool
    method: str = "given"
    measure: str = "frequency"
    heights: Array | None = None
    intervals: Array | None = None
    distances: MeanDistances | None = None

    def __repr__(self) -> str:
        kind = "dated" if self.heights is not None else "rooted" if self.rooted else "unrooted"
        return f"<AnnotatedTree: {self.method}, {len(self.tree.taxa):,} taxa, {kind}>"

    @functools.cached_property
    def nodes(self) -> Nodes:
        """The nodes, with their `parents` and the `lengths` of the branches above them."""
        return nodes_of(self.tree.packed)

    def clades(self) -> list[frozenset[str]]:
        """The taxa at or below each node."""
        taxa = self.tree.packed.forest.taxa
        masks = (bitsets.unpack(row, len(taxa)) for row in self.nodes.clades())
        return [frozenset(taxa[taxon] for taxon in mask.nonzero()[0]) for mask in masks]

    def to_newick(self, *, lengths: bool = True) -> str:
        """The tree as one Newick string, with the supports as labels of the inner nodes."""
        labels = self._labels(), None
        return next(writer.newick(self.tree.packed, lengths=lengths, annotate=lambda _: labels))

    def write(self, path: str | os.PathLike[str] | IO[bytes], *, format: str | None = None) -> None:
        """Write NEXUS with TreeAnnotator's annotations, or Newick with supports as labels.

        `path` and `format` are as in `TreeSet.write`.
        """
        write_together([self], path, format=format)

    def _labels(self) -> list[str]:
        return [*map(_support_text, self.supports[:-1].tolist()), ""]

    def _comments(self) -> list[str]:
        name = _NEXUS_NAMES[self.measure]
        fields = [[] if math.isnan(s) else [f"{name}={_support_text(s)}"] for s in self.supports]
        if self.heights is not None and self.intervals is not None:
            ages = zip(fields, self.heights.tolist(), self.intervals.tolist(), strict=True)
            for own, height, (low, high) in ages:
                own += [f"height={height!r}", f"height_95%_HPD={{{low!r},{high!r}}}"]
        return [f"[&{','.join(own)}]" if own else "" for own in fields]


def write_together(
    annotated: Sequence[AnnotatedTree],
    path: str | os.PathLike[str] | IO[bytes],
    *,
    format: str | None = None,
    names: Sequence[str] = (),
) -> None:
    """Write summaries of one sample's taxa to one file, under their own names or `names`."""
    trees = TreeSet.concat(summary.tree for summary in annotated)
    if names:
        records = trees.records.copy()
        records["name"], records["run"] = names, 0
        trees = TreeSet(trees.packed, records, trees.run_info[:1])
    if format is None:
        named = isinstance(path, str | os.PathLike)
        format = writer.format_of(Path(str(path))) if named else "newick"

    def annotate(nodes: Nodes) -> tuple[list[str] | None, list[str] | None]:
        batch = annotated[nodes.first : nodes.first + len(nodes.ends) - 1]
        if format == "nexus":
            return None, [text for tree in batch for text in tree._comments()]
        return [text for tree in batch for text in tree._labels()], None

    trees.write(path, format=format, annotate=annotate, rooted=annotated[0].rooted)


def _support_text(support: float) -> str:
    """Always with a decimal point: FigTree takes the type of an annotation from its spelling."""
    return "" if math.isnan(support) else repr(round(float(support), 6))
