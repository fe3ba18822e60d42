"""The host's ceiling: how fast results would come from a GPU whose kernels took no time.

The real ``cuda`` backend runs on a device that launches nothing. All of the host's work is timed:
renumbering and laying out each tile's splits, planning its launches, copying up and down (which a
real card does without the processor), placing the values, and every pass over the matrix. The
device has no room for the matrix, so the report's passes run on the host, from a temporary file.
"""

import contextlib
import functools
import io
from unittest import mock

import numpy as np

import gpusplit as gs
from bench.harness import check, row, time_call
from gpusplit import analysis, backends
from gpusplit.backends.cuda.backend import CudaBackend
from gpusplit.report import examine, to_html, to_json
from gpusplit.simulate import posterior_like

N_TREES, N_LEAVES = 20_000, 100
_OPTIONS = {"backend": "cuda", "threads": 2}
#: The device answers with the real distances of this many trees, over and over.
_PERIOD = 2048


class _Unwritten(np.ndarray):
    """An array on the device. It takes no memory, and every item is a usual size of matching."""

    def __setitem__(self, index, value):
        pass

    def max(self, *_, **__):
        return self.flat[0]


class InstantDevice:
    """A `Device` with an H100's shape, whose kernels do nothing."""

    processors, shared_per_block, shared_per_processor = 132, 227 << 10, 228 << 10
    active = contextlib.nullcontext

    def __init__(self):
        self.xp = self

    def empty(self, shape, dtype=float):
        return np.broadcast_to(np.array(16, dtype), shape).view(_Unwritten)

    zeros = empty

    def free_memory(self):
        return 80 << 30

    def upload(self, *arrays):
        return [np.array(array, order="C") for array in arrays]

    def pinned(self, size):
        return np.empty(size, np.uint8)

    def download(self, array, out=None):
        out = np.empty(array.shape, array.dtype) if out is None else out
        out[...] = array
        return out

    def launch(self, *_):
        pass

    run = synchronize = launch


@functools.cache
def _known():
    trees = list(posterior_like(_PERIOD, N_LEAVES))
    return np.tile(gs.cdist(trees, trees, backend="cpu"), (2, 2))


@contextlib.contextmanager
def instant_gpu():
    """A context in which ``backend="cuda"`` does all of the host's work, and no other."""
    known, compute = _known(), CudaBackend.compute

    def answer(backend, tile):
        compute(backend, tile)
        (height, width), top, left = tile.shape, tile.top % _PERIOD, tile.left % _PERIOD
        return known[top : top + height, left : left + width]

    with (
        mock.patch("gpusplit.backends.cuda.backend.open_device", InstantDevice),
        mock.patch.object(CudaBackend, "compute", answer),
        mock.patch.object(CudaBackend, "tile_shape", _at_most_a_period(CudaBackend.tile_shape)),
        mock.patch.object(backends, "choose", lambda name, *_: name),
        mock.patch("gpusplit.engine.disk._on_device", return_value=None),
    ):
        yield


def _at_most_a_period(tile_shape):
    return staticmethod(lambda *args: tuple(min(side, _PERIOD) for side in tile_shape(*args)))


def chains(n_runs):
    """`N_TREES` distinct topologies, in some runs."""
    texts = list(posterior_like(N_TREES + N_TREES // 20, N_LEAVES))
    first = np.sort(np.unique(gs.TreeSet.from_newick(texts).packed.topologies, True)[1])[:N_TREES]
    parts = np.array_split(first, n_runs)
    return gs.read_trees(*(io.StringIO("".join(texts[i] for i in part)) for part in parts))


def _passes(trees):
    """The steps of a report that read the whole matrix."""
    with gs.distance_matrix(trees, **_OPTIONS) as matrix:
        analysis.centrality(matrix)
        analysis.run_distances(matrix)
        analysis.tree_space(matrix)
        for run in range(len(trees.run_info)):
            analysis.mixing(matrix, run)


def _report(trees):
    """All of a report, from trees in memory to the page and the JSON."""
    findings = examine(trees, chain=True, burnin=0, **_OPTIONS)
    return to_html(findings), to_json(findings)


def gpu_host(folder, threads):
    """`pdist` and the report with free distances, on two threads."""
    trees = chains(4)
    n_pairs = N_TREES * (N_TREES - 1) // 2

    def show(work, subject, timing):
        speed = f"{n_pairs / timing.seconds / 1e6:.0f} million pairs a second"
        row(f"host's ceiling: {work}", f"{subject} x {N_LEAVES}", timing, speed)

    def pdist(sample, **options):
        return gs.pdist(sample, **_OPTIONS, **options)[: _PERIOD - 1].copy()

    with instant_gpu():
        timing = time_call(lambda: pdist(trees), 3)
        check(timing.value, _known()[0, 1:_PERIOD], 0)
        show("`pdist`", f"{N_TREES:,} distinct", timing)
        repeated = trees[np.random.default_rng(0).integers(N_TREES // 2, size=N_TREES)]
        subject = f"{N_TREES:,}, {repeated.n_topologies:,} distinct,"
        show("`pdist`", subject, time_call(lambda: pdist(repeated), 2))
        timing = time_call(lambda: pdist(trees, out=folder / "d.npy"), 1)
        show("`pdist(out=)`", f"{N_TREES:,} distinct", timing)
        (folder / "d.npy").unlink()
        for n_runs, sample in ((4, trees), (1, trees.pooled("one"))):
            subject = f"{n_runs} x {N_TREES // n_runs:,} distinct"
            show(
                "the report's matrix, sums, map and ESS",
                subject,
                time_call(lambda s=sample: _passes(s), 2),
            )
            show("`report`", subject, time_call(lambda s=sample: _report(s), 2))
