"""Names for the types of arrays, and aligned ones. Importing them does not load Numba."""

import math
from typing import Any

import numpy as np

#: A NumPy array or, where a docstring says so, a CuPy array.
Array = np.ndarray[Any, np.dtype[Any]]
#: In compiled code, the address of an array's first item. See `gpusplit.jit.pointer`.
Pointer = Any

_CACHE_LINE = 64


def aligned(shape: int | tuple[int, ...], dtype: type = np.int64, *, zeroed: bool = False) -> Array:
    """An array that starts on a cache line, so that no vector in it lies across two."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    memory: Array = (np.zeros if zeroed else np.empty)(size + _CACHE_LINE, dtype)
    return memory[-memory.ctypes.data % _CACHE_LINE // memory.itemsize :][:size].reshape(shape)
