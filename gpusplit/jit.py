"""The decorators of compiled code, and the few machine operations that Numba lacks.

Compiled code allocates nothing: callers pass in every array. It therefore needs no reference
counting, and raw pointers into those arrays stay valid for the whole call.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, overload

from gpusplit.compiler import c_function, entry_point, register_helper

F = TypeVar("F", bound=Callable[..., Any])

_SIGNS_OF_CODE = b"@jit", b"@helper", b"@inline", b"@intrinsic", b"@register", b"lower_builtin"


@functools.cache
def source_hash() -> str:
    """A digest of every module that holds compiled code."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        text = path.read_bytes()
        if any(sign in text for sign in _SIGNS_OF_CODE):
            digest.update(text)
    return digest.hexdigest()[:12]


def cached(decorator: Callable[..., Any], function: Callable[..., Any], tag: str = "") -> Any:
    """Apply a Numba decorator with a disk cache that cannot go stale.

    Numba names a cache file after the function, and checks only the function's own source file.
    With the digest in the name, a change to any helper gives a new file.
    """
    function.__qualname__ = f"{function.__name__}{tag}_{source_hash()}"
    try:
        return decorator(function, cache=True)
    except RuntimeError:  # Numba found no folder that it can write to.
        return decorator(function, cache=False)


def jit(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL."""
    return cached(entry_point, function)


def helper(function: F) -> F:
    """Compile a function that compiled code calls."""
    register_helper(function, always_inline=False)
    return function


def inline(function: F) -> F:
    """Like `helper`, for a small function in a hot loop."""
    register_helper(function, always_inline=True)
    return function


def callback(function: Callable[..., Any], signature: Any, tag: str) -> Any:
    """Compile a function that compiled code calls through its address."""
    return cached(functools.partial(c_function, signature=signature), function, tag)


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """The address of a contiguous array. Indexing it skips the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return (types.CPointer(array.dtype)(array), emit) if array.is_c_contig else None


@intrinsic
def shift(typing: Any, base: Any, items: Any) -> Any:
    """The pointer `items` places past `base`."""
    return base(base, types.int64), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@intrinsic
def as_int32(typing: Any, base: Any) -> Any:
    """The same address, as a pointer to int32."""
    target = types.CPointer(types.int32)
    return target(base), lambda c, builder, _, args: builder.bitcast(
        args[0], c.get_value_type(target)
    )


def bit_length(value: int) -> int:
    """`int.bit_length`, for Python and compiled code alike. The value is 0 or more."""
    return int(value).bit_length()


@intrinsic
def _leading_zeros(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.int64), emit


@overload(bit_length)
def _compiled_bit_length(value):  # type: ignore[no-untyped-def]
    return lambda value: 64 - _leading_zeros(value)


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    """The number of set bits in a 64-bit word."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest set bit in a 64-bit word."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.uint64), emit


@inline
def bit(place: int) -> np.uint64:
    """The word with only the bit of leaf `place` set."""
    return np.uint64(1) << np.uint64(place & 63)


@inline
def mix(state: Any, value: Any) -> np.uint64:
    """Fold a value into a hash."""
    product = (np.uint64(state) ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    product = (product ^ (product >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return product ^ (product >> np.uint64(32))
