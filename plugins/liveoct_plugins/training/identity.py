"""One recording belongs to one subject. Under two, a model would be scored on what it has learnt."""

import hashlib
from collections.abc import Hashable, Iterable
from contextlib import closing

import numpy as np

from liveoct import Feed, Frame, InputError
from liveoct_plugins.training.labels import Row


class Owners:
    """The first row for each thing that tells a recording from others."""

    def __init__(self) -> None:
        self._rows: dict[Hashable, Row] = {}

    def claim(self, signs: Iterable[Hashable], row: Row) -> None:
        for sign in signs:
            other = self._rows.setdefault(sign, row)
            if other.subject != row.subject:
                raise InputError(
                    f"{row.where}: {row.file} of '{row.subject}' is the recording that "
                    f"{other.where.rpartition(', ')[2]} has as {other.file} of '{other.subject}'; "
                    "correct the path or the subject"
                )


def signs_of(feed: Feed) -> list[Hashable]:
    """What a copy has too, in any format: each recording's start, and the frames at the ends and in the middle."""
    signs: list[Hashable] = list(feed.identity)
    if not feed.can_seek:
        return signs
    first, last = feed.span
    frames = [_raw_from(feed, number) for number in (first, (first + last) // 2, last)]
    if any(frame.size and frame.min() != frame.max() for frame in frames):  # blank frames are anyone's
        signs.append(tuple(hashlib.sha256(frame.astype(np.float32, order="C").data).digest() for frame in frames))
    return signs


def _raw_from(feed: Feed, number: int) -> np.ndarray:
    with closing(feed.events(number)) as items:
        frames = (item[feed.description.raw_name] for item in items if isinstance(item, Frame))
        return next(frames, np.empty(0))
