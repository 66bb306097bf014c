"""What a file holds besides its frames, in the order of their numbers: gaps, bookmarks and other events."""

import zlib
from pathlib import Path
from typing import Any

from liveoct.model.frame import Frame
from liveoct.sources.feed import Feed

MAX_EVENTS_OF_A_KIND = 1000
_MAX_TEXT_CHARACTERS = 120  # but for bookmarks, which are whole


def timeline_of(feed: Feed, path: Path) -> dict[str, Any]:
    """Of a feed that can be sought in. `path` is its file, resolved."""
    kinds: dict[str, list[dict[str, Any]]] = {}
    for gap in feed.noted_gaps():
        event = {"kind": "gap", "seq": gap.first_seq, "frames": gap.frames, "text": gap.cause}
        kinds.setdefault("gap", []).append(event)
    for kind, data, seq, utc_ns in feed.noted_events():
        text = str(data.get("text", ""))[: None if kind == "bookmark" else _MAX_TEXT_CHARACTERS]
        details = {key: data[key] for key in ("site", "lines") if key in data}
        kinds.setdefault(kind, []).append({"kind": kind, "seq": seq, "utc_ns": utc_ns, "text": text, **details})
    steps = {kind: 1 if kind == "bookmark" else -(-len(alike) // MAX_EVENTS_OF_A_KIND) for kind, alike in kinds.items()}
    events = [event for kind, alike in kinds.items() for event in alike[:: steps[kind]]]
    first, last = feed.span
    return {
        "path": str(path),
        "first": first,
        "last": last,
        "identity": feed.identity or _checksums(feed),
        "events": events,
    }


def _checksums(feed: Feed) -> list[str]:
    """Of the frames at its ends, to tell a file from another that once had its name."""
    frames = (next(item for item in feed.events(end) if isinstance(item, Frame)) for end in feed.span)
    return [f"{zlib.crc32(frame[feed.description.raw_name].data):08x}" for frame in frames]
