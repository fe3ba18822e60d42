"""``gpusplit rogues``."""

import contextlib
import sys

from gpusplit.cli.guards import refuse_overwriting
from gpusplit.cli.options import Input
from gpusplit.cli.reducers import Output
from gpusplit.cli.report import ChainFlag
from gpusplit.cli.summary import read_sample
from gpusplit.errors import InputError, log


def rogues(source: Input, chain: ChainFlag = False, output: Output = None) -> None:
    """Each taxon's instability, and the rogue taxa, which --drop-taxa can then leave out."""
    from gpusplit.io import rogue_table, tables
    from gpusplit.io.output import atomic
    from gpusplit.summaries.rogues import rogues as find_rogues

    kind = tables.format_of(output, ["tsv", "csv"]) if output else "tsv"
    if output and output.suffix.lower() == ".gz":
        raise InputError(f"{output}: --drop-taxa reads plain text, so leave out the .gz")
    refuse_overwriting([output], source.inputs())
    (trees,) = source.cut(read_sample(source, chain=chain))
    found = find_rogues(trees)
    with atomic(output) if output else contextlib.nullcontext(sys.stdout.buffer) as file:
        rogue_table.write(file, kind, found.taxa, found.gains, found.instability)

    before, count = found.information, len(found.taxa)
    after = before + found.gains.sum()
    if count:
        log.info(
            f"dropping {count:,} rogue {'taxa' if count > 1 else 'taxon'} raises the information "
            f"in the majority consensus from {before:,.1f} to {after:,.1f} bits"
        )
    else:
        log.info(f"no rogue taxa were found; the majority consensus has {before:,.1f} bits")
