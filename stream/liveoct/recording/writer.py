"""Writing a recording, so that whatever has been written can be read after a crash."""

import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from liveoct.files.drafts import Draft
from liveoct.files.outputs import unfinished_beside
from liveoct.ipc import wire
from liveoct.model.description import Description
from liveoct.model.frame import Event, Frame, Gap
from liveoct.recording import layout
from liveoct.recording.chunks import ChunkFile
from liveoct.recording.layout import Topic

MAX_WAITING = 10_000


class RecordingWriter:
    """Writes frames, gaps and events to an `.mcap` file.

    A frame that the disk refuses becomes a gap. Gaps, events and descriptions wait until it has room again.

    A `live` recording can be read as it grows, and after a crash. To `overwrite` a file, it grows beside that one, as
    NAME.unfinished.mcap, and takes its place at the end. Any other is hidden until it is whole.
    """

    def __init__(self, path: Path, *, overwrite: bool = False, live: bool = True) -> None:
        with ExitStack() as undo:
            self._draft = undo.enter_context(Draft(path, overwrite))
            self._live = live and not self._draft.is_device
            self.is_beside_an_older_file = self._live and path.exists()
            self.path = self._draft.path
            """Where the frames are going."""
            if self.is_beside_an_older_file:
                self.path = unfinished_beside(self._draft.place)
            elif self._live:
                self.path = self._draft.place
            self._file = ChunkFile(self.path)
            undo.pop_all()
        self._description: Description | None = None
        self._first_seq: int | None = None
        self._is_full = False
        self._waiting: deque[tuple[Topic, wire.Message]] = deque(maxlen=MAX_WAITING)

    @property
    def size_bytes(self) -> int:
        """Of the file so far."""
        return self._file.size

    def describe(self, description: Description) -> None:
        """Before the first frame, and at each change. It is written with the first frame that it applies to."""
        self._description = description

    def write(self, frame: Frame) -> None:
        """Raises OSError if the frame is lost."""
        # Reviews and training tell one recording from another by its first time, so it must have one.
        header = frame.header._replace(gaps=(), position=None, utc_ns=frame.header.utc_ns or time.time_ns())
        try:
            self._describe_from(header.seq)
            self._catch_up((Topic.FRAME, wire.encode({"header": header}, frame.arrays), header.seq))
        except OSError as error:
            self._is_full = True
            self._note(Gap(1, f"not written: {error.strerror}", header.seq))
            raise
        self._is_full = False

    def mark_gap(self, gap: Gap) -> None:
        """Record that these frames are missing."""
        self._describe_from(gap.first_seq)
        self._note(gap)
        self._try_writing()

    def add_event(self, event: Event) -> None:
        """Record a bookmark, a change, a fault or a picture that was shown."""
        message = {"event": event.kind, "seq": event.seq, "utc_ns": event.utc_ns, "data": dict(event.data)}
        try:
            parts = wire.encode(message)
        except (ValueError, OverflowError):  # one event must not cost the frames
            parts = wire.encode(message := message | {"data": {"text": "its details could not be recorded"}})
        if event.kind == "shown":
            self._try_writing((Topic.SHOWN, parts, event.seq))
        else:
            self._waiting.append((Topic.EVENT, message))
            self._try_writing()

    def close(self, complete: bool = True, *, replace: bool = True) -> None:
        """Without `complete`, a live file stays unfinished, and says so when it is opened.

        An older file stays unless it is `complete`, and is to `replace` it.
        """
        with self._draft:
            try:
                with closing(self._file):
                    self._end(complete)
                if complete and replace and (self.is_beside_an_older_file or not self._live):
                    self._draft.commit(self.path)
            finally:
                if self.is_beside_an_older_file and self.path.exists():
                    self._draft.spare_older_file(self.path)

    def discard(self) -> None:
        """In place of `close`: leave no file."""
        with self._draft:
            with suppress(OSError):
                self._file.close()
            if self._live:
                self.path.unlink(missing_ok=True)

    def _end(self, complete: bool) -> None:
        self._file.use_reserve()
        if self._first_seq is None:
            self._describe_from(0)
        if complete:
            self._waiting.append((Topic.EVENT, {"event": "end"}))
        try:
            self._catch_up()
        except OSError:  # descriptions are large, and no frame follows these
            self._waiting = deque(item for item in self._waiting if item[0] != Topic.DESCRIPTION)
            self._catch_up()
        if complete:
            self._file.finish()

    def _describe_from(self, seq: int) -> None:
        self._first_seq = seq if self._first_seq is None else self._first_seq
        if description := self._description:
            self._description = None
            message = {"format": layout.FORMAT_VERSION, "first_seq": self._first_seq}
            # Twice: no frame can be used without it, and one damaged chunk must not cost them all.
            self._waiting += [(Topic.DESCRIPTION, message | {"description": description.model_dump()})] * 2

    def _note(self, gap: Gap) -> None:
        last = next((message for _, message in reversed(self._waiting) if "data" not in message), {})
        if last.get("cause") == gap.cause and last["first_seq"] + last["frames"] == gap.first_seq:
            last["frames"] += gap.frames
        else:
            self._waiting.append((Topic.EVENT, {"event": "gap", **gap._asdict()}))

    def _try_writing(self, *more: tuple[Topic, list[Any], int]) -> None:
        """On a full disk, what little room there is stays for ending the file."""
        if not self._is_full:
            with suppress(OSError):
                self._catch_up(*more)

    def _catch_up(self, *more: tuple[Topic, list[Any], int]) -> None:
        self._file.write(*((topic, wire.encode(message), 0) for topic, message in self._waiting), *more)
        self._waiting.clear()
