"""The commands of a replay."""

import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from pathlib import Path

from liveoct.engine.hub import SIGNAL_CHECK_S, Hub
from liveoct.model.errors import InputError, RunError
from liveoct.recording.timeline import Timeline
from liveoct.session.replies import Position
from liveoct.sources.feed import Feed
from liveoct.sources.playback import Playback
from liveoct.sources.timeline import timeline_of


class ReplayControl:
    def __init__(self, hub: Hub, feed: Feed) -> None:
        self._hub, self._feed = hub, feed
        self._path = Path(feed.name).resolve() if feed.can_seek else None

    @property
    def is_paused(self) -> bool:
        playback = self._hub.acquisition.playback
        return playback is not None and playback.paused

    def pause(self) -> Position:
        return self._order(Playback.pause)

    def play(self, speed: float | None) -> Position:
        return self._order(lambda playback: playback.play(speed, can_rewind=not self._hub.config.stores))

    def seek(self, frame: int) -> Position:
        return self._order(lambda playback: playback.seek(frame), rewinds=True)

    def step(self, frames: int) -> Position:
        return self._order(lambda playback: playback.step(frames), rewinds=True)

    def redraw(self) -> None:
        if self._hub.acquisition.playback and not self._hub.config.stores:
            with suppress(InputError, RunError):  # the change stands, although the file has ended meanwhile
                self._order(Playback.redraw)

    def timeline(self) -> Timeline:
        self._check_is_file()
        assert self._path
        return timeline_of(self._feed, self._path)

    def _check_is_file(self) -> None:
        if not self._feed.can_seek:
            raise InputError(f"{self._feed.name} can't be paused or sought in; record it, and replay the recording")

    def _order(self, action: Callable[[Playback], object], rewinds: bool = False) -> Position:
        self._check_is_file()
        hub = self._hub
        if rewinds and (stores := hub.config.stores):
            raise InputError(f"'{stores[0]}' stores the frames, and needs them in order; replay without it to seek")
        playback = hub.acquisition.playback
        if playback is None:
            raise hub.monitor.end_error("the source has ended")
        done = playback.order(partial(action, playback))
        while hub.acquisition.playback and not done.done():
            wait([done], SIGNAL_CHECK_S)
        if not done.done():
            raise hub.monitor.end_error("the source has ended")
        done.result()
        hub.call(lambda: hub.wind_down.notice_hold(time.perf_counter_ns()))
        state = playback.state()
        doing = "paused at" if state["paused"] else "playing from"
        return {**state, "text": f"{doing} frame {state['position']}"}
