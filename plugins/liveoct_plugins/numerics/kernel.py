"""How all Numba kernels are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Not all of fastmath: NaN means unknown here, and `nnan` would compile the tests for it away.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
# Unless it is inlined, a callee exists in two optimisations, and the run that compiles rounds unlike those after it.
_OPTIONS: dict[str, Any] = {"forceinline": True, "error_model": "numpy", "fastmath": _FAST_MATH}

# Numba's cache looks only at a kernel's own file, and would serve old code after a change to one that it calls.
_SOURCES = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
_STAMP = zlib.crc32(b"".join(source for source in _SOURCES if b"plugins.numerics" in source or b"numba" in source))

f32 = np.float32
"""Wraps constants: a Python float would widen a loop to float64, and halve its speed."""
NAN = f32(np.nan)


def kernel(function: Function, nogil: bool = True) -> Function:
    """Compiled once for each machine, and run without the GIL."""
    function.__qualname__ += f"_{_STAMP:08x}"  # names the cache's files
    return cast(Function, numba.njit(nogil=nogil, cache=True, **_OPTIONS)(function))


def brief_kernel(function: Function) -> Function:
    """It keeps the GIL, since it takes less time than getting that back from a busy thread would."""
    return kernel(function, nogil=False)


def inlined(function: Function) -> Function:
    """For small helpers that only kernels call."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def formula(function: Function) -> Function:
    """For an equation that kernels inline, and that plain Python calls as it stands, with arrays too."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


@formula
def ceil_div(count: int, size: int) -> int:
    """How many parts of that size it takes to hold so many."""
    return -(-count // size)


@inlined
def fast_log(x: np.float32) -> np.float32:
    """ln x for positive x, to float32's precision. Unlike Numba's own, it vectorises."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # so that the mantissa lies within sqrt(2) of 1
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    series = f32(2) + s * s * (f32(2 / 3) + s * s * (f32(2 / 5) + s * s * f32(2 / 7)))
    return f32(f32(exponent) * f32(0.6931471805599453) + s * series)
