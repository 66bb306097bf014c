"""liveoct's own recordings, and the folders of cases, as a source."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from liveoct import Description, Event, Frame, Gap, InputError, Recording, SourceItem, System, reader

log = logging.getLogger(__name__)


def _recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"\x89MCAP") or (path.is_dir() and bool(_parts(path)))


def _parts(case: Path) -> list[Path]:
    return sorted((path for path in case.glob("*.mcap") if path.stem.isdecimal()), key=lambda path: int(path.stem))


@reader(recognises=_recognises)
class Replay:
    """Gives the raw frames with their numbers, calibration, places, timing and gaps, or else the pictures as shown."""

    def __init__(
        self,
        path: Path,
        *,
        start_frame: Annotated[int, Field(ge=0)] = 0,
        start_s: Annotated[float, Field(ge=0)] = 0.0,
        shown: bool = False,
    ) -> None:
        self._path, self._shown = path, shown
        self._recordings = _readable(_parts(path)) if path.is_dir() else [Recording(path)]
        self.complete = all(recording.complete for recording in self._recordings)
        if not any(recording.frames for recording in self._recordings):
            raise InputError(f"{path} is cut before its first frame, or has none; copy or record it again")
        if (start_frame or start_s) and path.is_dir():
            raise InputError(f"{path} is a case of several recordings; to start in the middle, name one of them")
        seq = self._recordings[0].seq_at(start_s) if start_s else 0
        self._first_seq = 2**62 if seq is None else max(seq, start_frame)

    def events(self) -> list[Event]:
        return [event for recording in self._recordings for event in recording.events()]

    def open(self, system: System) -> Description:
        for recording in self._recordings:
            if not recording.complete:
                log.warning("%s is cut or unfinished; its %d whole frames are read", recording.path, recording.frames)
        first = next((item for r in self._recordings for item in self._items(r) if isinstance(item, Description)), None)
        if first is None:
            fault = "no picture, as no page was open then" if self._shown else "no frame that late"
            raise InputError(f"{self._path} holds {fault}; replay it from its start, with a pipeline")
        self._first = first
        return self._replayed(first)

    def frames(self) -> Iterator[SourceItem]:
        current, volumes, last_ns = self._first, 0, 0
        yield Event("pipeline", current.pipeline)
        for recording in self._recordings:
            first_volume, shift_ns = volumes, None
            for item in self._items(recording):
                if isinstance(item, Description):
                    if not item.same_stream_as(current):
                        yield self._replayed(item)
                    if item.pipeline != current.pipeline:
                        yield Event("pipeline", item.pipeline)
                    current = item
                elif isinstance(item, Gap):
                    if item.cause == Recording.DAMAGED:
                        log.warning("%s: %d frames from %d on are damaged", recording.path, item.frames, item.first_seq)
                    yield item
                elif current.raw_name in item:
                    # The next recording of a case follows with no pause, and in a new volume.
                    header = item.header
                    shift_ns = (last_ns and last_ns - header.monotonic_ns) if shift_ns is None else shift_ns
                    place = header.place._replace(volume=first_volume + header.place.volume)
                    volumes, last_ns = place.volume + 1, header.monotonic_ns + shift_ns
                    arrays = item.arrays if self._shown else {current.raw_name: item[current.raw_name]}
                    yield Frame(header._replace(place=place, monotonic_ns=last_ns), arrays)

    def _items(self, recording: Recording) -> Iterator[Description | Frame | Gap]:
        if not self._shown:
            return (i.changed(arrays={}) if isinstance(i, Description) else i for i in recording.items(self._first_seq))
        return (item for picture in recording.shown(self._first_seq) for item in picture)

    def _replayed(self, description: Description) -> Description:
        recording = self._recordings[0]
        period_s = description.frame_period_s or recording.duration_s / max(recording.frames - 1, 1) or None
        frames = None if self._shown or self._first_seq else sum(part.frames for part in self._recordings)
        return description.changed(live=False, numbered=True, frames=frames, frame_period_s=period_s)


def _readable(paths: list[Path]) -> list[Recording]:
    """A crash may have left one with nothing in it."""
    recordings = []
    for path in paths:
        try:
            recordings.append(Recording(path))
        except InputError as error:
            log.warning("%s", error)
    return recordings
