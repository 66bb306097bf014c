"""The three ways to run a pipeline: live, into a file or memory, and into a loop."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from liveoct.engine.acquisition import Pace
from liveoct.files.file_use import tracks_files
from liveoct.model.description import Description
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
from liveoct.sources.selection import Span

_PROGRESS_PERIOD_S = 0.1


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
    frames: int | None = None,
    ranges: Sequence[Span] = (),
    bookmarks: int | None = None,
    system: SystemLike = None,
    settings: Mapping[str, Any] | None = None,
    compute: Compute = "cpu",
    plugins: Sequence[PathLike] = (),
    keys: PathLike | None = None,
) -> Stream:
    """Put every frame through the pipeline, and yield the results frame by frame, in constant memory.

    The arguments mean what they do in `process`.
    """
    work = Work(source, pipeline, system, settings, compute, plugins, keys)
    handover = Handover()
    running, total = start_offline(work, FrameChoice(frames, ranges, bookmarks), {STREAM: handover.sink_table()})
    return Stream(running, handover, total)
