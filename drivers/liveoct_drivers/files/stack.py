"""What all readers of one big array share: from its axes to frames of (line, sample)."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from liveoct import Description, InputError, Scan, System, frames_shape, make_system
from liveoct.stored import Stored
from liveoct.stored.axes import NAMES, Names, check_channel, in_order

GATHERED_BYTES = 1 << 27
MAX_SLAB_SAMPLES = 64_000_000


class Stack:
    """`names` are those of the stored axes. `frames` is for a file that ends before its array does."""

    def __init__(self, array: Stored, names: Names, channel: int | None, where: str, frames: int | None = None) -> None:
        self._array, self._names, self._where = array, names, where
        self._sizes = sizes = dict.fromkeys(NAMES, 1) | dict(zip(names, array.shape, strict=True))
        whole = sizes["volume"] * sizes["frame"]
        self.shape = frames_shape((frames or whole, sizes["line"], sizes["sample"]), array.dtype, where)
        frames_shape((sizes["line"] * sizes["channel"], sizes["sample"]), array.dtype, where)
        check_channel(channel, sizes["channel"], where)
        self._channel = channel or 0
        self._leading = min(names.index(name) for name in ("line", "sample") if name in names)
        self._is_spread = any(sizes[name] > 1 for name in names[self._leading :] if name in ("volume", "frame"))
        if self._is_spread and self._leading:
            raise InputError(f"{where} has frames and volumes at opposite ends of its axes; save them side by side")
        if self._is_spread and math.prod(array.shape[1:]) > MAX_SLAB_SAMPLES:
            raise InputError(
                f"{where} is too long to read with frames as its fastest axis; save it with samples as that"
            )

    def describe(self, system: System, carried: Mapping[str, object] | None = None) -> Description:
        frames, lines, samples = self.shape
        bscans = self._sizes["frame"] if "volume" in self._names else frames if system.frame_pitch_um else 1
        values = {"scan": volume_of(bscans, system), **(carried or {})}
        dtype, own = self._array.dtype.name, make_system(values, self._where)
        return Description(frames=frames, lines=lines, samples=samples, dtype=dtype, system=own)

    def frames_from(self, first: int, end: int | None = None) -> Iterator[np.ndarray]:
        numbers = range(first, min(self.shape[0], end or self.shape[0]))
        if self._is_spread:
            yield from self._gathered(numbers)
            return
        for number in numbers:
            place = dict(zip(NAMES, (*divmod(number, self._sizes["frame"]), self._channel), strict=False))
            block = self._array[tuple(place[name] for name in self._names[: self._leading])]
            inner = self._names[self._leading :]
            yield _in_order(block, inner)[0, 0, self._channel if "channel" in inner else 0]

    def _gathered(self, numbers: range) -> Iterator[np.ndarray]:
        """Each frame is spread over the whole file, so many are gathered in each pass."""
        dtype = self._array.dtype.newbyteorder("=")
        step = max(GATHERED_BYTES // (math.prod(self.shape[1:]) * dtype.itemsize), 1)
        for first in range(0, len(numbers), step):
            volumes, frames = np.divmod(numbers[first : first + step], self._sizes["frame"])
            group = np.empty((len(frames), *self.shape[1:]), dtype)
            along_first = np.moveaxis(group, 1 if self._names[0] == "line" else 2, 0)
            for index, target in enumerate(along_first):
                slab = _in_order(self._array[index,], self._names[1:])
                target[:] = slab[volumes, frames, self._channel].reshape(target.shape)
            yield from (frame.copy() for frame in group)


def _in_order(block: np.ndarray, names: Names) -> np.ndarray:
    """With all five axes, in this machine's byte order."""
    return in_order(block.astype(block.dtype.newbyteorder("="), copy=False), names)


def volume_of(frames: int, system: System) -> Scan:
    """The scan in which so many frames, repeats included, make one volume."""
    return Scan(frames_per_volume=min(-(-frames // system.scan.repeats), Scan.MAX_FRAMES_PER_VOLUME))
