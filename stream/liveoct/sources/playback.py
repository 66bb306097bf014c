"""Pausing, stepping and seeking in a file. Any thread gives orders, and the source's thread carries them out."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypedDict

from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.frame import Frame, Gap, Header
from liveoct.sources.feed import Feed
from liveoct.sources.playhead import Playhead
from liveoct.sources.sequencer import FeedItem

MIN_SPEED, MAX_SPEED = 1 / 64, 64


class PlaybackState(TypedDict):
    position: int | None
    """The number in its file of the frame that is shown."""
    paused: bool
    at_end: bool
    speed: float


class Playback:
    """`send(shown)` sends the playhead's next item at once. A frame that is not shown goes to the stages alone."""

    def __init__(self, feed: Feed, playhead: Playhead, send: Callable[[bool], object], wake: threading.Event) -> None:
        self._playhead, self._send, self._wake = playhead, send, wake
        self._first, self._last = feed.span
        self._repeats = feed.description.system.scan.repeats
        self._orders: deque[tuple[Callable[[], object], Future[None]]] = deque()
        self.paused = self.at_end = False
        self.speed = 1.0
        self._shown: Header | None = None
        self._volume: int | None = None
        self._in_map: set[int] = set()
        """The positions of this volume that the stages have had."""
        self._needs_map = False

    def state(self) -> PlaybackState:
        position = self._shown.position if self._shown else None
        return {"position": position, "paused": self.paused, "at_end": self.at_end, "speed": self.speed}

    def order(self, action: Callable[[], object]) -> Future[None]:
        done = Future[None]()
        self._orders.append((action, done))
        self._wake.set()
        return done

    def serve(self) -> None:
        while self._orders:
            action, done = self._orders.popleft()
            try:
                action()
            except InputError as error:
                done.set_exception(error)
            else:
                done.set_result(None)
        if self.paused and self._needs_map:
            self._fill_map()

    def note(self, item: FeedItem, sent: FeedItem, shown: bool) -> None:
        """Each item with the source's own numbers, and as it was sent. Each pass of a loop has new volumes."""
        if isinstance(item, Description):
            self._in_map.clear()
        elif isinstance(item, Gap):
            self._in_map.update(range(item.first_seq, item.first_seq + min(item.frames, 1_000_000)))
        elif isinstance(item, Frame) and isinstance(sent, Frame):
            if sent.header.place.volume != self._volume:
                self._volume, self._in_map = sent.header.place.volume, set()
            self._in_map.add(item.header.seq)
            if shown:
                self._shown = item.header._replace(position=item.header.seq)

    def pause(self) -> None:
        self.paused = True

    def play(self, speed: float | None, can_rewind: bool) -> None:
        if speed is not None and not MIN_SPEED <= speed <= MAX_SPEED:
            raise InputError(f"the speed is {speed:g}; give from 1/{1 / MIN_SPEED:g} to {MAX_SPEED}")
        if self.at_end and can_rewind:
            self.seek(self._first)
        elif self._needs_map and self._shown:  # filling it was cut short, somewhere before the picture
            self._show(self._shown)
        self.paused, self._needs_map, self.speed = False, False, speed or self.speed

    def seek(self, position: int) -> None:
        if not self._first <= position <= self._last:
            raise InputError(f"there is no frame {position}; give one from {self._first} to {self._last}")
        self._show((self._playhead.find(position) or self._before(position)).header)

    def step(self, frames: int) -> None:
        """Past any gap, in either direction."""
        self.paused, now = True, self._shown.seq if self._shown else self._first
        target = min(max(now + frames, self._first), self._last)
        found = self._playhead.find(target) if frames >= 0 else None
        self._show((found or self._before(target)).header)

    def redraw(self) -> None:
        """After a change, which has emptied the maps."""
        self._in_map.clear()
        if self.paused and self._shown:
            at_end = self.at_end
            self._show(self._shown)
            self.at_end = at_end

    def _before(self, position: int) -> Frame:
        """The last frame up to there, or else the first of all."""
        low, high, found = self._first, position, self._playhead.find(position)
        if found and found.header.seq == position:
            return found
        if not (found := self._playhead.find(low)):
            raise InputError("no frame can be read; was the file changed or removed?")
        while low < high:
            middle = (low + high + 1) // 2
            if (frame := self._playhead.find(middle)) and frame.header.seq <= position:
                low, found = frame.header.seq, frame
            else:
                high = middle - 1
        return found

    def _show(self, target: Header) -> None:
        """From the first repeat of its B-scan, so that stages which average repeats give what they gave in order."""
        self._run_up(max(target.seq - target.place.repeat, self._first), target, gives_way=False)
        self.at_end, self._needs_map = False, self.paused

    def _fill_map(self) -> None:
        """The picture comes first, since the volume up to it may take seconds."""
        assert self._shown
        target, at_end = self._shown, self.at_end
        first = max(target.seq - target.place.bscan * self._repeats - target.place.repeat, self._first)
        missing = next((position for position in range(first, target.seq) if position not in self._in_map), None)
        if missing is None or self._run_up(missing - (missing - first) % self._repeats, target, gives_way=True):
            self._needs_map, self.at_end = False, at_end

    def _run_up(self, first: int, target: Header, gives_way: bool) -> bool:
        self._playhead.wind(first)
        while self._playhead.has_more() and not (gives_way and self._wake.is_set()):
            item = self._playhead.peek()
            shown = isinstance(item, Frame) and item.header.seq >= target.seq
            self._send(shown)
            if shown:
                return True
        return not self._wake.is_set()
