"""liveoct's own recordings, and the folders of cases, as a source."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from liveoct import Description, Event, Frame, Gap, Header, InputError, Recording, SourceItem, System, reader

log = logging.getLogger(__name__)


def _recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"\x89MCAP") or (path.is_dir() and bool(_files_of(path)))


def _files_of(case: Path) -> list[Path]:
    return sorted((path for path in case.glob("*.mcap") if path.stem.isdecimal()), key=lambda path: int(path.stem))


@reader(recognises=_recognises, records=True)
class Replay:
    """Gives the source's arrays with their numbers, calibration, places, timing and gaps, or the pictures as shown."""

    def __init__(
        self,
        path: Path,
        *,
        start_frame: Annotated[int, Field(ge=0)] = 0,
        start_s: Annotated[float, Field(ge=0)] = 0.0,
        shown: bool = False,
    ) -> None:
        self._path, self._shown = path, shown
        self._recordings = _readable(_files_of(path)) if path.is_dir() else [Recording(path)]
        self.complete = all(recording.complete for recording in self._recordings)
        if not any(recording.frames for recording in self._recordings):
            raise InputError(f"{path} is cut before its first frame, or has none; copy or record it again")
        if (start_frame or start_s) and path.is_dir():
            raise InputError(f"{path} is a case of several recordings; to start in the middle, name one of them")
        seq = self._recordings[0].seq_at(start_s) if start_s else 0
        self._first_seq = 2**62 if seq is None else max(seq, start_frame)
        first, *others = (recording for recording in self._recordings if recording.frames)
        self._parts = list(accumulate(others, _Part.followed_by, initial=_Part(first)))
        self.span = (self._parts[0].span[0], self._parts[-1].span[1])
        self.identity = [f"{part.span[0]} at {part.recording.first.utc_ns}" for part in self._parts]

    def events(self) -> list[Event]:
        return [event._replace(seq=event.seq + part.seq) for part in self._parts for event in part.recording.events()]

    @cached_property
    def _bookmarks(self) -> dict[int, list[Event]]:
        by_frame = defaultdict(list)
        for event in (event for event in self.events() if event.kind == "bookmark"):
            by_frame[event.seq].append(event)
        return by_frame

    def gaps(self) -> list[Gap]:
        """Those that were noted, and the holes between a case's recordings."""
        gaps = [gap._replace(first_seq=gap.first_seq + p.seq) for p in self._parts for gap in p.recording.gaps()]
        holes = ((one.span[1] + 1, other.span[0]) for one, other in pairwise(self._parts))
        return gaps + [Gap(end - first, "not recorded", first) for first, end in holes if end > first]

    def open(self, system: System) -> Description:
        for recording in self._recordings:
            if not recording.complete:
                log.warning("%s is cut or unfinished; its %d whole frames are read", recording.path, recording.frames)
        items = (item for part in self._parts for item in self._items(part, self._first_seq))
        if (first := next((item for item in items if isinstance(item, Description)), None)) is None:
            fault = "no picture, as no page was open then" if self._shown else "no frame that late"
            raise InputError(f"{self._path} holds {fault}; replay it from its start, with a pipeline")
        self._first = first
        return self._replayed(first)

    def frames(self) -> Iterator[SourceItem]:
        return self.frames_from(self._first_seq)

    def frames_from(self, first: int) -> Iterator[SourceItem]:
        current, pipeline, bookmarks = self._first, None, self._bookmarks
        for part in self._parts:
            if part.span[1] < first and not self._shown:
                continue
            for item in self._items(part, first):
                if isinstance(item, Description):
                    if not item.same_stream_as(current):
                        yield self._replayed(item)
                    if item.pipeline != pipeline:
                        yield Event("pipeline", item.pipeline)
                    current, pipeline = item, item.pipeline
                elif isinstance(item, Gap):
                    if item.cause == Recording.DAMAGED:
                        path = part.recording.path
                        log.warning("%s: %d frames from %d on are damaged", path, item.frames, item.first_seq)
                    yield item._replace(first_seq=item.first_seq + part.seq)
                elif current.raw_name in item:
                    arrays = {name: array for name, array in item.arrays.items() if name in current.arrays}
                    yield from bookmarks.get(item.header.seq + part.seq, ())
                    yield Frame(part.shifted(item.header), arrays)

    def _items(self, part: "_Part", first: int) -> Iterator[Description | Frame | Gap]:
        recording, first = part.recording, max(first - part.seq, 0)
        if self._shown:
            for picture in recording.shown(first):
                yield from picture
        else:
            for item in recording.items(first):
                yield _without_results(item) if isinstance(item, Description) else item

    def _replayed(self, description: Description) -> Description:
        recording = self._recordings[0]
        period_s = description.frame_period_s or recording.duration_s / max(recording.frames - 1, 1) or None
        frames = None if self._shown or self._first_seq else sum(part.frames for part in self._recordings)
        return description.changed(live=False, numbered=True, frames=frames, frame_period_s=period_s)


def _without_results(description: Description) -> Description:
    """With only the arrays that the source gave. Pictures that were once shown are all results."""
    kept = {}
    for name, spec in description.arrays.items():
        # The earliest recordings don't say who made an array.
        is_side_array = "made_by" in spec.model_fields_set and not spec.made_by
        if name == description.raw_name or (is_side_array and description.shown_alarms is None):
            kept[name] = spec
    return description.changed(arrays=kept)


def _readable(paths: list[Path]) -> list[Recording]:
    """A crash may have left one with nothing in it."""
    recordings = []
    for path in paths:
        try:
            recordings.append(Recording(path))
        except InputError as error:
            log.warning("%s", error)
    return recordings


class _Part(NamedTuple):
    """A recording, and what is added to its numbers so that it follows the one before."""

    recording: Recording
    seq: int = 0
    volume: int = 0
    monotonic_ns: int = 0

    @property
    def span(self) -> tuple[int, int]:
        return self.recording.first.seq + self.seq, self.recording.last.seq + self.seq

    def shifted(self, header: Header) -> Header:
        place = header.place._replace(volume=header.place.volume + self.volume)
        return header._replace(
            seq=header.seq + self.seq, place=place, monotonic_ns=header.monotonic_ns + self.monotonic_ns
        )

    def followed_by(self, recording: Recording) -> "_Part":
        """With no pause, and in a new volume. Numbers are shifted only where a new run has started them again."""
        last, first = self.shifted(self.recording.last), recording.first
        seq = max(self.seq, last.seq + 1 - first.seq)
        return _Part(recording, seq, last.place.volume + 1, last.monotonic_ns - first.monotonic_ns)
