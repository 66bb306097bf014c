"""MAT v5. SciPy would load a whole array, and all of the struct around it, so this only finds where each lies."""

import math
import shutil
import struct
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from liveoct.model.errors import InputError
from liveoct.stored.blocks import OnDisk
from liveoct.stored.variables import Variable, Variables

HEADER_BYTES = 128
MAX_AXES = 32
MAX_VARIABLE_BYTES = 2**32
"""The format's own limit."""
_TAG_BYTES, _PIECE_BYTES = 8, 1 << 20
_MATRIX, _COMPRESSED = 14, 15
_STORED_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_CELL, _STRUCT, _OPAQUE = 1, 2, 17
_NUMERIC_CLASSES = {6: "f8", 7: "f4", 8: "i1", 9: "u1", 10: "i2", 11: "u2", 12: "i4", 13: "u4", 14: "i8", 15: "u8"}
_COMPLEX, _LOGICAL = 0x800, 0x200


def is_mat5(head: bytes) -> bool:
    return head[124:128] in (b"\0\1IM", b"\1\0MI")


def element_name(array_name: str, index: int, count: int, field: str | None) -> str:
    """As MATLAB writes it: `scans{2}` in a cell array, which has no field, and `scan.data` or `scan(2).data`."""
    if field is None:
        return f"{array_name}{{{index + 1}}}"
    return f"{array_name}.{field}" if count == 1 else f"{array_name}({index + 1}).{field}"


class _Tag(NamedTuple):
    kind: int
    start: int
    nbytes: int
    end: int
    """Where the next element begins."""


class _Bytes:
    """The file's own bytes, or those that a compressed element inflates to. Those can only be read forward."""

    def __init__(self, file: IO[bytes], order: str, compressed_at: int | None = None) -> None:
        self.order, self.compressed_at = order, compressed_at
        self._file, self._inflater = file, zlib.decompressobj()
        self._held, self._held_from = b"", 0
        self._file_at = compressed_at or 0

    def read(self, start: int, nbytes: int) -> bytes:
        if nbytes > _PIECE_BYTES:
            raise ValueError(f"a name or a size has {nbytes} bytes")
        if self.compressed_at is None:
            self._file.seek(start)
            data = self._file.read(nbytes)
        else:
            data = self._inflated(start, nbytes)
        if len(data) < nbytes:
            raise EOFError("it ends within a variable")
        return data

    def _inflated(self, start: int, nbytes: int) -> bytes:
        if start < self._held_from:
            raise ValueError("its elements overlap")
        while self._held_from + len(self._held) < start + nbytes and not self._inflater.eof:
            passed = min(start - self._held_from, len(self._held))
            wanted = min(start + nbytes - self._held_from - len(self._held), _PIECE_BYTES)
            piece = self._inflate(max(wanted, 4096))
            if piece is None:
                break
            self._held, self._held_from = self._held[passed:] + piece, self._held_from + passed
        return self._held[start - self._held_from : start - self._held_from + nbytes]

    def _inflate(self, most_bytes: int) -> bytes | None:
        """None at the file's end."""
        compressed = self._inflater.unconsumed_tail
        if not compressed:
            self._file.seek(self._file_at)
            compressed = self._file.read(1 << 16)
            self._file_at += len(compressed)
        piece = self._inflater.decompress(compressed, most_bytes)
        return piece if piece or compressed else None

    def check_sum(self) -> None:
        """zlib compares its checksum only once it has come to the end."""
        nbytes = 0
        while not self._inflater.eof:
            piece = self._inflate(_PIECE_BYTES)
            if piece is None or nbytes > MAX_VARIABLE_BYTES:
                raise EOFError("a variable has no end")
            nbytes += len(piece)

    def tag(self, at: int) -> _Tag:
        kind, nbytes = struct.unpack(f"{self.order}2I", self.read(at, _TAG_BYTES))
        if kind >> 16:  # four bytes or fewer stand in the tag itself
            return _Tag(kind & 0xFFFF, at + 4, kind >> 16, at + _TAG_BYTES)
        padding = 0 if kind == _COMPRESSED else -nbytes % 8
        return _Tag(kind, at + _TAG_BYTES, nbytes, at + _TAG_BYTES + nbytes + padding)

    def element(self, at: int) -> tuple[bytes, int]:
        """Its content, and where the next begins."""
        tag = self.tag(at)
        return self.read(tag.start, tag.nbytes), tag.end

    def integers(self, at: int) -> tuple[tuple[int, ...], int]:
        content, end = self.element(at)
        return struct.unpack(f"{self.order}{len(content) // 4}I", content), end


class _Found(NamedTuple):
    """A matrix of numbers."""

    compressed_at: int | None
    values_at: int
    dtype: np.dtype
    """That of its class. MATLAB stores whole numbers in the smallest type that holds them."""
    is_complex: bool


@dataclass(frozen=True)
class _Matrix:
    parts: list[OnDisk]
    """The real one, and perhaps the imaginary one."""
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[0].shape

    def __getitem__(self, leading: tuple[int, ...]) -> np.ndarray:
        block = self.parts[0][leading].astype(self.dtype, copy=False)
        if len(self.parts) == 2:
            block.imag = self.parts[1][leading]
        return block


class Mat5Variables(Variables):
    """A compressed array is inflated into a temporary file when it is opened."""

    is_matlab = True

    def _list(self) -> None:
        self._file = self._resources.enter_context(self.path.open("rb"))
        self._order = "<" if self._file.read(HEADER_BYTES).endswith(b"IM") else ">"
        self._found: dict[str, _Found] = {}
        plain, at, size = _Bytes(self._file, self._order), HEADER_BYTES, self.path.stat().st_size
        while at + _TAG_BYTES <= size and not _is_unfinished(self.shapes.get(self.largest, ())):
            tag = plain.tag(at)
            if tag.kind == _COMPRESSED:
                self._add(_Bytes(self._file, self._order, tag.start), 0, None, 0)
            else:
                self._add(plain, at, None, 0)
            at = tag.end

    def _add(self, data: _Bytes, at: int, name: str | None, nesting: int) -> int:
        """Note the element at `at`, and all that it holds. Returns its end. Only those at the top have own names."""
        self._count_one(nesting)
        tag = data.tag(at)
        if tag.kind != _MATRIX or not tag.nbytes:
            return tag.end
        (flags, _), at = data.integers(tag.start)
        kind = flags & 0xFF
        if kind == _OPAQUE:  # such as a string or a table, which has no sizes
            return tag.end
        shape, at = data.integers(at)
        own_name, at = data.element(at)
        name = name or own_name.decode("latin-1")
        if len(shape) > MAX_AXES:
            raise ValueError(f"a variable has {len(shape)} axes")
        if not name:  # MATLAB's own store of objects
            return tag.end
        if kind in (_CELL, _STRUCT):
            fields, at = _field_names(data, at) if kind == _STRUCT else ([None], at)
            count = math.prod(shape) if fields else 0
            for index in range(count):
                for field in fields:
                    at = self._add(data, at, element_name(name, index, count, field), nesting + 1)
            return tag.end
        holds_numbers = kind in _NUMERIC_CLASSES and not flags & _LOGICAL
        self._note(name, shape, holds_numbers)
        if holds_numbers:
            self._found[name] = _Found(data.compressed_at, at, np.dtype(_NUMERIC_CLASSES[kind]), bool(flags & _COMPLEX))
        return tag.end

    def open(self, name: str) -> Variable:
        found, shape = self._found[name], self.shapes[name]
        data = _Bytes(self._file, self._order, found.compressed_at)
        parts, at, whole_frames = [], found.values_at, None
        for _ in range(2 if found.is_complex else 1):
            tag = data.tag(at)
            part = OnDisk(self.path, tag.start, shape[::-1], np.dtype(self._order + _STORED_TYPES[tag.kind]))
            if _is_unfinished(shape) and found.compressed_at is None:
                part, whole_frames = part.as_far_as_written()
            elif (part.end - part.offset) % MAX_VARIABLE_BYTES != tag.nbytes:
                raise ValueError(f"{name!r:.60} has {tag.nbytes} bytes, which don't fit its sizes")
            elif found.compressed_at is not None:
                part = self._inflated(data, part)
            elif self.path.stat().st_size < part.end:
                raise InputError(f"{self.path} is cut within {name!r:.60}; copy it again")
            parts.append(part)
            at = tag.end
        if found.compressed_at is not None:
            data.check_sum()
        dtype = np.result_type(found.dtype, np.complex64) if found.is_complex else found.dtype
        return Variable(_Matrix(parts, dtype), True, whole_frames)

    def _inflated(self, data: _Bytes, part: OnDisk) -> OnDisk:
        folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="liveoct-")))
        nbytes = part.end - part.offset
        if nbytes > min(MAX_VARIABLE_BYTES, shutil.disk_usage(folder).free):
            raise InputError(f"{self.path} needs {nbytes // 10**6} MB in {folder.parent}; save it as v7.3")
        with (folder / "inflated").open("wb") as target:
            for start in range(part.offset, part.end, _PIECE_BYTES):
                target.write(data.read(start, min(part.end - start, _PIECE_BYTES)))
        return OnDisk(folder / "inflated", 0, part.shape, part.dtype)


def _field_names(data: _Bytes, at: int) -> tuple[list[str | None], int]:
    (length,), at = data.integers(at)
    names, at = data.element(at)
    padded = (names[start : start + length] for start in range(0, len(names), max(length, 1)))
    return [name.partition(b"\0")[0].decode("latin-1") for name in padded], at


def _is_unfinished(shape: tuple[int, ...]) -> bool:
    """As vortex leaves its one array when it is stopped: with no volumes, and the rest of the file as its data."""
    return len(shape) == 5 and not shape[-1]
