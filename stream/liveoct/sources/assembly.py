"""The sequencer's work under a scan pattern: from a device's buffers, of any number of lines, to B-scans."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from liveoct.model.buffers import empty
from liveoct.model.description import Description
from liveoct.model.errors import RunError
from liveoct.model.frame import Frame, Gap, Header, read_only
from liveoct.model.scan_pattern import Pattern
from liveoct.sdk.sources import SYNC
from liveoct.sources.side_arrays import SideArrays

log = logging.getLogger("liveoct")


class _Buffer(NamedTuple):
    header: Header
    by_line: Mapping[str, np.ndarray]
    whole: Mapping[str, np.ndarray]


class _Piece(NamedTuple):
    """Consecutive lines of a buffer. They are those of the triggers from `first` to before `end`."""

    buffer: _Buffer
    first_row: int
    first: int
    end: int


class _Share(NamedTuple):
    """These rows of a buffer become those columns of a B-scan."""

    buffer: _Buffer
    rows: np.ndarray
    columns: slice


def assembled_description(source: Description, pattern: Pattern) -> Description:
    scan, period = pattern.scan, pattern.period
    sweeps = None
    if source.frames:
        triggers = source.frames * (period if scan.sync == "buffer" else source.lines)
        sweeps = max((triggers - scan.lag_lines - pattern.lines) // period + 1, 0)
    pitches: dict[str, float | None] = dict(pattern.pitches_um)
    if scan.pattern == "none":
        pitches["line_pitch_um"] = None
    if scan.pattern == "none" or scan.has_spokes:
        pitches["frame_pitch_um"] = None
    return source.changed(
        lines=pattern.columns,
        frames=sweeps,
        numbered=False,
        frame_period_s=source.frame_period_s and source.frame_period_s * period / source.lines,
        system=source.system.model_copy(update={"scan": scan, **pitches}),
        arrays={name: spec for name, spec in source.arrays.items() if name != SYNC},
    )


class Assembler:
    """It counts line triggers, and gives each sweep once all of its triggers have passed.

    What holds for a whole buffer (its time, its reference, a pose or a photo) comes from the first of a B-scan's
    buffers that has it, or else from the last one in the flyback before it.
    """

    def __init__(self, pattern: Pattern, raw_name: str, buffer_lines: int) -> None:
        self._pattern, self._scan, self._raw_name = pattern, pattern.scan, raw_name
        self._first_volume = 0
        self._cause_of_loss = ""
        self._begin(buffer_lines)

    def restart(self, buffer_lines: int) -> None:
        """The device, and so the pattern, has started again. That is a new volume."""
        self._first_volume += self._pattern.place(self._sweep).volume + 1
        self._begin(buffer_lines)

    def add(self, frame: Frame, side: SideArrays) -> Iterator[Frame | Gap]:
        """Take a buffer, and give the B-scans that it completes."""
        lines = self._buffer_lines = len(frame[self._raw_name])
        by_line, whole = {}, {}
        for name, array in frame.arrays.items():
            if side.runs_along_lines(name, array, lines):
                by_line[name] = array
            else:
                whole[name] = array
        sync = by_line.pop(SYNC, None)
        buffer = _Buffer(frame.header, by_line, whole)
        if self._scan.sync == "buffer":
            self._add_sweep(buffer, lines)
        elif self._scan.sync == "line":
            self._add_marked(buffer, lines, sync)
        else:
            self._add_rows(buffer, 0, lines)
        return self._finished()

    def lose(self, gap: Gap) -> Iterator[Frame | Gap]:
        """Buffers are missing. Gives the gap in B-scans, once that is known."""
        if self._has_begun:
            lines = self._pattern.period if self._scan.sync == "buffer" else self._buffer_lines
            self._trigger += gap.frames * lines
        self._cause_of_loss = gap.cause
        return self._finished()

    def end(self) -> Iterator[Gap]:
        taken = self._trigger - self._first_trigger
        if taken > 0:
            cause = f"the source ended after {taken} of a sweep's {self._pattern.lines} lines"
            log.warning("%s, so the last B-scan is left out", cause)
            yield Gap(1, cause)

    def _begin(self, buffer_lines: int) -> None:
        self._buffer_lines = buffer_lines
        self._pieces: list[_Piece] = []
        self._trigger = self._sweep = 0
        self._has_begun = self._scan.sync != "line"
        self._sync_was_high = False

    @property
    def _first_trigger(self) -> int:
        """Of the sweep that is under way."""
        return self._sweep * self._pattern.period + self._scan.lag_lines

    def _add_rows(self, buffer: _Buffer, first_row: int, end_row: int) -> None:
        if self._has_begun and end_row > first_row:
            end = self._trigger + end_row - first_row
            self._pieces.append(_Piece(buffer, first_row, self._trigger, end))
            self._trigger = end

    def _add_sweep(self, buffer: _Buffer, lines: int) -> None:
        period = self._pattern.period
        if not self._scan.lag_lines + self._pattern.lines <= lines <= period:
            raise RunError(
                f"with sync = 'buffer', a buffer must hold a sweep's lines and its lag, and {period} at most; "
                f"this one has {lines}"
            )
        self._add_rows(buffer, 0, lines)
        self._trigger += period - lines

    def _add_marked(self, buffer: _Buffer, lines: int, sync: np.ndarray | None) -> None:
        if sync is None:
            raise RunError("[scan] has sync = 'line', but this source has no such signal; choose 'buffer' or 'none'")
        rises = np.diff(sync.astype(np.int8), prepend=self._sync_was_high) > 0
        self._sync_was_high = bool(sync[-1])
        edges = [*np.flatnonzero(rises).tolist(), lines]
        self._add_rows(buffer, 0, edges[0])
        for first_row, end_row in pairwise(edges):
            self._realign()
            self._add_rows(buffer, first_row, end_row)

    def _realign(self) -> None:
        """A resonant scanner marks only its forward sweeps, and its period is no whole number of triggers."""
        between_marks = 2 * self._pattern.period if self._scan.resonant else self._pattern.period
        nearest = round(self._trigger / between_marks) * between_marks
        if nearest != self._trigger and not self._scan.resonant:
            self._cause_of_loss = "the detector and the galvo have counted different line triggers"
            log.warning("%s, and are aligned again", self._cause_of_loss)
        self._pieces = [piece._replace(end=min(piece.end, nearest)) for piece in self._pieces if piece.first < nearest]
        self._trigger, self._has_begun = nearest, True

    def _finished(self) -> Iterator[Frame | Gap]:
        missing = 0
        while self._first_trigger + self._pattern.lines <= self._trigger:
            frame = self._bscan()
            end = self._first_trigger + self._pattern.lines
            self._pieces = [piece for piece in self._pieces if piece.end > end]
            self._sweep += 1
            if frame is None:
                missing += 1
                continue
            if missing:
                yield Gap(missing, self._cause_of_loss)
                missing = 0
            yield frame
        if missing:
            yield Gap(missing, self._cause_of_loss or "a line is missing")

    def _bscan(self) -> Frame | None:
        """Of the sweep that is under way. None if any of its lines is missing."""
        first, columns = self._first_trigger, self._pattern.columns
        shares = self._shares(first + self._pattern.order(self._sweep))
        if sum(len(share.rows) for share in shares) < columns:
            return None
        arrays = {}
        for name in shares[0].buffer.by_line:
            parts = [share.buffer.by_line.get(name) for share in shares]
            if all(part is not None for part in parts):
                arrays[name] = _gathered(parts, shares, columns)
        buffers = [share.buffer for share in shares]
        buffers += [piece.buffer for piece in reversed(self._pieces) if piece.end <= first]
        for buffer in buffers:
            for name, array in buffer.whole.items():
                arrays.setdefault(name, array)
        return Frame(self._header(shares, [buffer.header for buffer in buffers]), arrays)

    def _shares(self, triggers: np.ndarray) -> list[_Share]:
        """`triggers` has that of each column."""
        shares = []
        for piece in self._pieces:
            (columns,) = ((triggers >= piece.first) & (triggers < piece.end)).nonzero()
            if len(columns):
                own = slice(columns[0], columns[-1] + 1)  # they are consecutive, since a sweep goes one way
                shares.append(_Share(piece.buffer, triggers[own] + (piece.first_row - piece.first), own))
        return shares

    def _header(self, shares: Sequence[_Share], headers: Sequence[Header]) -> Header:
        pattern, flags, positions_mm = self._pattern, None, None
        parts = [share.buffer.header.line_flags for share in shares]
        if any(part is not None for part in parts):
            flags = _gathered(parts, shares, pattern.columns)
        parts = [share.buffer.header.line_positions_mm for share in shares]
        if any(part is not None for part in parts):
            positions_mm = _gathered(parts, shares, pattern.columns)
        elif self._scan.has_spokes and self._scan.width_mm:
            positions_mm = read_only(pattern.positions_mm(self._sweep)[pattern.order(0)])
        place = pattern.place(self._sweep)
        return Header(
            utc_ns=next((header.utc_ns for header in headers if header.utc_ns), 0),
            place=place._replace(volume=self._first_volume + place.volume),
            line_positions_mm=positions_mm,
            line_flags=flags,
            reference=next((header.reference for header in headers if header.reference is not None), None),
        )


def _gathered(parts: Sequence[np.ndarray | None], shares: Sequence[_Share], columns: int) -> np.ndarray:
    """`parts` has one array, lines first, of each share's buffer. Where that is None, lines are NaN or else 0."""
    like = next(part for part in parts if part is not None)
    whole = empty((columns, *like.shape[1:]), like.dtype)
    for part, share in zip(parts, shares, strict=True):
        if part is None:
            whole[share.columns] = np.nan if like.dtype.kind == "f" else 0
        else:
            part.take(share.rows, axis=0, out=whole[share.columns], mode="clip")
    return read_only(whole)
