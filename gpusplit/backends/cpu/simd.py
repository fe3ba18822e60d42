"""Vectors of eight integers, of 32 or 64 bits, for Numba.

These are LLVM's portable vector types: it splits each into as many registers as the processor
needs. They have the operators ``+ - & | << >>``, whose right side may be a scalar.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpusplit.jit import inline, pointer
from gpusplit.loops import counting_by

LANES = 8
#: ``range(0, stop, LANES)``.
vectors = counting_by(LANES)
_I32 = ir.IntType(32)
_MASKS = np.array([-1] * LANES + [0] * LANES, np.int32)
# Shuffles that bring the lanes to be compared into two vectors, as four are reduced at once.
_SINGLES = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
_DOUBLES = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]
_HALVES = [0, 1, 2, 3], [4, 5, 6, 7]


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, _llvm(vector))


def _llvm(vector: _Vector) -> Any:
    return ir.VectorType(ir.IntType(vector.dtype.bitwidth), LANES)


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    if isinstance(kind, _Vector):
        return value
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(ir.Constant(_llvm(vector), None), scalar, _I32(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _call_named(builder: Any, name: str, *args: Any) -> Any:
    """Call an LLVM intrinsic whose arguments and result are of one vector type."""
    kind = ir.FunctionType(args[0].type, [args[0].type] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _call(builder: Any, name: str, *args: Any) -> Any:
    vector = args[0].type
    return _call_named(
        builder, f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}", *args
    )


def _address(builder: Any, base: Any, index: Any, vector: _Vector) -> Any:
    return builder.bitcast(builder.gep(base, [index]), _llvm(vector).as_pointer())


@inline
def padded(count: int) -> int:
    """A count, rounded up to whole vectors."""
    return (count + LANES - 1) & -LANES


@inline
def first_lanes(count: int) -> Any:
    """An int32 mask. Were it computed, LLVM would use masked stores, which can be slow."""
    return load(pointer(_MASKS), LANES - count)


@intrinsic
def lane_bits(typing: Any, base: Any) -> Any:
    """The width of a pointer's items, as a constant."""
    return types.int64(base), lambda *_: ir.IntType(64)(base.dtype.bitwidth)


@intrinsic
def load(typing: Any, base: Any, index: Any) -> Any:
    """The vector at ``base[index]``."""
    vector = _Vector(base.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, args[0], args[1], vector), align=4)

    return vector(base, types.int64), emit


@intrinsic
def store(typing: Any, base: Any, index: Any, vector: Any) -> Any:
    """Write a vector at ``base[index]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(builder, args[0], args[1], vector), align=4)

    return (types.void(base, types.int64, vector), emit) if vector.dtype == base.dtype else None


@intrinsic
def splat(typing: Any, like: Any, value: Any) -> Any:
    """A scalar in every lane of a vector as wide as the items of the pointer `like`."""
    vector = _Vector(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[1], value, vector)

    return vector(like, value), emit


@intrinsic
def lane_numbers(typing: Any, like: Any) -> Any:
    """0, 1, ... as wide as the items of the pointer `like`."""
    vector = _Vector(like.dtype)
    return vector(like), lambda *_: ir.Constant(_llvm(vector), list(range(LANES)))


@intrinsic
def first_lane(typing: Any, vector: Any) -> Any:
    """A vector's first lane, in every lane."""
    return vector(vector), lambda _, builder, __, args: _shuffle(
        builder, args[0], args[0], [0] * LANES
    )


@intrinsic
def permute(typing: Any, vector: Any, order: Any) -> Any:
    """The lanes of an int32 `vector` that `order` names. LLVM has no portable form of it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "+avx2" in context.codegen().magic_tuple()[2].split(","):
            return _call_named(builder, "llvm.x86.avx2.permd", *args)
        result = ir.Constant(_llvm(vector), None)
        for lane in map(_I32, range(LANES)):
            value = builder.extract_element(args[0], builder.extract_element(args[1], lane))
            result = builder.insert_element(result, value, lane)
        return result

    return vector(vector, order), emit


@intrinsic
def narrow(typing: Any, vector: Any) -> Any:
    """The low 32 bits of each lane."""
    short = _Vector(types.int32)
    return short(vector), lambda _, builder, __, args: builder.trunc(args[0], _llvm(short))


@intrinsic
def bit_counts(typing: Any, vector: Any) -> Any:
    """The set bits of each lane."""
    return vector(vector), lambda _, builder, __, args: _call(builder, "ctpop", *args)


@intrinsic
def negative_lanes(typing: Any, vector: Any) -> Any:
    """A byte with a bit for each lane that is below zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        below = builder.icmp_signed("<", args[0], ir.Constant(_llvm(vector), None))
        return builder.bitcast(below, ir.IntType(LANES))

    return types.uint8(vector), emit


@intrinsic
def least_unsigned(typing: Any, vector: Any) -> Any:
    """The least lane, where negative ones count as larger than all others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"vector.reduce.umin.v{LANES}i{vector.dtype.bitwidth}"
        kind = ir.FunctionType(_llvm(vector).element, [_llvm(vector)])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args
        )

    return vector.dtype(vector), emit


def _reduce_four(builder: Any, rows: list[list[Any]]) -> list[Any]:
    """Each row is a vector of least values, and perhaps one of runners-up. Lane r gets row r's."""

    def merge(a: list[Any], b: list[Any], lanes: tuple[list[int], list[int]]) -> list[Any]:
        sides = [
            [_shuffle(builder, x, y, half) for half in lanes] for x, y in zip(a, b, strict=True)
        ]
        best, *second = (_call(builder, "smin", *side) for side in sides)
        return [
            best,
            *(_call(builder, "smin", s, _call(builder, "smax", *sides[0])) for s in second),
        ]

    whole = merge(merge(rows[0], rows[1], _SINGLES), merge(rows[2], rows[3], _SINGLES), _DOUBLES)
    return merge(whole, whole, _HALVES)


@intrinsic
def store_least(typing: Any, out: Any, four: Any) -> Any:
    """Write the least lane of each of four vectors to ``out[:4]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [[builder.extract_value(args[1], row)] for row in range(4)]
        (least,) = _reduce_four(builder, rows)
        builder.store(least, builder.bitcast(args[0], least.type.as_pointer()), align=4)

    return types.void(out, four), emit


@intrinsic
def two_least(typing: Any, four: Any) -> Any:
    """From four pairs of vectors, each lane's least and runner-up, the same for the whole of each.

    The first four lanes of the two results are those of the four pairs.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [
            [builder.extract_value(args[0], [row, rank]) for rank in (0, 1)] for row in range(4)
        ]
        found = [_shuffle(builder, v, v, list(range(LANES))) for v in _reduce_four(builder, rows)]
        return context.make_tuple(builder, four[0], found)

    return four[0](four), emit


def _lanewise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return operation(builder, args[0], _broadcast(context, builder, args[1], b, a))

        return a(a, b), emit

    return apply


def _low_half(builder: Any, vector: Any) -> Any:
    return builder.and_(vector, ir.Constant(vector.type, [2**32 - 1] * LANES))


def _define(symbol: Any, instruction: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        return a if isinstance(a, _Vector) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        right = _broadcast(context, builder, args[1], signature.args[1], signature.args[0])
        return getattr(builder, instruction)(args[0], right)

    type_callable(symbol)(lambda context: typer)
    lower_builtin(symbol, _Vector, types.Any)(emit)


minimum = _lanewise(lambda builder, a, b: _call(builder, "smin", a, b))
maximum = _lanewise(lambda builder, a, b: _call(builder, "smax", a, b))
minimum_unsigned = _lanewise(lambda builder, a, b: _call(builder, "umin", a, b))
#: -1 in the lanes where the first is less, and 0 in the others.
less = _lanewise(lambda builder, a, b: builder.sext(builder.icmp_signed("<", a, b), a.type))
#: The product of lanes that are below 2^32.
times = _lanewise(lambda builder, *ab: builder.mul(*(_low_half(builder, v) for v in ab)))
#: -1 in the lanes that are equal, and 0 in the others.
equal = _lanewise(lambda builder, a, b: builder.sext(builder.icmp_signed("==", a, b), a.type))

for _symbol, _instruction in (
    (operator.add, "add"),
    (operator.sub, "sub"),
    (operator.and_, "and_"),
    (operator.or_, "or_"),
    (operator.lshift, "shl"),
    (operator.rshift, "lshr"),
):
    _define(_symbol, _instruction)
