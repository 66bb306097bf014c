"""The `mcap` sink."""

import shutil
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from liveoct import Description, Event, Frame, FrameError, Gap, RecordingWriter, RunError, check_output, sink

_RATE_SAMPLES = 100  # one with each status, so about ten seconds


@sink(takes="raw")
class Recorder:
    """Writes under the final name from the start, since a recording must be readable after a crash."""

    def __init__(self, *, path: Path, overwrite: bool = False) -> None:
        self._path, self._overwrite = check_output(path, overwrite), overwrite
        self._writer: RecordingWriter | None = None
        self._frames = 0
        self._sizes: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)

    def prepare(self, description: Description) -> None:
        try:
            self._writer = self._writer or RecordingWriter(self._path, overwrite=self._overwrite)
        except OSError as error:
            raise RunError(self._explained(error)) from error
        self._writer.describe(description)

    def write(self, frame: Frame) -> None:
        assert self._writer
        try:
            self._writer.write(frame)
        except OSError as error:
            raise FrameError(self._explained(error)) from error
        self._frames += 1

    def on_gap(self, gap: Gap) -> None:
        assert self._writer
        self._writer.mark_gap(gap)

    def on_event(self, event: Event) -> None:
        assert self._writer
        self._writer.add_event(event)

    def on_status(self, status: dict[str, Any]) -> dict[str, Any]:
        assert self._writer
        self._sizes.append((now_s := time.monotonic(), size := self._writer.size_bytes))
        then_s, then_size = self._sizes[0]
        with suppress(OSError):
            if size > then_size and now_s - then_s > 0.5:
                bytes_per_minute = 60 * (size - then_size) / (now_s - then_s)
                return {"disk_minutes_left": shutil.disk_usage(self._path.parent).free / bytes_per_minute}
        return {}

    def close(self, complete: bool) -> None:
        if not self._writer:
            return
        try:
            self._writer.close(complete)
        except OSError as error:
            raise RunError(self._explained(error)) from error
        if not complete and not self._frames and self._path.is_file():
            self._path.unlink()

    def _explained(self, error: OSError) -> str:
        return f"{self._path}: {error.strerror} after {self._frames} frames; make room, or record to another disk"
