"""The exceptions and warnings that gpusplit raises, and its log."""

import logging
import warnings

log = logging.getLogger("gpusplit")


class GpusplitError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(GpusplitError, ValueError):
    """An argument that cannot be used."""


class TreeFileError(InputError):
    """Tree text that cannot be read safely. The message gives the file, line and cause."""


class LimitError(GpusplitError):
    """A job past a stated limit, or too large for the memory or the disk."""


class BackendError(GpusplitError, RuntimeError):
    """A backend or cluster that cannot run."""


class OutputError(GpusplitError):
    """An output file that cannot be written."""


class GpusplitWarning(UserWarning):
    """Something about the input that changes how a result should be read."""


def notice(message: str) -> None:
    """Tell the user something that they should not miss."""
    warnings.warn(message, GpusplitWarning, stacklevel=3)
