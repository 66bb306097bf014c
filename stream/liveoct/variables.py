"""One small array out of a MAT or HDF5 file."""

import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from liveoct.errors import InputError

_HDF5 = b"\x89HDF\r\n\x1a\n"


def is_container(head: bytes) -> bool:
    return head[124:128] in (b"\0\1IM", b"\1\0MI") or _is_hdf5(head)


def read_variable(path: Path, name: str, max_bytes: int) -> np.ndarray:
    """Samples come last, so MATLAB's axes are reversed. With no name, there must be only one to choose."""
    import h5py  # both are slow to import
    from scipy import io

    with path.open("rb") as file:
        is_hdf5 = _is_hdf5(file.read(1024))
    try:
        if not is_hdf5:
            numeric = (item for item in io.whosmat(path) if item[2].startswith(("int", "uint", "single", "double")))
            name = _chosen({own: shape for own, shape, _ in numeric}, name, path, max_bytes)
            return _real(io.loadmat(path, variable_names=[name])[name].T, path)
        with h5py.File(path, locking=False) as file:
            found: dict[str, Any] = {}
            file.visititems(lambda own, item: found.update({own: item.shape}) if _is_numeric(item) else None)
            return _real(file[_chosen(found, name, path, max_bytes)][()], path)
    except (OSError, ValueError, TypeError, zlib.error, io.matlab.MatReadError) as error:
        raise InputError(f"{path} is cut or damaged ({error!s:.200}); save it again") from None


def _is_hdf5(head: bytes) -> bool:
    return head.startswith(_HDF5) or head.startswith(_HDF5, 512)


def _is_numeric(item: Any) -> bool:
    return bool(getattr(item, "shape", None)) and item.dtype.kind in "iuf" and item.attrs.get("MATLAB_class") != b"char"


def _chosen(shapes: Mapping[str, tuple[int, ...]], name: str, path: Path, max_bytes: int) -> str:
    likely = [own for own, shape in shapes.items() if math.prod(shape) > 1]
    found = [own for own in shapes if own == name] or [own for own in likely if name.lower() in ("", own.lower())]
    if len(found) != 1:
        choices = ", ".join(f"{own!r:.60} {shapes[own]}" for own in likely[:20]) or "none"
        raise InputError(f"{path}: name one of its arrays, as in '{path.name}:NAME'; it has {choices}")
    if 8 * math.prod(shapes[found[0]]) > max_bytes:
        raise InputError(f"{path}: {found[0]!r:.60} is larger than the limit of {max_bytes // 10**6} MB")
    return found[0]


def _real(array: np.ndarray, path: Path) -> np.ndarray:
    if array.dtype.kind not in "iuf":
        raise InputError(f"{path} must hold real numbers; save it again")
    return array
