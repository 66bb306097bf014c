"""Where a run is in its source. It joins the sequencer's passes, through loops and seeks, into one stream."""

from collections import deque

from liveoct.model.description import Description
from liveoct.model.frame import SEEK, Event, Frame, Gap, Place
from liveoct.sources.feed import Feed
from liveoct.sources.sequencer import FeedItem, RisingNumbers


class Playhead:
    """An item can be looked at, and then taken or wound past. Until it is taken, it has its pass's own numbers."""

    def __init__(self, feed: Feed, loop: bool) -> None:
        self._feed, self._loop, self._can_seek = feed, loop, feed.can_seek
        self._pass = feed.events()
        self._ahead: deque[FeedItem] = deque()
        self._description = feed.description
        self._numbers = RisingNumbers()
        self._first_volume = 0
        self._last_volume: int | None = None

    def has_more(self) -> bool:
        while not self._ahead:
            try:
                self._ahead.append(next(self._pass))
            except StopIteration:
                if not self._loop or self._last_volume is None:
                    return False
                self._first_volume, self._last_volume = self._last_volume + 1, None
                self._pass = self._feed.events()
                self._describe_next(self._feed.description)
        return True

    def peek(self) -> FeedItem:
        return self._ahead[0]

    def take(self) -> FeedItem:
        item = self._ahead.popleft()
        if isinstance(item, Frame):
            return self._in_the_run(item)
        if isinstance(item, Gap):
            return item._replace(first_seq=self._numbers.take(item.frames, item.first_seq))
        if isinstance(item, Description):
            self._description = item.changed(version=self._description.version + 1)
            return self._description
        return item

    def find(self, position: int) -> Frame | None:
        """The first frame from there on. The playhead stays where it is."""
        return next((item for item in self._feed.events(position) if isinstance(item, Frame)), None)

    def wind(self, position: int) -> None:
        """Go on with the first frame from there on, after a gap of no frames that tells the stages."""
        self._pass = self._feed.events(position)
        self._ahead.clear()
        description = self._feed.description
        for item in self._pass:
            if isinstance(item, Description):
                description = item
            elif isinstance(item, Event):
                self._ahead.append(item)
            elif isinstance(item, Frame):
                self._numbers.go_on_at(item.header.seq)
                self._describe_next(description)
                self._ahead += (Gap(0, SEEK, item.header.seq), item)
                return

    def _in_the_run(self, frame: Frame) -> Frame:
        """With the run's numbers. A scanner's are its pass's own, so its frames go on as they are."""
        header, place = frame.header, frame.header.place
        seq, version = self._numbers.take(1, header.seq), self._description.version
        position = header.seq if self._can_seek else None
        self._last_volume = self._first_volume + place.volume
        if self._first_volume:
            place = Place(self._last_volume, place.bscan, place.repeat)
        elif (seq, version, position) == (header.seq, header.description_version, header.position):
            return frame
        header = header._replace(seq=seq, place=place, description_version=version, position=position)
        return Frame(header, frame.arrays)

    def _describe_next(self, description: Description) -> None:
        if not description.same_stream_as(self._description):
            self._ahead.append(description)
