"""The `console` sink."""

import time
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field

from liveoct import Description, Event, Frame, shown_event, sink
from liveoct_plugins.console.painter import SHOWN, Painter

if TYPE_CHECKING:
    from liveoct_plugins.console.server import Server

MAX_PICTURES_PER_S = 30


@sink(takes=SHOWN, link="newest", run_in="process", lingers=True)
class Console:
    """Serves the live view on loopback, from its own process, so that no browser can slow the pipeline."""

    def __init__(self, *, port: Annotated[int, Field(ge=0, le=65_535)] = 0) -> None:
        self._port = port
        self._server: Server | None = None
        self._painter: Painter | None = None
        self.address = ""
        """After a restart, the framework sets it to the old one, which open pages keep trying."""

    def prepare(self, description: Description) -> None:
        from liveoct_plugins.console.server import Server  # only the console's process needs aiohttp

        old = urlsplit(self.address)
        self._server = self._server or Server(old.port or self._port, old.query.removeprefix("token="))
        self.address, self._painter = self._server.address, Painter(description, self._painter)

    def write(self, frame: Frame) -> None:
        assert self._server and self._painter
        if "intensity" in frame or "intensity" not in self._painter.description.arrays:
            self._server.show(self._painter, frame)
        # The next frame is asked for on return, so resting here spares its copy, and keeps it new.
        time.sleep(1 / MAX_PICTURES_PER_S)

    def on_status(self, status: dict[str, Any]) -> None:
        assert self._server
        self._server.tell(status)

    def take_events(self) -> list[Event]:
        assert self._server
        return [shown_event(*self._server.sent.popleft()) for _ in range(len(self._server.sent))]

    def close(self, complete: bool) -> None:
        if self._server:
            self._server.close()
