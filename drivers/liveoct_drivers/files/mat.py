"""MAT v5. SciPy would load a whole array, so this only finds where one lies."""

import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from liveoct import Description, InputError, System, reader
from liveoct_drivers.files.blocks import OnDisk
from liveoct_drivers.files.containers import Container
from liveoct_drivers.files.stack import chosen_variable

HEADER_BYTES = 128
MAX_VARIABLES = 100_000
_MATRIX, _COMPRESSED = 14, 15
_NUMERIC_CLASSES, _COMPLEX_OR_LOGICAL = range(6, 16), 0xA00
_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_HEAD_BYTES, _PIECE_BYTES = 4096, 1 << 20


class _Variable(NamedTuple):
    name: str
    nbytes: int
    array: OnDisk | None
    """None unless it holds real numbers. Of a compressed one, with the offset that it has once inflated."""
    compressed_at: int | None


@reader(recognises=lambda path, head: head[124:128] in (b"\0\1IM", b"\1\0MI"))
class Mat(Container):
    """One variable of spectra or images. A compressed one is first inflated into a temporary file."""

    _folder: tempfile.TemporaryDirectory[str] | None = None

    def open(self, system: System) -> Description:
        try:
            return self._open(system)
        except (InputError, zlib.error, struct.error) as error:
            self.close()
            damaged = InputError(f"{self._path} is cut or damaged ({error}); copy it again")
            raise (error if isinstance(error, InputError) else damaged) from None

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def _open(self, system: System) -> Description:
        variables = {variable.name: variable for variable in _variables(self._path)}
        shapes = {name: variable.array.shape[::-1] for name, variable in variables.items() if variable.array}
        largest = max(variables, key=lambda name: variables[name].nbytes, default="")
        name, _, array, compressed_at = variables[chosen_variable(shapes, self._variable, str(self._path), largest)]
        assert array
        frames = None
        if compressed_at:
            self._folder = tempfile.TemporaryDirectory(prefix="liveoct-")
            array = replace(array, path=Path(self._folder.name) / "inflated")
            _inflate(self._path, compressed_at, array)
        elif len(array.shape) == 5 and not array.shape[0]:
            array, frames = array.as_far_as_written()
            self._note_unfinished(self._path, frames)
        if array.path.stat().st_size < array.end and not frames:
            raise InputError(f"{self._path} is cut within {name!r:.60}; copy it again")
        self._lay_out(array, name, True, system, frames)
        self._mention_tables(shapes, system)
        return self._stack.describe(system)


def _variables(path: Path) -> Iterator[_Variable]:
    with path.open("rb") as file:
        order = "<" if file.read(HEADER_BYTES).endswith(b"IM") else ">"
        for _ in range(MAX_VARIABLES):
            start, head = file.tell(), file.read(_HEAD_BYTES)
            if len(head) < 8:
                return
            kind, size = struct.unpack_from(f"{order}2I", head)
            if is_compressed := kind == _COMPRESSED:
                head = zlib.decompressobj().decompress(head[8 : 8 + size], _HEAD_BYTES)
            if is_compressed or kind == _MATRIX:
                name, array = _matrix(head, order, path, start * (not is_compressed))
                (nbytes,) = struct.unpack_from(f"{order}I", head, 4)
                yield _Variable(name, nbytes, array, start + 8 if is_compressed else None)
                if array and len(array.shape) == 5 and not array.shape[0]:  # unfinished, so the rest is its data
                    return
            file.seek(start + 8 + size)
    raise InputError(f"{path} holds over {MAX_VARIABLES:,} variables; save the scans as one array")


def _matrix(head: bytes, order: str, path: Path, offset: int) -> tuple[str, OnDisk | None]:
    """Its name and, if they are real numbers, its values in their stored type."""
    at, parts = 8, list[bytes]()
    while len(parts) < 4:  # flags, sizes, name and values
        kind, size = struct.unpack_from(f"{order}2I", head, at)
        start, size, at = (at + 4, kind >> 16, at + 8) if kind >> 16 else (at + 8, size, at + 8 + size + -size % 8)
        parts.append(head[start : start + size])
        (flags,) = struct.unpack_from(f"{order}I", parts[0])
        if len(parts) == 3 and (flags & 0xFF not in _NUMERIC_CLASSES or flags & _COMPLEX_OR_LOGICAL):
            return parts[2].decode("latin-1"), None
    sizes, dtype = struct.unpack(f"{order}{len(parts[1]) // 4}I", parts[1]), _TYPES.get(kind & 0xFFFF)
    return parts[2].decode("latin-1"), OnDisk(
        path, offset + start, sizes[::-1], np.dtype(order + dtype)
    ) if dtype else None


def _inflate(path: Path, start: int, array: OnDisk) -> None:
    """No further than the array reaches, which the format holds under 4 GB."""
    if array.end > min(2**32, shutil.disk_usage(array.path.parent).free):
        raise InputError(f"{path} needs {array.end // 10**6} MB in {array.path.parent.parent}; save it as v7.3")
    inflater = zlib.decompressobj()
    with path.open("rb") as source, array.path.open("wb") as target:
        source.seek(start)
        while not inflater.eof and target.tell() < array.end + 8:
            piece = inflater.unconsumed_tail or source.read(_PIECE_BYTES)
            if not target.write(inflater.decompress(piece, _PIECE_BYTES)) and not piece:
                return
