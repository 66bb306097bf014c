"""An opened source: its calibration merged with the user's, and its frames numbered and placed."""

import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from types import TracebackType
from typing import Any
from weakref import WeakSet

import numpy as np

from liveoct.model.buffers import copy_of
from liveoct.model.description import STANDARD_ARRAYS, Axis, Description
from liveoct.model.errors import InputError
from liveoct.model.frame import Event, Frame, Gap, Header, Place, read_only
from liveoct.model.scan_pattern import Pattern
from liveoct.model.system import System
from liveoct.model.table_types import MAX_SAMPLES
from liveoct.sdk.plugin import Plugin
from liveoct.sdk.sources import (
    Closable,
    HasCompleteness,
    HasEvents,
    HasGaps,
    HasIdentity,
    HasSpan,
    Seekable,
    Source,
    SourceItem,
    WarmsUp,
)
from liveoct.sources.assembly import Assembler, assembled_description
from liveoct.sources.decoding import (
    check_keys_apply,
    check_keys_are_as_recorded,
    decoded,
    is_field,
    lacks_scale,
    merged_system,
    with_sweeps_turned,
)
from liveoct.sources.plausibility.calibration import check_calibration
from liveoct.sources.plausibility.frames import FirstLines
from liveoct.sources.selection import END, Span, merged, selected, sliced

MIN_SAMPLES = 16
MAX_FRAME_SAMPLES = 64_000_000
FIXED_KEYS = ("content", "db_per_count", "flip_depth", "alternating_sweeps", "scan", "galvo", "source")
"""Keys of a system file that can't change while the source runs."""

FeedItem = Frame | Gap | Description | Event | None


class Feed:
    """What `liveoct.open` returns. Iterating gives the frames of one pass, as fast as they can be read.

    It can be sliced like an array of (frame, line, sample), which reads only the frames asked for.
    """

    def __init__(self, name: str, plugin: Plugin, source: Source, system: System) -> None:
        self.name, self.plugin, self.source, self.user_system = name, plugin, source, system
        self.input_files: frozenset[Path] = frozenset()
        self._passes: WeakSet[Generator[SourceItem, None, None]] = WeakSet()
        self._spans: list[Span] | None = None
        self._opened = self._carried = source.open(system)
        try:
            merged = merged_system(self._opened, system)
            if self._opened.decoded:
                check_keys_are_as_recorded(system, self._opened.system, name)
            else:
                check_keys_apply(merged, system, self._opened, is_file=plugin.kind == "reader")
            self._turns_sweeps = merged.alternating_sweeps and not self._opened.decoded
            self._raw_name = self._opened.changed(system=merged).raw_name
            is_lines = (merged.scan.pattern or merged.scan.lines) and not self._opened.decoded
            self._pattern = Pattern(merged.scan) if is_lines else None
            if self._pattern:
                self._carried = assembled_description(self._opened, self._pattern)
                if self._carried.frames == 0:
                    raise InputError(f"{name} has too few lines for one sweep; check lines and lag_lines in [scan]")
            self.has_index = plugin.kind == "reader" and isinstance(source, Seekable) and not self._pattern
            self.description = self._describe(self._carried, version=0)
            # A recording has been through this check, and must keep opening. Only a new k table is news.
            is_new = not self._opened.decoded or (system.has_k_table and merged.content == "spectra")
            self._first_lines = FirstLines(self.description) if is_new and merged.check_plausibility else None
            if plugin.kind == "reader":
                self._judge_now()
        except InputError:
            self.close()
            raise

    def _judge_now(self) -> None:
        """A file's own fault is told before any stage complains of what follows from it."""
        with closing(self.events()) as items:
            while self._first_lines and next(items, StopIteration) is not StopIteration:
                pass
        self._first_lines = None

    def __iter__(self) -> Iterator[Frame]:
        gaps: list[Gap] = []
        for event in self.events():
            if isinstance(event, Gap):
                gaps.append(event)
            elif isinstance(event, Frame):
                yield Frame(event.header._replace(gaps=tuple(gaps)), event.arrays)
                gaps.clear()

    def __getitem__(self, index: Any) -> Any:
        return sliced(self, index)

    def __len__(self) -> int:
        if not self.description.frames and not isinstance(self.source, HasSpan):
            raise TypeError(f"{self.name} has no end, and so no length")
        return self.span[1] + 1 - self.span[0]

    def __bool__(self) -> bool:
        return True

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.description.lines, self.description.samples

    @property
    def can_seek(self) -> bool:
        return self.has_index and self._spans is None

    def select(self, spans: Iterable[Span]) -> int:
        """From now on, a pass has only the frames within these first and last numbers. Returns how many those are."""
        self._spans = merged(spans, self.span if self.has_index else (0, END), self.name)
        return sum(last + 1 - first for first, last in self._spans)

    def events(self, first: int | None = None) -> Generator[FeedItem, None, None]:
        """One pass: frames and gaps, each change of description before its frames, and None while a device waits.

        If it `can_seek`, the pass may begin at the frame with the number `first`.
        """
        return self.all_events(first) if self._spans is None else selected(self, self._spans)

    def all_events(self, first: int | None) -> Generator[FeedItem, None, None]:
        """Whatever is selected. Without an index, it starts at the beginning."""
        first = first if self.has_index else None
        with closing(self._items(first)) as items:
            self._passes.add(items)
            yield from self._numbered(items, first or 0)

    def _numbered(self, items: Iterator[SourceItem], seq: int) -> Iterator[FeedItem]:
        carried, description, shift = self._carried, self.description, 0
        for item in items:
            if isinstance(item, Gap) and item.frames < 1:
                continue  # as from a counter that has wrapped
            if carried.numbered and isinstance(item, Frame | Gap):
                own = item.header.seq if isinstance(item, Frame) else item.first_seq
                shift = max(shift, seq - own)  # numbers go on rising when a counter starts again
                seq = own + shift
            if item is None or isinstance(item, Event):
                yield item
            elif isinstance(item, Description):
                carried = item
                yield (description := self._describe(carried, description.version + 1))
            elif isinstance(item, Gap):
                yield item._replace(first_seq=seq)
                seq += item.frames
            else:
                frame = self._as_frame(item, carried, description, seq)
                raw = frame[description.raw_name]
                if raw.shape != (carried.lines, carried.samples):
                    carried = carried.changed(lines=raw.shape[0], samples=raw.shape[1])
                    yield (description := self._describe(carried, description.version + 1))
                header = frame.header._replace(seq=seq, description_version=description.version)
                if self._first_lines and self._first_lines.judge(raw[carried.lines - description.lines :]):
                    self._first_lines = None
                yield Frame(header, frame.arrays) if carried.decoded else decoded(header, frame, description.system)
                seq += 1

    def _items(self, first: int | None) -> Generator[SourceItem, None, None]:
        items = self.source.frames() if first is None else self.source.frames_from(first)  # type: ignore[attr-defined]
        one_way = map(with_sweeps_turned, items) if self._turns_sweeps else items
        try:
            if self._pattern:
                yield from Assembler(self._pattern, self._opened, self._raw_name, self._must_copy).assemble(one_way)
            else:
                yield from one_way
        finally:  # a device is disarmed now, and not when the collector comes
            if isinstance(items, Closable):
                items.close()

    @property
    def _must_copy(self) -> bool:
        """Someone else's driver may fill the same buffer again while a frame is on its way."""
        return not (self.plugin.trusted or self.plugin.code)

    @property
    def span(self) -> tuple[int, int]:
        """The numbers of a file's first and last frame."""
        if isinstance(self.source, HasSpan):
            return self.source.span
        return 0, (self.description.frames or 1) - 1

    @property
    def complete(self) -> bool:
        """False if the file is known to be cut short."""
        return self.source.complete if isinstance(self.source, HasCompleteness) else True

    @property
    def identity(self) -> list[str]:
        """What tells its scan from others, if the source knows."""
        return list(self.source.identity) if isinstance(self.source, HasIdentity) else []

    def noted_events(self) -> list[Event]:
        """The bookmarks, changes and faults that the file notes."""
        return list(self.source.events()) if isinstance(self.source, HasEvents) else []

    def noted_gaps(self) -> list[Gap]:
        """The gaps that are known without reading the frames."""
        return list(self.source.gaps()) if isinstance(self.source, HasGaps) else []

    def warm_up(self, frame_period_s: float | None) -> None:
        if isinstance(self.source, WarmsUp):
            self.source.warm_up(frame_period_s)

    def close(self) -> None:
        """A pass that is under way ends first, so that a device is disarmed before it is closed."""
        with ExitStack() as undo:
            if isinstance(self.source, Closable):
                undo.callback(self.source.close)
            for items in list(self._passes):
                if not items.gi_running:  # type: ignore[attr-defined]
                    undo.callback(items.close)

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def __repr__(self) -> str:
        d = self.description
        return f"Feed({self.name}: {d.frames} frames of {d.lines} lines by {d.samples} samples)"

    def _describe(self, carried: Description, version: int) -> Description:
        system = merged_system(carried, self.user_system)
        lines = carried.lines - (0 if carried.decoded else system.scan.skip_lines)
        if lines < 1:
            raise InputError(f"{self.name} has {carried.lines} lines a frame, so none is left; check skip_lines")
        if not MIN_SAMPLES <= carried.samples <= MAX_SAMPLES:
            raise InputError(
                f"{self.name} has {carried.samples} samples a line, outside {MIN_SAMPLES} to {MAX_SAMPLES}; "
                "samples must be the last axis, or be named with --set source.axes"
            )
        check_frame_size(lines, carried.samples, self.name)
        if system.line_length == carried.lines != carried.samples:
            raise InputError(
                f"{self.name} has {carried.lines} lines of {carried.samples} samples, but the system has "
                f"{system.line_length} samples a line; if its axes are swapped, give --set source.axes=sample,line "
                "or frame,sample,line"
            )
        system.check_fits(carried.samples, self.name)
        check_calibration(system, (self.user_system if carried.decoded else system).model_fields_set, carried.samples)
        description = carried.changed(system=system, lines=lines, source=self.name, version=version, decoded=True)
        description = description.changed(carried_system=carried.system, config_version=0)
        if carried.reference_lines is not None:
            description = description.changed(reference_lines=read_only(carried.reference_lines))
        if lacks_scale(carried, self.user_system):
            description = description.changed(has_scale=False)
        raw = STANDARD_ARRAYS[description.raw_name]
        given = carried.arrays.get(description.raw_name, raw)
        own = {"dtype": raw.dtype or carried.dtype, "attrs": given.attrs, "range": given.range}
        specs = {description.raw_name: raw.model_copy(update=own)}
        if is_field(carried):
            specs["field"] = STANDARD_ARRAYS["field"]
        specs = {name: spec.model_copy(update={"made_by": ()}) for name, spec in (carried.arrays | specs).items()}
        return description.changed(arrays={name: description.complete(spec) for name, spec in specs.items()})

    def _as_frame(
        self, item: np.ndarray | Mapping[str, np.ndarray] | Frame, carried: Description, now: Description, index: int
    ) -> Frame:
        scan = now.system.scan
        volume, within = divmod(index, scan.frames_per_volume * scan.repeats)
        place = Place(volume, *divmod(within, scan.repeats))
        if not isinstance(item, Frame):
            item = Frame(Header(place=place), {now.raw_name: item} if isinstance(item, np.ndarray) else item)
        # A source's own places hold, unless the user describes another scan.
        # A file's frames that bring only a flag or a reference are placed like plain arrays.
        is_placed = carried.numbered or item.header.place != Place() or self.plugin.kind != "reader"
        place = item.header.place if is_placed and scan == carried.system.scan else place
        header = item.header._replace(place=place, utc_ns=item.header.utc_ns or time.time_ns(), gaps=())
        beside = {key: value for key, value in zip(Header._fields, header, strict=True) if type(value) is np.ndarray}
        if beside:
            header = header._replace(**self._sealed(beside))
        return Frame(header, self._sealed(item.arrays))

    def _sealed(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {name: read_only(copy_of(array) if self._must_copy else array) for name, array in arrays.items()}


def check_frame_size(lines: int, samples: int, name: str) -> None:
    if lines * samples > MAX_FRAME_SAMPLES:
        raise InputError(
            f"{name} has frames of {lines} by {samples}, over the limit of {MAX_FRAME_SAMPLES // 10**6} million "
            "samples; split them into frames of fewer lines"
        )


def recalibrated(description: Description, user_system: System) -> Description:
    """As if the source had been opened with this system file. What shapes its frames stays as it is."""
    now = description.system
    fixed = {key: getattr(now, key) for key in FIXED_KEYS} | {"simulated": now.simulated or user_system.simulated}
    system = (description.carried_system or now).overridden_by(user_system).model_copy(update=fixed)
    changed = description.changed(system=system)
    pairs = [(description.axis(name), changed.axis(name)) for name in ("line", "depth", "bscan")]
    rescaled: dict[Axis | str, Axis] = dict(pairs)
    return changed.changed(
        arrays={
            name: spec.model_copy(update={"axes": spec.axes and tuple(rescaled.get(a, a) for a in spec.axes)})
            for name, spec in description.arrays.items()
        }
    )
