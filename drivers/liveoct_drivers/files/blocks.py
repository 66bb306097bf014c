"""Reading one frame out of a file. A memory map would keep every page that it has touched."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import liveoct
from liveoct import InputError


def read_block(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array in this machine's byte order."""
    block = liveoct.empty(shape, dtype)
    with path.open("rb") as file:
        file.seek(offset)
        if file.readinto(block.reshape(-1).view(np.uint8).data) != block.nbytes:
            raise InputError(f"{path} was cut while it was being read; copy it again")
    return block.astype(dtype.newbyteorder("="), copy=False)


@dataclass(frozen=True)
class OnDisk:
    """An array in C order, somewhere in a file."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, leading: tuple[int, ...]) -> np.ndarray:
        before = sum(index * math.prod(self.shape[axis + 1 :]) for axis, index in enumerate(leading))
        return read_block(self.path, self.offset + before * self.dtype.itemsize, self.shape[len(leading) :], self.dtype)

    def as_far_as_written(self) -> tuple["OnDisk", int]:
        """Of five axes whose first was never filled in, as vortex leaves it when it is stopped. With its frames."""
        frames = (self.path.stat().st_size - self.offset) // max(math.prod(self.shape[2:]) * self.dtype.itemsize, 1)
        if frames < 1 or 0 in self.shape[1:]:
            raise InputError(f"{self.path} is unfinished, and has no whole frame; record it again")
        return OnDisk(self.path, self.offset, (-(-frames // self.shape[1]), *self.shape[1:]), self.dtype), frames
