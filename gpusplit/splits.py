"""`Splits`, an array of bipartitions of one set of leaves."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusplit import bitsets
from gpusplit.arrays import Array
from gpusplit.errors import InputError, LimitError
from gpusplit.forest import Forest, taxon_key
from gpusplit.io.branches import Branches
from gpusplit.io.sample import gather
from gpusplit.limits import MAX_TAXA

_SHOWN_SPLITS, _SHOWN_LEAVES = 12, 24


def array_module(array: Any) -> Any:
    """CuPy for its arrays, and NumPy for anything else."""
    return sys.modules["cupy"] if type(array).__module__.startswith("cupy") else np


@dataclass(frozen=True, eq=False, repr=False)
class Splits:
    """Splits as packed bitsets. A set bit puts a leaf on the first side.

    Attributes
    ----------
    bits
        uint64, one row for each split; leaf i is bit i % 64 of word i // 64. NumPy or CuPy.
    n_leaves
        The number of leaves.
    taxa
        Their labels, if they have any.

    Examples
    --------
    >>> splits = Splits.from_text(["AB|CDEF", "ABC|DEF"])
    >>> splits
    <Splits: 2 of 6 leaves
      AB|CDEF
      ABC|DEF>
    >>> splits.sizes
    array([2, 3])
    """

    bits: Array
    n_leaves: int
    taxa: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.n_leaves > MAX_TAXA:
            raise LimitError(f"the splits have {self.n_leaves:,} leaves; the limit is {MAX_TAXA:,}")
        width = bitsets.words_for(self.n_leaves)
        if self.bits.dtype != np.uint64 or self.bits.shape[1:] != (width,) or self.n_leaves < 1:
            raise InputError(f"splits need at least one leaf, and {width} uint64 words each")
        if self.n_leaves % 64 and (self.bits[:, -1] >> np.uint64(self.n_leaves % 64)).any():
            raise InputError(f"bits are set beyond leaf {self.n_leaves}")
        if self.taxa is not None and len(set(map(taxon_key, self.taxa))) != self.n_leaves:
            raise InputError(f"splits of {self.n_leaves} leaves need as many distinct taxa")

    @classmethod
    def from_bool(cls, mask: Any, taxa: Sequence[str] | None = None) -> "Splits":
        """Splits from an array of booleans.

        Parameters
        ----------
        mask
            Splits x leaves: True puts a leaf on the first side. A CuPy array stays on its GPU.
        taxa
            A label for each leaf.

        Returns
        -------
        The `Splits`, one for each row.

        Examples
        --------
        >>> Splits.from_bool([[True, True, False, False]], taxa=["A", "B", "C", "D"]).to_text()
        ['AB|CD']
        """
        xp = array_module(mask)
        mask = xp.atleast_2d(xp.asarray(mask))
        if mask.ndim != 2 or (mask.dtype != bool and ((mask != 0) & (mask != 1)).any()):
            raise InputError("a mask must be a splits x leaves array of booleans")
        return cls(bitsets.pack(mask, xp), mask.shape[1], None if taxa is None else tuple(taxa))

    @classmethod
    def from_text(cls, texts: str | Iterable[str], taxa: Sequence[str] | None = None) -> "Splits":
        """Splits from text such as ``"AB|CDEF"`` or ``"ash,elm|fir,oak,yew"``.

        Parameters
        ----------
        texts
            One split or several, all of the same leaves. Labels are separated by commas or else by
            spaces; with neither, each letter is a leaf.
        taxa
            The order of the leaves. By default they are sorted.

        Returns
        -------
        The `Splits`, one for each text.

        Examples
        --------
        >>> Splits.from_text("oak,ash|fir,elm,yew").taxa
        ('ash', 'elm', 'fir', 'oak', 'yew')
        """
        parsed = [_sides(text) for text in ([texts] if isinstance(texts, str) else texts)]
        if taxa is None:
            taxa = sorted(parsed[0][0] + parsed[0][1]) if parsed else []
        keys = [taxon_key(label) for label in taxa]
        mask = np.zeros((len(parsed), len(keys)), bool)
        for row, (first, second) in zip(mask, parsed, strict=True):
            if sorted(map(taxon_key, first + second)) != sorted(set(keys)):
                text = f"{','.join(first)}|{','.join(second)}"
                raise InputError(f"the split {text[:80]!r} does not have each leaf exactly once")
            row[:] = np.isin(keys, [taxon_key(label) for label in first])
        return cls.from_bool(mask, taxa)

    @classmethod
    def from_tree(cls, tree: Any) -> "Splits":
        """The splits of a tree's inner branches.

        Parameters
        ----------
        tree
            One tree: a Newick string, a `TreeSet` of one, or another library's tree.

        Returns
        -------
        The `Splits` that have at least two leaves on each side.

        Examples
        --------
        >>> Splits.from_tree("((A,B),C,(D,E));").smaller_sides()
        [['A', 'B'], ['D', 'E']]
        """
        forest, topologies, *_ = gather(tree, Branches(lengths=False)).packed
        if len(topologies) != 1:
            raise InputError(f"expected one tree, not {len(topologies):,}")
        return splits_of(forest, forest.split_rows(topologies[0]), topologies[0])

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, index: Any) -> "Splits":
        return Splits(self.bits[index].reshape(-1, self.bits.shape[1]), self.n_leaves, self.taxa)

    def __repr__(self) -> str:
        lines = self[:_SHOWN_SPLITS].to_text(most=_SHOWN_LEAVES)
        lines += ["..."] * (len(self) > _SHOWN_SPLITS)
        return "\n  ".join([f"<Splits: {len(self):,} of {self.n_leaves:,} leaves", *lines]) + ">"

    @property
    def sizes(self) -> Array:
        """The number of leaves on each split's first side."""
        return bitsets.sizes(self.bits, array_module(self.bits))

    def to_bool(self) -> Array:
        """The splits as a NumPy array of booleans."""
        bits: Any = self.bits
        return bitsets.unpack(bits if array_module(bits) is np else bits.get(), self.n_leaves)

    def smaller_sides(self) -> list[list[str]]:
        """The labels on the smaller side of each split, sorted."""
        labels = self._labels()
        return [sorted(labels[row ^ (2 * row.sum() > len(row))]) for row in self.to_bool()]

    def _labels(self) -> Array:
        return np.array(self.taxa or [str(leaf) for leaf in range(self.n_leaves)], object)

    def to_text(self, *, most: int | None = None) -> list[str]:
        """The splits as `from_text` reads them, or with at most `most` labels on a side."""
        labels = self._labels()
        comma = "," if any(len(label) > 1 for label in labels) else ""

        def side(names: Array) -> str:
            hidden = len(names) - len(names[:most])
            return comma.join(names[:most]) + (f" and {hidden:,} more" if hidden else "")

        return [f"{side(labels[row])}|{side(labels[~row])}" for row in self.to_bool()]


def splits_of(forest: Forest, rows: Array, topology: int) -> Splits:
    """Rows of a forest's bits, as splits of one topology's leaves."""
    leaves, bits = np.flatnonzero(forest.leaf_mask(topology)), forest.bits[rows]
    if len(leaves) < len(forest.taxa):
        bits = bitsets.select(bits, leaves)
    return Splits(bits, len(leaves), tuple(forest.taxa[leaf] for leaf in leaves))


def _sides(text: str) -> tuple[list[str], list[str]]:
    sides = [side.strip() for side in text.split("|")]
    if len(sides) != 2:
        raise InputError(f"the split {text[:80]!r} needs exactly one '|'")
    if "," in text:
        first, second = (
            [name.strip() for name in side.split(",") if name.strip()] for side in sides
        )
    elif any(" " in side for side in sides):
        first, second = (side.split() for side in sides)
    else:
        first, second = map(list, sides)
    return first, second
