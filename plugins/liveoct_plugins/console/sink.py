"""The `console` sink."""

import time
from typing import Annotated, Any

from pydantic import Field

from liveoct import Description, Frame, sink
from liveoct_plugins.console.painter import SHOWN, Painter

MAX_PICTURES_PER_S = 30


@sink(takes=SHOWN, link="newest", run_in="process", lingers=True)
class Console:
    """Serves the live view on loopback, from its own process, so that no browser can slow the pipeline."""

    def __init__(self, *, port: Annotated[int, Field(ge=0, le=65_535)] = 0) -> None:
        from liveoct_plugins.console.server import Server  # only the console's process needs aiohttp

        self._server = Server(port)
        self.address = self._server.address

    def prepare(self, description: Description) -> None:
        self._painter = Painter(description)

    def write(self, frame: Frame) -> None:
        self._server.show(self._painter, frame)
        # The next frame is asked for on return, so resting here spares its copy, and keeps it new.
        time.sleep(1 / MAX_PICTURES_PER_S)

    def on_status(self, status: dict[str, Any]) -> None:
        self._server.tell(status)

    def close(self, complete: bool) -> None:
        self._server.close()
