"""What flows through a pipeline: frames, and the gaps between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np


class LineFlag(IntFlag):
    """Why a line can't be used: the bits of `Header.line_flags` and of the `line_flags` array."""

    SATURATED = 1
    NO_SIGNAL = 2
    NOT_FINITE = 4


class Place(NamedTuple):
    """Where a frame lies in the scan."""

    volume: int = 0
    bscan: int = 0
    repeat: int = 0

    def repeats(self, earlier: "Place | None") -> bool:
        """Whether this is a later repeat of the same B-scan."""
        return earlier is not None and self[:2] == earlier[:2] and self.repeat > earlier.repeat


_UNPLACED = Place()

SEEK = "seek"
"""The cause of a gap of no frames, after which a replay goes on elsewhere in its file."""


class Gap(NamedTuple):
    """Consecutive frames that are missing. A source leaves `first_seq` to the framework."""

    frames: int
    cause: str
    first_seq: int = 0


class Event(NamedTuple):
    """Something that happened during a run, such as a bookmark, a change or a fault."""

    kind: str
    data: Mapping[str, Any]
    seq: int = 0
    """The latest frame at that time."""
    utc_ns: int = 0

    @property
    def is_failure_of_the_source(self) -> bool:
        """With no traceback among its keys, it is only an alarm of a scanner that may come back."""
        return self.kind == "fault" and self.data.get("step") == "source" and "traceback" in self.data


class Header(NamedTuple):
    """Everything about a frame but its arrays."""

    seq: int = 0
    """The frame's number. It counts from 0, missing frames included."""
    monotonic_ns: int = 0
    """Acquisition, by this machine's `time.perf_counter_ns`. A replay stamps it anew."""
    utc_ns: int = 0
    """Acquisition, in nanoseconds since 1970. For a file with no times it is 0, unless a run plays it."""
    place: Place = _UNPLACED
    """If a source leaves it out, the frame is placed by its number."""
    line_positions_mm: np.ndarray | None = None
    """(line, 2): x and y of each line, where they don't follow from the pitches."""
    line_flags: np.ndarray | None = None
    """(line,) uint8: the `LineFlag` bits that the source knows of."""
    description_version: int = 0
    config_version: int = 0
    gaps: tuple[Gap, ...] = ()
    """The frames that the receiver has missed since its last one."""
    position: int | None = None
    """In a run from a file: the frame's number there. `seq` goes on rising through loops and seeks."""
    reference: np.ndarray | None = None
    """(sample,) float32: the reference arm's spectrum, where the scanner takes one with each frame."""

    @property
    def is_placed(self) -> bool:
        """Whether it was given a place, if only the very first."""
        return self.place is not _UNPLACED


@dataclass(frozen=True, eq=False)
class Frame:
    """A block of A-lines, usually one B-scan: named read-only arrays, lines first."""

    header: Header
    arrays: Mapping[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}{array.shape}" for name, array in self.arrays.items())
        return f"Frame({self.header.seq}: {shapes})"


def read_only(array: np.ndarray) -> np.ndarray:
    """A C-ordered view that can't be written to. Its memory says so too, or `setflags` could undo it."""
    array = np.asarray(array, order="C")
    return np.frombuffer(array.data.toreadonly(), array.dtype).reshape(array.shape)
