"""Frames as rows of numbers, as spreadsheets, MATLAB and scanners' software export it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from liveoct import Description, InputError, System, reader
from liveoct.stored import read_numbered_rows, widest_row
from liveoct.stored.axes import AxesSetting, typed_axes
from liveoct_drivers.files.axes import MIN_LINES, ROWS_ARE_DEPTHS, ROWS_ARE_LINES, found_axes
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.stack import Stack

MIN_COLUMNS = 16
"""A narrower table is more likely a calibration than a frame."""
_HEAD_BYTES = 16_384
_MOST_AXES = 3
"""Side by side, such as a row's number, its depth in pixels and its depth in mm."""


def columns_of(path: Path) -> int:
    """Zero if it doesn't begin as text with rows of numbers."""
    with path.open("rb") as file:
        return widest_row(file.read(_HEAD_BYTES))


# Many formats that have readers of their own are rows of numbers too.
@reader(recognises=lambda path, head: bool(head) and columns_of(path) > 0, last_resort=True)
class Text(FileReader):
    """A row of spectra is a line, and a row of an image is a depth, unless the values show otherwise."""

    def __init__(self, path: Path, *, axes: AxesSetting = None) -> None:
        super().__init__(path)
        self.axes = axes
        """Once it is open, those that were found."""

    def _open(self, system: System) -> Description:
        where = str(self._path)
        frames = self._as_frames(*read_numbered_rows(self._path))
        rows = _without_axes(frames[0], where, "rows")
        columns = _without_axes(frames[0].T, where, "columns")
        frames = frames[:, rows, columns]
        values = frames if len(frames) > 1 else frames[0]
        if self.axes:
            self.axes = typed_axes(self.axes, values.shape, where)
        else:
            habit = ROWS_ARE_LINES if system.content == "spectra" else ROWS_ARE_DEPTHS
            names = found_axes(frames[0], system, where, habit)
            self.axes = ("frame", *names) if len(frames) > 1 else names
        self._stack = Stack(_narrowed(values), self.axes, None, where)
        return self._stack.describe(system)

    def _frames_from(self, first: int) -> Iterator[np.ndarray]:
        return (only for (only,) in self._stack.channels_from(first))

    def _as_frames(self, values: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """(frame, row, column). Equal blocks are frames, but two may be the halves of one around a stray empty row."""
        steps = np.diff(lines)
        starts = np.flatnonzero(steps > steps.min(initial=lines[-1])) + 1  # some files leave every other line empty
        sizes = np.diff([0, *starts, len(values)])
        if np.count_nonzero(sizes >= MIN_LINES) < 2:
            return values[None]
        are_equal = (sizes == sizes[0]).all()
        if are_equal and len(sizes) == 2 and not self.axes:
            raise InputError(
                f"{self._path} has two equal blocks, which may be two frames or one; say which with --set "
                "source.axes=frame,sample,line or sample,line, and swap sample and line if each row is a line"
            )
        if are_equal and (not self.axes or "frame" in str(self.axes).lower()):
            return values.reshape(len(sizes), sizes[0], -1)
        log.warning(
            "%s: its %d blocks are joined into one frame, as at line %d", self._path, len(sizes), lines[starts[0]]
        )
        return values[None]


def _without_axes(rows: np.ndarray, where: str, name: str) -> slice:
    """The rows that are left without the numbers, depths or wavelengths at either end."""
    if rows.shape[1] < MIN_COLUMNS - 1:
        return slice(None)
    inner = rows[:, _MOST_AXES:-_MOST_AXES]  # without the corners, where two axes meet
    before, after = _leading_axes(inner), _leading_axes(inner[::-1])
    if before or after:
        log.warning("%s: %s that only rise or fall are left out as axes, %d in all", where, name, before + after)
    return slice(before, len(rows) - after)


def _leading_axes(rows: np.ndarray) -> int:
    """They stand before data that go up and down."""
    for count, row in enumerate(rows[: _MOST_AXES + 1]):
        if not _is_monotonic(row):
            return count
    return 0


def _is_monotonic(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Whole numbers are counts, whose size in dB the text doesn't give."""
    are_counts = (np.abs(values) < 2**31).all() and (values == np.rint(values)).all()
    return values.astype(np.int32) if are_counts else values
