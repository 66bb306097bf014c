"""Compiling a `.cu` file of this package, and launching its kernels."""

from pathlib import Path
from types import ModuleType
from typing import Any

import cupy
import cupyx
import numpy as np

from liveoct import ArraySpec, InputError

MAX_DEPTHS = 2048  # kernels keep a few copies of a line in a block's 48 kB of shared memory
_SCALARS = {int: np.int32, bool: np.int32, float: np.float32}


class Program:
    """The numeric constants of `modules` become macros, so that CPU and GPU can't differ in them."""

    def __init__(self, file: str, *modules: ModuleType, **macros: Any) -> None:
        if macros.get("DEPTHS", 0) > MAX_DEPTHS:
            raise InputError(f"--compute cuda takes {MAX_DEPTHS} depths at most, not {macros['DEPTHS']}; use the CPU")
        for module in modules:
            macros |= {
                name: value for name, value in vars(module).items() if name.isupper() and type(value) in _SCALARS
            }
        head = "".join(f"#define {name} {_literal(value)}\n" for name, value in macros.items())
        code = "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("common.cuh", file))
        self._module = cupy.RawModule(code=head + code, options=("--std=c++17",))
        self._module.compile()
        self._functions: dict[str, Any] = {}

    def __call__(self, name: str, blocks: int, threads: int, *arguments: Any) -> None:
        if name not in self._functions:
            self._functions[name] = self._module.get_function(name)
        typed = tuple(_SCALARS[type(value)](value) if type(value) in _SCALARS else value for value in arguments)
        self._functions[name]((blocks,), (threads,), typed)


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"({float(value)!r}f)" if isinstance(value, float) else f"({int(value)})"


def on_card(values: np.ndarray, dtype: Any = np.float32) -> Any:
    return cupy.asarray(np.ascontiguousarray(values, dtype))


def on_host(array: Any) -> np.ndarray:
    """In pinned memory from CuPy's pool. Fresh memory would cost a page fault for each 4 kB, and a second copy."""
    pinned: np.ndarray = cupyx.empty_pinned(array.shape, array.dtype)
    if array.size:
        array.get(out=pinned)
    return pinned


def blank_batch(spec: ArraySpec) -> Any:
    """One frame of zeros, for a stage to compile and allocate on before frames come."""
    return cupy.zeros((1, *spec.shape), spec.dtype or "float32")
