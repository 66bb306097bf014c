"""Reading one frame out of a file. A memory map would keep every page that it has touched."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

import numpy as np

from liveoct.model.buffers import empty
from liveoct.model.errors import InputError

MAX_NPY_HEADER_BYTES = 65_536
_NPY_HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


class Stored(Protocol):
    """An array that is read in parts, each chosen by its leading indices."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, leading: tuple[int, ...]) -> np.ndarray: ...


@dataclass(frozen=True)
class OnDisk:
    """An array in C order, somewhere in a file. Its parts come in this machine's byte order."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of_npy(cls, path: Path, file: IO[bytes]) -> tuple["OnDisk", bool]:
        """By the header at the start of `file`. Also whether it is in Fortran's order, with its axes reversed."""
        try:
            major, _ = np.lib.format.read_magic(file)
            version, start = min(major, 2), file.tell()
            if int.from_bytes(file.read(2 * version), "little") > MAX_NPY_HEADER_BYTES:
                raise ValueError
            file.seek(start)
            shape, is_fortran, dtype = _NPY_HEADER_READERS[version](file, MAX_NPY_HEADER_BYTES)
            if not all(0 <= size < 2**63 for size in shape):
                raise ValueError
        except Exception:  # NumPy's parser has no one exception for a bad header
            raise InputError(f"{path} is cut or damaged in its header; save or copy it again") from None
        return cls(path, file.tell(), shape[::-1] if is_fortran else shape, dtype), is_fortran

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, leading: tuple[int, ...]) -> np.ndarray:
        with self.path.open("rb") as file:
            return self.read_from(file, leading)

    def read_from(self, file: IO[bytes], leading: tuple[int, ...]) -> np.ndarray:
        """Where its bytes are open already, as those of an archive's member are."""
        before = sum(index * math.prod(self.shape[axis + 1 :]) for axis, index in enumerate(leading))
        block = empty(self.shape[len(leading) :], self.dtype)
        file.seek(self.offset + before * self.dtype.itemsize)
        if file.readinto(block.reshape(-1).view(np.uint8).data) != block.nbytes:  # type: ignore[attr-defined]
            raise InputError(f"{self.path} was cut while it was being read; copy it again")
        return block.astype(self.dtype.newbyteorder("="), copy=False)

    def as_far_as_written(self) -> tuple["OnDisk", int]:
        """Of five axes whose first was never filled in, as vortex leaves it when it is stopped. With its frames."""
        frames = (self.path.stat().st_size - self.offset) // max(math.prod(self.shape[2:]) * self.dtype.itemsize, 1)
        if frames < 1 or 0 in self.shape[1:]:
            raise InputError(f"{self.path} is unfinished, and has no whole frame; record it again")
        volumes = math.ceil(frames / self.shape[1])
        return OnDisk(self.path, self.offset, (volumes, *self.shape[1:]), self.dtype), frames
