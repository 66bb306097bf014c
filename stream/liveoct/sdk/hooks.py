"""The optional methods of stages and sinks. A class has an ability by having its method, and inherits nothing."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from liveoct.model.description import ArraySpec, Description
from liveoct.model.frame import Event, Frame, Gap
from liveoct.sdk.subscription import Wishes


@runtime_checkable
class Prepares(Protocol):
    """A stage or a sink that gets ready for a stream."""

    def prepare(self, description: Description) -> Mapping[str, ArraySpec] | None:
        """Called before the first frame and at each change. A stage may return more exact specs of what it gives."""


@runtime_checkable
class HearsGaps(Protocol):
    """A stage or a sink that is told of the frames that it doesn't get."""

    def on_gap(self, gap: Gap) -> None:
        """Frames were lost or skipped, an earlier stage failed, or a replay has jumped."""


@runtime_checkable
class HearsEvents(Protocol):
    """A sink that is told what happens in the run."""

    def on_event(self, event: Event) -> None:
        """A bookmark, a change, a lock, a fault or a recovery."""


@runtime_checkable
class HearsStatus(Protocol):
    """A sink that is told how the run is doing."""

    def on_status(self, status: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """Called ten times a second. What it returns is added to the status."""


@runtime_checkable
class GivesEvents(Protocol):
    """A sink that `HearsStatus`, and has events of its own."""

    def take_events(self) -> Iterable[Event] | None:
        """Called after each `on_status`. They go into the recording."""


@runtime_checkable
class Subscribes(Protocol):
    """A display that `HearsStatus` and `ShowsLateResults`, and chooses among what it takes."""

    def wishes(self) -> Wishes | None:
        """Called after each `on_status`. It gets and waits for only these."""


@runtime_checkable
class ShowsLateResults(Protocol):
    """A display that can show a frame beside its newest."""

    def write_aside(self, frame: Frame) -> None:
        """A result that came too late for its frame, with that frame's other arrays; and what `Wishes` ask for."""


@runtime_checkable
class Closes(Protocol):
    """A sink that has something to finish."""

    def close(self, complete: bool) -> None:
        """Called once, on every way out. `complete` is false if the run failed or was abandoned."""


@runtime_checkable
class Serves(Protocol):
    """A sink that others connect to. After a restart, its address is set again before `prepare`."""

    address: str | None


@runtime_checkable
class ImpliesFiles(Protocol):
    """A stage's class that finds a file by itself, where a setting doesn't name it."""

    def implied_files(self, settings: Mapping[str, Any]) -> dict[str, Path]:
        """By the setting that they stand in for. A static method."""


@runtime_checkable
class WritesSideFiles(Protocol):
    """A sink's class that writes more than the file at its `path`."""

    def side_files(self, path: Path, arrays: Collection[str]) -> list[Path]:
        """All that it may write, in a pipeline with these arrays. A static method."""
