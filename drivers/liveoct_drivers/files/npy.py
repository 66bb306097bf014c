"""NumPy files, as `np.save` and vortex write them."""

from pathlib import Path

import numpy as np

from liveoct import Description, InputError, System, reader
from liveoct_drivers.files.axes import AxesSetting, typed_axes, usual_axes
from liveoct_drivers.files.blocks import OnDisk
from liveoct_drivers.files.stack import Channel, Stack, StackReader

_HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}
MAX_HEADER_BYTES = 65_536


def is_npy(path: Path, head: bytes) -> bool:
    return head.startswith(np.lib.format.MAGIC_PREFIX)


@reader(recognises=is_npy)
class NpyFile(StackReader):
    """(frames, lines, samples), (lines, samples), or vortex's (volumes, frames, lines, samples, channels)."""

    def __init__(self, path: Path, *, axes: AxesSetting = None, channel: Channel = None) -> None:
        self._path, self._axes, self._channel = path, axes, channel

    def open(self, system: System) -> Description:
        path, frames = self._path, None
        with path.open("rb") as file:
            try:
                major, _ = np.lib.format.read_magic(file)
                if int.from_bytes(file.peek(4)[: 2 * min(major, 2)], "little") > MAX_HEADER_BYTES:
                    raise ValueError
                shape, is_fortran, dtype = _HEADER_READERS[min(major, 2)](file, MAX_HEADER_BYTES)
            except Exception:  # NumPy's parser has no one exception for a bad header
                raise InputError(f"{path} is cut or damaged in its header; save or copy it again") from None
            step = -1 if is_fortran else 1
            array = OnDisk(path, file.tell(), shape[::step], dtype)
        if len(shape) == 5 and not shape[0] and not is_fortran:
            array, frames = array.as_far_as_written()
            self._note_unfinished(path, frames)
        shape = array.shape[::step]
        names = typed_axes(self._axes, shape, str(path)) if self._axes else usual_axes(shape, str(path))
        self._stack = Stack(array, names[::step], self._channel, str(path), frames)
        if (size := path.stat().st_size) < array.end and not frames:
            raise InputError(f"{path} is cut: it has {size} bytes, but {shape} needs {array.end}; copy it again")
        return self._stack.describe(system)
