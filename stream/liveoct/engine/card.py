"""Whether this computer's graphics card, its driver and the installed CUDA go together."""

from typing import Any

from liveoct.model.errors import InputError, one_line

_OLDEST_FOR_CUDA_12 = (5, 0)  # Maxwell
_OLDEST_FOR_CUDA_13 = (7, 5)  # Turing
_USE_CUDA_12 = "install liveoct in a new environment, with the extra gpu-cuda12 in place of gpu"


def check_card() -> None:
    """Raise `InputError` unless stages can run on the card."""
    try:
        import cupy

        cuda, _ = cupy.cuda.nvrtc.getVersion()  # it is the compiler that drops old cards
        runtime = cupy.cuda.runtime
        _check_driver(runtime.driverGetVersion(), cuda)
        _check_capability(runtime.getDeviceProperties(runtime.getDevice()), cuda)
        cupy.cuda.Device().synchronize()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "--compute cuda needs an NVIDIA card, its driver and liveoct's extra gpu or gpu-cuda12 "
            f"({one_line(error):.120}); install them, or leave the option out"
        ) from None


def _check_driver(version: int, cuda: int) -> None:
    """`version` is the newest CUDA that the driver knows, such as 12040. Any of the same major version will do."""
    major, minor = version // 1000, version % 1000 // 10
    if not version:
        raise InputError("--compute cuda finds no NVIDIA driver; install one, or leave the option out")
    if major < cuda:
        remedy = f"update it, or {_USE_CUDA_12}" if major == 12 else "update it"
        raise InputError(f"--compute cuda: the driver is for CUDA {major}.{minor}, but CuPy has CUDA {cuda}; {remedy}")


def _check_capability(card: dict[str, Any], cuda: int) -> None:
    capability = (card["major"], card["minor"])
    oldest = _OLDEST_FOR_CUDA_12 if cuda == 12 else _OLDEST_FOR_CUDA_13
    if capability < oldest:
        remedy = _USE_CUDA_12 if capability >= _OLDEST_FOR_CUDA_12 else "use a newer card, or leave the option out"
        raise InputError(
            f"--compute cuda: {card['name'].decode()} has compute capability {capability[0]}.{capability[1]}, "
            f"and CUDA {cuda} needs {oldest[0]}.{oldest[1]}; {remedy}"
        )
