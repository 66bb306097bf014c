"""Opening a file of named arrays, whichever of MAT, HDF5 and `.npz` it is."""

import math
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np

from liveoct.model.errors import InputError
from liveoct.stored.faults import reported_as_damage
from liveoct.stored.hdf5 import Hdf5Variables, is_hdf5
from liveoct.stored.mat5 import Mat5Variables, is_mat5
from liveoct.stored.npz import NpzVariables, is_npz
from liveoct.stored.variables import Variables

_HEAD_BYTES = 8192


def container_format(path: Path) -> Literal["mat", "hdf5", "npz"] | None:
    """By its content. MAT v7.3 is HDF5."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_npz(head):
        return "npz"
    if is_mat5(head):
        return "mat"
    return "hdf5" if is_hdf5(head) else None


def open_variables(path: Path) -> Variables:
    """The caller closes it."""
    kind = container_format(path)
    if kind is None:
        raise InputError(f"{path} is cut, or is no MAT, HDF5 or .npz file; copy it again")
    with reported_as_damage(path):
        if kind == "npz":
            return NpzVariables(path)
        return Mat5Variables(path) if kind == "mat" else Hdf5Variables(path)


def read_variable(path: Path, asked: str, max_bytes: int) -> np.ndarray:
    """One small array. Samples come last, so MATLAB's axes are reversed. With no name, there must be only one."""
    with closing(open_variables(path)) as variables, reported_as_damage(path):
        likely = [name for name, shape in variables.shapes.items() if math.prod(shape) > 1]
        name = variables.find(asked) if asked or len(likely) != 1 else likely[0]
        if name is None:
            choices = variables.choices(likely)
            raise InputError(f"{path}: name one of its arrays, as in '{path.name}:NAME'; it has {choices}")
        if 8 * math.prod(variables.shapes[name]) > max_bytes:
            raise InputError(f"{path}: {name!r:.60} is larger than the limit of {max_bytes // 10**6} MB")
        variable = variables.open(name)
        if variable.array.dtype.kind not in "iuf" or variable.whole_frames is not None:
            raise InputError(f"{path}: {name!r:.60} must be a whole array of real numbers; save it again")
        values = np.array(variable.array[()])
        variables.verify()
        return values.T if variable.is_reversed and not variables.is_matlab else values
