"""The options that commands share, in groups, and the reading of input that they describe."""

import contextlib
import dataclasses
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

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


def refuse_overwriting(outputs: list[Path | None], inputs: list[str]) -> None:
    """Check, before any work, that the outputs can be written and are not inputs."""
    from gpusplit.io.output import check_target

    taken = {Path(name).resolve() for name in inputs}
    for path in filter(None, outputs):
        check_target(path)
        if path.resolve() in taken:
            raise InputError(f"{path}: an output may not be an input, or another output")
        taken.add(path.resolve())


@dataclass
class Taxa:
    """Which taxa to compare."""

    keep_taxa: Annotated[
        str | None,
        Option(metavar="TAXA", help="Keep only these: a file with one on each line, or A,B,C."),
    ] = None
    drop_taxa: Annotated[str | None, Option(metavar="TAXA", help="Leave these out.")] = None

    def cut(self, *sets: "TreeSet | None") -> list[Any]:
        """The sets, cut down. Each named taxon must be in one of them."""
        from gpusplit.forest import taxon_key

        result = list(sets)
        for text, keep in ((self.keep_taxa, True), (self.drop_taxa, False)):
            if text is None:
                continue
            named = {taxon_key(label): label for label in _labels(text)}
            known = {taxon_key(label) for trees in sets if trees for label in trees.taxa}
            for key in sorted(named.keys() - known):
                raise InputError(f"no tree has the taxon {named[key]!r}")
            result = [
                trees and trees.keep_taxa(t for t in trees.taxa if (taxon_key(t) in named) == keep)
                for trees in result
            ]
        return result


def _labels(text: str) -> list[str]:
    try:
        is_file = os.path.isfile(text)  # noqa: PTH113  Path raises on a list too long for a name.
        labels = Path(text).read_text("utf-8-sig").splitlines() if is_file else text.split(",")
    except UnicodeDecodeError:
        raise InputError(f"{text}: the file is not UTF-8; save it as UTF-8") from None
    return [label.strip() for label in labels if label.strip()]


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

    def read(self) -> "TreeSet":
        """The trees after burn-in and thinning, with all their taxa."""
        from gpusplit.treeset import read_trees

        burnin = self.burnin or 0
        trees = read_trees(
            self.files, burnin=burnin, burnin_state=self.burnin_state, thin=self.thin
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


def load(source: Input, other: Against | None, output: Path | None) -> list[Any]:
    """The sample, and the second one or None."""
    from gpusplit.treeset import read_trees

    other = other or Against()
    refuse_overwriting([output], [*source.files, *(other.against or [])])
    if other.against_burnin and not other.against:
        raise InputError("--against-burnin needs --against")
    trees, others = source.read(), None
    if other.against:
        others = read_trees(other.against, burnin=other.against_burnin or 0)
        tell_runs(others, other.against_burnin)
    return source.cut(trees, others)


@dataclass
class Measure:
    """What to compute for each pair, and on what."""

    metric: Annotated[
        str,
        Option(
            metavar="NAME", help="cid, pid, msid, nye, jrf, msd, irf or rf; or mci, spi or msi."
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
