"""The source's thread: it paces frames as a scanner would, stamps them and hands them to the hub."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

import numpy as np

from liveoct.ipc.channel import Channel
from liveoct.ipc.faults import fault_of
from liveoct.ipc.messages import Hello, Message
from liveoct.model.description import Description
from liveoct.model.frame import Event, Frame, Gap, Header
from liveoct.pipeline.wiring import SOURCE, key_of
from liveoct.sources.feed import Feed
from liveoct.sources.playback import Playback
from liveoct.sources.playhead import Playhead
from liveoct.sources.selection import NOT_SELECTED

DEFAULT_FRAME_PERIOD_S = 1 / 30
MAX_CATCH_UP_S = 0.25
_STOP_CHECK_S = 0.05


@dataclass(frozen=True)
class Pace:
    line_rate_hz: float | Literal["max"] | None = None
    loop: bool = False
    frames: int | None = None
    seconds: float | None = None


@dataclass
class Acquired(Message):
    header: Header
    lines: int
    stuck: bool
    """A scanner has given the same data twice."""
    shown: bool
    """False for a frame of a replay that only runs the stages up to the one that was sought."""


@dataclass
class Lost(Message):
    gap: Gap
    counts: bool
    """False where frames were left out on purpose, or are passed again after a seek."""


@dataclass
class Redescribed(Message):
    description: Description


@dataclass
class Trouble(Message):
    """A source's own alarm, which lasts until its next frame."""

    text: str


class Acquisition:
    def __init__(self, feed: Feed, pace: Pace, strict: bool) -> None:
        """A device is held back only in a `strict` run, which promises every frame."""
        self.feed, self._pace = feed, pace
        self.lossless = pace.line_rate_hz == "max" and (strict or not feed.plugin.self_paced)
        self.go, self._stopped, self._wake = threading.Event(), threading.Event(), threading.Event()
        self.room = threading.Semaphore(0)
        """In a lossless run, the hub gives one permit for each frame that it has room for."""
        self.through = threading.Semaphore(0)
        """The hub gives one when the stages have finished a frame that is not shown."""
        self.holds_at_end = False
        """Whether a file stays open at its end, paused."""
        self._strict = strict
        self._playhead = Playhead(feed, pace.loop)
        self.playback = Playback(feed, self._playhead, self._send_now, self._wake) if feed.can_seek else None
        self._description = self.paced(feed.description)
        self._frames, self._last_line = 0, np.zeros(0)
        self._sent_s: float | None = None
        """When the last frame was due. None after a pause or a seek."""
        self._deadline_s = self._recorded_ns = 0.0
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

    def stop(self) -> None:
        for event in (self._stopped, self._wake, self.go):
            event.set()

    def serve(self, channel: Channel) -> None:
        self._channel = channel
        try:
            with self.feed, ExitStack() as closing:
                closing.callback(lambda: setattr(self, "closing_since_s", time.perf_counter()))
                if not self.lossless or self.feed.plugin.self_paced:
                    self.feed.warm_up(self._description.frame_period_s)
                channel.tell(Hello())
                self.go.wait()
                self._deadline_s = time.perf_counter() + (self._pace.seconds or float("inf"))
                self._acquire()
        except (Exception, SystemExit) as error:
            if not (self._stopped.is_set() and self._following):
                channel.tell(fault_of(SOURCE, error))
        finally:
            self.playback = None  # it refers back to this, and a cycle would keep frames in memory

    @property
    def _is_over(self) -> bool:
        return self._stopped.is_set() or self._frames == self._pace.frames or time.perf_counter() >= self._deadline_s

    def _acquire(self) -> None:
        playhead, playback, pace = self._playhead, self.playback, self._pace
        while not self._is_over:
            if playback and self._wake.is_set():
                self._wake.clear()
                playback.serve()
            elif playback and playback.paused:
                self._sent_s = None
                self._wake.wait(_STOP_CHECK_S)
            elif playhead.has_more():
                if not isinstance(item := playhead.peek(), Frame) or self._wait_for_turn(item):
                    self._send(shown=True)
            elif playback and self.holds_at_end and not (pace.frames or pace.seconds):
                playback.paused = playback.at_end = True
            else:
                return

    def _send_now(self, shown: bool) -> None:
        is_frame = isinstance(self._playhead.peek(), Frame)
        if is_frame and self.lossless:
            self._wait_for(self.room)
        self._send(shown)
        if is_frame and not shown:
            self._wait_for(self.through)
        self._sent_s = time.perf_counter()

    def _send(self, shown: bool) -> None:
        own, item = self._playhead.peek(), self._playhead.take()
        if self.playback:
            self.playback.note(own, item, shown)
        if isinstance(item, Description):
            self._description = self.paced(item)
            self._channel.tell(Redescribed(self._description))
        elif isinstance(item, Event) and item.kind == "trouble":
            self._channel.tell(Trouble(str(item.data["text"])))
        elif isinstance(item, Event):
            self._following = True  # a stop in the middle of it is no fault
            self.on_event(item)
            self._following = False
        elif isinstance(item, Gap):
            self._channel.tell(Lost(item, counts=shown and item.cause != NOT_SELECTED))
        elif isinstance(item, Frame):
            raw = item[self._description.raw_name]
            # Real noise never repeats, so one line tells a stuck buffer from a still sample.
            stuck = self.feed.plugin.self_paced and np.array_equal(raw[-1], self._last_line)
            # A strict run makes up no time for a frame that has none, so that its output can be repeated.
            utc_ns = item.header.utc_ns or (0 if self._strict else time.time_ns())
            header = item.header._replace(monotonic_ns=time.perf_counter_ns(), utc_ns=utc_ns)
            message = Acquired(header, len(raw), stuck, shown)
            self._channel.send([(message, {key_of(SOURCE, name): array for name, array in item.arrays.items()})])
            self._last_line, self._recorded_ns = raw[-1], item.header.monotonic_ns
            if shown:
                self._frames += 1

    def _wait_for(self, permits: threading.Semaphore) -> bool:
        while not permits.acquire(timeout=_STOP_CHECK_S):
            if self._is_over:
                return False
        return True

    def _wait_for_turn(self, frame: Frame) -> bool:
        """False if the run ends, or an order comes, first."""
        if self.lossless:
            return self._wait_for(self.room)
        if self.feed.plugin.self_paced:
            return True
        recorded_s = (frame.header.monotonic_ns - self._recorded_ns) / 1e9
        as_recorded = self._pace.line_rate_hz is None and recorded_s > 0
        period_s = recorded_s if as_recorded else self._description.frame_period_s or 0.0
        period_s /= self.playback.speed if self.playback else 1
        now_s = time.perf_counter()
        # After a long stall, go on from now: a burst of overdue frames is nothing that a scanner gives.
        due_s = now_s if self._sent_s is None else max(self._sent_s + period_s, now_s - MAX_CATCH_UP_S)
        while (wait_s := min(due_s, self._deadline_s) - time.perf_counter()) > 0:
            if self._wake.wait(wait_s):
                return False
        self._sent_s = due_s
        return due_s < self._deadline_s
