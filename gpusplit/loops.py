"""Loops and choices for compiled code whose loops have few turns and whose tests are a coin toss.

LLVM unrolls a `range` and turns a conditional into a branch. Both cost such code more than they
save, and unrolling also makes it slow to compile.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

_I64 = ir.IntType(64)


class _Steps(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("steps", types.int64)


@register_model(_Steps)
class _StepsModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Steps) -> None:
        fields = [("next", types.EphemeralPointer(types.int64))]
        super().__init__(manager, kind, [*fields, ("stop", types.int64), ("step", types.int64)])


@lower_builtin("iternext", _Steps)
@iternext_impl(RefType.UNTRACKED)
def _take_step(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    state = context.make_helper(builder, _Steps(), args[0])
    index = builder.load(state.next)
    more = builder.icmp_signed("<", index, state.stop)
    result.set_valid(more)
    result.yield_(index)
    builder.store(builder.add(index, state.step, flags=["nsw"]), state.next)
    # LLVM does not unroll a loop of unknown length around a convergent call. This one is empty.
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    with builder.if_then(more):
        builder.call(nothing, [], attrs=("convergent", "nounwind"))


def _start(context: Any, builder: Any, start: Any, stop: Any, step: Any) -> Any:
    state = context.make_helper(builder, _Steps())
    state.next, state.stop, state.step = cgutils.alloca_once_value(builder, start), stop, step
    return state._getvalue()


@intrinsic
def steps(typing: Any, start: Any, stop: Any, step: Any) -> Any:
    """``range(start, stop, step)``, for a step above 0."""
    signature = _Steps()(types.int64, types.int64, types.int64)
    return signature, lambda context, builder, _, args: _start(context, builder, *args)


def counting_by(step: int) -> Any:
    """A function of `stop` that stands for ``range(0, stop, step)``."""

    @intrinsic
    def up_to(typing: Any, stop: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _start(context, builder, _I64(0), args[0], _I64(step))

        return _Steps()(types.int64), emit

    return up_to


#: ``range(stop)``.
each = counting_by(1)


@intrinsic
def select(typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """``then if condition else otherwise``, as an int64 and without a branch."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit
