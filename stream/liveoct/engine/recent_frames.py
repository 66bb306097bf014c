"""The last seconds of raw frames, so that a recording can begin before it was asked for."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from liveoct.ipc.wire import Arrays
from liveoct.model.description import Description
from liveoct.model.frame import Gap, Header

MAX_SECONDS = 10.0
MAX_BYTES = 256_000_000
MAX_FRAMES = 100_000


class Kept(NamedTuple):
    gaps: list[Gap]
    """Between the frame before and this one."""
    header: Header
    arrays: Arrays
    description: Description
    nbytes: int


class RecentFrames:
    def __init__(self) -> None:
        self._frames: deque[Kept] = deque()
        self._nbytes = 0
        self.gaps: list[Gap] = []
        """Since the last frame."""

    def add(self, header: Header, arrays: Arrays, description: Description) -> None:
        frames, nbytes = self._frames, sum(array.nbytes for array in arrays.values())
        frames.append(Kept(self.gaps, header, arrays, description, nbytes))
        self.gaps, self._nbytes, oldest_ns = [], self._nbytes + nbytes, header.monotonic_ns - MAX_SECONDS * 1e9
        while frames and (
            self._nbytes > MAX_BYTES or len(frames) > MAX_FRAMES or frames[0].header.monotonic_ns < oldest_ns
        ):
            self._nbytes -= frames.popleft().nbytes

    def since(self, monotonic_ns: float) -> Iterator[Kept]:
        recent = (kept for kept in self._frames if kept.header.monotonic_ns >= monotonic_ns)
        for index, kept in enumerate(recent):
            yield kept if index else kept._replace(gaps=[])
