"""The jobs of the command line, as functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from liveoct.engine.acquisition import Pace
from liveoct.files.file_use import tracks_files
from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.frame import Frame, Gap
from liveoct.pipeline.pipeline import Pipeline
from liveoct.sdk.plugin import Compute
from liveoct.session.launch import (
    FrameChoice,
    LiveOutputs,
    PathLike,
    SystemLike,
    Work,
    offline_sinks,
    start_live,
    start_offline,
)
from liveoct.session.own_sinks import OUTPUT, STREAM
from liveoct.session.results import Collect, Results
from liveoct.session.run import Run
from liveoct.session.streaming import Handover, Stream
from liveoct.sources.opening import open_source
from liveoct.sources.selection import Span

_PROGRESS_PERIOD_S = 0.1
_MAX_LISTED_VALUES = 8


@tracks_files
def run(
    source: Any,
    pipeline: PathLike | Pipeline = "structure",
    *,
    system: SystemLike = None,
    settings: Mapping[str, Any] | None = None,
    compute: Compute = "cpu",
    plugins: Sequence[PathLike] = (),
    keys: PathLike | None = None,
    record: PathLike | None = None,
    case: PathLike | None = None,
    watch: bool = False,
    line_rate: float | Literal["max"] | None = None,
    loop: bool = False,
    frames: int | None = None,
    seconds: float | None = None,
    headless: bool = False,
    port: int = 0,
    igtl: int | None = None,
    force: bool = False,
) -> Run:
    """Start a live run, and return while it goes on. `settings` are named `STAGE.KEY`, as with `--set`."""
    work = Work(source, pipeline, system, settings, compute, plugins, keys)
    console_port = None if headless else port
    outputs = LiveOutputs(record=record, case=case, force=force, console_port=console_port, navigation_port=igtl)
    return start_live(work, outputs, Pace(line_rate, loop, frames, seconds), watch)


@tracks_files
def process(
    source: Any,
    pipeline: PathLike | Pipeline = "structure",
    *,
    out: PathLike | None = None,
    system: SystemLike = None,
    settings: Mapping[str, Any] | None = None,
    compute: Compute = "cpu",
    plugins: Sequence[PathLike] = (),
    keys: PathLike | None = None,
    frames: int | None = None,
    ranges: Sequence[Span] = (),
    bookmarks: int | None = None,
    force: bool = False,
    progress: Callable[[int, int | None], object] | None = None,
    also: Callable[..., Any] | None = None,
) -> Results:
    """Put every frame through the pipeline, into the file `out` or else into memory.

    `ranges` are the first and last numbers of the frames to take. `bookmarks` takes those that a recording or
    its review marks, with so many on each side. `progress` is told the frames done, and their total if it is known.
    `also` is a sink.
    """
    work = Work(source, pipeline, system, settings, compute, plugins, keys)
    results = Results(Description(lines=0, samples=0, dtype=""))
    sinks = offline_sinks(work, out, force, also)
    if not out:
        sinks[OUTPUT] = {"use": Collect, "settings": {"into": results}}
    running, total = start_offline(work, FrameChoice(frames, ranges, bookmarks), sinks)
    with running:
        if out:
            results.description = running.description
        done = False
        while not done:
            done = running.wait(_PROGRESS_PERIOD_S)
            if progress:
                progress(running.report()["sinks"][OUTPUT]["processed"], total)
    results.report = running.report()
    return results


@tracks_files
def stream(
    source: Any,
    pipeline: PathLike | Pipeline = "structure",
    *,
    out: PathLike | None = None,
    system: SystemLike = None,
    settings: Mapping[str, Any] | None = None,
    compute: Compute = "cpu",
    plugins: Sequence[PathLike] = (),
    keys: PathLike | None = None,
    frames: int | None = None,
    ranges: Sequence[Span] = (),
    bookmarks: int | None = None,
    force: bool = False,
    progress: Callable[[int, int | None], object] | None = None,
    also: Callable[..., Any] | None = None,
) -> Stream:
    """Put every frame through the pipeline, and yield the results frame by frame, in constant memory.

    The arguments are those of `process`. The file `out` is written besides, if the stream is read to its end.
    """
    work = Work(source, pipeline, system, settings, compute, plugins, keys)
    handover = Handover()
    sinks = offline_sinks(work, out, force, also) | {STREAM: handover.sink_table()}
    running, total = start_offline(work, FrameChoice(frames, ranges, bookmarks), sinks)
    return Stream(running, handover, progress, total)


def info(path: PathLike, system: SystemLike = None, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What a file or folder holds. Every frame is read, so that damage shows."""
    with open_source(path, system, settings) as feed:
        description, frames, gaps = feed.description, 0, []
        if feed.plugin.kind != "reader":
            raise InputError(f"{path} is a driver; give a file or a folder")
        for event in feed.events():
            if isinstance(event, Frame):
                frames += 1
            elif isinstance(event, Gap):
                gaps.append(event._asdict())
        events = feed.noted_events()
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
        "depth_pitch_um": description.depth_pitch_mm and description.depth_pitch_mm * 1000,
        "reference_lines": 0 if description.reference_lines is None else len(description.reference_lines),
        "system": {key: _brief(value) for key, value in carried.items() if value is not None},
        "pipeline": description.pipeline,
        "events": [{"kind": event.kind, "seq": event.seq, "utc_ns": event.utc_ns, **event.data} for event in events],
    }


def _brief(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    if value.size <= _MAX_LISTED_VALUES:
        return value.tolist()
    return f"table of {' by '.join(map(str, value.shape))}"
