"""From what a user asks for to a run: opening the source, loading the pipeline, and adding the run's own sinks."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liveoct.discovery import finding
from liveoct.engine.acquisition import Pace
from liveoct.files.file_use import note_input
from liveoct.files.outputs import check_output
from liveoct.model.errors import InputError
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.pipeline.recorded import recorded_pipeline
from liveoct.recording.review import Review, review_path_of
from liveoct.sdk.packages import name_for
from liveoct.sdk.plugin import Compute
from liveoct.session.case import Case
from liveoct.session.configurator import Options
from liveoct.session.own_sinks import ALSO, CONSOLE, OUTPUT, RECORDER, navigation_name, writer_for
from liveoct.session.run import Run
from liveoct.sources.feed import Feed
from liveoct.sources.opening import is_recording, open_source, split_settings
from liveoct.sources.selection import Span
from liveoct.sources.timeline import timeline_of

RECORDED, SHOWN = "recorded", "shown"
"""In place of a pipeline: a recording's own, with its changes; and none, with the pictures that were shown."""
PathLike = str | Path
SystemLike = PathLike | System | Mapping[str, Any] | None
"""A system file, or its keys."""
SinkTables = dict[str, dict[str, Any]]
"""By name, the `[sinks.NAME]` tables of the sinks to add."""


def replay_mode_of(pipeline: PathLike | Pipeline) -> str | None:
    """`RECORDED` or `SHOWN`, if it is one of those."""
    mode = str(pipeline).lower()
    return mode if mode in (RECORDED, SHOWN) else None


@dataclass(frozen=True)
class Work:
    """What is computed from which source, live or offline."""

    source: Any
    pipeline: PathLike | Pipeline
    system: SystemLike
    settings: Mapping[str, Any] | None
    compute: Compute
    plugins: Sequence[PathLike]
    keys: PathLike | None

    @property
    def replay_mode(self) -> str | None:
        return replay_mode_of(self.pipeline)

    @property
    def plugin_files(self) -> tuple[Path, ...] | None:
        """Those with which to follow a recording's changes, if that is asked for."""
        return tuple(Path(file).absolute() for file in self.plugins) if self.replay_mode == RECORDED else None

    def options(self, *, strict: bool = False, watch: bool = False, case: Case | None = None) -> Options:
        keys = Path(self.keys) if self.keys else None
        return Options(
            strict=strict, watch=watch, case=case, compute=self.compute, keys=keys, follows=self.plugin_files
        )

    def checked_output(self, path: PathLike, force: bool) -> Path:
        """Before the source is opened, which may take long."""
        if isinstance(self.source, str | Path) and Path(self.source).exists():
            note_input(self.source)
        return check_output(path, force)

    @contextmanager
    def opened(self) -> Iterator[tuple[Feed, Pipeline]]:
        """The pipeline is yet without the user's settings. The feed is closed only if the block raises."""
        of_source, of_steps = split_settings(self.settings or {})
        self._check(has_source_settings=bool(of_source))
        pipeline = Pipeline(self.replay_mode) if self.replay_mode else Pipeline.load(self.pipeline)
        if self.replay_mode == SHOWN:
            of_source["source.shown"] = True
        note_input(*self.plugins)
        with ExitStack() as undo:
            feed = self.source if isinstance(self.source, Feed) else open_source(self.source, self.system, of_source)
            undo.enter_context(feed)
            if self.plugin_files is not None:
                pipeline = recorded_pipeline(feed.description.pipeline, self.plugin_files, feed.name)
                for key in of_steps:
                    if key.partition(".")[0].lower() in pipeline.steps:
                        raise InputError(
                            f"--set {key}: the recording gives the settings; to change one, give a pipeline"
                        )
            yield feed, pipeline
            undo.pop_all()

    def completed(self, pipeline: Pipeline, sinks: SinkTables) -> Pipeline:
        """With these sinks, and then the user's settings, which may be theirs too."""
        for name, table in sinks.items():
            pipeline = pipeline.with_sink(name=name, **table)
        _, of_steps = split_settings(self.settings or {})
        return pipeline.with_settings(of_steps)

    def _check(self, has_source_settings: bool) -> None:
        source, mode = self.source, self.replay_mode
        if self.plugins and mode != RECORDED:
            raise InputError(f"--plugin is for --pipeline {RECORDED}; name other stages in a pipeline file")
        if mode and not (isinstance(source, str | Path) and is_recording(Path(source))):
            raise InputError(f"--pipeline {mode} needs a recording as the source; give one, or another pipeline")
        if isinstance(source, Feed) and (self.system or has_source_settings):
            raise InputError(f"{source.name} is already open; give its system and settings to liveoct.open")


@dataclass(frozen=True, kw_only=True)
class LiveOutputs:
    record: PathLike | None
    case: PathLike | None
    force: bool
    console_port: int | None
    """None for no console, and 0 for any free port."""
    navigation_port: int | None


@dataclass(frozen=True)
class FrameChoice:
    """Which frames an offline run takes."""

    frames: int | None
    ranges: Sequence[Span]
    bookmarks: int | None
    """So many frames on each side of each."""


def start_live(work: Work, outputs: LiveOutputs, pace: Pace, watch: bool) -> Run:
    rate_hz = None if pace.line_rate_hz == "max" else pace.line_rate_hz
    _check_positive(line_rate=rate_hz, frames=pace.frames, seconds=pace.seconds)
    if outputs.record and outputs.case:
        raise InputError("--case names its recordings by itself; leave out --record")
    sinks: SinkTables = {}
    if outputs.console_port is not None:
        sinks[CONSOLE] = {"use": name_for("console"), "settings": {"port": outputs.console_port}}
    if outputs.navigation_port is not None:
        sinks[navigation_name()] = {"use": navigation_name(), "settings": {"port": outputs.navigation_port}}
    if outputs.record:
        file = {"path": work.checked_output(outputs.record, outputs.force), "overwrite": outputs.force}
        sinks[RECORDER] = {"use": name_for("recorder"), "settings": file}
    with work.opened() as (feed, pipeline):
        case = Case(outputs.case) if outputs.case else None  # only now, so that a bad source leaves no folder
        if case:
            file = {"path": case.next_recording(), "overwrite": False}
            sinks[RECORDER] = {"use": name_for("recorder"), "settings": file}
        pipeline = work.completed(pipeline, sinks)
    pace = Pace(pace.line_rate_hz, pace.loop or feed.plugin.endless, pace.frames, pace.seconds)
    return Run(feed, pipeline, pace, work.options(watch=watch, case=case))


def offline_sinks(work: Work, out: PathLike | None, force: bool, also: Callable[..., Any] | None) -> SinkTables:
    sinks: SinkTables = {}
    if also:
        sinks[ALSO] = {"use": also}
    if out:
        writer = writer_for(out)
        file = {"path": work.checked_output(out, force), "overwrite": force}
        takes = "all" if finding.find(writer, "sink").records else None
        sinks[OUTPUT] = {"use": writer, "settings": file, "takes": takes}
    return sinks


def start_offline(work: Work, choice: FrameChoice, sinks: SinkTables) -> tuple[Run, int | None]:
    """A run that loses no frame, and how many it will have, if that is known."""
    _check_positive(frames=choice.frames)
    with work.opened() as (feed, pipeline):
        spans = list(choice.ranges)
        if choice.bookmarks is not None:
            spans += _marked_spans(feed, choice.bookmarks)
        selected = feed.select(spans) if spans else None
        pipeline = work.completed(pipeline, sinks)
        recorders = [name for name, step in pipeline.steps.items() if step.records]
        pipeline = pipeline.with_settings({f"{name}.live": False for name in recorders})
    loops = feed.plugin.endless and choice.frames is not None and not selected
    limits = [choice.frames] if loops else [choice.frames, selected, feed.description.frames]
    total = min((limit for limit in limits if limit), default=None)
    return Run(feed, pipeline, Pace("max", loops, choice.frames), work.options(strict=True)), total


def _check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise InputError(f"{name.replace('_', ' ')} is {value!r}; give a number above zero")


def _marked_spans(feed: Feed, around: int) -> list[Span]:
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
