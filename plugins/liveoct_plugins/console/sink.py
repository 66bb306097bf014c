"""The `console` sink."""

import time
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field

from liveoct import Description, Event, Frame, Wishes, sink
from liveoct_plugins.imaging.line_states import is_unchecked
from liveoct_plugins.render import shown
from liveoct_plugins.render.picture import has_stopped
from liveoct_plugins.render.stream import Stream

if TYPE_CHECKING:
    from liveoct_plugins.console.server import Server

PICTURES_PER_S = 27
UNWATCHED_PICTURES_PER_S = 8
"""Enough that a page which opens finds a current one."""


@sink(takes="all", link="newest", run_in="process", lingers=True)
class Console:
    """Serves the console on loopback, from its own process, so that no browser can slow the pipeline."""

    _server: "Server"
    _stream: Stream

    def __init__(self, *, port: Annotated[int, Field(ge=0, le=65_535)] = 0) -> None:
        self._port, self._is_serving, self._next_s = port, False, 0.0
        self._unchecked: Frame | None = None
        """The latest frame, if it is a first repeat. It has no overlay, so it is shown only if no other follows."""
        self.address = ""
        """After a restart, the framework sets it to the old one, which open pages keep trying."""

    def prepare(self, description: Description) -> None:
        from liveoct_plugins.console.server import Server  # only the console's process needs aiohttp

        self._stream = Stream(shown.as_described_live(description), self._stream if self._is_serving else None)
        self._unchecked = None
        if not self._is_serving:
            old = urlsplit(self.address)
            self._server = Server(old.port or self._port, old.query.removeprefix("token="))
            self.address, self._is_serving = self._server.address, True

    def write(self, frame: Frame) -> None:
        audience = self._server.audience
        self._unchecked = frame if is_unchecked(self._stream.description, frame.header.place) else None
        if self._unchecked:
            return
        self._show(frame)
        # The next frame is asked for on return, so resting here spares its copy, and keeps it new.
        rest_s = 1 / (PICTURES_PER_S if audience.is_watching else UNWATCHED_PICTURES_PER_S)
        period_s = self._stream.description.frame_period_s or 0
        if rest_s < 1.2 * period_s:
            rest_s = min(rest_s, 0.8 * period_s)  # to drop only a few frames would make the picture judder
        self._next_s = max(self._next_s, time.perf_counter() - rest_s / 2) + rest_s
        time.sleep(max(self._next_s - time.perf_counter(), 0))

    def write_aside(self, frame: Frame) -> None:
        if "intensity" not in frame or not is_unchecked(self._stream.description, frame.header.place):
            self._server.soon(self._server.audience.show_late_result, self._stream, frame)

    def on_status(self, status: dict[str, Any]) -> None:
        if self._unchecked and has_stopped(status):
            self._show(self._unchecked)
            self._unchecked = None
        self._server.audience.tell(status)

    def wishes(self) -> Wishes:
        return self._server.audience.wishes(self._stream)

    def take_events(self) -> list[Event]:
        shown = self._server.audience.shown
        return [shown.popleft() for _ in range(len(shown))]

    def close(self, complete: bool) -> None:
        if self._is_serving:
            self._server.close()

    def _show(self, frame: Frame) -> None:
        if "intensity" in frame or not self._stream.image:
            self._server.soon(self._server.audience.show, self._stream, frame, shown.late_frame_of(frame))
