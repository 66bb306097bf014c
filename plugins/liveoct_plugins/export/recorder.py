"""The `mcap` sink."""

import logging
import shutil
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from liveoct import (
    Description,
    Event,
    Frame,
    FrameError,
    Gap,
    RecordingWriter,
    RunError,
    check_output,
    remedy_for,
    sink,
)

log = logging.getLogger(__name__)

_RATE_SAMPLES = 100  # one with each status, so about ten seconds


@sink(takes="raw", records=True)
class Recorder:
    """A live recording can be read from the start, and after a crash. Only a good one replaces an older file."""

    def __init__(
        self,
        *,
        path: Path,
        overwrite: bool = False,
        live: Annotated[bool, Field(description="If not, as in process, it appears only when it is whole.")] = True,
    ) -> None:
        self._path, self._overwrite, self._live = check_output(path, overwrite), overwrite, live
        self._writer: RecordingWriter | None = None
        self._frames = 0
        self._has_failed = False
        self._sizes: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)

    def prepare(self, description: Description) -> None:
        if not self._writer:
            try:
                self._writer = RecordingWriter(self._path, overwrite=self._overwrite, live=self._live)
            except OSError as error:
                raise RunError(self._explained(error)) from error
            if self._writer.is_beside_an_older_file:
                log.warning("recording to %s, which replaces %s if it ends well", self._writer.path, self._path.name)
        self._writer.describe(description)

    def write(self, frame: Frame) -> None:
        assert self._writer
        try:
            self._writer.write(frame)
        except OSError as error:
            self._has_failed = True
            raise FrameError(self._explained(error)) from error
        self._frames += 1

    def on_gap(self, gap: Gap) -> None:
        assert self._writer
        self._writer.mark_gap(gap)

    def on_event(self, event: Event) -> None:
        assert self._writer
        if event.is_failure_of_the_source:
            self._has_failed = True
        self._writer.add_event(event)

    def on_status(self, status: dict[str, Any]) -> dict[str, Any]:
        assert self._writer
        if status.get("recording") == "failed":
            self._has_failed = True
        now_s, size = time.perf_counter(), self._writer.size_bytes
        self._sizes.append((now_s, size))
        then_s, then_size = self._sizes[0]
        with suppress(OSError):
            if size > then_size and now_s - then_s > 0.5:
                bytes_per_minute = 60 * (size - then_size) / (now_s - then_s)
                return {"disk_minutes_left": shutil.disk_usage(self._writer.path.parent).free / bytes_per_minute}
        return {}

    def close(self, complete: bool) -> None:
        writer = self._writer
        if not writer:
            return
        if not self._frames and (not complete or writer.is_beside_an_older_file):
            writer.discard()
            return
        try:
            writer.close(complete, replace=not (self._live and self._has_failed))
        except OSError as error:
            raise RunError(self._explained(error)) from error

    def _explained(self, error: OSError) -> str:
        return f"{self._path}: {error.strerror} after {self._frames} frames; {remedy_for(error)}"
