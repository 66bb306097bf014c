"""FFTW plans that a Numba kernel can execute by itself. pyFFTW's `execute` would take the GIL each time."""

import ctypes
import os
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

# pyFFTW would import all of Dask's arrays, where they are installed, and so put off the first picture by a quarter.
sys.modules.setdefault("dask.array.fft", None)  # type: ignore[arg-type]
import pyfftw  # noqa: E402

if sys.modules["dask.array.fft"] is None:
    del sys.modules["dask.array.fft"]

_PLANNING_LIMIT_S, _LOCK_WAIT_S = 2.0, 5.0
_GET_FFTW_EXE = 3  # its place among the C methods in pyfftw.pxd
_planning = threading.Lock()


class _Executor(ctypes.Structure):
    """`fftw_exe` of pyFFTW's C interface."""

    _fields_ = tuple((name, ctypes.c_void_p) for name in ("function", "plan", "input", "output"))


class Plan:
    """A forward complex64 transform of each row of `input` into `output`. For one thread at a time."""

    def __init__(self, rows: int, length: int) -> None:
        self.input = pyfftw.zeros_aligned((rows, length), np.complex64, n=64)
        self.output = pyfftw.zeros_aligned((rows, length), np.complex64, n=64)
        with _planning:
            self._fftw = _planned_with_wisdom(self.input, self.output)
        self.input[:] = 0
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        methods = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(pyfftw.FFTW.__pyx_vtable__, None)
        method = ctypes.cast(methods, ctypes.POINTER(ctypes.c_void_p))[_GET_FFTW_EXE]
        executor = ctypes.PYFUNCTYPE(_Executor, ctypes.py_object)(method)(self._fftw)
        self.handle = (executor.function, executor.plan, executor.input, executor.output)
        """For `execute`. It is passed to kernels as an argument, since a global would defeat their cache."""


def _execute(_: Any, handle: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        function, *addresses = (builder.extract_value(arguments[0], index) for index in range(4))
        function = builder.inttoptr(function, ir.FunctionType(ir.VoidType(), [pointer] * 3).as_pointer())
        builder.call(function, [builder.inttoptr(address, pointer) for address in addresses])

    return types.void(handle), generate


execute = intrinsic(_execute)
"""execute(plan.handle), inside a kernel."""


def aligned(values: np.ndarray) -> np.ndarray:
    array = pyfftw.empty_aligned(values.shape, np.float32, n=64)
    array[:] = values
    return np.asarray(array)


def fast_length(samples: int) -> int:
    """The next length that FFTW is quick at, and that is a multiple of 16."""
    lengths = []
    for factor in (1, 3, 5):
        length = 16 * factor
        while length < samples:
            length *= 2
        lengths.append(length)
    return min(lengths)


def _planned_with_wisdom(source: np.ndarray, target: np.ndarray) -> Any:
    """Stored wisdom saves the planning, and makes each run round in the same way, even two that start together."""
    path = platformdirs.user_cache_path("liveoct") / "fftw-wisdom.txt"
    with ExitStack() as locked:
        with suppress(OSError):  # a read-only home costs only time
            path.parent.mkdir(parents=True, exist_ok=True)
            locked.enter_context(FileLock(path.with_suffix(".lock"), timeout=_LOCK_WAIT_S))
        with suppress(OSError):
            pyfftw.import_wisdom((b"", path.read_bytes(), b""))
        known = pyfftw.export_wisdom()[1]
        plan = pyfftw.FFTW(source, target, flags=("FFTW_MEASURE",), planning_timelimit=_PLANNING_LIMIT_S)
        wisdom = pyfftw.export_wisdom()[1]
        if len(wisdom) != len(known):
            with suppress(OSError):
                handle, name = tempfile.mkstemp(dir=path.parent)
                with os.fdopen(handle, "wb") as file:
                    file.write(wisdom)
                Path(name).replace(path)
    return plan
