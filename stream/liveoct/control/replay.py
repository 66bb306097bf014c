"""The commands of a replay. Each has the name that it has in the control API."""

import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from pathlib import Path

from liveoct.control.commands import Reply
from liveoct.errors import InputError, RunError
from liveoct.feed import Feed
from liveoct.runtime.hub import SIGNAL_CHECK_S, Hub
from liveoct.runtime.transport import Transport
from liveoct.timeline import timeline_of


class ReplayControl:
    def __init__(self, hub: Hub, feed: Feed) -> None:
        self._hub, self._feed, self._path = hub, feed, Path(feed.name).resolve() if feed.can_seek else None

    @property
    def is_paused(self) -> bool:
        return bool((transport := self._hub.acquisition.transport) and transport.paused)

    def pause(self) -> Reply:
        return self._order(Transport.pause)

    def play(self, speed: float | None) -> Reply:
        return self._order(lambda transport: transport.play(speed, can_rewind=not self._hub.config.stores))

    def seek(self, frame: int) -> Reply:
        return self._order(lambda transport: transport.seek(frame), rewinds=True)

    def step(self, frames: int) -> Reply:
        return self._order(lambda transport: transport.step(frames), rewinds=True)

    def redraw(self) -> None:
        if self._hub.acquisition.transport and not self._hub.config.stores:
            with suppress(InputError, RunError):  # the change stands, although the file has ended meanwhile
                self._order(Transport.redraw)

    def timeline(self) -> Reply:
        self._check_is_file()
        assert self._path
        return timeline_of(self._feed, self._path)

    def _check_is_file(self) -> None:
        if not self._feed.can_seek:
            raise InputError(f"{self._feed.name} can't be paused or sought in; record it, and replay the recording")

    def _order(self, action: Callable[[Transport], object], rewinds: bool = False) -> Reply:
        self._check_is_file()
        hub = self._hub
        if rewinds and (stores := hub.config.stores):
            raise InputError(f"'{stores[0]}' stores the frames, and needs them in order; replay without it to seek")
        if transport := hub.acquisition.transport:
            done = transport.order(partial(action, transport))
            while hub.acquisition.transport and not done.done():
                wait([done], SIGNAL_CHECK_S)
        if not (transport and done.done()):
            raise hub.monitor.end_error("the source has ended")
        done.result()
        hub.call(lambda: hub.notice_hold(time.monotonic_ns()))
        state = transport.state()
        return state | {"text": f"{'paused at' if state['paused'] else 'playing from'} frame {state['position']}"}
