"""The options that commands share, in groups, and the reading of input that they describe."""

import contextlib
import dataclasses
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from gpusplit.cli.guards import refuse_overwriting
from gpusplit.errors import InputError, log
from gpusplit.io.labels import printable

if TYPE_CHECKING:
    from gpusplit.treeset import TreeSet

_RUNS_SHOWN = 12


def say(message: str) -> None:
    """Print a line to stderr, over any progress bar."""
    typer.echo(("\r\x1b[K" if sys.stderr.isatty() else "") + printable(message), err=True)


def spread_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a command's dataclass parameters as a parameter of its own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        n: p.annotation for n, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        built = {name: groups[name](**{f: given.pop(f) for f in fields[name]}) for name in groups}
        command(**given, **built)

    spread = [own[name] for name in own if name not in groups]
    spread += [parameter for group in fields.values() for parameter in group.values()]
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in spread]
    )
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return run


@dataclass
class Taxa:
    """Which taxa and branches to compare, and where the root is."""

    keep_taxa: Annotated[
        str | None,
        Option(metavar="TAXA", help="Keep only these: a file with one on each line, or A,B,C."),
    ] = None
    drop_taxa: Annotated[
        str | None,
        Option(metavar="TAXA", help="Leave these out, or those in a table from gpusplit rogues."),
    ] = None
    outgroup: Annotated[
        str | None,
        Option(metavar="TAXA", help="Root every tree on these. Distances see it with --rooted."),
    ] = None
    min_support: Annotated[
        str | None, Option(metavar="S", help="Collapse the inner branches with less support.")
    ] = None
    min_length: Annotated[
        float | None, Option(metavar="L", help="Collapse the inner branches that are shorter.")
    ] = None

    def inputs(self) -> list[str]:
        """The files that these options read."""
        lists = filter(None, (self.keep_taxa, self.drop_taxa, self.outgroup))
        return list(filter(os.path.isfile, lists))

    def branches(self, lengths: bool) -> dict[str, Any]:
        """The options of `read_trees` that say what becomes of branches."""
        return {"lengths": lengths, "min_support": self.min_support, "min_length": self.min_length}

    def read_files(self, files: list[str], *, lengths: bool = False, **thinning: Any) -> "TreeSet":
        """Trees with their weak branches collapsed. `thinning` is as `read_trees` takes it."""
        from gpusplit.reading import read_trees

        return read_trees(files, **self.branches(lengths), **thinning)

    def cut(self, *sets: "TreeSet | None") -> list[Any]:
        """The sets, cut down and rooted. Each named taxon must be in one of them.

        An outgroup that is left out still roots the trees first.
        """
        from gpusplit.forest import taxon_key

        if self.keep_taxa is None and self.drop_taxa is None and self.outgroup is None:
            return list(sets)
        everyone = list(dict.fromkeys(label for trees in sets if trees for label in trees.taxa))
        known = set(map(taxon_key, everyone))

        def named(text: str) -> set[str]:
            labels = {taxon_key(label): label for label in _labels(text, everyone)}
            for key in sorted(labels.keys() - known):
                raise InputError(f"no tree has the taxon {labels[key]!r}")
            return set(labels)

        def among(trees: "TreeSet", keys: set[str]) -> list[str]:
            return [label for label in trees.taxa if taxon_key(label) in keys]

        kept = known if self.keep_taxa is None else named(self.keep_taxa)
        kept = kept - named(self.drop_taxa or "")
        outgroup = named(self.outgroup or "")

        def cut_one(trees: "TreeSet") -> "TreeSet":
            if self.keep_taxa is not None or self.drop_taxa is not None:
                trees = trees.keep_taxa(among(trees, kept | outgroup))
            if self.outgroup is None:
                return trees
            if outgroup and not among(trees, outgroup):
                raise InputError(f"{trees.run_info[0].name} has no taxon of the outgroup")
            trees = trees.rooted_on(among(trees, outgroup))
            return trees if outgroup <= kept else trees.keep_taxa(among(trees, kept))

        return [trees and cut_one(trees) for trees in sets]


def _labels(text: str, taxa: Sequence[str] = ()) -> list[str]:
    from gpusplit.io import rogue_table

    try:
        is_file = os.path.isfile(text)  # noqa: PTH113  Path raises on a list too long for a name.
        labels = Path(text).read_text("utf-8-sig").splitlines() if is_file else text.split(",")
    except UnicodeDecodeError:
        raise InputError(f"{text}: the file is not UTF-8; save it as UTF-8") from None
    rogues = rogue_table.read(text, labels, taxa) if is_file else None
    return [label.strip() for label in labels if label.strip()] if rogues is None else rogues


@dataclass
class Input(Taxa):
    """A sample of trees."""

    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="Tree files, each one run; - is standard input."),
    ] = dataclasses.field(kw_only=True)
    burnin: Annotated[
        str | None,
        Option(metavar="0.25|25%|250", help="Drop this share or number of trees from each run."),
    ] = None
    burnin_state: Annotated[
        int | None, Option(metavar="N", help="Drop the trees whose MCMC state is below N.")
    ] = None
    thin: Annotated[int, Option(metavar="N", help="Keep every Nth tree after burn-in.")] = 1

    def inputs(self) -> list[str]:
        return [*self.files, *super().inputs()]

    def read(self, *, lengths: bool = False) -> "TreeSet":
        """The trees after burn-in and thinning, with all their taxa."""
        trees = self.read_files(
            self.files,
            lengths=lengths,
            burnin=self.burnin or 0,
            burnin_state=self.burnin_state,
            thin=self.thin,
        )
        tell_runs(trees, self.burnin)
        return trees


def tell_runs(trees: "TreeSet", burnin: str | None) -> None:
    """Say how many trees of each run were dropped and kept."""
    runs = trees.members()
    for number, members in list(runs.items())[:_RUNS_SHOWN]:
        run = trees.run_info[number]
        log.info(
            f"{run.name}: {run.read:,} read, "
            f"{run.burnin:,} dropped as burn-in, {len(members):,} kept"
        )
    if len(runs) > _RUNS_SHOWN:
        log.info(f"and {len(runs) - _RUNS_SHOWN:,} more runs: {len(trees):,} trees kept in all")
    if burnin and burnin.isdecimal() and 0 < int(burnin) < 100:
        log.info(f"note: a burn-in of {burnin} counts trees; for a percentage, write {burnin}%")


@dataclass
class Against:
    """A second sample."""

    against: Annotated[
        list[str] | None,
        Option(
            metavar="FILE", help="Compare with these trees, not with each other. May be repeated."
        ),
    ] = None
    against_burnin: Annotated[
        str | None, Option(metavar="0.25|25%|250", help="The burn-in of --against.")
    ] = None


def load(
    source: Input, other: Against | None, *outputs: Path | None, lengths: bool = False
) -> list[Any]:
    """The sample, and the second one or None, once the outputs are found safe to write."""
    other = other or Against()
    refuse_overwriting(outputs, [*source.inputs(), *(other.against or [])])
    if other.against_burnin and not other.against:
        raise InputError("--against-burnin needs --against")
    trees, others = source.read(lengths=lengths), None
    if other.against:
        others = source.read_files(other.against, lengths=lengths, burnin=other.against_burnin or 0)
        tell_runs(others, other.against_burnin)
    return source.cut(trees, others)


@dataclass
class Measure:
    """What to compute for each pair, and on what."""

    metric: Annotated[
        str,
        Option(
            metavar="NAME",
            help="cid, pid, msid, nye, jrf, msd, irf, rf, transfer, quartet, path or kc; with "
            "branch lengths, wrf or kf; or the similarities mci, spi and msi.",
        ),
    ] = "cid"
    rooted: Annotated[bool, Option("--rooted", help="Compare clades, not splits.")] = False
    k: Annotated[float, Option("--k", metavar="K", help="The exponent of jrf.")] = 1
    no_conflict: Annotated[
        bool, Option("--no-conflict", help="For jrf: conflicting splits score 0.")
    ] = False
    backend: Annotated[str, Option(metavar="NAME", help="auto, cuda, cpu or numpy.")] = "auto"
    threads: Annotated[
        int | None, Option(metavar="N", help="CPU threads.  [default: all usable cores]")
    ] = None

    @property
    def needs_lengths(self) -> bool:
        """Whether the trees must be read with their branch lengths."""
        from gpusplit.metrics import get_metric

        return get_metric(self.metric).needs_lengths

    def keywords(self) -> dict[str, Any]:
        """The API's options, checked."""
        from gpusplit.limits import thread_count
        from gpusplit.metrics import get_metric

        jaccard: dict[str, Any] = {"k": self.k, "allow_conflict": not self.no_conflict}
        get_metric(self.metric, **jaccard)
        threads = thread_count(self.threads)
        return jaccard | {
            "metric": self.metric,
            "rooted": self.rooted,
            "backend": self.backend,
            "threads": threads,
        }


@dataclass
class Compute(Measure):
    """The same, for a job of many pairs."""

    normalize: Annotated[bool, Option("--normalize", help="Scale values to 0 to 1.")] = False
    memory: Annotated[
        str | None,
        Option(
            metavar="SIZE", help="Budget for tiles and buffers, such as 2GB.  [default: 512MiB]"
        ),
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
    ] = None

    @contextlib.contextmanager
    def session(self) -> Iterator[dict[str, Any]]:
        """A context with the API's options, which holds the connection to any cluster."""
        from gpusplit import backends
        from gpusplit.limits import parse_memory

        options = self.keywords() | {"memory": parse_memory(self.memory)}
        options |= {"normalize": True} if self.normalize else {}
        if self.scheduler is None:
            backends.choose(self.backend, 0)
            yield options
            return
        from gpusplit.engine import cluster

        with cluster.connect(self.scheduler) as client:
            yield options | {"client": client}
