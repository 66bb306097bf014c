"""Where patches lie along a B-scan."""

import math
from dataclasses import dataclass

import numpy as np

from liveoct import Axis
from liveoct_plugins.numerics.kernel import kernel

MIN_USABLE_SHARE = 0.75
"""Of a patch's lines. The others are filled from their neighbours, and stay unknown themselves."""


@dataclass(frozen=True)
class PatchGrid:
    """Evenly spaced from edge to edge, with at least the overlap asked for."""

    lines: int
    width: int
    overlap: int

    @property
    def axis(self) -> Axis:
        count = math.ceil((self.lines - self.width) / max(self.width - self.overlap, 1)) + 1
        step = (self.lines - self.width) / (count - 1) if count > 1 else self.width
        return Axis(name="line", size=count, origin=(self.width - 1) / 2, step=step)

    @property
    def starts(self) -> np.ndarray:
        return np.asarray(np.rint(self.axis.values() - self.axis.origin), np.intp)

    @property
    def nearest(self) -> np.ndarray:
        """(line,): the patch whose middle is nearest."""
        axis = self.axis
        return np.rint((np.arange(self.lines) - axis.origin) / axis.step).clip(0, axis.size - 1).astype(np.int32)


@kernel
def nearest_usable(usable: np.ndarray) -> np.ndarray:
    """For each index, itself or the nearest that is usable. Of two as near, that of even rank."""
    good, nearest = np.flatnonzero(usable), np.arange(len(usable))
    if not len(good):
        return nearest
    rank = 0
    for index in range(len(usable)):
        if rank + 1 < len(good) and 2 * index + rank % 2 > good[rank] + good[rank + 1]:
            rank += 1
        nearest[index] = good[rank]
    return nearest
