"""Timing, peak memory, peers, and the rows of the table."""

import contextlib
import functools
import os
import platform
import shutil
import subprocess
import sys
import threading
import time
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from llvmlite.binding import get_host_cpu_name

import gpusplit as gs
from gpusplit import backends

COMMAND = [sys.executable, "-m", "gpusplit"]
_R_SCRIPT = Path(__file__).with_name("treedist.R")


class Timing(NamedTuple):
    seconds: float
    memory: int | None = None
    value: object = None


def _own_memory(process):
    """Resident bytes that no file backs: the system can drop mapped pages of a file at any time."""
    try:
        found = process.memory_info()
    except psutil.Error:
        return 0
    return found.rss - getattr(found, "shared", 0)


def _watch(process, work):
    peak, done = [_own_memory(process)], threading.Event()

    def poll():
        while not done.wait(0.02):
            peak[0] = max(peak[0], _own_memory(process))

    watcher = threading.Thread(target=poll)
    watcher.start()
    start = time.perf_counter()
    try:
        value = work()
        return Timing(time.perf_counter() - start, max(peak[0], _own_memory(process)), value)
    finally:
        done.set()
        watcher.join()


def time_call(work, repeats=3):
    """The best time of some calls, and the most memory that they added to this process."""
    best, memory = None, 0
    for _ in range(repeats):
        before = _own_memory(psutil.Process())
        run = _watch(psutil.Process(), work)
        memory = max(memory, run.memory - before)
        best = run if best is None or run.seconds < best.seconds else best
    return best._replace(memory=memory)


def time_command(*args, repeats=1, **options):
    """The best wall time of a gpusplit command, start-up included, and its peak memory."""

    def once():
        start = time.perf_counter()
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        process = psutil.Popen([*COMMAND, *map(str, args)], text=True, **streams, **options)
        run = _watch(process, lambda: process.communicate()[1])
        if process.returncode:
            raise SystemExit(run.value)
        return run._replace(seconds=time.perf_counter() - start)

    return min((once() for _ in range(repeats)), key=lambda run: run.seconds)


@contextlib.contextmanager
def pinned(threads):
    """Allow only so many cores, so that the thread that decompresses ahead is no extra one."""
    process = psutil.Process()
    allowed = process.cpu_affinity()
    process.cpu_affinity(allowed[:threads])
    try:
        yield
    finally:
        process.cpu_affinity(allowed)


@functools.cache
def treedist_version():
    if not shutil.which("Rscript"):
        return None
    return subprocess.run(["Rscript", _R_SCRIPT, "version"], capture_output=True, text=True).stdout


def time_r(work, path, threads, repeats=1):
    """TreeDist's or ape's best time, without start-up, or None if R does not have them."""
    if not treedist_version():
        return None
    values = Path(path).with_name("values.bin")
    command = ["Rscript", _R_SCRIPT, work, path, str(threads), values]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    seconds = [float(subprocess.check_output(command, env=environment)) for _ in range(repeats)]
    return Timing(min(seconds), None, np.fromfile(values))


def check(ours, theirs, tolerance=1e-9):
    """Stop unless the values agree: absolutely, or relatively above 1."""
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    error = np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs)))
    if ours.shape != theirs.shape or not error <= tolerance:
        raise SystemExit(f"the values differ from the peer's by {error:g}")


def print_setting():
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "numba"))
    cpu = os.environ.get("NUMBA_CPU_NAME", get_host_cpu_name())
    print(f"gpusplit {gs.__version__}, Python {platform.python_version()}, {versions}")
    print(f"{os.cpu_count()} cores of {cpu}; GPU: {backends.status('cuda')[1].split(';')[0]}")
    print(f"TreeDist {treedist_version() or 'was not found'}\n")
    print("| work | input | time | peak memory | rate | peer | peer's time | ratio |")
    print("|---|---|--:|--:|--:|---|--:|--:|", flush=True)


def duration(seconds):
    return (
        f"{seconds:,.0f} s"
        if seconds >= 100
        else f"{seconds:.3g} s"
        if seconds >= 0.1
        else f"{1000 * seconds:.3g} ms"
    )


def rate(pairs, seconds):
    each = seconds / pairs
    return f"{1e6 * each:.3g} µs a pair" if each < 1e-3 else f"{1e3 * each:.3g} ms a pair"


def row(work, subject, ours, speed="", peer="", theirs=None):
    """Print a row, and return how many times as fast as the peer we were."""
    ratio = theirs and theirs.seconds / ours.seconds
    memory = f"{max(ours.memory / 1e6, 1):,.0f} MB" if ours.memory is not None else ""
    against = (
        [peer, duration(theirs.seconds), f"{ratio:,.2f}" if ratio < 10 else f"{ratio:,.1f}"]
        if theirs
        else [""] * 3
    )
    print(
        "|",
        " | ".join([work, subject, duration(ours.seconds), memory, speed, *against]),
        "|",
        flush=True,
    )
    return ratio
