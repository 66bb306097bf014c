"""Reading one frame out of a file. A memory map would keep every page that it has touched."""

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
