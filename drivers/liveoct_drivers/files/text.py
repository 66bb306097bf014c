"""One frame as rows of numbers, as spreadsheets, MATLAB and scanners' software export it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from liveoct import Description, System, reader
from liveoct.stored import read_numbers, widest_row
from liveoct.stored.axes import AxesSetting, typed_axes
from liveoct_drivers.files.axes import ROWS_ARE_DEPTHS, ROWS_ARE_LINES, found_axes
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.stack import Stack

MIN_COLUMNS = 16
"""A narrower table is more likely a calibration than a frame."""
_HEAD_BYTES = 16_384


def columns_of(path: Path) -> int:
    """Zero if it doesn't begin as text with rows of numbers."""
    with path.open("rb") as file:
        return widest_row(file.read(_HEAD_BYTES))


@reader(recognises=lambda path, head: bool(head) and columns_of(path) > 0)
class Text(FileReader):
    """A row of spectra is a line, and a row of an image is a depth, unless the values show otherwise."""

    def __init__(self, path: Path, *, axes: AxesSetting = None) -> None:
        super().__init__(path)
        self.axes = axes
        """Once it is open, those that were found."""

    def _open(self, system: System) -> Description:
        where, values = str(self._path), read_numbers(self._path)
        if _is_axis(values[0, 1:], values[1:2, 1:]):
            log.warning("%s: its first row only rises or falls, so it is left out as an axis", where)
            values = values[1:]
        if _is_axis(values[:, 0], values[:, 1:2].T):
            log.warning("%s: its first column only rises or falls, so it is left out as an axis", where)
            values = values[:, 1:]
        if self.axes:
            self.axes = typed_axes(self.axes, values.shape, where)
        else:
            habit = ROWS_ARE_LINES if system.content == "spectra" else ROWS_ARE_DEPTHS
            self.axes = found_axes(values, system, where, habit)
        self._stack = Stack(_narrowed(values), self.axes, None, where)
        return self._stack.describe(system)

    def _frames_from(self, first: int) -> Iterator[np.ndarray]:
        return self._stack.frames_from(first)


def _is_axis(first: np.ndarray, second: np.ndarray) -> bool:
    """Numbers, depths or wavelengths, beside data that go up and down. `second` has one row, or none."""
    return len(first) >= MIN_COLUMNS - 1 and len(second) > 0 and _is_monotonic(first) and not _is_monotonic(second[0])


def _is_monotonic(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Whole numbers are counts, whose size in dB the text doesn't give."""
    are_counts = (np.abs(values) < 2**31).all() and (values == np.rint(values)).all()
    return values.astype(np.int32) if are_counts else values
