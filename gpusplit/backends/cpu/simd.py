"""Vectors of eight integers for Numba.

These are LLVM's portable vector types: it splits each into as many registers as the processor
needs. They have the operators ``+ - & >>``, whose right side may be a scalar.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_I32 = ir.IntType(32)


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


def _call(builder: Any, name: str, *args: Any, **flags: Any) -> Any:
    """Call an LLVM intrinsic whose arguments and result are of one vector type."""
    vector = args[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector] * len(args))
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, args, **flags)


def _pick(builder: Any, which: str, a: Any, b: Any) -> Any:
    """The "min" or "max" of each pair of lanes.

    Before AVX-512, x86 has no 64-bit integer minimum. Positive doubles are ordered as their bits
    are, so we use theirs: 64-bit lanes must lie in [2^52, 2^63 - 2^52).
    """
    if a.type.element.width == 32:
        return _call(builder, f"s{which}", a, b)
    doubles = ir.VectorType(ir.DoubleType(), a.type.count)
    x, y = builder.bitcast(a, doubles), builder.bitcast(b, doubles)
    return builder.bitcast(_call(builder, f"{which}num", x, y, fastmath=("nnan", "nsz")), a.type)


def _halves(builder: Any, vector: Any) -> tuple[Any, Any]:
    lanes = list(range(vector.type.count))
    low, high = lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :]
    return _shuffle(builder, vector, vector, low), _shuffle(builder, vector, vector, high)


def _address(builder: Any, base: Any, place: Any, vector: _Vector) -> Any:
    return builder.bitcast(builder.gep(base, [place]), _llvm(vector).as_pointer())


@intrinsic
def load(typing: Any, base: Any, place: Any) -> Any:
    """The vector at ``base[place]``."""
    vector = _Vector(base.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, args[0], args[1], vector), align=4)

    return vector(base, types.int64), emit


@intrinsic
def store(typing: Any, base: Any, place: Any, vector: Any) -> Any:
    """Write a vector at ``base[place]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(builder, args[0], args[1], vector), align=4)

    return (types.void(base, types.int64, vector), emit) if vector.dtype == base.dtype else None


@intrinsic
def gather(typing: Any, base: Any, places: Any) -> Any:
    """The vector of ``base[place]`` for each lane's place."""
    vector = _Vector(base.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(_llvm(vector), None)
        for lane in map(_I32, range(LANES)):
            address = builder.gep(args[0], [builder.extract_element(args[1], lane)])
            result = builder.insert_element(result, builder.load(address), lane)
        return result

    return vector(base, places), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A scalar in every lane."""
    vector = _Vector(value)
    return vector(value), lambda c, builder, _, args: _broadcast(c, builder, args[0], value, vector)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, ... as int64."""
    vector = _Vector(types.int64)
    return vector(), lambda *_: ir.Constant(_llvm(vector), list(range(LANES)))


@intrinsic
def narrow(typing: Any, vector: Any) -> Any:
    """The low 32 bits of each lane."""
    short = _Vector(types.int32)
    return short(vector), lambda _, builder, __, args: builder.trunc(args[0], _llvm(short))


@intrinsic
def bit_counts(typing: Any, vector: Any) -> Any:
    """The set bits of each 64-bit lane."""
    return _Vector(types.int64)(vector), lambda _, builder, __, args: _call(builder, "ctpop", *args)


@intrinsic
def least(typing: Any, vector: Any) -> Any:
    """The least lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while value.type.count > 1:
            value = _pick(builder, "min", *_halves(builder, value))
        return builder.extract_element(value, _I32(0))

    return vector.dtype(vector), emit


@intrinsic
def two_least(typing: Any, best: Any, second: Any) -> Any:
    """The two least values, given the two least of each lane."""
    pair = types.UniTuple(best.dtype, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low, high = args
        while low.type.count > 1:
            lows = _halves(builder, low)
            high = _pick(builder, "min", *_halves(builder, high))
            high = _pick(builder, "min", high, _pick(builder, "max", *lows))
            low = _pick(builder, "min", *lows)
        found = [builder.extract_element(value, _I32(0)) for value in (low, high)]
        return context.make_tuple(builder, pair, found)

    return pair(best, second), emit


def _lanewise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return operation(builder, args[0], _broadcast(context, builder, args[1], b, a))

        return a(a, b), emit

    return apply


def _define(symbol: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))

    @overload(symbol, jit_options={"forceinline": True})
    def implement(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: apply(a, b)) if isinstance(a, _Vector) else None


minimum = _lanewise(lambda builder, a, b: _pick(builder, "min", a, b))
maximum = _lanewise(lambda builder, a, b: _pick(builder, "max", a, b))

for _symbol, _instruction in (
    (operator.add, "add"),
    (operator.sub, "sub"),
    (operator.and_, "and_"),
    (operator.rshift, "lshr"),
):
    _define(_symbol, _instruction)
