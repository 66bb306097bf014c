"""The commands of a replay. Each has the name that it has in the control API."""

import time
import zlib
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from liveoct.control.commands import Reply
from liveoct.errors import InputError, RunError
from liveoct.feed import Feed
from liveoct.frame import Frame
from liveoct.runtime.hub import SIGNAL_CHECK_S, Hub
from liveoct.runtime.transport import Transport

MAX_EVENTS_OF_A_KIND = 1000
_MAX_TEXT_CHARACTERS = 120  # but for bookmarks, which are whole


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
        source, kinds = self._feed.source, dict[str, list[dict[str, Any]]]()
        for gap in getattr(source, "gaps", list)():
            event = {"kind": "gap", "seq": gap.first_seq, "frames": gap.frames, "text": gap.cause}
            kinds.setdefault("gap", []).append(event)
        for kind, data, seq, utc_ns in getattr(source, "events", list)():
            text = str(data.get("text", ""))[: None if kind == "bookmark" else _MAX_TEXT_CHARACTERS]
            details = {key: data[key] for key in ("site", "lines") if key in data}
            kinds.setdefault(kind, []).append({"kind": kind, "seq": seq, "utc_ns": utc_ns, "text": text, **details})
        steps = {
            kind: 1 if kind == "bookmark" else -(-len(alike) // MAX_EVENTS_OF_A_KIND) for kind, alike in kinds.items()
        }
        events = [event for kind, alike in kinds.items() for event in alike[:: steps[kind]]]
        first, last = self._feed.span
        return {
            "path": str(self._path),
            "first": first,
            "last": last,
            "identity": getattr(source, "identity", None) or self._digests(),
            "events": events,
        }

    def _digests(self) -> list[str]:
        """Of the frames at its ends, to tell a file from another that once had its name."""
        frames = (next(item for item in self._feed.events(end) if isinstance(item, Frame)) for end in self._feed.span)
        return [f"{zlib.crc32(frame[self._feed.description.raw_name].data):08x}" for frame in frames]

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
