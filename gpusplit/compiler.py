"""Numba's compiler and cache, without the work that our code does not need.

Numba optimizes every function that compiled code calls, makes machine code of it, and does both
again inside each caller. Here such a *helper* is translated once for each set of argument types,
and is optimized only as part of the function that Python calls. Numba also sets up its whole
compiler before it reads a cache, which is a quarter of a small command's time. Here that waits
until something has to be compiled.

This overrides or sets a few of Numba's private names, so a new Numba may undo or break it.
tests/test_compiler.py checks that each shortcut still takes effect.
"""

import functools
import gc
import inspect
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, ccallback, codegen, compiler, typed_passes, types, untyped_passes
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import lower_builtin, type_callable

from gpusplit.errors import log

#: Compiled code counts no references, and does not check for a division by zero.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
#: These serve closures, `with` blocks and array expressions, of which our code has none.
_IDLE_PASSES = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.WithLifting,
    typed_passes.NopythonRewrites,
)


@functools.cache
def _announce() -> None:
    log.info("compiling for this processor; later runs load the result from a cache")


class _Compiler(compiler.Compiler):
    """The compiler of our own functions, and of no others. It says why the first run waits."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Any) -> Any:
        _announce()
        collecting = gc.isenabled()
        gc.disable()  # It would search a great many new objects, again and again, and free few.
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


class _Unoptimized(codegen.JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = str(self.codegen.target_data)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Cache(caching.FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # All that finished code needs of a refresh.
        return super().load_overload(sig, target_context.subtarget(refresh=lambda: None))


def entry_point(function: Callable[..., Any], *, cache: bool, **options: Any) -> Any:
    """`numba.njit`, for a function that Python calls. It releases the GIL."""
    options |= {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": _Compiler}
    compiled = numba.njit(function, cache=cache, **options, **_OPTIONS)
    if cache:
        compiled._cache = _Cache(function)
    return compiled


def c_function(function: Callable[..., Any], *, cache: bool, signature: Any) -> Any:
    """`numba.cfunc`, for a function that is called through its address."""
    given = signature.args, signature.return_type
    compiled = ccallback.CFunc(function, given, {}, _OPTIONS, _Compiler)
    if cache:
        compiled._cache = _Cache(function)
    compiled.compile()
    return compiled


def register_helper(function: Callable[..., Any], *, always_inline: bool) -> None:
    """Let compiled code call a Python function, whose parameters have no defaults."""

    @functools.cache
    def translated(*arguments: Any) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model = _OPTIONS["_nrt"], _OPTIONS["error_model"]
        flags.forceinline = always_inline
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimized(target.codegen(), function.__name__)
        return compiler.compile_extra(
            typing, target, function, arguments, None, flags, {}, library, _Compiler
        )

    def typer(*by_position: Any, **by_name: Any) -> Any:
        arguments = parameters.bind(*by_position, **by_name).args
        return translated(*map(types.unliteral, arguments)).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = translated(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    typer.pysig = parameters = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)
    lower_builtin(function, types.VarArg(types.Any))(call)
