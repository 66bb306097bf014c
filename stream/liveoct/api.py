"""The jobs of the command line, as functions."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from liveoct import discovery
from liveoct.errors import InputError, suggest
from liveoct.feed import Feed
from liveoct.frame import Frame, Gap
from liveoct.pipeline import Pipeline
from liveoct.plugin import Compute
from liveoct.results import Collect, Results
from liveoct.runtime.acquisition import Pace
from liveoct.runtime.run import Run
from liveoct.sources import open_source
from liveoct.system import System

PathLike = str | Path
_PROGRESS_PERIOD_S = 0.1


def run(
    source: Any,
    pipeline: PathLike | Pipeline = "structure",
    *,
    system: PathLike | System | None = None,
    settings: Mapping[str, Any] | None = None,
    compute: Compute = "cpu",
    record: PathLike | None = None,
    line_rate: float | Literal["max"] | None = None,
    loop: bool = False,
    frames: int | None = None,
    seconds: float | None = None,
    headless: bool = False,
    port: int = 0,
    force: bool = False,
) -> Run:
    """Start a live run, and return while it goes on. `settings` are named `STAGE.KEY`, as with `--set`."""
    _check_positive(line_rate=None if line_rate == "max" else line_rate, frames=frames, seconds=seconds)
    pipeline = Pipeline.load(pipeline).on(compute)
    if not headless:
        pipeline = pipeline.with_sink("console", settings={"port": port})
    if record:
        path = check_output(record, force, source)
        pipeline = pipeline.with_sink("mcap", "recorder", settings={"path": path, "overwrite": force})
    feed, pipeline = _configured(source, pipeline, system, settings)
    return Run(feed, pipeline, Pace(line_rate, loop or feed.plugin.endless, frames, seconds))


def process(
    source: Any,
    pipeline: PathLike | Pipeline = "structure",
    *,
    out: PathLike | None = None,
    system: PathLike | System | None = None,
    settings: Mapping[str, Any] | None = None,
    compute: Compute = "cpu",
    frames: int | None = None,
    force: bool = False,
    progress: Callable[[int, int | None], object] | None = None,
) -> Results:
    """Put every frame through the pipeline, into the file `out` or else into memory.

    `progress` is told the frames done, and their total if it is known.
    """
    _check_positive(frames=frames)
    pipeline = Pipeline.load(pipeline).on(compute)
    if out:
        kind = Path(out).suffix.lower().lstrip(".")
        writers = discovery.installed("sinks").keys() - {"console"}
        if kind not in writers:
            remedy = suggest(f".{kind}", (f".{name}" for name in writers))
            raise InputError(f"{out}: liveoct can't write this kind of file; {remedy}")
        output = {"path": check_output(out, force, source), "overwrite": force}
        pipeline = pipeline.with_sink(kind, "output", settings=output, takes="all" if kind == "mcap" else None)
    feed, pipeline = _configured(source, pipeline, system, settings)
    results = Results(feed.description)
    if not out:
        pipeline = pipeline.with_sink(Collect, "output", settings={"into": results})
    loop = feed.plugin.endless and frames is not None
    total = frames if loop else min(filter(None, (frames, feed.description.frames)), default=None)
    with Run(feed, pipeline, Pace("max", loop, frames), strict=True) as running:
        done = False
        while not done:
            done = running.wait(_PROGRESS_PERIOD_S)
            if progress:
                progress(running.report()["sinks"]["output"]["processed"], total)
    results.report = running.report()
    return results


def info(path: PathLike, system: PathLike | System | None = None) -> dict[str, Any]:
    """What a file or folder holds. Every frame is read, so that damage shows."""
    with open_source(path, system) as feed:
        description, frames, gaps = feed.description, 0, []
        if feed.plugin.kind != "reader":
            raise InputError(f"{path} is a driver; give a file or a folder")
        for event in feed.events():
            frames += isinstance(event, Frame)
            if isinstance(event, Gap):
                gaps.append(event._asdict())
    carried = description.system.model_dump(exclude={"version", "source"})
    return {
        "frames": frames,
        "lines": description.lines,
        "samples": description.samples,
        "dtype": description.dtype,
        "gaps": gaps,
        "complete": getattr(feed.source, "complete", True),
        "simulated": description.simulated,
        "frame_period_s": description.frame_period_s,
        "depth_pitch_um": description.depth_pitch_mm and description.depth_pitch_mm * 1000,
        "reference_lines": 0 if description.reference_lines is None else len(description.reference_lines),
        "system": {key: _brief(value) for key, value in carried.items() if value is not None},
        "pipeline": description.pipeline,
    }


def check_output(path: PathLike, force: bool, source: Any = None) -> Path:
    """Refuse an output that can't be written, or would destroy something, before any work is done."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist; make it first")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and isinstance(source, str | Path) and Path(source).exists() and path.samefile(source):
        raise InputError(f"{path} is also the source; choose another name for the output")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or overwrite it with --force")
    return path


def _configured(
    source: Any, pipeline: Pipeline, system: PathLike | System | None, settings: Mapping[str, Any] | None
) -> tuple[Feed, Pipeline]:
    settings = settings or {}
    of_source = {k: v for k, v in settings.items() if k.lower().startswith(("source.", "system."))}
    pipeline = pipeline.with_settings({k: v for k, v in settings.items() if k not in of_source})
    if not isinstance(source, Feed):
        return open_source(source, system, of_source), pipeline
    if system or of_source:
        raise InputError(f"{source.name} is already open; give its system and settings to liveoct.open")
    return source, pipeline


def _check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise InputError(f"{name.replace('_', ' ')} is {value!r}; give a number above zero")


def _brief(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist() if value.size <= 8 else f"table of {' by '.join(map(str, value.shape))}"
    return value
