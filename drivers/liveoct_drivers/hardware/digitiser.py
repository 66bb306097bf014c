"""What digitisers share: a line for each trigger, and a second channel that may carry the scan's sync."""

import mmap
from abc import ABC
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from liveoct_drivers.hardware.device import Buffer, Device, LineRate, Lines, Samples
from liveoct_drivers.hardware.encoding import Encoding
from liveoct_drivers.hardware.galvo import sync_v


@dataclass(kw_only=True)
class Digitiser(Device, ABC):
    """A `Device` with the settings of a card that takes a line at each trigger."""

    samples: Samples
    line_rate_hz: LineRate
    lines: Lines = 512
    channel: Annotated[int, Field(ge=0, le=1, description="With the fringe. The other takes any sync.")] = 0
    range_mv: Annotated[int, Field(gt=0, description="Each way from zero.")] = 400
    buffers: Annotated[int, Field(ge=2, le=1024)] = 32
    library: Annotated[Path | None, Field(description="The maker's, if the system can't find it.")] = None

    def decoded(self, encoding: Encoding, data: Any) -> Buffer:
        """Of the card's bytes. With two channels, the other one's level in the middle of each line is its sync."""
        if encoding.channels == 1:
            return Buffer(encoding.decode(data, self.lines, self.samples))
        words = np.frombuffer(data, encoding.dtype).reshape(self.lines, -1)
        middle = words.shape[1] // 4 * 2  # even, so that it is the first channel's
        middles = words[:, middle : middle + 2 * (encoding.skip + 1)].tobytes()
        counts = encoding.decode(middles, self.lines, 1, 1 - self.channel)[:, 0]
        sync = counts > 2 ** (encoding.bits - 1) * (1 + self._sync_threshold_mv() / self.range_mv)
        return Buffer(encoding.decode(data, self.lines, self.samples, self.channel), sync=sync)

    def _sync_threshold_mv(self) -> float:
        """Half of the range, or of the galvos' mark if that is lower."""
        mark_v = sync_v(self._system)
        return (min(self.range_mv, 1000 * mark_v) if mark_v else self.range_mv) / 2


def page_aligned(nbytes: int) -> np.ndarray:
    """For DMA. The memory lasts as long as the array."""
    return np.frombuffer(mmap.mmap(-1, nbytes), np.uint8)
