"""NumPy files, as `np.save` and vortex write them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from liveoct import Description, InputError, SourceItem, System, reader
from liveoct.stored import OnDisk
from liveoct.stored.axes import AxesSetting, ChannelSetting, typed_axes, usual_axes
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.stack import Stack


def is_npy(path: Path, head: bytes) -> bool:
    return head.startswith(np.lib.format.MAGIC_PREFIX)


@reader(recognises=is_npy)
class NpyFile(FileReader):
    """(frames, lines, samples), (lines, samples), or vortex's (volumes, frames, lines, samples, channels)."""

    def __init__(self, path: Path, *, axes: AxesSetting = None, channel: ChannelSetting = None) -> None:
        super().__init__(path)
        self._axes, self._channel = axes, channel

    def _open(self, system: System) -> Description:
        path, frames = self._path, None
        with path.open("rb") as file:
            array, is_fortran = OnDisk.of_npy(path, file)
        if len(array.shape) == 5 and not array.shape[0] and not is_fortran:
            array, frames = array.as_far_as_written()
            self._note_unfinished(frames)
        step = -1 if is_fortran else 1
        shape = array.shape[::step]
        names = typed_axes(self._axes, shape, str(path)) if self._axes else usual_axes(shape, str(path))
        self._stack = Stack(array, names[::step], self._channel, str(path), frames)
        if (size := path.stat().st_size) < array.end and not frames:
            raise InputError(f"{path} is cut: it has {size} bytes, but {shape} needs {array.end}; copy it again")
        return self._stack.describe(system)

    def _frames_from(self, first: int) -> Iterator[SourceItem]:
        return self._stack.frames_from(first)
