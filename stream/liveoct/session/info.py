"""What a file or folder holds."""

from collections.abc import Mapping
from typing import Any, TypedDict, cast

import numpy as np

from liveoct.model.errors import InputError
from liveoct.model.frame import Frame, Gap
from liveoct.session.launch import PathLike, SystemLike
from liveoct.sources.opening import open_source

_MAX_LISTED_VALUES = 8


class GapInfo(TypedDict):
    frames: int
    cause: str
    first_seq: int


class EventInfo(TypedDict):
    """With the keys of the event's own data too, such as a bookmark's `text`."""

    kind: str
    seq: int
    utc_ns: int


class FileInfo(TypedDict):
    frames: int
    lines: int
    samples: int
    dtype: str
    gaps: list[GapInfo]
    complete: bool
    simulated: bool
    frame_period_s: float | None
    depth_pitch_um: float | None
    reference_lines: int
    side_arrays: list[str]
    system: Mapping[str, object]
    """The keys of a system file that it carries. Long tables are given by their size."""
    pipeline: Mapping[str, object]
    """By name, the record of each stage that ran."""
    events: list[EventInfo]


def info(path: PathLike, system: SystemLike = None, settings: Mapping[str, Any] | None = None) -> FileInfo:
    """What a file or folder holds. Every frame is read, so that damage shows."""
    frames = 0
    gaps: list[GapInfo] = []
    with open_source(path, system, settings) as feed:
        description = feed.description
        if feed.plugin.kind != "reader":
            raise InputError(f"{path} is a driver; give a file or a folder")
        for item in feed.events():
            if isinstance(item, Frame):
                frames += 1
            elif isinstance(item, Gap):
                gaps.append(GapInfo(frames=item.frames, cause=item.cause, first_seq=item.first_seq))
        events = []
        for event in feed.noted_events():
            known = EventInfo(kind=event.kind, seq=event.seq, utc_ns=event.utc_ns)
            events.append(cast(EventInfo, {**known, **event.data}))
    carried = description.system.model_dump(exclude={"version", "source"})
    return {
        "frames": frames,
        "lines": description.lines,
        "samples": description.samples,
        "dtype": description.dtype,
        "gaps": gaps,
        "complete": feed.complete,
        "simulated": description.simulated,
        "frame_period_s": description.frame_period_s,
        "depth_pitch_um": None if description.depth_pitch_mm is None else description.depth_pitch_mm * 1000,
        "reference_lines": 0 if description.reference_lines is None else len(description.reference_lines),
        "side_arrays": [name for name in description.arrays if name != description.raw_name],
        "system": {key: _brief(value) for key, value in carried.items() if value is not None},
        "pipeline": description.pipeline,
        "events": events,
    }


def _brief(value: object) -> object:
    if not isinstance(value, np.ndarray):
        return value
    if value.size <= _MAX_LISTED_VALUES:
        return value.tolist()
    return f"table of {' by '.join(map(str, value.shape))}"
