"""The source's thread: it paces frames as a scanner would, stamps them and hands them to the hub."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

import numpy as np

from liveoct.description import Description
from liveoct.feed import Feed
from liveoct.frame import Event, Frame, Gap
from liveoct.runtime.channel import Channel
from liveoct.runtime.worker import fault_message
from liveoct.wiring import SOURCE, key_of

DEFAULT_FRAME_PERIOD_S = 1 / 30
MAX_CATCH_UP_S = 0.25
_STOP_CHECK_S = 0.05


@dataclass(frozen=True)
class Pace:
    line_rate_hz: float | Literal["max"] | None = None
    loop: bool = False
    frames: int | None = None
    seconds: float | None = None


class Acquisition:
    def __init__(self, feed: Feed, pace: Pace) -> None:
        self.feed, self._pace = feed, pace
        self.lossless = pace.line_rate_hz == "max" and not feed.plugin.self_paced
        self.go, self.stop = threading.Event(), threading.Event()
        self.room = threading.Semaphore(0)
        """In a lossless run, the hub gives one permit for each frame that it has room for."""
        self._due_s = self._recorded_ns = 0.0
        self.on_event: Callable[[Event], object] = lambda _: None
        self._following = False
        self.closing_since_s: float | None = None

    def paced(self, description: Description) -> Description:
        """The description with the frame period at which this run plays it."""
        rate = self._pace.line_rate_hz
        if self.feed.plugin.self_paced or rate == "max":
            return description
        period_s = description.lines / rate if rate else description.frame_period_s or DEFAULT_FRAME_PERIOD_S
        return description.changed(frame_period_s=period_s)

    def serve(self, channel: Channel) -> None:
        try:
            with self.feed, ExitStack() as closing:
                closing.callback(lambda: setattr(self, "closing_since_s", time.monotonic()))
                if not self.lossless:
                    period_s = self.paced(self.feed.description).frame_period_s
                    getattr(self.feed.source, "warm_up", lambda _: None)(period_s)
                channel.tell({"type": "hello"})
                self.go.wait()
                if not self.stop.is_set():
                    self._acquire(channel)
        except (Exception, SystemExit) as error:
            if not (self.stop.is_set() and self._following):
                channel.tell(fault_message(SOURCE, error))

    def _acquire(self, channel: Channel) -> None:
        description, count, previous = self.paced(self.feed.description), 0, None
        self._due_s = time.monotonic()
        deadline_s = self._due_s + (self._pace.seconds or float("inf"))
        for event in self.feed.events(loop=self._pace.loop):
            if isinstance(event, Description):
                description = self.paced(event)
                channel.tell({"type": "describe", "description": description})
            elif isinstance(event, Event):
                self._following = True  # a stop in the middle of it is no fault
                self.on_event(event)
                self._following = False
            elif isinstance(event, Gap):
                channel.tell({"type": "gap", "gap": event})
            elif isinstance(event, Frame) and self._wait_for_turn(event, description, count, deadline_s):
                raw = event[description.raw_name]
                # Real noise never repeats, so one line tells a stuck buffer from a still sample.
                stuck = self.feed.plugin.self_paced and np.array_equal(raw[-1], previous)  # type: ignore[arg-type]
                header = event.header._replace(monotonic_ns=time.monotonic_ns())
                arrays = {key_of(SOURCE, name): array for name, array in event.arrays.items()}
                channel.send([({"type": "frame", "header": header, "stuck": stuck, "lines": len(raw)}, arrays)])
                count, previous = count + 1, raw[-1]
            if self.stop.is_set() or count == self._pace.frames or time.monotonic() >= deadline_s:
                return

    def _wait_for_turn(self, frame: Frame, description: Description, count: int, deadline_s: float) -> bool:
        """False if the run ends first."""
        if self.lossless:
            while not self.room.acquire(timeout=_STOP_CHECK_S):
                if self.stop.is_set() or time.monotonic() >= deadline_s:
                    return False
        elif not self.feed.plugin.self_paced:
            recorded_s = (frame.header.monotonic_ns - self._recorded_ns) / 1e9
            self._recorded_ns = frame.header.monotonic_ns
            as_recorded = self._pace.line_rate_hz is None and recorded_s > 0
            period_s = recorded_s if as_recorded else description.frame_period_s or 0.0
            # After a long stall, go on from now: a burst of overdue frames is nothing that a scanner gives.
            self._due_s = max(self._due_s + (period_s if count else 0), time.monotonic() - MAX_CATCH_UP_S)
            while (wait_s := min(self._due_s, deadline_s) - time.monotonic()) > 0:
                if self.stop.wait(wait_s):
                    return False
            return self._due_s < deadline_s
        return True
