"""Compiled searches that take many bytes of text at a time, as a little-endian word or a vector."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from gpusplit.arrays import Array
from gpusplit.jit import inline, lowest_bit

_ONES = 0x0101010101010101
_LOW_BITS, _HIGH_BITS = np.uint64(_ONES), np.uint64(0x80 * _ONES)
_ZEROS, _PAST_NINE = np.uint64(ord("0") * _ONES), np.uint64((0x80 - 10) * _ONES)
_OPENINGS, _CLOSINGS = np.uint64(ord("[") * _ONES), np.uint64(ord("]") * _ONES)
#: The bytes that end an unquoted label, besides white space and control characters.
PUNCTUATION = b"()[],:;"
#: `copy_label` reads and writes this many bytes.
LABEL_STEP = 16


def _address(context: Any, builder: Any, kind: Any, args: Any, target: Any) -> Any:
    """A pointer to `target`, from the two `args`: an array of bytes, and a place in it."""
    array, place = args
    byte = builder.gep(context.make_array(kind)(context, builder, array).data, [place])
    return builder.bitcast(byte, target.as_pointer())


@intrinsic
def _load(typing: Any, text: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, text, args, ir.IntType(64)), align=1)

    return types.uint64(text, types.int64), emit


@inline
def _zero_bytes(word: Any) -> Any:
    """The high bit of the first zero byte, and perhaps of later bytes."""
    return (word - _LOW_BITS) & ~word & _HIGH_BITS


@intrinsic
def copy_label(typing: Any, text: Any, place: Any, pool: Any, filled: Any) -> Any:
    """Copy `LABEL_STEP` bytes to a pool. Returns how many come before the end of a label."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), LABEL_STEP)
        chars = builder.load(_address(context, builder, text, args[:2], vector), align=1)
        builder.store(chars, _address(context, builder, pool, args[2:], vector), align=1)
        ends = builder.icmp_unsigned("<=", chars, vector(ord(" ")))
        for mark in PUNCTUATION:
            ends = builder.or_(ends, builder.icmp_unsigned("==", chars, vector(mark)))
        first = builder.cttz(builder.bitcast(ends, ir.IntType(LABEL_STEP)), ir.IntType(1)(0))
        return builder.zext(first, ir.IntType(64))

    return types.int64(text, types.int64, pool, types.int64), emit


@inline
def past_digits(text: Array, place: int) -> int:
    """The first place that has no digit, or one among the text's last seven."""
    while place + 8 <= len(text):
        values = _load(text, place) ^ _ZEROS
        others = ((values + _PAST_NINE) | values) & _HIGH_BITS
        if others:
            return place + (lowest_bit(others) >> 3)
        place += 8
    return place


@inline
def to_bracket(text: Array, place: int) -> int:
    """The first place that has '[' or ']', or one among the text's last seven."""
    while place + 8 <= len(text):
        word = _load(text, place)
        brackets = _zero_bytes(word ^ _OPENINGS) | _zero_bytes(word ^ _CLOSINGS)
        if brackets:
            return place + (lowest_bit(brackets) >> 3)
        place += 8
    return place
