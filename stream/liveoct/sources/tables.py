"""Tables of numbers that a system file names: `.npy`, `.npz`, MAT, HDF5, bare float32, or text as people save it."""

import os
from pathlib import Path

import numpy as np

from liveoct.files.file_use import note_input
from liveoct.model.errors import InputError
from liveoct.stored.blocks import OnDisk
from liveoct.stored.containers import container_format, read_variable
from liveoct.stored.faults import check_regular, reported_as_damage
from liveoct.stored.text import counts_rows, read_numbers

MAX_TABLE_BYTES = 64_000_000


def read_table(path: Path, *, pairs: bool = False) -> np.ndarray:
    """The numbers in a file, or in `FILE:VARIABLE`. A column of row numbers is left out, unless rows are `pairs`."""
    path, variable = _file_and_variable(path)
    check_regular(path)
    note_input(path)
    with reported_as_damage(path):
        if container_format(path):
            return read_variable(path, variable, MAX_TABLE_BYTES)
        if variable:
            raise InputError(f"{path} has no named arrays; leave out ':{variable:.60}'")
        with path.open("rb") as file:
            head = file.read(4096)
        if head.startswith(np.lib.format.MAGIC_PREFIX) or path.suffix.lower() == ".npy":
            return _read_npy(path)
        if min(head, default=9) < 9 and path.stat().st_size <= MAX_TABLE_BYTES and not path.stat().st_size % 4:
            values = np.fromfile(path, "<f4")
            if (((abs(values) > 1e-12) & (abs(values) < 1e12)) | (values == 0)).all():
                return values
    values = read_numbers(path, pairs=pairs)
    if pairs or values.shape[1] != 2:
        return values
    if counts_rows(values[:, 0]):
        return values[:, 1]
    return values[:, 0] if counts_rows(values[:, 1]) else values


def _file_and_variable(path: Path) -> tuple[Path, str]:
    name, colon, variable = str(path).rpartition(":")
    if colon and not os.path.lexists(path) and os.path.lexists(name):
        return Path(name), variable
    return path, ""


def _read_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        array, is_fortran = OnDisk.of_npy(path, file)
    if array.end - array.offset > MAX_TABLE_BYTES or array.dtype.kind not in "iuf":
        raise InputError(f"{path} must hold real numbers, {MAX_TABLE_BYTES // 10**6} MB at most; save it again")
    if path.stat().st_size < array.end:
        raise InputError(f"{path} is cut; save or copy it again")
    return np.array(array[()].T if is_fortran else array[()])
