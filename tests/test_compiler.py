"""The shortcuts through Numba's compiler and cache still take effect, and change no result."""

import gc
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import codegen, event

from gpusplit.compiler import entry_point
from gpusplit.jit import helper, inline
from tests.support import ENVIRONMENT


@inline
def scaled(value, factor):
    return value * factor


@helper
def scaled_twice(value):
    return scaled(scaled(value, 2), factor=3)


def test_a_helper_is_translated_once_and_gets_no_machine_code_of_its_own(monkeypatch):
    made, finalize = [], codegen.JITCodeLibrary._finalize_specific
    monkeypatch.setattr(
        codegen.JITCodeLibrary,
        "_finalize_specific",
        lambda library: (made.append(library.name), finalize(library)),
    )

    def total(whole, real):
        return scaled_twice(whole) + scaled(whole, 10), scaled(real, 2)

    with event.install_recorder("numba:run_pass") as passes:
        assert entry_point(total, cache=False)(np.int64(7), 0.25) == (112, 0.5)
    lowered = [
        step.data["qualname"]
        for _, step in passes.buffer
        if step.is_start and step.data["name"].startswith("native_lowering")
    ]
    assert (lowered.count("scaled"), lowered.count("scaled_twice")) == (2, 1)  # Whole and real.
    assert [name for name in made if "scaled" in name or "total" in name] == [total.__qualname__]


@pytest.mark.parametrize("collecting", [True, False])
def test_the_garbage_collector_is_left_as_it_was_even_after_an_error(collecting):
    try:
        gc.enable() if collecting else gc.disable()
        with pytest.raises(numba.TypingError):
            entry_point(lambda value: value.no_such_name, cache=False)(1)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_cached_code_runs_without_the_compiler_being_set_up():
    script = """
import sys, gpusplit as gs
trees = ["((a:1,b:1):1,(c:1,d:1):1,e:1);", "((a:1,c:1):1,(b:1,d:1):1,e:1);"] * 2
print(gs.pdist(trees, "msd")[0], gs.pdist(trees, "wrf")[0], "numba.np.linalg" in sys.modules)
"""
    for _ in range(2):  # The first may have to compile.
        result = subprocess.run(
            [sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True, text=True
        )
    assert result.stdout == "4.0 4.0 False\n"
