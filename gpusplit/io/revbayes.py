"""RevBayes trace tables: tab-separated rows under a header, with one column of Newick trees.

``Iteration`` is the MCMC state. Each value of ``Replicate_ID`` is a run of its own. Sampled
ancestors are the labels of one-child nodes.
"""

from gpusplit.errors import InputError
from gpusplit.io import scanner
from gpusplit.io.newick import Newick


class RevBayes(Newick):
    """Reads the columns before the tree."""

    dialect = scanner.TABLE
    labels_only_taxa = True

    def __init__(self, header: bytes) -> None:
        columns = header.lower().split()
        self._replicate = columns.index(b"replicate_id") if b"replicate_id" in columns else None

    def identify(self, heading: bytes) -> tuple[str | None, int, int]:
        cells = heading.split()
        try:
            state = int(cells[0][:18])
            replicate = 0 if self._replicate is None else int(cells[self._replicate][:9])
        except (ValueError, IndexError):
            raise InputError("the row's Iteration or Replicate_ID is not a whole number") from None
        return f"STATE_{state}", state, replicate
