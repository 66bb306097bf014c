"""Using a source's optional abilities, and what stands in for each where it lacks one."""

from collections.abc import Generator

from liveoct.model.frame import Event, Gap
from liveoct.sdk.sources import (
    HasCompleteness,
    HasEvents,
    HasGaps,
    HasIdentity,
    Seekable,
    Source,
    SourceItem,
    WarmsUp,
)


def one_pass(source: Source, first: int | None) -> Generator[SourceItem, None, None]:
    """Closing it closes the source's own generator, so a device is disarmed then, and not when the collector comes."""
    if first is not None and isinstance(source, Seekable):
        yield from source.frames_from(first)
    else:
        yield from source.frames()


def is_complete(source: Source) -> bool:
    return bool(source.complete) if isinstance(source, HasCompleteness) else True


def identity_of(source: Source) -> list[str]:
    return list(source.identity) if isinstance(source, HasIdentity) else []


def events_of(source: Source) -> list[Event]:
    return list(source.events()) if isinstance(source, HasEvents) else []


def gaps_of(source: Source) -> list[Gap]:
    return list(source.gaps()) if isinstance(source, HasGaps) else []


def warm_up(source: Source, frame_period_s: float | None) -> None:
    if isinstance(source, WarmsUp):
        source.warm_up(frame_period_s)
