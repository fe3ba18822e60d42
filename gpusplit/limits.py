"""The stated limits, and checks of a job's size against this machine."""

import os
import re
import shutil
from pathlib import Path

from gpusplit.errors import InputError, LimitError

MAX_TAXA = 130_000
MAX_TREES = 16_000_000
MAX_STATEMENT_BYTES = 1 << 30
DEFAULT_MEMORY = 512 << 20

_UNITS = ["", "K", "M", "G", "T", "P"]


def format_bytes(size: float) -> str:
    """A size as people write it.

    >>> format_bytes(40e9)
    '40.0 GB'
    """
    power = min((len(str(int(size))) - 1) // 3, len(_UNITS) - 1)
    return f"{size / 1000**power:,.1f} {_UNITS[power]}B"


def parse_memory(memory: int | str | None) -> int:
    """A memory budget in bytes, from a number or text such as ``"2GB"`` or ``"512MiB"``."""
    if memory is None:
        return DEFAULT_MEMORY
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGTP]?)(I?)B?\s*", str(memory).upper())
    size = float(found[1]) * (1024 if found[3] else 1000) ** _UNITS.index(found[2]) if found else 0
    if size < 1e6:
        raise InputError(f"memory must be a size of at least 1MB, such as 2GB; got {memory!r}")
    return int(size)


def thread_count(threads: int | None) -> int:
    """The threads to use: as asked, or one for each core that this process may run on."""
    if threads is None:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if threads < 1:
        raise InputError(f"threads must be 1 or more; got {threads}")
    return threads


def require_memory(size: int, what: str, advice: str = "") -> None:
    """Refuse an allocation that the machine cannot hold."""
    if size < 1 << 26:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > free:
        raise LimitError(
            f"{what} needs {format_bytes(size)} of memory, and {format_bytes(free)} is free{advice}"
        )


def require_disk(size: int, folder: Path, what: str) -> None:
    """Refuse a file that the disk cannot hold."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise LimitError(
            f"{what} needs {format_bytes(size)} of disk in {folder}, "
            f"and {format_bytes(free)} is free"
        )
