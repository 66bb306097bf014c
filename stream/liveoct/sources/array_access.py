"""Indexing a source as if its raw frames were one array of (frame, line, sample). Only those asked for are read."""

from types import EllipsisType
from typing import Any

import numpy as np

from liveoct.model.errors import InputError
from liveoct.model.frame import Frame
from liveoct.sources.selection import Passes, merged, selected


def sliced(feed: Passes, length: int, index: Any) -> Any:
    """If any frame asked for is missing, the result is a masked array."""
    frames, within = _split(index)
    asked = np.arange(feed.span[0], feed.span[0] + length)[frames]
    numbers, places = np.unique(asked, return_inverse=True)
    if all(isinstance(own, int | np.integer | slice | EllipsisType | None) for own in within):
        result = _read(feed, numbers, within)
        return result if np.array_equal(asked, numbers) else result[places.reshape(np.shape(asked))]
    # NumPy pairs any other index with that of the frames, so it gets them whole.
    again: Any = places
    if isinstance(frames, slice):
        again = slice(None, None, -1 if (frames.step or 1) < 0 else 1)
    elif not np.ndim(asked):
        again = 0
    return _read(feed, numbers, ())[(again, *within)]


def _split(index: Any) -> tuple[Any, tuple[Any, ...]]:
    """The index of the frames, and those within each."""
    if not isinstance(index, tuple) or not index:
        index = (index,)
    if index[0] is None:
        raise IndexError("the first index must choose frames")
    if index[0] is ...:
        return slice(None), index
    return index[0], index[1:]


def _read(feed: Passes, numbers: np.ndarray, within: tuple[Any, ...]) -> np.ndarray:
    """`numbers` rise."""
    raw_name = feed.description.raw_name
    spec = feed.description.arrays[raw_name]
    one = np.broadcast_to(np.zeros((), spec.dtype), spec.shape)[within]
    result = np.zeros((len(numbers), *one.shape), one.dtype)
    found = np.zeros(len(numbers), bool)
    spans = merged(((number, number) for number in numbers.tolist()), feed.span, feed.name)
    for item in selected(feed, spans):
        if isinstance(item, Frame):
            if item[raw_name].shape != spec.shape:
                raise InputError(f"{feed.name}: frame {item.header.seq} has another size; iterate over its frames")
            row = np.searchsorted(numbers, item.header.seq)
            result[row], found[row] = item[raw_name][within], True
    if found.all():
        return result
    missing = np.expand_dims(~found, tuple(range(1, result.ndim)))
    return np.ma.masked_array(result, np.broadcast_to(missing, result.shape))
