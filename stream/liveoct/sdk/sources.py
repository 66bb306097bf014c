"""What a driver or a reader provides: `Source`, and one protocol for each further ability that it may have.

A class has an ability if it has that method or attribute. It needn't inherit from anything.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from liveoct.model.description import Description
from liveoct.model.frame import Event, Frame, Gap
from liveoct.model.system import System

SourceItem = np.ndarray | Mapping[str, np.ndarray] | Frame | Gap | Description | Event | None

SYNC = "sync"
"""An array (line,) that a source may give without declaring it. It turns true where a sweep begins."""


class Source(Protocol):
    """What every `@source` and `@reader` class provides.

    It may also be `Closable` and `WarmsUp`. A reader may be `Seekable`, and tell more of its file through `HasSpan`,
    `HasEvents`, `HasGaps`, `HasCompleteness` and `HasIdentity`.
    """

    def open(self, system: System) -> Description:
        """Called once, with the user's system file. An exception stops the run before it starts."""

    def frames(self) -> Iterator[SourceItem]:
        """One pass over the data: raw arrays (or several by name, or whole frames), gaps and changes.

        A device yields None while it waits, so that the run can be stopped. An exception ends the run.
        """


@runtime_checkable
class Closable(Protocol):
    """A source that has something to give back, such as a device or an open file."""

    def close(self) -> None:
        """Called on every way out, after any pass has ended."""


@runtime_checkable
class WarmsUp(Protocol):
    """A source with slow work to do before it can keep a pace."""

    def warm_up(self, frame_period_s: float | None) -> None:
        """Called before the clock of a paced run starts."""


@runtime_checkable
class Seekable(Protocol):
    """A reader whose file can be paused, stepped through and sought in, and read in ranges without the rest."""

    def frames_from(self, first: int) -> Iterator[SourceItem]:
        """A pass that begins at the frame with this number. Several passes may be under way at once."""


@runtime_checkable
class HasSpan(Protocol):
    """A reader whose frames are not numbered from 0, or have holes between their numbers."""

    @property
    def span(self) -> tuple[int, int]:
        """The numbers of its first and its last frame."""


@runtime_checkable
class HasEvents(Protocol):
    """A reader whose file notes what happened while it was taken."""

    def events(self) -> Sequence[Event]:
        """Bookmarks, changes and faults, each with the number of its frame."""


@runtime_checkable
class HasGaps(Protocol):
    """A reader that knows which frames are missing without reading the others."""

    def gaps(self) -> Sequence[Gap]:
        """Each with its `first_seq`, for the timeline of a replay."""


@runtime_checkable
class HasCompleteness(Protocol):
    """A reader that can tell whether its file was cut short."""

    @property
    def complete(self) -> bool:
        """False if frames are missing at its end. It is asked again after a pass."""


@runtime_checkable
class HasIdentity(Protocol):
    """A reader that can tell its scan from any other, whatever the file is called."""

    @property
    def identity(self) -> Sequence[str]:
        """One text for each part of the scan. A review and a training set know the scan by them."""
