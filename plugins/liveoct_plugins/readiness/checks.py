"""The morning check. Each part gives a finding, and one that fails says what to do."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import liveoct
from liveoct import LiveOCTError, Pipeline, System
from liveoct_plugins.readiness import device, disk, instrument
from liveoct_plugins.readiness.device import KeptFrames
from liveoct_plugins.readiness.finding import Finding, Verdict
from liveoct_plugins.readiness.trial_run import trial_run


def check(
    source: Any,
    pipeline: str | Path | Pipeline = "structure",
    *,
    system: str | Path | System | None = None,
    settings: Mapping[str, Any] | None = None,
    folder: str | Path = ".",
    minutes: float = 60,
    max_age_days: float = 30,
    line_rate: float | None = None,
) -> Iterator[Finding]:
    """With the reference phantom under the probe. `folder` is where a case of so many `minutes` will be recorded."""
    of_source, _ = liveoct.split_settings(settings or {})
    try:
        frames, finding = device.look_at(source, system, of_source)
    except LiveOCTError as error:
        yield Finding(device.NAME, "FAILED", str(error))
        yield Finding("the rest", "not checked", "it needs frames")
        return
    yield finding
    description = frames.description
    yield Finding("age of the calibration", *instrument.calibration_age(description.system, max_age_days))
    yield _guarded("signal and saturation", instrument.signal, frames)
    yield _guarded("reference phantom", instrument.reference_phantom, frames)

    frame_period_s = description.frame_period_s or frames.period_s or 1 / 30
    line_rate_hz = line_rate or description.lines / frame_period_s
    yield from trial_run(source, pipeline, system, settings, line_rate_hz)
    bytes_per_line = frames.kept[0][description.raw_name].nbytes / description.lines
    yield from disk.speed_and_space(Path(folder), bytes_per_line * line_rate_hz, minutes)


def _guarded(name: str, part: Callable[[KeptFrames], tuple[Verdict, str]], frames: KeptFrames) -> Finding:
    try:
        return Finding(name, *part(frames))
    except LiveOCTError as error:
        return Finding(name, "FAILED", str(error).replace(KeptFrames.__name__, "the scanner"))
