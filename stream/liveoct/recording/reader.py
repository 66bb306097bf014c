"""Reading a recording, finished or not, past any damage in it."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from liveoct.ipc import wire
from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.frame import Event, Frame, Gap, Header
from liveoct.recording import layout, shown
from liveoct.recording.index import find_chunks, read_chunk
from liveoct.recording.layout import Topic

_GAP, _EVENT = TypeAdapter(Gap), TypeAdapter(Event)


class Recording:
    """A recording on disk. Iterating gives its descriptions, frames and gaps in order, one at a time.

    An unfinished file needs no repair. Nothing in a file is ever run or imported.
    """

    DAMAGED = "damaged in the recording"
    """The cause of a gap that this reader found."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        with self.path.open("rb") as file:
            self._chunks, ended = find_chunks(file, self.path.stat().st_size)
        self._frames = self._of(Topic.FRAME)
        self.frames = len(self._frames)
        """Frames that are there at full length. Their CRCs are checked when they are read."""
        last = next(self._messages(self._of(Topic.EVENT)[-1:]), ({}, {}))[0]
        self.complete = ended and last.get("event") == "end"
        first = next(self._descriptions(self._of(Topic.DESCRIPTION)), None)
        if first is None:
            raise InputError(f"{path} is cut before its first frame, or is not a liveoct recording; copy it again")
        self._first_seq = first[1]
        self.first, self.last = (self._bare_header_from(order) for order in (self._frames, self._frames[::-1]))
        """The headers of the frames at its ends, without their arrays."""
        self.duration_s = (self.last.monotonic_ns - self.first.monotonic_ns) / 1e9

    @property
    def description(self) -> Description:
        """The first. It is read each time, since a case has many recordings, and a calibration may be large."""
        return next(self._descriptions(self._of(Topic.DESCRIPTION)))[0]

    def __iter__(self) -> Iterator[Description | Frame | Gap]:
        return self.items()

    def items(self, first_seq: int = 0) -> Iterator[Description | Frame | Gap]:
        """From the first frame with at least that number. Seeking reads about 20 frames, whatever the size."""
        places, next_seq = np.flatnonzero(self._chunks["topic"] != Topic.SHOWN), self._first_seq
        if first_seq > next_seq:
            rest = self._frames[self._bisect(first_seq, lambda header: header.seq) :]
            if not (header := self._header_from(rest)):
                return
            described = self._of(Topic.DESCRIPTION)
            in_force = described[described < rest[0]][-2:]  # each is written twice
            places = np.append(in_force, places[places >= rest[0]])
            next_seq = header.seq
        versions, pipeline, damaged = None, None, 0
        with self.path.open("rb") as file:
            for chunk in self._chunks[places]:
                item = self._item(*content) if (content := read_chunk(file, chunk)) else None
                if isinstance(item, Description):
                    if (item.version, item.config_version) != versions or item.pipeline != pipeline:
                        versions, pipeline = (item.version, item.config_version), item.pipeline
                        yield item
                    continue
                # A frame whose description is lost would be shown with the wrong calibration.
                if (
                    isinstance(item, Frame)
                    and (item.header.description_version, item.header.config_version) == versions
                ):
                    seq, count = item.header.seq, 1
                elif isinstance(item, Gap):
                    seq, count = item.first_seq, item.frames
                else:
                    damaged += chunk["topic"] == Topic.FRAME
                    continue
                if seq > next_seq:
                    yield Gap(seq - next_seq, self.DAMAGED, next_seq)
                yield item
                next_seq, damaged = seq + count, 0
        if damaged:
            yield Gap(int(damaged), self.DAMAGED, next_seq)

    def seq_at(self, seconds: float) -> int | None:
        """The number of the first frame from that time on, counted from the recording's start."""
        place = self._bisect(self.first.monotonic_ns + seconds * 1e9, lambda header: header.monotonic_ns)
        return header.seq if (header := self._header_from(self._frames[place:])) else None

    def events(self) -> list[Event]:
        """Bookmarks, changes, locks, faults and recoveries."""
        events = (self._event(message) for message, _ in self._messages(self._of(Topic.EVENT)))
        return [event for event in events if event]

    def gaps(self) -> list[Gap]:
        """Those that were noted while recording. Damage shows only when its frame is read."""
        items = (self._item(*content) for content in self._messages(self._of(Topic.EVENT)))
        return [item for item in items if isinstance(item, Gap)]

    def shown(self, first_seq: int = 0) -> Iterator[tuple[Description, Frame]]:
        """The pictures that the console sent to a page, each with a description of images to match."""
        described, description, latest = self._of(Topic.DESCRIPTION), self.description, -1
        places = self._of(Topic.SHOWN)

        def seq_from(index: int) -> float:
            events = (self._event(message) for message, _ in self._messages(places[index:]))
            return next((event.seq for event in events if event), float("inf"))

        with self.path.open("rb") as file:
            for place in places[bisect_left(range(len(places)), float(first_seq), key=seq_from) if first_seq else 0 :]:
                event = self._event(content[0]) if (content := read_chunk(file, self._chunks[place])) else None
                if event is None or event.seq < first_seq:
                    continue
                if len(before := described[described < place][-2:]) and before[-1] != latest:
                    description, latest = next(self._descriptions(before), (description,))[0], before[-1]
                if picture := shown.decode(event, description):
                    yield picture

    def _of(self, topic: Topic) -> np.ndarray:
        return np.flatnonzero(self._chunks["topic"] == topic)

    def _messages(self, places: np.ndarray) -> Iterator[tuple[wire.Message, wire.Arrays]]:
        with self.path.open("rb") as file:
            yield from filter(None, (read_chunk(file, self._chunks[place]) for place in places))

    def _descriptions(self, places: np.ndarray) -> Iterator[tuple[Description, int]]:
        for message, arrays in self._messages(places):
            if isinstance(item := self._item(message, arrays), Description):
                yield item, message["first_seq"]

    def _header_from(self, places: np.ndarray) -> Header | None:
        """Of the first frame among them that is not damaged."""
        return next((message["header"] for message, _ in self._messages(places) if "header" in message), None)

    def _bare_header_from(self, places: np.ndarray) -> Header:
        """A header's arrays would keep its whole frame in memory."""
        header = self._header_from(places) or Header()
        return header._replace(line_positions_mm=None, line_flags=None, reference=None)

    def _bisect(self, value: float, key: Callable[[Header], int]) -> int:
        def key_at(index: int) -> float:
            return key(header) if (header := self._header_from(self._frames[index:])) else float("inf")

        return bisect_left(range(self.frames), value, key=key_at)

    def _item(self, message: wire.Message, arrays: wire.Arrays) -> Description | Frame | Gap | None:
        if "header" in message:
            return Frame(message["header"], arrays)
        if isinstance(version := message.get("format"), int) and version > layout.FORMAT_VERSION:
            raise InputError(f"{self.path} has format {version}, from a later liveoct; upgrade to open it")
        try:
            if "description" in message and isinstance(message.get("first_seq"), int):
                return Description.model_validate(message["description"])
            if message.get("event") == "gap":
                return _GAP.validate_python({key: message.get(key) for key in Gap._fields})
        except ValidationError:
            pass
        return None

    @staticmethod
    def _event(message: wire.Message) -> Event | None:
        try:
            return _EVENT.validate_python([message.get(key) for key in ("event", "data", "seq", "utc_ns")])
        except ValidationError:
            return None
