"""The checks, before any work, that a command's outputs replace nothing that matters."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpusplit.errors import InputError


def refuse_overwriting(
    outputs: Sequence[Path | None], inputs: Sequence[str], *, for_trees: bool = False
) -> None:
    """Check, before any work, that the outputs can be written and replace nothing that matters.

    That is an input, under any name or as standard input; another output; or, unless the outputs
    are trees, a file of trees.
    """
    from gpusplit.io.output import check_target

    taken = {_identity(0 if name == "-" else Path(name)) for name in inputs} - {None}
    if not any(outputs) and _identity(1) in taken:
        raise InputError("standard output is one of the inputs; send it to another file")
    for path in filter(None, outputs):
        if _identity(path) in taken:
            raise InputError(f"{path}: an output may not be an input, or another output")
        check_target(path, for_trees=for_trees)
        taken.add(_identity(path))


def _identity(file: Path | int) -> Any:
    """What all names of one file, or a descriptor of it, share. None for a pipe or terminal."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return os.path.realpath(file) if isinstance(file, Path) else None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_tree_output(path: Path, *, force: bool) -> None:
    """Refuse a name that trees cannot be written to, or a file of trees unless `force`."""
    from gpusplit.io.output import holds_trees
    from gpusplit.io.writer import format_of

    format_of(path)
    if holds_trees(path) and not force:  # As in -o *.trees, it may be meant as an input.
        raise InputError(f"{path}: the file holds trees; to replace them, add --force")
