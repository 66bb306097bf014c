"""Loading a vendor's SDK, only when its device is opened, and the faults that drivers make of its errors."""

import ctypes
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from liveoct import InputError, RunError


class DeviceError(RunError):
    """The device has gone, or refuses. It is opened again."""


class OverrunError(DeviceError):
    """It has lost an unknown number of lines, and must be armed again."""


@contextmanager
def translated(name: str, *errors: type[BaseException]) -> Iterator[None]:
    """An SDK's own exceptions, as `DeviceError`."""
    try:
        yield
    except errors as error:
        raise DeviceError(f"{name}: {' '.join(str(error).split()):.300}") from None


def package(name: str, remedy: str) -> ModuleType:
    """A vendor's Python module. If it is missing, the error says to install `remedy`."""
    try:
        return importlib.import_module(name)
    except Exception as error:  # some raise their own when the native library is missing
        raise InputError(f"{name} can't be loaded ({error!s:.120}); install {remedy}") from None


def library(path: Path | None, on_windows: str, on_linux: str, remedy: str) -> ctypes.CDLL:
    """A vendor's C library: at `path`, or else by its name on this system."""
    name = on_windows if sys.platform == "win32" else on_linux
    if path:
        name = str(path.absolute())
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise InputError(
            f"{name} can't be loaded ({error!s:.120}); install {remedy}, or give its path as library"
        ) from None
