"""Distances between all pairs of trees, as arrays or files."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import IO, Any, Unpack

import numpy as np

from gpusplit import bitsets
from gpusplit.api.options import Options, prepare, read_for
from gpusplit.arrays import Array
from gpusplit.engine import disk
from gpusplit.engine.comparison import Comparison
from gpusplit.engine.condensed import row_start
from gpusplit.engine.runner import Runner
from gpusplit.engine.store import Store
from gpusplit.errors import InputError, LimitError
from gpusplit.forest.joining import join
from gpusplit.io import output, tables
from gpusplit.limits import format_bytes, require_memory
from gpusplit.treeset import TreeSet

Target = str | os.PathLike[str] | IO[bytes] | None
_TOO_LARGE = "; stream it to a file with out=, or use a reducer"


def pdist(
    trees: Any,
    metric: str = "cid",
    *,
    out: Target = None,
    dtype: Any = "float64",
    long: bool = False,
    device: bool = False,
    **options: Unpack[Options],
) -> Any:
    """The distance, or similarity, between every two trees.

    Trees are compared unrooted unless ``rooted=True``, and by default by the information in their
    splits. Two trees with different leaves are pruned to those that they share, and give NaN if
    those are fewer than four.

    Parameters
    ----------
    trees
        A `TreeSet`, Newick strings, or other libraries' trees.
    metric
        A key of `gpusplit.metrics.METRICS`. The default is the clustering information distance.
    out
        A path ending in ``.npy``, ``.tsv``, ``.csv`` or ``.phy``, the last three perhaps with
        ``.gz``, to which the result is streamed. If the run is interrupted, the same call goes on
        from its finished tiles. Or an open binary file, which gets TSV.
    dtype
        float64 or float32.
    long
        Write text with a row for each pair, instead of a square.
    device
        Return a CuPy array, which never crosses to the host. It uses the ``cuda`` backend.
    options
        See `gpusplit.Options`.

    Returns
    -------
    The condensed matrix, in the order of `scipy.spatial.distance.pdist` and R's ``dist``. It is
    mapped from `out` if that is a ``.npy``, and None if `out` is text.

    Raises
    ------
    InputError
        If no two trees share four leaves, or a tree lacks the lengths that the metric needs.
    LimitError
        If the result does not fit in memory, on the GPU or on the disk.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007.

    Examples
    --------
    >>> pdist(["((a,b),(c,d));", "((a,c),(b,d));", "(a,b,(c,d));"])
    array([2., 0., 2.])
    """
    return _matrix(read_for(metric, trees), None, metric, out, dtype, long, device, options)


def cdist(
    trees: Any,
    others: Any,
    metric: str = "cid",
    *,
    out: Target = None,
    dtype: Any = "float64",
    long: bool = False,
    device: bool = False,
    **options: Unpack[Options],
) -> Any:
    """The distance, or similarity, between each tree of one sample and each tree of another.

    Parameters
    ----------
    trees, others
        The two samples. Each is a `TreeSet`, Newick strings, or other libraries' trees.
    metric
        The name of a metric. The default is the clustering information distance.
    out, dtype, long, device
        As for `pdist`, except that `out` cannot be ``.phy``.
    options
        See `gpusplit.Options`.

    Returns
    -------
    An array with a row for each of `trees` and a column for each of `others`. It is mapped from
    `out` if that is a ``.npy``, and None if `out` is text.

    References
    ----------
    Smith (2020), Bioinformatics 36:5007.

    Examples
    --------
    >>> cdist("((a,b),(c,d));", ["((a,c),(b,d));", "(a,b,(c,d));"])
    array([[2., 0.]])
    """
    sets = read_for(metric, trees), read_for(metric, others)
    return _matrix(*sets, metric, out, dtype, long, device, options)


def shared_leaves(trees: Any, others: Any = None) -> Array:
    """The number of leaves that each pair of trees has in common.

    Parameters
    ----------
    trees
        A `TreeSet`, Newick strings, or other libraries' trees.
    others
        A second sample. Without it, `trees` are compared with each other.

    Returns
    -------
    int32 counts, laid out as `pdist` lays out its distances, or with `others` as `cdist` does.

    Examples
    --------
    >>> shared_leaves(["((a,b),(c,d),e);", "((a,c),(b,d));", "(a,b,(c,x),y);"])
    array([4, 3, 3], dtype=int32)
    """
    a = TreeSet.from_trees(trees, lengths=False).packed
    a, b = join(a, a if others is None else TreeSet.from_trees(others, lengths=False).packed)
    if not (len(a.topologies) and len(b.topologies)):
        raise InputError("there are no trees to compare")
    (sets_a, of_a), (sets_b, of_b) = a.leaf_sets(), b.leaf_sets()
    square, width = others is None, len(of_b)
    size = width * (width - 1) // 2 if square else len(of_a) * width
    require_memory(4 * size, f"a matrix of {size:,} counts")
    flat = np.empty(size, np.int32)
    for rows, shared in bitsets.overlap_blocks(sets_a[of_a], sets_b):
        for row, counts in enumerate(shared, rows.start):
            start, left = row_start(row, width, square), (row + 1) * square
            flat[start + left : start + width] = counts[of_b[left:]]
    return flat if square else flat.reshape(len(of_a), width)


def in_memory(comparison: Comparison, runner: Runner, dtype: Any = np.float64) -> Array:
    """A comparison's whole result."""
    with runner.open(comparison) as session:
        store = Store.beside(session, dtype, every_tree=True)
        require_memory(store.nbytes, f"a matrix of {store.size:,} values", _TOO_LARGE)
        result = store.hold()
        store.complete(session)
    store.expand()
    return result


def on_gpu(runner: Runner) -> Runner:
    """The runner for ``device=True``."""
    if runner.backend not in ("auto", "cuda"):
        raise InputError(f"device=True needs the cuda backend, not {runner.backend}")
    return dataclasses.replace(runner, backend="cuda")


def _on_device(comparison: Comparison, runner: Runner, dtype: Any) -> Any:
    """A comparison's whole result, in a CuPy array."""
    with on_gpu(runner).open(comparison) as session:
        from gpusplit.engine.device_store import DeviceStore

        place: Any = session.place
        store = DeviceStore(comparison, dtype, every_tree=True, place=place, memory=runner.memory)
        try:
            result = store.hold()
        except MemoryError:
            raise LimitError(
                f"a matrix of {store.size:,} values needs {format_bytes(store.nbytes)} of the "
                f"GPU's memory, and {format_bytes(place.device.free_memory())} is free{_TOO_LARGE}"
            ) from None
        store.complete(session)
        store.expand()
    return result


def output_format(path: Path, *, square: bool, long: bool) -> str:
    """The format for a matrix at this path, which is checked too."""
    kind = tables.format_of(path, ["tsv", "csv"] if long else ["npy", "tsv", "csv", "phy"])
    if kind == "phy" and not square:
        raise InputError(f"{path}: PHYLIP holds only the square matrix of one sample")
    for target in (path, *(output.label_files(path) if kind == "npy" else ())):
        output.check_target(target)
    return kind


def check_result(out: Target, dtype: Any, device: bool, options: Options) -> None:
    """Refuse a form of result that cannot be given."""
    if device and (out is not None or options.get("client") is not None):
        raise InputError("device=True keeps the result on this machine's GPU: drop out and client")
    if dtype not in ("float64", "float32", float, np.float64, np.float32):
        raise InputError(f"dtype must be float64 or float32; got {dtype!r}")


def _matrix(
    a: TreeSet,
    b: TreeSet | None,
    metric: str,
    out: Target,
    dtype: Any,
    long: bool,
    device: bool,
    options: Options,
) -> Any:
    check_result(out, dtype, device, options)
    comparison, runner = prepare(a, b, metric, **options)
    if out is None:
        return (_on_device if device else in_memory)(comparison, runner, dtype)

    def write_text(file: IO[bytes], kind: str, store: Store) -> None:
        rows, columns = store.tree_rows(), None if b is None else b.names
        if long:
            tables.write_long(file, kind, metric, a.names, columns, rows)
        else:
            tables.write_matrix(file, kind, a.names, columns or a.names, rows)

    if not isinstance(out, str | os.PathLike):
        with runner.open(comparison) as session, disk.temporary(session, dtype) as store:
            write_text(out, "tsv", store)
        return None

    path = Path(out)
    kind = output_format(path, square=b is None, long=long)
    with disk.Resumable(path) as files:
        with runner.open(comparison) as session:
            store = Store.beside(session, dtype, every_tree=kind == "npy")
            files.fill(store, session, 0 if kind == "npy" else _text_bytes(store, a, b, long, path))
        if kind != "npy":
            with output.atomic(path, locked=True) as file:
                write_text(file, kind, store)
            files.finish(keep_values=False)
            return None
        store.expand()
        with contextlib.ExitStack() as stack:  # The labels get their names only after the matrix.
            for labels, trees in zip(output.label_files(path), (a, b), strict=True):
                if trees is not None:
                    file = stack.enter_context(output.atomic(labels, locked=True))
                    tables.write_labels(file, trees.names)
                    file.flush()
            files.finish(keep_values=True)
        if b is None:  # It would be left from an earlier matrix of this name.
            with output.reporting(path):
                output.label_files(path)[1].unlink(missing_ok=True)
        return np.load(path, mmap_mode="r")


def _text_bytes(store: Store, a: TreeSet, b: TreeSet | None, long: bool, path: Path) -> int:
    """About how large a text output will be."""
    comparison = store.comparison
    digits = 5 if comparison.whole_numbers else 2 + 2 * store.dtype.itemsize
    labels = len(a.names[-1]) + len((b or a).names[-1]) + 2
    size = comparison.n_pairs * (digits + labels) if long else len(a) * len(b or a) * digits
    return size // 3 if path.suffix.lower() == ".gz" else size
