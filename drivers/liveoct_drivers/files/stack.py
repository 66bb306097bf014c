"""What all readers of one big array share: from its axes to frames of (line, sample)."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from liveoct import Description, Frame, InputError, Scan, System, frames_shape, make_system
from liveoct.stored import Stored
from liveoct.stored.axes import NAMES, Names, in_order
from liveoct.stored.channels import channel_specs, chosen_channels, with_channels
from liveoct_drivers.files.notices import log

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
        self._channels = chosen_channels(channel, sizes["channel"], where)
        self._raw_name = "spectra"
        self._leading = min(names.index(name) for name in ("line", "sample") if name in names)
        self._is_spread = any(sizes[name] > 1 for name in names[self._leading :] if name in ("volume", "frame"))
        if self._is_spread and names[: self._leading] not in ((), ("channel",)):
            raise InputError(f"{where} has frames and volumes at opposite ends of its axes; save them side by side")
        if self._is_spread and math.prod(array.shape[self._leading + 1 :]) > MAX_SLAB_SAMPLES:
            raise InputError(
                f"{where} is too long to read with frames as its fastest axis; save it with samples as that"
            )

    def describe(self, system: System, carried: Mapping[str, object] | None = None) -> Description:
        frames, lines, samples = self.shape
        if "volume" in self._names:
            bscans = self._sizes["frame"]
        elif system.frame_pitch_um:
            bscans = frames
        else:
            bscans = 1
        values = {"scan": volume_of(bscans, system), **(carried or {})}
        if "content" not in values and "content" not in system.model_fields_set and self._is_processed_by_vortex():
            values["content"] = "db"
            log.warning(
                "%s is taken as vortex's processed image, in dB, since it is int8 with five axes; "
                "to measure it, give db_per_count, and if it holds spectra, content = 'spectra'",
                self._where,
            )
        dtype, own = self._array.dtype.name, make_system(values, self._where)
        side = channel_specs(len(self._channels), dtype)
        description = Description(frames=frames, lines=lines, samples=samples, dtype=dtype, system=own, arrays=side)
        self._raw_name = description.raw_name
        return description

    def _is_processed_by_vortex(self) -> bool:
        """It saves spectra as uint16."""
        return len(self._names) == len(NAMES) and self._array.dtype == np.int8

    def frames_from(self, first: int) -> Iterator[np.ndarray | Frame]:
        return (with_channels(self._raw_name, planes) for planes in self.channels_from(first))

    def channels_from(self, first: int, end: int | None = None) -> Iterator[list[np.ndarray]]:
        """Of each frame, the (line, sample) of each channel that is read."""
        numbers = range(first, min(self.shape[0], end or self.shape[0]))
        if self._is_spread:
            yield from self._gathered(numbers)
            return
        outer, inner = self._names[: self._leading], self._names[self._leading :]
        for number in numbers:
            volume, frame = divmod(number, self._sizes["frame"])
            place = {"volume": volume, "frame": frame}
            if "channel" in outer:
                indices = (tuple((place | {"channel": own})[name] for name in outer) for own in self._channels)
                yield [_in_order(self._array[index], inner)[0, 0, 0] for index in indices]
            else:
                block = _in_order(self._array[tuple(place[name] for name in outer)], inner)
                yield [block[0, 0, own] for own in self._channels]

    def _gathered(self, numbers: range) -> Iterator[list[np.ndarray]]:
        """Each frame is spread over the whole file, so many are gathered in each pass."""
        dtype, channels = self._array.dtype.newbyteorder("="), len(self._channels)
        step = max(GATHERED_BYTES // (channels * math.prod(self.shape[1:]) * dtype.itemsize), 1)
        for first in range(0, len(numbers), step):
            volumes, frames = np.divmod(numbers[first : first + step], self._sizes["frame"])
            group = np.empty((len(frames), channels, *self.shape[1:]), dtype)
            along_first = np.moveaxis(group, 2 if self._names[self._leading] == "line" else 3, 0)
            for index, target in enumerate(along_first):
                for place, slab in enumerate(self._slabs(index)):
                    target[:, place] = slab[volumes, frames].reshape(len(frames), -1)
            for planes in group:
                yield [plane.copy() for plane in planes]

    def _slabs(self, index: int) -> list[np.ndarray]:
        """Of each channel, one line or one sample of all frames: (volume, frame, line, sample)."""
        inner = self._names[self._leading + 1 :]
        if self._leading:  # the channels lie one after another
            return [_in_order(self._array[channel, index], inner)[:, :, 0] for channel in self._channels]
        slab = _in_order(self._array[index,], inner)
        return [slab[:, :, channel] for channel in self._channels]


def _in_order(block: np.ndarray, names: Names) -> np.ndarray:
    """With all five axes, in this machine's byte order."""
    return in_order(block.astype(block.dtype.newbyteorder("="), copy=False), names)


def volume_of(frames: int, system: System) -> Scan:
    """The scan in which so many frames, repeats included, make one volume."""
    return Scan(frames_per_volume=min(math.ceil(frames / system.scan.repeats), Scan.MAX_FRAMES_PER_VOLUME))
