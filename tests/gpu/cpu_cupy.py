"""As much of CuPy as liveoct uses, on the CPU, so that the GPU path is tested on machines without a card.

Each kernel file is compiled twice: by NVRTC, to show that it is valid CUDA, and by the C++ compiler, to run with one
thread in each block. That tests the kernels' logic, and everything around them, but can't show a race.
"""

import ctypes
import re
import subprocess
import tempfile
from contextlib import nullcontext
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

_AS_CPP = """
#include <algorithm>
#include <bit>
#include <cmath>
using std::abs, std::isnan, std::max, std::min;
#define __global__
#define __device__ static
#define __shared__ static thread_local
#define __syncthreads()
#define __int_as_float std::bit_cast<float>
#define __float_as_int std::bit_cast<int>
struct Index { unsigned x; };
struct float2 { float x, y; };
static thread_local Index blockIdx;
static const Index threadIdx{0}, blockDim{1};
static float2 make_float2(float x, float y) { return {x, y}; }
template <class T> void atomicAdd(T* to, T value) { *to += value; }
static void atomicMax(int* to, int value) { *to = max(*to, value); }
static void atomicMin(int* to, int value) { *to = min(*to, value); }
"""


class Array(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    def get(self, out=None):
        if out is None:
            return np.array(self)
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self
        return out


def _on_card(function):
    return lambda *arguments, **options: np.array(function(*arguments, **options), order="C").view(Array)


def _poisoned(shape, dtype):
    """So that a value which no kernel wrote shows."""
    return np.full(shape, 77, dtype)


def _check_with_nvrtc(code):
    files = metadata.files("nvidia-cuda-nvrtc")
    for name in ("libnvrtc-builtins.so", "libnvrtc.so"):
        nvrtc = ctypes.CDLL(str(next(file for file in files if file.name.startswith(name)).locate()))
    program, log = ctypes.c_void_p(), ctypes.create_string_buffer(1 << 20)
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), code.encode(), b"kernels.cu", 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(b"--std=c++17", b"-arch=sm_90"))
    nvrtc.nvrtcGetProgramLog(program, log)
    assert not failed, log.value.decode()


@cache
def _compiled(code):
    _check_with_nvrtc(code)
    for name, parameters in re.findall(r"^KERNEL (\w+)\((.*?)\) \{", code, re.MULTILINE | re.DOTALL):
        names = ", ".join(re.findall(r"(\w+)(?:,|$)", parameters))
        code += f"""extern "C" void launch_{name}(unsigned blocks, {parameters}) {{
            for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {name}({names}); }}\n"""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        command = ["c++", "-std=c++20", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-x", "c++", "-", "-o", library]
        subprocess.run(command, input=_AS_CPP + code, text=True, check=True)
        return ctypes.CDLL(str(library))


class RawModule:
    def __init__(self, code, options):
        self.code = code

    def compile(self):
        self.library = _compiled(self.code)

    def get_function(self, name):
        def launch(blocks, threads, arguments):
            getattr(self.library, f"launch_{name}")(*blocks, *map(_as_c, arguments))

        return launch


def _as_c(value):
    if isinstance(value, Array):
        assert value.flags.c_contiguous
        return ctypes.c_void_p(value.ctypes.data)
    return {np.int32: ctypes.c_int, np.float32: ctypes.c_float}[type(value)](value)


class Stream(nullcontext):
    ptr = 0

    def __init__(self, non_blocking=False):
        super().__init__()

    def synchronize(self):
        pass


class Plan1d:
    def __init__(self, length, kind, rows):
        self.shape = (rows, length)

    def fft(self, source, target, direction):
        with np.errstate(all="ignore"):
            target.reshape(self.shape)[:] = np.fft.fft(source.reshape(self.shape))


def modules():
    cupy, cuda = ModuleType("cupy"), ModuleType("cupy.cuda")
    for name in ("asarray", "maximum", "ones", "stack", "where", "zeros", "zeros_like"):
        setattr(cupy, name, _on_card(getattr(np, name)))
    cupy.empty, cupy.ascontiguousarray, cupy.RawModule, cupy.cuda = _on_card(_poisoned), np.asanyarray, RawModule, cuda
    cupy.ndarray = Array  # SciPy asks for it, once CuPy is imported
    cuda.Stream = cuda.Device = cuda.get_current_stream = Stream
    cuda.cufft = SimpleNamespace(Plan1d=Plan1d, CUFFT_C2C=0, CUFFT_FORWARD=-1)
    cuda.nvrtc = SimpleNamespace(getVersion=lambda: (13, 0))
    cuda.runtime = SimpleNamespace(
        memcpyAsync=lambda target, source, size, kind, stream: ctypes.memmove(target, source, size),
        memcpyDefault=4,
        driverGetVersion=lambda: 13_000,
        getDevice=lambda: 0,
        getDeviceProperties=lambda device: {"name": b"the CPU", "major": 9, "minor": 0},
        hostRegister=lambda *_: None,
        hostUnregister=lambda *_: None,
    )
    cupyx = ModuleType("cupyx")
    cupyx.empty_pinned = _poisoned
    return {"cupy": cupy, "cupy.cuda": cuda, "cupyx": cupyx}
