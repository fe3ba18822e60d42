"""The CUDA C++ kernels: their source text, and the types of their parameters."""

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

OPTIONS = ("--std=c++17",)
#: The files of each program, joined here because CuPy's disk cache does not hash included ones.
PROGRAMS = {
    "counts": ("common.cuh", "counts.cu"),
    "pair_off": ("common.cuh", "pair_off.cu"),
    "prune": ("common.cuh", "prune.cu"),
    "assign": ("common.cuh", "team.cuh", "solver.cuh", "assign.cu"),
}
_TYPES = {"int": np.int32, "i64": np.int64, "u64": np.uint64}
_PARAMETERS = re.compile(r"__global__ void (?:__launch_bounds__\([^)]*\))?\s*\w+\(([^)]*)\)")


@functools.cache
def source(program: str) -> str:
    """A program's text."""
    package = Path(__file__).parents[2]
    folder = package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"
    return "\n".join((folder / name).read_text() for name in PROGRAMS[program])


@functools.cache
def parameters(program: str) -> list[tuple[type, bool]]:
    """The type of each parameter of a program's kernels, and whether it is a pointer."""
    (text,) = _PARAMETERS.findall(source(program))
    return [
        (_TYPES[re.findall(r"\b(int|i64|u64)\b", part)[0]], "*" in part) for part in text.split(",")
    ]


def checked(program: str, args: tuple[Any, ...]) -> list[Any]:
    """Arguments as the kernel's parameters need them. None is a null pointer.

    CuPy itself checks no types, passes any Python int as int64, and ignores strides.
    """
    result = []
    for place, (value, (kind, is_pointer)) in enumerate(
        zip(args, parameters(program), strict=True)
    ):
        if not is_pointer:
            result.append(kind(int(value)))  # NumPy refuses a value that does not fit.
        elif value is None:
            result.append(np.uint64(0))
        elif value.dtype == kind and value.flags.c_contiguous:
            result.append(value)
        else:
            raise TypeError(f"argument {place} of {program} must be contiguous {kind.__name__}")
    return result
