"""NumPy files: one of several frames, or a folder of them as a volume."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from liveoct import Description, InputError, Scan, System, frames_shape, reader
from liveoct_drivers.files.blocks import read_block

_HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


@reader(recognises=lambda path, head: head.startswith(np.lib.format.MAGIC_PREFIX))
class NpyFile:
    """(frames, lines, samples) or (lines, samples)."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def open(self, system: System) -> Description:
        with self.path.open("rb") as file:
            try:
                major, _ = np.lib.format.read_magic(file)
                shape, self._fortran_order, self._dtype = _HEADER_READERS[min(major, 2)](file)
            except Exception:  # NumPy's parser has no one exception for a bad header
                raise InputError(f"{self.path} is cut or damaged in its header; save or copy it again") from None
            self._offset = file.tell()
        self._shape = frames, lines, samples = frames_shape(shape, self._dtype, str(self.path))
        expected, size = (self._offset + frames * lines * samples * self._dtype.itemsize, self.path.stat().st_size)
        if size < expected:
            raise InputError(f"{self.path} is cut: it has {size} bytes, but {shape} needs {expected}; copy it again")
        return Description(frames=frames, lines=lines, samples=samples, dtype=self._dtype.name)

    def frames(self) -> Iterator[np.ndarray]:
        return self.frames_from(0)

    def frames_from(self, first: int) -> Iterator[np.ndarray]:
        frames, lines, samples = self._shape
        if self._fortran_order:
            yield from self._interleaved_frames(first)
            return
        for index in range(first, frames):
            offset = self._offset + index * lines * samples * self._dtype.itemsize
            yield read_block(self.path, offset, (lines, samples), self._dtype)

    def _interleaved_frames(self, start: int) -> Iterator[np.ndarray]:
        """In Fortran order each frame is spread over the whole file, so gather 128 MB of them in each pass."""
        frames, lines, samples = self._shape
        step = max(2**27 // (lines * samples * self._dtype.itemsize), 1)
        for first in range(start, frames, step):
            group = np.empty((min(step, frames - first), lines, samples), self._dtype.newbyteorder("="))
            for sample in range(samples):
                offset = self._offset + sample * lines * frames * self._dtype.itemsize
                group[:, :, sample] = read_block(self.path, offset, (lines, frames), self._dtype)[
                    :, first : first + step
                ].T
            yield from group


@reader(recognises=lambda path, head: path.is_dir() and (any(path.glob("*.npy")) or not any(path.glob("*.mcap"))))
class NpyFolder:
    """The folder's `.npy` files, in the order of the numbers in their names, as one volume."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def open(self, system: System) -> Description:
        paths = [p for p in self._path.iterdir() if p.suffix.lower() == ".npy" and not p.name.startswith(".")]
        if not paths:
            raise InputError(f"{self._path} holds no .npy files; name the folder that has the frames")
        self._files = [NpyFile(path) for path in sorted(paths, key=_natural_order)]
        first, *others = descriptions = [file.open(system) for file in self._files]
        for file, other in zip(self._files[1:], others, strict=True):
            kinds = [f"{d.lines} lines of {d.samples} {d.dtype} samples" for d in (first, other)]
            if kinds[0] != kinds[1]:
                raise InputError(
                    f"{file.path} has {kinds[1]}, but {self._files[0].path.name} has {kinds[0]}; "
                    "keep only the frames of one volume in the folder"
                )
        self._counts = [description.frames or 0 for description in descriptions]
        frames = sum(self._counts)
        bscans = min(-(-frames // system.scan.repeats), Scan.MAX_FRAMES_PER_VOLUME)
        return first.changed(frames=frames, system=System(scan=Scan(frames_per_volume=bscans)))

    def frames(self) -> Iterator[np.ndarray]:
        return self.frames_from(0)

    def frames_from(self, first: int) -> Iterator[np.ndarray]:
        for file, count in zip(self._files, self._counts, strict=True):
            if first < count:
                yield from file.frames_from(max(first, 0))
            first -= count


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name.lower()))]
