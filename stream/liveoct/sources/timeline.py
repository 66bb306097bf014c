"""What a file holds besides its frames, in the order of their numbers: gaps, bookmarks and other events."""

import math
import zlib
from collections import defaultdict
from pathlib import Path

from liveoct.model.frame import Event, Frame
from liveoct.recording.timeline import Timeline, TimelineEvent
from liveoct.sources.feed import Feed

MAX_EVENTS_OF_A_KIND = 1000
_MAX_TEXT_CHARACTERS = 120  # but for bookmarks, which are whole


def timeline_of(feed: Feed, path: Path) -> Timeline:
    """Of a feed that can be sought in. `path` is its file, resolved."""
    by_kind: dict[str, list[TimelineEvent]] = defaultdict(list)
    for gap in feed.noted_gaps():
        by_kind["gap"].append(TimelineEvent(kind="gap", seq=gap.first_seq, frames=gap.frames, text=gap.cause))
    for event in feed.noted_events():
        by_kind[event.kind].append(_in_brief(event))
    events = []
    for kind, alike in by_kind.items():
        step = 1 if kind == "bookmark" else math.ceil(len(alike) / MAX_EVENTS_OF_A_KIND)
        events += alike[::step]
    first, last = feed.span
    return {
        "path": str(path),
        "first": first,
        "last": last,
        "identity": feed.identity or _checksums(feed),
        "events": events,
    }


def _in_brief(event: Event) -> TimelineEvent:
    text = str(event.data.get("text", ""))
    if event.kind != "bookmark":
        text = text[:_MAX_TEXT_CHARACTERS]
    brief = TimelineEvent(kind=event.kind, seq=event.seq, utc_ns=event.utc_ns, text=text)
    if "site" in event.data:
        brief["site"] = event.data["site"]
    if "lines" in event.data:
        brief["lines"] = event.data["lines"]
    return brief


def _checksums(feed: Feed) -> list[str]:
    """Of the frames at its ends, to tell a file from another that once had its name."""
    frames = (next(item for item in feed.events(end) if isinstance(item, Frame)) for end in feed.span)
    return [f"{zlib.crc32(frame[feed.description.raw_name].data):08x}" for frame in frames]
