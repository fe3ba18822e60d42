"""``gpusplit compare``."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gpusplit
from gpusplit.cli.guards import refuse_overwriting
from gpusplit.cli.options import Measure, Taxa
from gpusplit.errors import InputError, LimitError
from gpusplit.io.labels import printable

_PICTURES = ("svg", "png", "pdf")
_TAXA_SHOWN = 6
#: By default, relabellings are cut down to about this many scores, and past it left out.
_MOST_SAMPLES, _SAMPLE_SCORES = 200, 5e7

Tree = Annotated[str, Argument(help="A tree file, or a tree as Newick.")]
Place = Annotated[int | None, Option(metavar="N", help="Which tree of the file, from 1.")]


def compare(
    measure: Measure,
    taxa: Taxa,
    tree_a: Tree,
    tree_b: Tree,
    pick_a: Place = None,
    pick_b: Place = None,
    plot: Annotated[
        Path | None, Option(metavar="OUT.svg", help="Draw the matching, as .svg, .png or .pdf.")
    ] = None,
    samples: Annotated[
        int | None,
        Option(metavar="N", help="Random relabellings.  [default: 200, fewer past 500 leaves]"),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Their seed.")] = 0,
) -> None:
    """Every metric for two trees, and the matching of splits under one of them."""
    from gpusplit.metrics import MatchingMetric, get_metric, matching_metric

    options, metric = measure.keywords(), get_metric(measure.metric)
    if plot:
        matching_metric(measure.metric)
    refuse_overwriting([plot], [tree_a, tree_b, *taxa.inputs()])
    if plot and plot.suffix[1:].lower() not in _PICTURES:
        raise InputError(f"{plot}: the name must end in .svg, .png or .pdf")
    a, b = taxa.cut(
        _one_tree(taxa, tree_a, pick_a, "--pick-a"), _one_tree(taxa, tree_b, pick_b, "--pick-b")
    )
    found = gpusplit.match(a, b, **options) if isinstance(metric, MatchingMetric) else None
    if found is None:
        gpusplit.distance(a, b, **options)  # The chosen metric's errors are not passed over.
    shared = int(gpusplit.shared_leaves(a, b)[0, 0])
    n, units = shared + measure.rooted, metric.units
    print(f"{a.n_leaves[0]:,} and {b.n_leaves[0]:,} leaves, {shared:,} shared\n")
    _print_table(itertools.chain(_metric_rows(a, b, options), _other_rows(a, b, options)))

    samples = min(_MOST_SAMPLES, int(_SAMPLE_SCORES / n**2)) if samples is None else samples
    if samples > 1:
        chance = gpusplit.expected_distance(a, b, samples=samples, seed=seed, **options)
        print(
            f"\nExpected {measure.metric} with the leaves labelled at random: {chance.mean:.6g} "
            f"(standard error {chance.standard_error:.2g}, from {samples:,} relabellings)"
        )
    else:
        print("\nThe expected distance is left out; --samples 2 or more gives it.")
    if found is None:
        return
    print(f"\nMatched splits under {measure.metric}, by their smaller sides")
    _print_table(_match_rows(found, units))

    if plot:
        from gpusplit import plots
        from gpusplit.io.output import atomic

        titles = (_title(a, "A"), _title(b, "B"))
        figure = plots.plot_match(a, b, found, titles=titles, units=units)
        with atomic(plot) as file:
            file.write(plots.render(figure, plot.suffix[1:].lower()))


def _one_tree(taxa: Taxa, given: str, place: int | None, option: str) -> Any:
    is_text = given.lstrip().startswith(("(", "[")) and not os.path.exists(given)  # noqa: PTH110
    read = gpusplit.TreeSet.from_newick if is_text else gpusplit.read_trees
    trees = read(given, **taxa.branches(lengths=True))
    if not (1 <= place <= len(trees) if place is not None else len(trees) == 1):
        raise InputError(
            f"{given[:200]} holds {len(trees):,} trees; choose one with {option} N, from 1"
        )
    return trees[(place or 1) - 1]


def _title(tree: Any, side: str) -> str:
    return f"{side}: {tree.run_info[tree.runs[0]].name}"


def _metric_rows(a: Any, b: Any, options: dict[str, Any]) -> Iterator[list[str]]:
    from gpusplit.metrics import MATCHING_METRICS, matching_metric

    yield ["metric", "value", "normalized", ""]
    matches: dict[Any, Any] = {}  # A similarity has the matching of its distance.
    for name in MATCHING_METRICS:
        jaccard = {key: options[key] for key in ("k", "allow_conflict") if name == "jrf"}
        metric = matching_metric(name, **jaccard)
        key = metric.score, metric.table_args
        if key not in matches:
            plain: dict[str, Any] = {"metric": name, "k": 1, "allow_conflict": True}
            matches[key] = gpusplit.match(a, b, **options | plain | jaccard)
        found = matches[key]
        values = found.distance, found.normalized_distance
        if metric.similarity:
            values = found.similarity, 1 - found.normalized_distance
        yield [name, *(f"{value:.6f}" for value in values), f"{metric.title}, in {metric.units}"]


def _other_rows(a: Any, b: Any, options: dict[str, Any]) -> Iterator[list[str]]:
    """The metrics that match no splits. One that cannot take these trees says why."""
    from gpusplit.metrics import MATCHING_METRICS, METRICS

    for name, metric in METRICS.items():
        if name in MATCHING_METRICS:
            continue
        own: dict[str, Any] = options | {"metric": name, "k": 1, "allow_conflict": True}
        values, note = ["-", "-"], f"in {metric.units}"
        try:
            for normalize in [False, True][: 1 + metric.normalizable]:
                values[normalize] = f"{gpusplit.distance(a, b, normalize=normalize, **own):.6f}"
        except LimitError:
            note = "too many leaves"
        except InputError:
            needs = "rooted trees" if metric.always_rooted else "branch lengths"
            note = f"needs {needs}"
        yield [name, *values, f"{metric.title}, {note}"]


def _match_rows(found: Any, units: str) -> Iterator[list[str]]:
    def sides(splits: Any) -> list[str]:
        return [
            printable(",".join(taxa[:_TAXA_SHOWN]))
            + (f" and {len(taxa) - _TAXA_SHOWN:,} more" if len(taxa) > _TAXA_SHOWN else "")
            for taxa in splits.smaller_sides()
        ]

    yield ["rank", units, "A", "B"]
    pairs = zip(found.scores, sides(found.first), sides(found.second), strict=True)
    for rank, (score, first, second) in enumerate(pairs, 1):
        yield [str(rank), f"{score:.6f}", first, second]
    yield from (["", "0", side, "(unmatched)"] for side in sides(found.unmatched_first))
    yield from (["", "0", "(unmatched)", side] for side in sides(found.unmatched_second))
    yield ["total", f"{found.similarity:.6f}", "", ""]


def _print_table(rows: Iterator[list[str]]) -> None:
    table = list(rows)
    widths = [min(48, max(map(len, column))) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
