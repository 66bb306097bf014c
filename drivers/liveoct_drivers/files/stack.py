"""What all readers of one big array share: from its axes to frames of (line, sample)."""

import logging
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field

from liveoct import Description, InputError, Scan, System, frames_shape
from liveoct_drivers.files.axes import NAMES, Names

log = logging.getLogger(__name__)

GATHERED_BYTES = 1 << 27
Channel = Annotated[Annotated[int, Field(ge=0)] | None, Field(description="From 0, where there are several.")]
Variable = Annotated[str | None, Field(description="The array's name, where there are several.")]


class Stored(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, leading: tuple[int, ...]) -> np.ndarray: ...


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

    def describe(self, system: System, carried: Mapping[str, object] | None = None) -> Description:
        frames, lines, samples = self.shape
        bscans = self._sizes["frame"] if "volume" in self._names else frames if system.frame_pitch_um else 1
        values = {"scan": volume_of(bscans, system), **(carried or {})}
        dtype, own = self._array.dtype.name, System.from_values(values, self._where)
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
            yield self._in_order(block, inner)[0, 0, self._channel * ("channel" in inner)]

    def _gathered(self, numbers: range) -> Iterator[np.ndarray]:
        """Each frame is spread over the whole file, so many are gathered in each pass."""
        dtype = self._array.dtype.newbyteorder("=")
        step = max(GATHERED_BYTES // (math.prod(self.shape[1:]) * dtype.itemsize), 1)
        for first in range(0, len(numbers), step):
            volumes, frames = np.divmod(numbers[first : first + step], self._sizes["frame"])
            group = np.empty((len(frames), *self.shape[1:]), dtype)
            along_first = np.moveaxis(group, 1 if self._names[0] == "line" else 2, 0)
            for index, target in enumerate(along_first):
                slab = self._in_order(self._array[index,], self._names[1:])
                target[:] = slab[volumes, frames, self._channel].reshape(target.shape)
            yield from (frame.copy() for frame in group)

    @staticmethod
    def _in_order(block: np.ndarray, names: Names) -> np.ndarray:
        """With all five axes, in this machine's byte order."""
        missing = [name for name in NAMES if name not in names]
        block = block.reshape(*block.shape, *[1] * len(missing)).astype(block.dtype.newbyteorder("="), copy=False)
        return block.transpose([[*names, *missing].index(name) for name in NAMES])


class StackReader:
    """For readers whose `open` sets `_stack`."""

    _stack: Stack
    complete = True

    def frames(self) -> Iterator[np.ndarray]:
        return self.frames_from(0)

    def frames_from(self, first: int) -> Iterator[np.ndarray]:
        return self._stack.frames_from(first)

    def _note_unfinished(self, where: object, frames: int) -> None:
        self.complete = False
        log.warning("%s is unfinished; its %d whole frames are read", where, frames)


def check_channel(channel: int | None, channels: int, where: str) -> None:
    if (channel is None and channels != 1) or (channel or 0) >= channels:
        raise InputError(f"{where} has {channels} channels; choose one, counting from 0, with --set source.channel=N")


def volume_of(frames: int, system: System) -> Scan:
    """The scan in which so many frames, repeats included, make one volume."""
    return Scan(frames_per_volume=min(-(-frames // system.scan.repeats), Scan.MAX_FRAMES_PER_VOLUME))


def chosen_variable(shapes: Mapping[str, tuple[int, ...]], asked: str | None, where: str, largest: str = "") -> str:
    """The one that was asked for, or else the only one that could hold frames. `largest` is of any kind."""
    if largest and largest not in shapes and not asked:
        raise InputError(
            f"{where}: its largest variable, {largest!r:.60}, is no array of real numbers; "
            "save the scans as one, in no struct, or name another with --set source.variable=NAME"
        )
    if asked and (
        found := [n for n in shapes if n == asked.strip("/")] or [n for n in shapes if n.lower() == asked.lower()]
    ):
        return found[0]
    long = [name for name, shape in shapes.items() if max(shape, default=0) >= 16]
    likely = [name for name in long if sum(size != 1 for size in shapes[name]) > 1] or long
    if len(likely) == 1 and not asked:
        return likely[0]
    if not likely:
        raise InputError(f"{where} holds no array of real numbers that could be scans; save them as one, in no struct")
    choices = ", ".join(f"{name!r:.60} {shapes[name]}" for name in likely[:20])
    fault = f"has no array '{asked}'" if asked else "holds several arrays"
    raise InputError(f"{where} {fault}; choose with --set source.variable=NAME from {choices}")
