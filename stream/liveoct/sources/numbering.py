"""A source's items in the order in which a run gets them. Numbers go on rising through every loop and seek."""

from collections import deque

from liveoct.model.description import Description
from liveoct.model.frame import SEEK, Event, Frame, Gap
from liveoct.sources.feed import Feed, FeedItem


class Numbering:
    """An item can be looked at, and then taken or wound past. Until it is taken, it has the source's own numbers."""

    def __init__(self, feed: Feed, loop: bool) -> None:
        self._feed, self._loop = feed, loop
        self._pass = feed.events()
        self._ahead: deque[FeedItem] = deque()
        self._description = feed.description
        self._seq = self._shift = self._first_volume = 0
        self._last_volume: int | None = None
        self._wound = False

    def has_more(self) -> bool:
        while not self._ahead:
            try:
                self._ahead.append(next(self._pass))
            except StopIteration:
                if not self._loop or self._last_volume is None:
                    return False
                self._first_volume, self._last_volume, self._pass = self._last_volume + 1, None, self._feed.events()
                self._describe_next(self._feed.description)
        return True

    def peek(self) -> FeedItem:
        return self._ahead[0]

    def take(self) -> FeedItem:
        item = self._ahead.popleft()
        if isinstance(item, Description):
            item = self._description = item.changed(version=self._description.version + 1)
        elif isinstance(item, Gap):
            item = item._replace(first_seq=self._numbered(item.first_seq, item.frames))
        elif isinstance(item, Frame):
            header = item.header
            self._last_volume = self._first_volume + header.place.volume
            header = header._replace(
                seq=self._numbered(header.seq, 1),
                place=header.place._replace(volume=self._last_volume),
                description_version=self._description.version,
                position=header.seq if self._feed.can_seek else None,
            )
            item = Frame(header, item.arrays)
        return item

    def find(self, position: int) -> Frame | None:
        """The first frame from there on. The numbering stays where it is."""
        return next((item for item in self._feed.events(position) if isinstance(item, Frame)), None)

    def wind(self, position: int) -> None:
        """Go on with the first frame from there on, after a gap of no frames that tells the stages."""
        self._pass, self._wound, description = self._feed.events(position), True, self._feed.description
        self._ahead.clear()
        for item in self._pass:
            if isinstance(item, Description):
                description = item
            elif isinstance(item, Event):
                self._ahead.append(item)
            elif isinstance(item, Frame):
                self._describe_next(description)
                self._ahead += (Gap(0, SEEK, item.header.seq), item)
                return

    def _describe_next(self, description: Description) -> None:
        if not description.same_stream_as(self._description):
            self._ahead.append(description)

    def _numbered(self, own: int, frames: int) -> int:
        """A jump forward in the source's own numbers stays one, unless a seek made it."""
        self._shift = self._seq - own if self._wound else max(self._shift, self._seq - own)
        self._seq, self._wound = own + self._shift + frames, False
        return own + self._shift
