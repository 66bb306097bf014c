"""Parts of a source: ranges of frames, and slices as of an array. Frames go by their numbers, gaps included."""

import re
from bisect import bisect_right
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np

from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.frame import Frame, Gap

if TYPE_CHECKING:
    from liveoct.sources.feed import Feed, FeedItem

NOT_SELECTED = "not selected"
END = 2**62
Span = tuple[int, int]
"""The first and the last frame."""


def parse_ranges(texts: Iterable[str]) -> list[Span]:
    """Such as "7", "10-20,30-40" or "100-"."""
    spans = []
    for text in (part for own in texts for part in own.split(",")):
        if not (match := re.fullmatch(r"\s*(\d{1,15})\s*(?:([-\N{EN DASH}])\s*(\d{0,15}))?\s*", text)):
            raise InputError(f"the range '{text}' is not FIRST-LAST, as in 10-20, which has both its ends")
        spans.append((int(match[1]), int(match[3] or (END if match[2] else match[1]))))
    return spans


def merged(spans: Iterable[Span], whole: Span, name: str) -> list[Span]:
    """In order, apart, and within the source's frames."""
    result: list[Span] = []
    for first, last in sorted(spans):
        if first > min(last, whole[1]) or last < whole[0]:
            raise InputError(
                f"{name} has no frames from {first} to {last}; its numbers go from {whole[0]} to {whole[1]}"
            )
        if result and first <= result[-1][1] + 1:
            first, last = result[-1][0], max(last, result.pop()[1])
        result.append((max(first, whole[0]), min(last, whole[1])))
    return result


def selected(feed: "Feed", spans: Sequence[Span]) -> Generator["FeedItem", None, None]:
    """A file is sought in. What lies between two spans is a gap, so that stages with memory know of it."""
    told, next_seq = feed.description, None
    # Without an index, one pass serves them all.
    for own in [[span] for span in spans] if feed.has_index or not spans else [spans]:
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


def sliced(feed: "Feed", index: Any) -> Any:
    """As if its raw frames were one array. If any frame asked for is missing, that is a masked array."""
    frames, *within = index if isinstance(index, tuple) and index else (index,)
    frames, within = (slice(None), [..., *within]) if frames is ... else (frames, within)
    if frames is None:
        raise IndexError("the first index must choose frames")
    first, spec = feed.span[0], feed.description.arrays[feed.description.raw_name]
    asked = np.arange(first, first + len(feed))[frames]
    numbers, places = np.unique(asked, return_inverse=True)
    if not all(isinstance(own, int | np.integer | slice | EllipsisType | None) for own in within):
        # NumPy pairs such an index with that of the frames, so it gets them whole.
        again = slice(None, None, -1 if (frames.step or 1) < 0 else 1) if isinstance(frames, slice) else places
        return sliced(feed, numbers - first)[(again if np.ndim(asked) else 0, *within)]
    one = np.broadcast_to(np.zeros((), spec.dtype), spec.shape)[tuple(within)]
    result, found = np.zeros((len(numbers), *one.shape), one.dtype), np.zeros(len(numbers), bool)
    for item in selected(feed, merged(((n, n) for n in numbers.tolist()), feed.span, feed.name)):
        if isinstance(item, Frame):
            if (raw := item[feed.description.raw_name]).shape != spec.shape:
                raise InputError(f"{feed.name}: frame {item.header.seq} has another size; iterate over its frames")
            place = np.searchsorted(numbers, item.header.seq)
            result[place], found[place] = raw[tuple(within)], True
    if not found.all():
        result = np.ma.masked_array(result, np.broadcast_to(~found.reshape(-1, *[1] * one.ndim), result.shape))
    return result if np.array_equal(asked, numbers) else result[places.reshape(np.shape(asked))]
