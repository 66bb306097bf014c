"""The jobs of the command line, as functions."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from liveoct.discovery import finding
from liveoct.engine.acquisition import Pace
from liveoct.files.file_use import note_input, tracks_files
from liveoct.files.outputs import check_output
from liveoct.model.description import Description
from liveoct.model.errors import InputError, suggest
from liveoct.model.frame import Frame, Gap
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.pipeline.recorded import recorded_pipeline
from liveoct.recording.review import Review, review_path_of
from liveoct.sdk import packages
from liveoct.sdk.plugin import Compute
from liveoct.session.case import Case
from liveoct.session.controller import ALSO, CONSOLE, NAVIGATION, OUTPUT, RECORDER, STREAM, Options
from liveoct.session.results import Collect, Results
from liveoct.session.run import Run
from liveoct.session.streaming import Handover, Stream
from liveoct.sources.feed import Feed
from liveoct.sources.opening import is_recording, open_source, split_settings
from liveoct.sources.selection import Span
from liveoct.sources.timeline import timeline_of

RECORDED, SHOWN = "recorded", "shown"
"""In place of a pipeline: a recording's own, with its changes; and none, with the pictures that were shown."""
PathLike = str | Path
SystemLike = PathLike | System | Mapping[str, Any] | None
"""A system file, or its keys."""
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
    _check_positive(line_rate=None if line_rate == "max" else line_rate, frames=frames, seconds=seconds)
    if record and case:
        raise InputError("--case names its recordings by itself; leave out --record")
    path = check_output(record, force, source) if record else None
    folder: Case | None = None

    def with_sinks(chain: Pipeline, _: Feed) -> Pipeline:
        nonlocal folder
        chain = chain if headless else chain.with_sink(packages.name_for("console"), CONSOLE, settings={"port": port})
        chain = (
            chain
            if igtl is None
            else chain.with_sink(packages.name_for("navigation"), NAVIGATION, settings={"port": igtl})
        )
        folder = Case(case) if case else None
        file = {"path": folder.next_recording() if folder else path, "overwrite": force and not folder}
        return chain.with_sink(packages.name_for("recorder"), RECORDER, settings=file) if file["path"] else chain

    feed, chain, follows = _configured(source, pipeline, with_sinks, system, settings, plugins)
    options = Options(False, compute, watch, folder, Path(keys) if keys else None, follows)
    return Run(feed, chain, Pace(line_rate, loop or feed.plugin.endless, frames, seconds), options)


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
    job = _Job(source, pipeline, system, settings or {}, plugins, compute, keys)
    results = Results(Description(lines=0, samples=0, dtype=""))
    sinks = _sinks_for(out, force, also, source)
    if not out:
        sinks[OUTPUT] = {"use": Collect, "settings": {"into": results}}
    running, total = _start_offline(job, _Choice(frames, ranges, bookmarks), sinks)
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
    job = _Job(source, pipeline, system, settings or {}, plugins, compute, keys)
    handover = Handover()
    sinks = _sinks_for(out, force, also, source) | {STREAM: handover.sink_table()}
    running, total = _start_offline(job, _Choice(frames, ranges, bookmarks), sinks)
    return Stream(running, handover, progress, total)


@dataclass(frozen=True)
class _Job:
    source: Any
    pipeline: PathLike | Pipeline
    system: SystemLike
    settings: Mapping[str, Any]
    plugins: Sequence[PathLike]
    compute: Compute
    keys: PathLike | None


@dataclass(frozen=True)
class _Choice:
    frames: int | None
    ranges: Sequence[Span]
    bookmarks: int | None


def _sinks_for(
    out: PathLike | None, force: bool, also: Callable[..., Any] | None, source: Any
) -> dict[str, dict[str, Any]]:
    sinks: dict[str, dict[str, Any]] = {}
    if also:
        sinks[ALSO] = {"use": also}
    if out:
        writer = writer_for(out)
        file = {"path": check_output(out, force, source), "overwrite": force}
        takes = "all" if finding.find(writer, "sink").records else None
        sinks[OUTPUT] = {"use": writer, "settings": file, "takes": takes}
    return sinks


def _start_offline(job: _Job, choice: _Choice, sinks: dict[str, dict[str, Any]]) -> tuple[Run, int | None]:
    _check_positive(frames=choice.frames)
    chosen, frames = None, choice.frames

    def with_sinks(chain: Pipeline, feed: Feed) -> Pipeline:
        nonlocal chosen
        marked = [] if choice.bookmarks is None else _marked(feed, choice.bookmarks)
        chosen = feed.select([*choice.ranges, *marked]) if choice.ranges or marked else None
        for name, table in sinks.items():
            chain = chain.with_sink(name=name, **table)
        return chain

    feed, chain, follows = _configured(job.source, job.pipeline, with_sinks, job.system, job.settings, job.plugins)
    chain = chain.with_settings({f"{name}.live": False for name, step in chain.steps.items() if step.records})
    options = Options(True, job.compute, keys=Path(job.keys) if job.keys else None, follows=follows)
    loop = feed.plugin.endless and frames is not None and not chosen
    total = frames if loop else min(filter(None, (frames, chosen, feed.description.frames)), default=None)
    return Run(feed, chain, Pace("max", loop, frames), options), total


def writer_for(out: PathLike) -> str:
    """The sink that the suffix names."""
    kind, writers = Path(out).suffix.lower().lstrip("."), packages.installed("sinks").keys() - {CONSOLE, NAVIGATION}
    if kind not in writers:
        remedy = suggest(f".{kind}", (f".{name}" for name in writers))
        raise InputError(f"{out}: liveoct can't write this kind of file; {remedy}")
    return kind


def _marked(feed: Feed, around: int) -> list[Span]:
    """The recording's bookmarks, and the marks of its review, as the console shows them."""
    if feed.can_seek:
        path = Path(feed.name).resolve()
        note_input(review_path_of(path))
        marks = [(mark.first_frame, mark.last_frame) for mark in Review(timeline_of(feed, path)).marks]
    else:
        events = feed.noted_events()
        marks = [(event.seq, event.seq) for event in events if event.kind == "bookmark"]
    if around < 0 or not marks:
        raise InputError(f"{feed.name} has no bookmarks, or under 0 frames around them are asked for; give a range")
    return [(max(first - around, 0), last + around) for first, last in marks]


def info(path: PathLike, system: SystemLike = None, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What a file or folder holds. Every frame is read, so that damage shows."""
    with open_source(path, system, settings) as feed:
        description, frames, gaps = feed.description, 0, []
        if feed.plugin.kind != "reader":
            raise InputError(f"{path} is a driver; give a file or a folder")
        for event in feed.events():
            frames += isinstance(event, Frame)
            if isinstance(event, Gap):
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


def _configured(
    source: Any,
    pipeline: PathLike | Pipeline,
    sinks: Callable[[Pipeline, Feed], Pipeline],
    system: SystemLike,
    settings: Mapping[str, Any] | None,
    plugins: Sequence[PathLike],
) -> tuple[Feed, Pipeline, tuple[Path, ...] | None]:
    """Also the plugin files with which to follow a recording's changes, if that is asked for."""
    of_source, settings = split_settings(settings or {})
    mode = str(pipeline).lower()
    if plugins and mode != RECORDED:
        raise InputError(f"--plugin is for --pipeline {RECORDED}; name other stages in a pipeline file")
    if mode in (RECORDED, SHOWN) and not (isinstance(source, str | Path) and is_recording(Path(source))):
        raise InputError(f"--pipeline {mode} needs a recording as the source; give one, or another pipeline")
    if isinstance(source, Feed) and (system or of_source):
        raise InputError(f"{source.name} is already open; give its system and settings to liveoct.open")
    chain = Pipeline(mode) if mode in (RECORDED, SHOWN) else Pipeline.load(pipeline)
    of_source |= {"source.shown": True} if mode == SHOWN else {}
    files = tuple(Path(file).absolute() for file in plugins) if mode == RECORDED else None
    note_input(*plugins)
    with ExitStack() as undo:
        feed = undo.enter_context(source if isinstance(source, Feed) else open_source(source, system, of_source))
        if files is not None:
            chain = recorded_pipeline(feed.description.pipeline, files, feed.name)
            if fixed := next((key for key in settings if key.partition(".")[0].lower() in chain.steps), None):
                raise InputError(f"--set {fixed}: the recording gives the settings; to change one, give a pipeline")
        chain = sinks(chain, feed).with_settings(settings)
        undo.pop_all()
    return feed, chain, files


def _check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise InputError(f"{name.replace('_', ' ')} is {value!r}; give a number above zero")


def _brief(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist() if value.size <= 8 else f"table of {' by '.join(map(str, value.shape))}"
    return value
