"""``gpusplit report``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from gpusplit.cli.guards import refuse_overwriting
from gpusplit.cli.options import Compute, Input, tell_runs
from gpusplit.errors import InputError, log

if TYPE_CHECKING:
    from gpusplit.report import Findings
    from gpusplit.treeset import TreeSet

#: The exit status of --check. An error gives 1, and a misspelled option 2.
_STATUS = {"problem": 3, "unknown": 4}

ChainFlag = Annotated[
    bool, Option("--chain", help="The files are MCMC chains, though they have no state numbers.")
]
ReferenceFile = Annotated[
    str | None,
    Option(metavar="FILE", help="A tree to place in the sample, such as a species tree."),
]
RunNames = Annotated[str | None, Option(metavar="A,B,...", help="What to call the runs, in order.")]


@dataclass
class Outputs:
    """The files that a report writes."""

    output: Annotated[
        Path | None, Option("-o", "--output", metavar="OUT.html", help="The page.")
    ] = None
    json: Annotated[Path | None, Option(metavar="OUT.json", help="The findings as data.")] = None
    table: Annotated[
        Path | None,
        Option(metavar="OUT.tsv", help="A row for each tree: coordinates, cluster, centrality."),
    ] = None
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Save each figure here, as SVG and as PDF.")
    ] = None

    def check(self, inputs: list[str]) -> None:
        """Refuse, before any work, what could not be written or would replace what matters."""
        from gpusplit.io import tables
        from gpusplit.io.output import check_target

        refuse_overwriting([self.output, self.json, self.table], inputs)
        for path, endings in ((self.output, (".html", ".htm")), (self.json, (".json",))):
            if path and path.suffix.lower() not in endings:  # It may well be a tree file.
                raise InputError(f"{path}: the name must end in {endings[0]}")
        if self.table:
            tables.format_of(self.table, ("tsv", "csv"))
        if self.figures and self.figures.exists() and not self.figures.is_dir():
            raise InputError(f"{self.figures}: exists and is not a folder")
        if self.figures:
            check_target(self.figures / "space.svg" if self.figures.exists() else self.figures)

    def write(self, findings: "Findings") -> None:
        """Write each of them. A file is replaced only by a whole one."""
        import orjson

        from gpusplit import report
        from gpusplit.io import tables
        from gpusplit.io.output import atomic

        drawn = _save_figures(findings, self.figures) if self.figures else None
        if self.output:
            page = report.to_html(findings, drawn)
            with atomic(self.output) as file:
                file.write(page.encode(errors="replace"))
        if self.json:
            with atomic(self.json) as file:
                file.write(orjson.dumps(report.to_json(findings), option=orjson.OPT_INDENT_2))
        if self.table:
            with atomic(self.table) as file:
                kind = tables.format_of(self.table, ("tsv", "csv"))
                tables.write_columns(file, kind, report.to_table(findings))


def _save_figures(findings: "Findings", folder: Path) -> dict[str, bytes]:
    """Returns the SVG of each, so that the page need not draw it again."""
    from gpusplit.io.output import atomic
    from gpusplit.plots import render
    from gpusplit.report.figures import figures

    folder.mkdir(exist_ok=True)
    drawn = {}
    for name, figure in figures(findings):
        drawn[name] = render(figure, "svg")
        for kind, content in (("svg", drawn[name]), ("pdf", render(figure, "pdf", dpi=300))):
            with atomic(folder / f"{name}.{kind}") as file:
                file.write(content)
    return drawn


def read_as_report(
    source: Input, chain: bool, reference: str | None = None
) -> tuple["TreeSet", dict[str, Any]]:
    """The trees with their burn-in, and the keywords that make `prepare_sample` follow `source`."""
    from gpusplit.io.burnin import Thinning

    Thinning(source.burnin or 0, source.burnin_state, source.thin)
    trees = source.read_files(source.files, lengths=True)
    known = source.read_files([reference], lengths=True) if reference else None
    return follow_source(source, trees, known, chain)


def follow_source(
    source: Input, trees: "TreeSet", known: "TreeSet | None", chain: bool
) -> tuple["TreeSet", dict[str, Any]]:
    """`read_as_report`, given the trees and the reference as they were read."""
    keywords: dict[str, Any] = {
        "burnin": source.burnin,
        "burnin_state": source.burnin_state,
        "thin": source.thin,
        "chain": chain,
    }
    if source.outgroup is None:
        trees, known = source.cut(trees, known)
    else:  # A chain's random first trees seldom have the outgroup on one branch.
        keywords["after_burnin"] = source.cut
    return trees, keywords | {"reference": known}


def report(
    source: Input,
    outputs: Outputs,
    compute: Compute,
    check: Annotated[
        bool,
        Option("--check", help="Exit with 3 if a verdict is a problem, or 4 if one is unknown."),
    ] = False,
    reference: ReferenceFile = None,
    chain: ChainFlag = False,
    names: RunNames = None,
) -> None:
    """Whether runs agree and have sampled enough, or which gene trees conflict; and a page on it.

    Chains get a burn-in of 25% unless one is given.
    """
    from gpusplit.report import examine, verdicts
    from gpusplit.report.wording import sentences

    outputs.check([*source.inputs(), *filter(None, [reference])])
    with compute.session() as options:
        trees, keywords = read_as_report(source, chain, reference)
        labels = None if names is None else names.split(",")
        findings = examine(trees, names=labels, **keywords, **options)
    tell_runs(findings.trees, source.burnin)
    for note in findings.sample.notes:
        log.info(note)
    outputs.write(findings)
    for sentence in sentences(findings):
        log.info(sentence)
    found = [_STATUS[v.status] for v in verdicts(findings).values() if v.status != "ok"]
    if check and found:
        raise typer.Exit(min(found))
