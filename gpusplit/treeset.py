"""`TreeSet`, a sample of trees."""

import functools
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from gpusplit import bitsets
from gpusplit.arrays import Array
from gpusplit.errors import InputError
from gpusplit.forest import Trees, taxon_key
from gpusplit.forest.joining import copied
from gpusplit.forest.model import HEIGHT
from gpusplit.forest.rooting import OutgroupError, root_on
from gpusplit.io import output, sample, writer
from gpusplit.io.branches import Branches, Support
from gpusplit.io.burnin import Burnin, Thinning
from gpusplit.io.labels import unique
from gpusplit.io.records import RECORD, Recorded, Run, is_ranked
from gpusplit.splits import Splits, splits_of


class UnrootableError(InputError):
    """A tree that cannot be rooted on the outgroup."""


class TreeSet(Recorded):
    """A sequence of trees, held as their distinct splits and topologies.

    Make one with `read_trees`, `from_newick` or `from_trees`. Indexing by a number, slice, list or
    mask gives another TreeSet. Its arrays are read-only.

    >>> trees = TreeSet.from_newick(["((a,b),(c,d),e);", "((a,c),(b,d),e);", "(e,(d,c),(b,a));"])
    >>> trees
    <TreeSet: 3 trees, 2 topologies, 5 taxa>
    >>> trees[1].to_newick()
    ['((a,c),(b,d),e);']
    """

    @classmethod
    def from_newick(
        cls,
        newicks: str | Iterable[str],
        *,
        lengths: bool = True,
        min_support: Support = None,
        min_length: float | None = None,
    ) -> "TreeSet":
        """Trees from Newick text.

        Parameters
        ----------
        newicks
            A string, or several. Each may hold several trees.
        lengths, min_support, min_length
            As for `read_trees`.

        Returns
        -------
        A `TreeSet` of one run.

        Examples
        --------
        >>> TreeSet.from_newick("((a,b)40,(c,d)95,e);", min_support=70).to_newick()
        ['(a,b,(c,d),e);']
        """
        return _wrap(sample.gather(newicks, Branches(lengths, min_support, min_length)))

    @classmethod
    def from_trees(cls, trees: Any, *, lengths: bool = True) -> "TreeSet":
        """Trees from objects of DendroPy, Biopython, scikit-bio, ETE or tskit, or from Newick.

        Parameters
        ----------
        trees
            One tree or an iterable of them. TreeSets among them are joined as by `concat`. A tskit
            sample u is the leaf ``n{u}``.
        lengths
            Whether to read branch lengths.

        Returns
        -------
        A `TreeSet`: `trees` itself, if it is one.

        Examples
        --------
        >>> TreeSet.from_trees(["((a,b),c,d);", TreeSet.from_newick("((a,c),b,d);")])
        <TreeSet: 2 trees, 2 topologies, 4 taxa>
        """
        if isinstance(trees, TreeSet):
            return trees
        return _wrap(sample.gather(trees, Branches(lengths)))

    @classmethod
    def concat(cls, sets: Iterable["TreeSet"]) -> "TreeSet":
        """TreeSets end to end, with their lengths, names, states, weights and rooting.

        Pieces of one run are one run again, and all other runs stay apart.

        >>> trees = TreeSet.from_newick("[&W 2]((a,b),c,d); ((a,c),b,d); ((a,d),b,c);")
        >>> joined = TreeSet.concat([trees[2], trees[0]])
        >>> joined.names, joined.weights.tolist()
        (['tree_3', 'tree_1'], [1.0, 2.0])
        """
        return cls.from_trees(sets)

    @classmethod
    def of(cls, trees: Trees, name: str = "summary", *, unrooted: bool = False) -> "TreeSet":
        """Trees that were computed, as one run of that name. One tree has the name itself."""
        count = len(trees.topologies)
        records = np.empty(count, RECORD)
        records[:] = (name if count == 1 else None, -1, 0, np.nan, unrooted, 0)
        records["index"] = np.arange(count)
        return cls(trees, records, [Run(name, name, count)])

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> "TreeSet":
        if not isinstance(index, slice):
            index = np.atleast_1d(index) if np.size(index) else slice(0)
        return TreeSet(self.packed.take(index), self.records[index], self.run_info)

    def __iter__(self) -> Iterator["TreeSet"]:
        return (self[place : place + 1] for place in range(len(self)))

    def __repr__(self) -> str:
        counts = f"{len(self):,} trees, {self.n_topologies:,} topologies, {len(self.taxa):,} taxa"
        return f"<TreeSet: {counts}>"

    def __reduce__(self) -> tuple[Any, ...]:
        trees = self.packed
        spare_lengths = trees.lengths and 3 * trees.edge_counts().sum() < len(trees.lengths.values)
        if spare_lengths or 2 * len(self) < len(trees.forest.leaves):
            trees = copied(trees)
        return TreeSet, (trees, self.records, self.run_info)

    @functools.cached_property
    def taxa(self) -> tuple[str, ...]:
        """The labels of all leaves, spelled and ordered as they were first met."""
        return tuple(self.packed.forest.taxa[number] for number in self.packed.taxon_numbers())

    @functools.cached_property
    def names(self) -> list[str]:
        """Unique labels: a tree's name or ``tree_N``, after its run's if there are several."""
        prefixes = [f"{run.name}:" if len(self.run_info) > 1 else "" for run in self.run_info]
        columns = (self.records[field].tolist() for field in ("run", "name", "index"))
        return unique(
            [
                prefixes[run] + (name or f"tree_{index + 1}")
                for run, name, index in zip(*columns, strict=True)
            ]
        )

    @property
    def runs(self) -> Array:
        """The number of each tree's run, from 0."""
        return self.records["run"]

    @property
    def indices(self) -> Array:
        """The index of each tree in its run before burn-in and thinning, from 0."""
        return self.records["index"]

    @property
    def states(self) -> Array:
        """Each tree's MCMC state number, or -1."""
        return self.records["state"]

    @property
    def weights(self) -> Array:
        """Each tree's ``[&W]`` weight, or 1."""
        return _read_only(np.nan_to_num(self.records["weight"], nan=1.0))

    @property
    def is_rooted(self) -> Array:
        """Whether each tree has a root of two children and is not marked ``[&U]``."""
        return _read_only((self.packed.roots & 1).astype(bool) & ~self.records["unrooted"])

    @property
    def has_lengths(self) -> Array:
        """Whether each tree has a length on every branch."""
        return _read_only(self.packed.has_lengths())

    @property
    def root_heights(self) -> Array:
        """The height of each root above the youngest tip as read; NaN without root or lengths."""
        heights = np.full(len(self), np.nan)
        if lengths := self.packed.lengths:
            heights = lengths.values[lengths.starts + self.packed.edge_counts() + HEIGHT]
        return _read_only(np.where(self.records["unrooted"], np.nan, heights))

    @property
    def n_leaves(self) -> Array:
        """The number of leaves of each tree."""
        leaf_sets, which = self.packed.leaf_sets()
        return _read_only(bitsets.sizes(leaf_sets)[which])

    @property
    def same_leaves(self) -> bool:
        """Whether all the trees have one set of leaves."""
        return len(self.packed.leaf_sets()[0]) == 1

    @property
    def n_topologies(self) -> int:
        """The number of distinct unrooted topologies."""
        return len(np.unique(self.packed.topologies))

    def splits(self, index: int = 0) -> Splits:
        """The non-trivial splits of one tree, over its own leaves."""
        forest, topology = self.packed.forest, self.packed.topologies[index]
        return splits_of(forest, forest.split_rows(topology), topology)

    def require_rooted(self) -> None:
        """Refuse, by name, the first tree that is marked ``[&U]``."""
        if self.records["unrooted"].any():
            raise InputError(
                f"{self._describe(self.records['unrooted'].argmax())} is marked as unrooted "
                "([&U]), so it has no root to compare; root the trees with --outgroup, or in "
                "Python with rooted_on"
            )

    def require_lengths(self, purpose: str) -> None:
        """Refuse, by name, the first tree that lacks a branch length. `purpose` needs them."""
        known = self.has_lengths
        if not known.all():
            raise InputError(
                f"{purpose} needs a length on every branch, and "
                f"{self._describe(known.argmin())} lacks them"
            )

    def _describe(self, place: Any) -> str:
        name, _, run, _, _, index = self.records[place].tolist()
        return f"tree {index + 1}{f' ({name})' if name else ''} of {self.run_info[run].name}"

    def to_newick(self, *, lengths: bool = False) -> list[str]:
        """Each tree as Newick: its topology, and if asked its branch lengths."""
        return list(writer.newick(self.packed, lengths=lengths))

    def write(
        self,
        path: str | os.PathLike[str] | IO[bytes],
        *,
        format: str | None = None,
        annotate: writer.Annotate | None = None,
        rooted: bool = False,
    ) -> None:
        """Write the trees with their lengths, weights and rooting, and in NEXUS their names.

        Parameters
        ----------
        path
            Ending in ``.nwk`` or ``.tre`` for Newick, or ``.nex`` or ``.trees`` for NEXUS, and
            perhaps then ``.gz``. Or an open binary file, which gets Newick.
        format
            ``"newick"`` or ``"nexus"``, whatever the name.
        annotate
            Gives labels and comments for the nodes; see `gpusplit.io.writer.Annotate`.
        rooted
            Mark a tree ``[&R]`` even if its root has more than two children.
        """
        if format not in (None, "newick", "nexus"):
            raise InputError(f"the format must be newick or nexus; got {format!r}")
        if not len(self):
            raise InputError("there are no trees to write")
        if not isinstance(path, str | os.PathLike):
            writer.write(path, self, self.names, format or "newick", annotate, rooted)
            return
        kind = format or writer.format_of(Path(path))
        with output.atomic(Path(path), for_trees=True) as file:
            writer.write(file, self, self.names, kind, annotate, rooted)

    def rooted_on(self, outgroup: str | Iterable[str]) -> "TreeSet":
        """The trees, rooted on the branch between the outgroup and the other taxa.

        Each tree is rooted on those of the outgroup's taxa that it has. The root goes to the middle
        of the branch, unless it is on that branch already.

        Parameters
        ----------
        outgroup
            A taxon's label, or several.

        Returns
        -------
        A new `TreeSet`.

        Raises
        ------
        InputError
            If a tree has none of the outgroup, or no branch that parts it from the rest.

        Examples
        --------
        >>> trees = TreeSet.from_newick("[&U] (a:1,b:1,(c:1,d:4):2);")
        >>> trees.rooted_on("d").to_newick(lengths=True)
        ['(((a:1.0,b:1.0):2.0,c:1.0):2.0,d:2.0);']
        """
        keys = self._keys(outgroup)
        if not keys:
            raise InputError("the outgroup needs at least one taxon")
        mask = np.array([taxon_key(label) in keys for label in self.packed.forest.taxa])
        try:
            trees = root_on(self.packed, mask, self.is_rooted)
        except OutgroupError as error:
            raise UnrootableError(f"{self._describe(error.tree)} {error}") from None
        records = self.records.copy()
        records["unrooted"] = False
        return TreeSet(trees, records, self.run_info)

    def ranked_runs(self) -> list[int]:
        """The runs whose trees are in order of weight, as in a ``.trprobs`` file: no chains."""
        return [run for run, places in self.members().items() if is_ranked(self.records[places])]

    def thinned(
        self,
        *,
        burnin: Burnin = 0,
        burnin_state: int | None = None,
        thin: int = 1,
        burnin_runs: Collection[int] | None = None,
    ) -> "TreeSet":
        """What is left of each run after burn-in and thinning.

        Parameters
        ----------
        burnin, burnin_state, thin
            As for `read_trees`.
        burnin_runs
            The numbers of the runs that get the burn-in. By default all do.

        Returns
        -------
        A new `TreeSet`.

        Examples
        --------
        >>> TreeSet.from_newick(["((a,b),c,d);"] * 8).thinned(burnin="25%", thin=2).indices.tolist()
        [2, 4, 6]
        """
        thinning, spared = Thinning(burnin, burnin_state, thin), Thinning(thin=thin)
        keep, runs = np.zeros(len(self), bool), list(self.run_info)
        for number, members in self.members().items():
            rule = thinning if burnin_runs is None or number in burnin_runs else spared
            if rule.drops_any and is_ranked(self.records[members]):
                raise InputError(
                    f"{runs[number].name}: the trees are in order of weight, as in a .trprobs "
                    "file, and not of sampling; burn-in or thinning would drop the most probable"
                )
            dropped, kept = rule.apply(runs[number].name, self.states[members])
            keep[members[kept]] = True
            runs[number] = replace(runs[number], burnin=runs[number].burnin + dropped)
        return TreeSet(self.packed.take(keep), self.records[keep], runs)

    def pooled(self, name: str) -> "TreeSet":
        """The same trees, with the same names, as one run."""
        records = self.records.copy()
        records["name"], records["run"] = self.names, 0
        return TreeSet(self.packed, records, [Run(name, name, len(self))])

    def members(self) -> dict[int, Array]:
        """The indices of the trees of each run that has any."""
        order = np.argsort(self.runs, kind="stable")
        runs, starts = np.unique(self.runs[order], return_index=True)
        return dict(zip(runs.tolist(), np.split(order, starts[1:]), strict=False))

    def keep_taxa(self, taxa: Iterable[str]) -> "TreeSet":
        """The trees, pruned to the given taxa.

        Parameters
        ----------
        taxa
            Their labels. Each must be in at least one tree.

        Returns
        -------
        A new `TreeSet`. Where pruning joins two branches, their lengths add.

        Examples
        --------
        >>> trees = TreeSet.from_newick("((a,b),c,(d,e));")
        >>> trees.keep_taxa(["a", "b", "d", "e"]).taxa
        ('a', 'b', 'd', 'e')
        """
        return self._rebuilt(self._keys(taxa))

    def drop_taxa(self, taxa: Iterable[str]) -> "TreeSet":
        """The trees without the given taxa.

        Parameters
        ----------
        taxa
            Their labels. Each must be in at least one tree.

        Returns
        -------
        A new `TreeSet`. Where pruning joins two branches, their lengths add.

        Examples
        --------
        >>> trees = TreeSet.from_newick("((a,b),c,(d,e));")
        >>> trees.drop_taxa(["c"]).taxa
        ('a', 'b', 'd', 'e')
        """
        return self._rebuilt(set(map(taxon_key, self.taxa)) - self._keys(taxa))

    def _keys(self, taxa: Iterable[str]) -> set[str]:
        given = {taxon_key(label): label for label in ([taxa] if isinstance(taxa, str) else taxa)}
        unknown = sorted(given.keys() - set(map(taxon_key, self.taxa)))
        if unknown:
            raise InputError(f"no tree has the taxon {given[unknown[0]]!r}")
        return set(given)

    def _rebuilt(self, keep: set[str]) -> "TreeSet":
        return TreeSet(copied(self.packed, keep), self.records, self.run_info)


def _wrap(read: Recorded) -> TreeSet:
    return TreeSet(read.packed, read.records, read.run_info)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
