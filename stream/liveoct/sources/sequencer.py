"""The one way from what any source yields to frames: checked, assembled, numbered, placed, trimmed and decoded."""

import time
from collections.abc import Iterator, Mapping

import numpy as np

from liveoct.model.buffers import copy_of
from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.frame import Event, Frame, Gap, Header, read_only
from liveoct.model.scan_pattern import Pattern
from liveoct.model.system import System
from liveoct.sdk.sources import SourceItem
from liveoct.sources.assembly import Assembler, assembled_description
from liveoct.sources.decoding import decoded_images, with_sweeps_turned
from liveoct.sources.describing import described, image_channels, merged_system
from liveoct.sources.plausibility.frames import FirstLines
from liveoct.sources.side_arrays import BadFrameError, SideArrays, with_axes_by_name

FeedItem = Frame | Gap | Description | Event | None
"""What the sequencer gives. None stands for a device that waits."""
_BARE_HEADER = Header()


class RisingNumbers:
    """Sequence numbers that follow a source's own, but go on rising where those start again."""

    def __init__(self, first: int = 0) -> None:
        self._next, self._shift = first, 0

    def take(self, frames: int, own: int | None = None) -> int:
        """The number of the first of so many frames. A jump forward in the `own` numbers stays one."""
        seq = self._next
        if own is not None:
            self._shift = max(self._shift, seq - own)
            seq = own + self._shift
        self._next = seq + frames
        return seq

    def go_on_at(self, own: int) -> None:
        """That frame gets the next number, wherever it lies in the source."""
        self._shift = self._next - own


class Sequencer:
    """Of one opened source. Each call of `sequence` is a pass, and several may be under way at once."""

    def __init__(self, name: str, opened: Description, user_system: System, *, copies: bool, stamps: bool) -> None:
        """It `copies` the arrays of a source that may fill them again, and `stamps` a scanner's with the time."""
        self._stamps = stamps
        self._name, self._user_system, self._copies = name, user_system, copies
        self._opened = with_axes_by_name(opened)
        system = merged_system(opened, user_system)
        self._raw_name = opened.changed(system=system).raw_name
        self._turns_sweeps = system.alternating_sweeps and not opened.decoded
        gives_buffers = bool(system.scan.pattern or system.scan.lines) and not opened.decoded
        self.pattern = Pattern(system.scan) if gives_buffers else None
        """By which it assembles B-scans, if the source doesn't give those itself."""
        source = assembled_description(self._opened, self.pattern) if self.pattern else self._opened
        if self.pattern and source.frames == 0:
            raise InputError(f"{name} has too few lines for one sweep; check lines and lag_lines in [scan]")
        self._first_layout = _Layout(source, user_system, name, version=0)
        self.description = self._first_layout.description
        # A recording has been through this check, and must keep opening. Only a new k table is news.
        is_new = not opened.decoded or (user_system.has_k_table and system.content == "spectra")
        self.first_lines = FirstLines(self.description) if is_new and system.check_plausibility else None
        """The check of plausibility, until it has seen enough."""

    def sequence(self, items: Iterator[SourceItem], first: int = 0) -> Iterator[FeedItem]:
        """Frames and gaps from the number `first` on, with each change of description before its frames."""
        layout, numbers = self._first_layout, RisingNumbers(first)
        for item in self._bscans(items):
            if isinstance(item, Frame):
                raw = item.arrays[self._raw_name]
                if raw.shape != layout.raw_shape:
                    layout = self._following(layout, layout.source.changed(lines=len(raw), samples=raw.shape[1]))
                    yield layout.description
                if self.first_lines and self.first_lines.judge(raw[layout.skip_lines :]):
                    self.first_lines = None
                seq = numbers.take(1, item.header.seq if layout.is_numbered else None)
                yield layout.finished(item, seq, time.time_ns() if self._stamps else 0)
            elif isinstance(item, Gap):
                yield item._replace(first_seq=numbers.take(item.frames, item.first_seq if layout.is_numbered else None))
            elif item is None or isinstance(item, Event):
                yield item
            else:
                layout = self._following(layout, item)
                yield layout.description

    def _following(self, layout: "_Layout", source: Description) -> "_Layout":
        return _Layout(source, self._user_system, self._name, layout.description.version + 1)

    def _bscans(self, items: Iterator[SourceItem]) -> Iterator[FeedItem]:
        """The source's items, with its frames checked and, under a pattern, assembled."""
        source, pattern = self._opened, self.pattern
        side = self._side_arrays(source)
        assembler = Assembler(pattern, self._raw_name, source.lines) if pattern else None
        for item in items:
            if item is None or isinstance(item, Event):
                yield item
            elif isinstance(item, Gap):
                if item.frames > 0:  # a counter that has wrapped may give less
                    yield from assembler.lose(item) if assembler else [item]
            elif type(item) is not np.ndarray and isinstance(item, Description):  # pydantic's own test is slow
                source = with_axes_by_name(item)
                side = self._side_arrays(source)
                if assembler:
                    assembler.restart(source.lines)
                yield assembled_description(source, pattern) if pattern else source
            elif assembler:
                yield from assembler.add(self._received(item, source, side), side)
                yield None  # many small buffers must not keep the run from stopping
            else:
                yield self._received(item, source, side)
        if assembler:
            yield from assembler.end()

    def _side_arrays(self, source: Description) -> SideArrays:
        return SideArrays(source.changed(system=merged_system(source, self._user_system)), self._raw_name)

    def _received(self, item: object, source: Description, side: SideArrays) -> Frame:
        """As a frame of read-only arrays that nobody will fill again, with sweeps that run one way."""
        raw_name, header = self._raw_name, _BARE_HEADER
        if isinstance(item, np.ndarray):
            arrays = {raw_name: self._sealed(item)}
        elif isinstance(item, Frame):
            header, arrays = item.header, self._named(item.arrays, source)
        elif isinstance(item, Mapping):
            arrays = self._named(item, source)
        else:
            raise BadFrameError(
                f"{self._name} gave {type(item).__name__}; yield arrays, frames, gaps, descriptions or None"
            )
        raw = arrays[raw_name]
        if raw.ndim != 2:
            raise BadFrameError(f"{self._name}: '{raw_name}' is {raw.shape}; give an array of (lines, samples)")
        if len(arrays) > 1 and not source.decoded:  # a recording opens as it is
            side.check(arrays, self._name)
        if header.line_flags is not None or header.line_positions_mm is not None or header.reference is not None:
            header = self._with_sealed_arrays(header, None if source.decoded else len(raw))
        if self._turns_sweeps:
            for name in arrays.keys() & {raw_name, *side.channels}:
                arrays[name] = with_sweeps_turned(arrays[name])
        return Frame(header, arrays)

    def _named(self, given: Mapping[str, np.ndarray], source: Description) -> dict[str, np.ndarray]:
        arrays = {name: self._sealed(array) for name, array in given.items()}
        if self._raw_name not in arrays:
            if source.raw_name not in arrays:
                raise BadFrameError(f"{self._name} gave a frame with no '{self._raw_name}'; give it with each")
            # The system file says that they are something else than the source takes them for.
            arrays[self._raw_name] = arrays.pop(source.raw_name)
        return arrays

    def _with_sealed_arrays(self, header: Header, lines: int | None) -> Header:
        """`lines` is None for a recording, which opens as it is."""
        flags, positions_mm, reference = (
            None if values is None else self._sealed(values)
            for values in (header.line_flags, header.line_positions_mm, header.reference)
        )
        for key, values, shape in (("line_flags", flags, (lines,)), ("line_positions_mm", positions_mm, (lines, 2))):
            if lines is not None and values is not None and values.shape != shape:
                raise BadFrameError(f"{self._name}: {key} must have a row for each line: {shape}, not {values.shape}")
        return header._replace(line_flags=flags, line_positions_mm=positions_mm, reference=reference)

    def _sealed(self, array: np.ndarray) -> np.ndarray:
        return read_only(copy_of(np.asarray(array)) if self._copies else array)


class _Layout:
    """How the B-scans of one description are placed, trimmed and decoded. It is worked out once, not for each."""

    def __init__(self, source: Description, user_system: System, name: str, version: int) -> None:
        self.source = source
        self.description = described(source, user_system, name, version)
        self.raw_shape, self.is_numbered = (source.lines, source.samples), source.numbered
        self.skip_lines = source.lines - self.description.lines
        self._version, self._system = version, self.description.system
        self._scan, own = self._system.scan, source.system.scan
        # A source's own places hold, unless the user describes another volume.
        self._keeps_places = (self._scan.frames_per_volume, self._scan.repeats) == (own.frames_per_volume, own.repeats)
        raw_name = self.description.raw_name
        self._side = SideArrays(source, raw_name)
        self._is_stored_image = raw_name == "intensity" and not source.decoded
        self._image_channels = image_channels(source, raw_name)

    def finished(self, frame: Frame, seq: int, received_utc_ns: int) -> Frame:
        given, arrays = frame.header, frame.arrays
        flags, positions_mm = given.line_flags, given.line_positions_mm
        if skip := self.skip_lines:
            arrays = {name: self._trimmed(name, array) for name, array in arrays.items()}
            flags = None if flags is None else flags[skip:]
            positions_mm = None if positions_mm is None else positions_mm[skip:]
        if self._is_stored_image:
            arrays = decoded_images(arrays, self._image_channels, self._system)
        header = Header(
            seq=seq,
            monotonic_ns=given.monotonic_ns,
            utc_ns=given.utc_ns or received_utc_ns,
            place=given.place if self._keeps_places and given.is_placed else self._scan.place(seq),
            line_positions_mm=positions_mm,
            line_flags=flags,
            description_version=self._version,
            config_version=given.config_version,
            position=given.position,
            reference=given.reference,
        )
        return Frame(header, arrays)

    def _trimmed(self, name: str, array: np.ndarray) -> np.ndarray:
        return array[self.skip_lines :] if self._side.runs_along_lines(name, array, self.raw_shape[0]) else array
