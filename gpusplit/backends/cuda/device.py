"""The seam between the ``cuda`` backend and the GPU: every allocation, copy and launch.

Nothing else in the package imports CuPy. The tests put an emulator in this class's place.
"""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np
from numba import cuda

from gpusplit.arrays import Array
from gpusplit.backends.cuda import sources
from gpusplit.jit import cached

_launching = threading.Lock()


def describe_gpu() -> str:
    """The current GPU's name and memory. Raises if it or a compiler cannot be used."""
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    cupy.cuda.nvrtc.getVersion()
    if not cuda.is_available():
        raise RuntimeError("numba-cuda finds no driver or no NVVM library")
    return f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB"


@functools.cache
def _raw_kernel(program: str, name: str, device: int) -> Any:
    return cupy.RawKernel(sources.source(program), name, options=sources.OPTIONS)


@functools.cache
def _numba_kernel(function: Callable[..., None]) -> Any:
    warnings.filterwarnings("ignore", "(?s).*Grid size .* will likely result in GPU under-util")
    return cached(cuda.jit, function)


class Device:
    """The GPU that is current when this is made.

    Attributes
    ----------
    processors
        The number of multiprocessors.
    shared_per_block, shared_per_processor
        The most shared memory, in bytes.
    """

    xp: Any = cupy

    def __init__(self) -> None:
        self._id = cupy.cuda.Device().id
        limits = cupy.cuda.Device().attributes
        self.processors = limits["MultiProcessorCount"]
        self.shared_per_block = limits["MaxSharedMemoryPerBlockOptin"]
        self.shared_per_processor = limits["MaxSharedMemoryPerMultiprocessor"]
        self._idle_streams: list[Any] = []

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Work on this GPU, in a stream that no other thread is using, and wait for it at the end.

        Streams are used again, since CuPy keeps a pool of memory for each.
        """
        with cupy.cuda.Device(self._id) as device:
            device.use()  # Numba takes GPU 0 in a thread where no context is current.
            try:
                stream = self._idle_streams.pop()
            except IndexError:
                stream = cupy.cuda.Stream(non_blocking=True)
            try:
                with stream:
                    yield
            finally:
                stream.synchronize()
                self._idle_streams.append(stream)

    def synchronize(self) -> None:
        """Wait for the current stream."""
        cupy.cuda.get_current_stream().synchronize()

    def free_memory(self) -> int:
        """The bytes that can still be allocated."""
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    def upload(self, *arrays: Array) -> list[Any]:
        """Copies on the device, complete on return so that any stream may read them."""
        copies = [cupy.empty(array.shape, array.dtype) for array in arrays]
        for copy, array in zip(copies, arrays, strict=True):
            if array.size:
                copy.set(array)  # `cupy.asarray` would pin as much memory again, and keep it.
        self.synchronize()
        return copies

    def pinned(self, size: int) -> Array:
        """Bytes of pinned memory. They bypass CuPy's pool, and so are freed with the array."""
        memory = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(size), 0)
        return np.frombuffer(memory, np.uint8, size)

    def download(self, array: Any, out: Array | None = None) -> Array:
        """A copy on the host, complete on return: in `out`, or else in ordinary memory."""
        return array.get(out=out)

    def launch(
        self, program: str, name: str, blocks: int, threads: int, shared: int, *args: Any
    ) -> None:
        """Start a CUDA C++ kernel in the current stream."""
        with _launching:
            kernel = _raw_kernel(program, name, self._id)
            if shared > kernel.max_dynamic_shared_size_bytes:
                kernel.max_dynamic_shared_size_bytes = shared
            kernel((blocks,), (threads,), tuple(sources.checked(program, args)), shared_mem=shared)

    def run(
        self,
        function: Callable[..., None],
        blocks: tuple[int, ...],
        threads: tuple[int, ...],
        *args: Any,
    ) -> None:
        """Start a function as a Numba CUDA kernel in the current stream."""
        with _launching:
            address = cupy.cuda.get_current_stream().ptr
            stream = cuda.external_stream(address) if address else cuda.legacy_default_stream()
            _numba_kernel(function)[blocks, threads, stream](*args)
