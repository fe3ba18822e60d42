"""Output files: written under a temporary name, and renamed only when they are whole."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from gpusplit.errors import OutputError


def check_target(path: Path) -> None:
    """Refuse a path that cannot become a file, before any work is done for it."""
    if not path.parent.is_dir():
        raise OutputError(f"{path}: the folder {path.parent} does not exist")
    if path.exists() and not path.is_file():
        raise OutputError(f"{path}: exists and is not a regular file")
    if not os.access(path.parent, os.W_OK):
        raise OutputError(f"{path}: the folder {path.parent} cannot be written to")


@contextlib.contextmanager
def reporting(path: Path) -> Iterator[None]:
    """Turn the system's errors, such as a full disk, into one that names the output."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror or error}") from error


@contextlib.contextmanager
def atomic(path: Path, *, locked: bool = False) -> Iterator[IO[bytes]]:
    """Open a file for writing, gzipped if its name ends in ``.gz``.

    A caller that holds the output's lock says so. The temporary name is then always the same, so
    that a killed run leaves nothing behind once the next has finished.
    """
    check_target(path)
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{'new' if locked else secrets.token_hex(4)}")
    try:
        with reporting(path):
            with draft.open("wb") as file:
                if path.suffix.lower() == ".gz":
                    from xopen import xopen

                    with xopen(file, "wb", format="gz", compresslevel=1, threads=0) as packed:
                        yield packed
                else:
                    yield file
            replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def exclusive(lock: Path, path: Path) -> Iterator[None]:
    """Hold a lock file for an output, and remove it afterwards."""
    import filelock

    busy = OutputError(f"{path}: another run is writing it now")
    with contextlib.ExitStack() as stack:
        opened = stack.enter_context(lock.open("ab"))
        try:
            stack.enter_context(filelock.FileLock(lock, timeout=0))
        except TimeoutError:
            raise busy from None
        # A run that just ended may have removed the file, and a third may hold its successor.
        if not (lock.exists() and os.path.samestat(os.fstat(opened.fileno()), lock.stat())):
            raise busy
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                lock.unlink()


def sync(path: Path) -> None:
    """Wait until a file's content is on the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def replace(draft: Path, target: Path) -> None:
    """Give a whole file its final name, and the permissions of the one that it replaces."""
    sync(draft)
    if target.exists():
        draft.chmod(target.stat().st_mode)
    draft.replace(target)
