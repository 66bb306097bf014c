"""From a device's buffers, of any number of lines, to the B-scans of a scan pattern."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from liveoct.model.buffers import copy_of, empty
from liveoct.model.description import Description
from liveoct.model.errors import RunError
from liveoct.model.frame import Frame, Gap, Header
from liveoct.model.scan_pattern import Pattern
from liveoct.sdk.sources import SourceItem

log = logging.getLogger("liveoct")

SYNC = "sync"
"""An array (line,) that a source may give beside its spectra. It turns true where a sweep begins."""
_FLAGS = "line_flags"


class _Piece(NamedTuple):
    first: int
    """The number of its first trigger."""
    arrays: dict[str, np.ndarray]

    @property
    def end(self) -> int:
        return self.first + len(next(iter(self.arrays.values())))


def assembled_description(source: Description, pattern: Pattern) -> Description:
    scan, period = pattern.scan, pattern.period
    sweeps = None
    if source.frames:
        triggers = source.frames * (period if scan.sync == "buffer" else source.lines)
        sweeps = max((triggers - scan.lag_lines - pattern.lines) // period + 1, 0)
    pitches = dict.fromkeys(("line_pitch_um", "frame_pitch_um") * (scan.pattern == "none")) | pattern.pitches_um
    pitches |= {"frame_pitch_um": None} if scan.pattern == "radial" else {}
    return source.changed(
        lines=pattern.columns,
        frames=sweeps,
        numbered=False,
        frame_period_s=source.frame_period_s and source.frame_period_s * period / source.lines,
        system=source.system.model_copy(update={"scan": scan, **pitches}),
    )


class Assembler:
    """It counts triggers. A new description means that the device, and so the pattern, has started again."""

    def __init__(self, pattern: Pattern, source: Description, raw_name: str, copies: bool) -> None:
        """It `copies` the buffers of a source that may fill them again."""
        self._pattern, self._scan, self._raw_name, self._copies = pattern, pattern.scan, raw_name, copies
        self._buffer_lines, self._first_volume, self._cause = source.lines, 0, ""
        self._pieces: list[_Piece] = []
        self._trigger = self._sweep = 0
        self._has_begun, self._was_high = self._scan.sync != "line", False

    def assemble(self, items: Iterator[SourceItem]) -> Iterator[SourceItem]:
        for item in items:
            if isinstance(item, Description):
                self._first_volume += self._pattern.place(self._sweep).volume + 1
                self._pieces, self._trigger, self._sweep, self._buffer_lines = [], 0, 0, item.lines
                self._has_begun, self._was_high = self._scan.sync != "line", False
                yield assembled_description(item, self._pattern)
            elif isinstance(item, Gap):
                lines = self._pattern.period if self._scan.sync == "buffer" else self._buffer_lines
                self._trigger, self._cause = self._trigger + item.frames * lines * self._has_begun, item.cause
                yield from self._finished()
            elif item is None or isinstance(item, tuple):
                yield item
            else:
                self._add(item if isinstance(item, Frame) else Frame(Header(), self._named(item)))
                yield from self._finished()
                yield None  # many small buffers must not keep the run from stopping
        yield from self._unfinished()

    def _unfinished(self) -> Iterator[Gap]:
        if (taken := self._trigger - self._sweep * self._pattern.period - self._scan.lag_lines) > 0:
            cause = f"the source ended after {taken} of a sweep's {self._pattern.lines} lines"
            log.warning("%s, so the last B-scan is left out", cause)
            yield Gap(1, cause)

    def _named(self, item: object) -> dict[str, np.ndarray]:
        return {self._raw_name: item} if isinstance(item, np.ndarray) else dict(item)  # type: ignore[call-overload]

    def _add(self, buffer: Frame) -> None:
        arrays = {name: copy_of(array) if self._copies else array for name, array in buffer.arrays.items()}
        sync, self._buffer_lines, period = arrays.pop(SYNC, None), len(arrays[self._raw_name]), self._pattern.period
        if buffer.header.line_flags is not None:
            arrays[_FLAGS] = buffer.header.line_flags.copy()
        if self._scan.sync == "buffer":
            if not self._scan.lag_lines + self._pattern.lines <= self._buffer_lines <= period:
                raise RunError(
                    f"with sync = 'buffer', a buffer must hold a sweep's lines and its lag, and {period} at most; "
                    f"this one has {self._buffer_lines}"
                )
            self._pieces.append(_Piece(self._trigger, arrays))
            self._trigger += period
            return
        marks: list[int] = []
        if self._scan.sync == "line":
            if sync is None:
                raise RunError(
                    "[scan] has sync = 'line', but this source has no such signal; choose 'buffer' or 'none'"
                )
            marks = np.flatnonzero(np.diff(sync.astype(np.int8), prepend=self._was_high) > 0).tolist()
            self._was_high = bool(sync[-1])
        for index, (first, end) in enumerate(zip([0, *marks], [*marks, self._buffer_lines], strict=True)):
            if index:
                self._realign()
            if self._has_begun and end > first:
                self._pieces.append(_Piece(self._trigger, {name: array[first:end] for name, array in arrays.items()}))
                self._trigger += end - first

    def _realign(self) -> None:
        """A resonant scanner marks only its forward sweeps, and its period is no whole number of triggers."""
        unit = self._pattern.period * (1 + self._scan.resonant)
        nearest, self._has_begun = round(self._trigger / unit) * unit, True
        if nearest != self._trigger and not self._scan.resonant:
            self._cause = "the detector and the galvo have counted different line triggers"
            log.warning("%s, and are aligned again", self._cause)
        kept = (piece for piece in self._pieces if piece.first < nearest)
        self._pieces = [_Piece(p.first, {n: a[: nearest - p.first] for n, a in p.arrays.items()}) for p in kept]
        self._trigger = nearest

    def _finished(self) -> Iterator[Frame | Gap]:
        pattern, missing = self._pattern, 0
        while (first := self._sweep * pattern.period + self._scan.lag_lines) + pattern.lines <= self._trigger:
            self._pieces = [piece for piece in self._pieces if piece.end > first]
            if frame := self._gathered(first + pattern.order(self._sweep)):
                yield from [Gap(missing, self._cause)] * bool(missing)
                yield frame
            missing, self._sweep = 0 if frame else missing + 1, self._sweep + 1
        yield from [Gap(missing, self._cause or "a line is missing")] * bool(missing)

    def _gathered(self, triggers: np.ndarray) -> Frame | None:
        """None if any is missing."""
        parts = [(piece, np.flatnonzero((triggers >= piece.first) & (triggers < piece.end))) for piece in self._pieces]
        if sum(len(columns) for _, columns in parts) < len(triggers):
            return None
        arrays = {}
        for name, like in parts[0][0].arrays.items():
            arrays[name] = whole = empty((len(triggers), *like.shape[1:]), like.dtype)
            for piece, columns in parts:
                if len(columns):  # they are consecutive, since a sweep goes one way
                    part = whole[columns[0] : columns[-1] + 1]
                    np.take(piece.arrays[name], triggers[columns] - piece.first, axis=0, out=part, mode="clip")
        place, is_radial = self._pattern.place(self._sweep), self._scan.pattern == "radial" and self._scan.width_mm
        header = Header(
            place=place._replace(volume=self._first_volume + place.volume),
            line_positions_mm=self._pattern.positions_mm(self._sweep)[self._pattern.order(0)] if is_radial else None,
            line_flags=arrays.pop(_FLAGS, None),
        )
        return Frame(header, arrays)
