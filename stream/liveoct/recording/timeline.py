"""What a file holds besides its frames, as a replay's timeline shows it."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict


class TimelineEvent(TypedDict):
    kind: str
    seq: int
    text: str
    utc_ns: NotRequired[int]
    """A gap has none."""
    frames: NotRequired[int]
    """Of a gap."""
    site: NotRequired[str]
    lines: NotRequired[Sequence[int]]
    """These two may be a bookmark's."""


class Timeline(TypedDict):
    path: str
    first: int
    last: int
    """The numbers of the frames at its ends."""
    identity: list[str]
    """Tells the file from another that once had its name."""
    events: list[TimelineEvent]
