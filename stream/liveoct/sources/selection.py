"""Ranges of a source's frames. Frames go by their numbers, gaps included."""

import re
from bisect import bisect_right
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import Protocol

from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.frame import Frame, Gap
from liveoct.sources.sequencer import FeedItem

NOT_SELECTED = "not selected"
END = 2**62
Span = tuple[int, int]
"""The first and the last frame."""


class Passes(Protocol):
    """What a selection needs of an opened source."""

    name: str
    description: Description
    has_index: bool

    @property
    def span(self) -> Span: ...

    def all_events(self, first: int | None) -> Generator[FeedItem, None, None]: ...


def parse_ranges(texts: Iterable[str]) -> list[Span]:
    """Such as "7", "10-20,30-40" or "100-"."""
    return [_parsed(part) for text in texts for part in text.split(",")]


def _parsed(text: str) -> Span:
    match = re.fullmatch(r"\s*(\d{1,15})\s*(?:([-\N{EN DASH}])\s*(\d{0,15}))?\s*", text)
    if not match:
        raise InputError(f"the range '{text}' is not FIRST-LAST, as in 10-20, which has both its ends")
    first, dash, last = match.groups()
    if not dash:
        return int(first), int(first)
    return int(first), int(last) if last else END


def merged(spans: Iterable[Span], whole: Span, name: str) -> list[Span]:
    """In order, apart, and within the source's frames."""
    result: list[Span] = []
    for first, last in sorted(spans):
        if first > min(last, whole[1]) or last < whole[0]:
            raise InputError(
                f"{name} has no frames from {first} to {last}; its numbers go from {whole[0]} to {whole[1]}"
            )
        if result and first <= result[-1][1] + 1:
            first, last_before = result.pop()
            last = max(last, last_before)
        result.append((max(first, whole[0]), min(last, whole[1])))
    return result


def selected(feed: Passes, spans: Sequence[Span]) -> Generator[FeedItem, None, None]:
    """A file is sought in. What lies between two spans is a gap, so that stages with memory know of it."""
    told, next_seq = feed.description, None
    passes: list[Sequence[Span]] = [[span] for span in spans]
    if spans and not feed.has_index:  # one pass serves them all
        passes = [spans]
    for own in passes:
        description = feed.description
        with closing(feed.all_events(own[0][0])) as items:
            for item in items:
                if isinstance(item, Description):
                    description = item
                    continue
                if not isinstance(item, Frame | Gap):
                    yield item
                    continue
                first, count = (item.header.seq, 1) if isinstance(item, Frame) else (item.first_seq, item.frames)
                span = own[max(bisect_right(own, (first, END + 1)) - 1, 0)]
                if span[0] <= first <= span[1]:
                    if next_seq is not None and first > next_seq:
                        yield Gap(first - next_seq, NOT_SELECTED, next_seq)
                    if description is not told and not description.same_stream_as(told):
                        yield description
                    told, next_seq = description, min(first + count, span[1] + 1)
                    yield item if isinstance(item, Frame) else item._replace(frames=next_seq - first)
                if first + count > own[-1][1]:
                    break
