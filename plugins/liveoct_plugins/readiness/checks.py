"""The morning check. Each part gives a finding, and one that fails says what to do."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

import liveoct
from liveoct import Description, Event, Frame, Gap, LineFlag, LiveOCTError, Pipeline, SourceItem, System

LOOK_S, RUN_S, WRITE_S = 1.5, 4.0, 1.5
KEPT_FRAMES, KEPT_BYTES = 8, 100_000_000
RATE_TOLERANCE = 0.15
MIN_TISSUE_SHARE, MAX_SATURATED_SHARE = 0.2, 0.01
PHANTOM_TOLERANCE = 0.1
MAX_SKIPPED_SHARE = 0.02
DISK_MARGIN = 1.3


class Finding(NamedTuple):
    name: str
    verdict: Literal["ok", "FAILED", "not checked"]
    text: str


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
        sample, finding = _look(source, system, of_source)
    except LiveOCTError as error:
        yield Finding("device and trigger", "FAILED", str(error))
        yield Finding("the rest", "not checked", "it needs frames")
        return
    yield finding
    description = sample.description
    yield _age(description.system, max_age_days)
    yield _guarded("signal and saturation", _signal, sample)
    yield _guarded("reference phantom", _phantom, sample)
    rate_hz = line_rate or description.lines / (description.frame_period_s or sample.period_s or 1 / 30)
    yield from _keeping_up(source, pipeline, system=system, settings=settings, line_rate=rate_hz)
    yield from _disk(
        Path(folder), sample.frames_kept[0][description.raw_name].nbytes * rate_hz / description.lines, minutes
    )


@liveoct.source()
class _Sample:
    """A few of the device's frames, so that each check has the same ones."""

    def __init__(self, description: Description, frames: list[Frame], period_s: float | None) -> None:
        self.description, self.frames_kept, self.period_s = description, frames, period_s

    def open(self, system: System) -> Description:
        return self.description.changed(frames=len(self.frames_kept), numbered=False)

    def frames(self) -> Iterator[SourceItem]:
        return iter(self.frames_kept)


def _look(source: Any, system: Any, settings: Mapping[str, Any]) -> tuple[_Sample, Finding]:
    kept, times_s, lost, name = list[Frame](), list[float](), list[Gap](), "device and trigger"
    with liveoct.open(source, system, settings) as feed:
        description, is_device, start_s = feed.description, feed.plugin.self_paced, time.monotonic()
        for item in feed.events():
            if isinstance(item, Event) and item.kind == "trouble":
                raise liveoct.RunError(item.data["text"])
            if isinstance(item, Gap):
                lost.append(item)
            elif isinstance(item, Frame):
                times_s.append(time.monotonic())
                has_room = (
                    len(kept) * item[description.raw_name].nbytes < KEPT_BYTES
                    and len(kept) * description.lines < KEPT_FRAMES * 512
                )
                kept += [item] * (
                    has_room and item[description.raw_name].shape == (description.lines, description.samples)
                )
                if times_s[-1] - times_s[0] > LOOK_S or not (is_device or has_room):
                    break
            elif time.monotonic() - max([start_s, *times_s[-1:]]) > 4 * LOOK_S + 3 * (description.frame_period_s or 0):
                break
    if not kept:
        raise liveoct.RunError("no frame has come; check the trigger and, in [scan], the sync")
    size = f"{description.lines} lines of {description.samples} samples"
    if not is_device:
        return _Sample(description, kept, None), Finding(name, "ok", f"{feed.name} is no device; it gives {size}")
    period_s = (times_s[-1] - times_s[0]) / max(len(times_s) - 1 + sum(gap.frames for gap in lost), 1)
    sample, raw = _Sample(description, kept, period_s), [frame[description.raw_name] for frame in kept[-2:]]
    fault = ""
    if lost:
        fault = (
            f"{sum(gap.frames for gap in lost)} frames were lost ({lost[0].cause}); check the cable, or raise buffers"
        )
    elif len(raw) == 2 and np.array_equal(raw[0], raw[1]):
        fault = "it repeats one frame; turn its test image off, or restart it"
    elif len(times_s) > 4 and abs((description.frame_period_s or period_s) / period_s - 1) > RATE_TOLERANCE:
        share = (description.frame_period_s or 0) / period_s
        fault = f"lines come at {share:.0%} of line_rate_hz; correct that, or check for missed triggers"
    return sample, Finding(
        name, "FAILED" if fault else "ok", fault or f"{1 / (period_s or np.inf):.1f} frames a second of {size}"
    )


def _guarded(name: str, part: Any, sample: _Sample) -> Finding:
    try:
        return Finding(name, *part(sample))
    except LiveOCTError as error:
        return Finding(name, "FAILED", str(error).replace("_Sample", "the scanner"))


def _age(system: System, max_days: float) -> Finding:
    name, remedy = "age of the calibration", "run liveoct calibrate, and give its file with --system"
    if system.simulated and not system.calibrated_at:
        return Finding(name, "not checked", "a simulated instrument doesn't drift")
    try:
        days = (
            datetime.now().astimezone() - datetime.fromisoformat(system.calibrated_at).astimezone()
        ).total_seconds() / 86_400
    except ValueError:
        return Finding(name, "FAILED", f"calibrated_at is '{system.calibrated_at}', which is no date; {remedy}")
    if days < -1:
        return Finding(
            name, "FAILED", f"calibrated_at is {system.calibrated_at}, in the future; check this computer's clock"
        )
    text = f"{max(days, 0):.0f} days"
    return (
        Finding(name, "ok", text)
        if days <= max_days
        else Finding(name, "FAILED", f"{text}, over {max_days:g}; {remedy}")
    )


def _signal(sample: _Sample) -> tuple[str, str]:
    results = liveoct.process(sample, Pipeline.load("structure").pruned_to(["surface"]))
    saturated = np.mean(results.get("line_flags", np.zeros(1, np.uint8)) & LineFlag.SATURATED > 0)
    if saturated > MAX_SATURATED_SHARE:
        return "FAILED", f"{saturated:.0%} of the lines are saturated; lower the light, or tilt the sample"
    if (share := np.isfinite(results["surface"]).mean()) < MIN_TISSUE_SHARE:
        return (
            "FAILED",
            f"only {share:.0%} of the lines show a sample; turn the light on, and bring the phantom into range",
        )
    return "ok", f"{share:.0%} of the lines show a sample, and {saturated:.1%} are saturated"


def _phantom(sample: _Sample) -> tuple[str, str]:
    stored = sample.description.system.phantom_per_mm
    if not (stored or sample.description.depth_pitch_mm):
        return "not checked", "it needs the pixel pitch, and phantom_per_mm in the system file"
    rows = liveoct.process(sample, Pipeline.load("attenuation").pruned_to(["en_face"]))["en_face"]
    if not np.isfinite(rows).any():
        return "FAILED" if stored else "not checked", "no attenuation can be measured; put the phantom under the probe"
    now = float(np.nanmedian(rows))
    if not stored:
        return (
            "not checked",
            f"it reads {now:.2f}/mm; if that is the phantom, put phantom_per_mm = {now:.2f} in the system file",
        )
    text = f"it reads {now:.2f}/mm, and {stored:g} is stored"
    if abs(now / stored - 1) > PHANTOM_TOLERANCE:
        return "FAILED", f"{text}; check that it is the right phantom, clean the probe, and calibrate again"
    return "ok", text


def _keeping_up(source: Any, pipeline: Any, **options: Any) -> Iterator[Finding]:
    try:
        running = liveoct.run(source, pipeline, seconds=RUN_S, loop=True, headless=True, **options)
    except LiveOCTError as error:
        yield Finding("stages and models", "FAILED", str(error).partition("\nTraceback")[0])
        yield Finding("keeping up", "not checked", "the pipeline doesn't start")
        return
    models = [str(s["settings"]["model"]) for s in running.status()["stages"].values() if s["settings"].get("model")]
    running.wait()
    report = running.report()
    try:
        running.close()
    except LiveOCTError as error:
        report["faults"].append(str(error))
    if report["faults"]:
        yield Finding("stages and models", "FAILED", f"{report['faults'][0]}; mend that stage, or take it out")
    else:
        yield Finding(
            "stages and models", "ok", ", ".join(report["stages"]) + "".join(f"; {m} matches" for m in {*models})
        )
    # The first that skips is the cause: those after it skip what it does.
    shares = {name: stage["skipped"] / max(report["acquired"], 1) for name, stage in report["stages"].items()}
    if slow := next((name for name, share in shares.items() if share > MAX_SKIPPED_SHARE), None):
        costs = {name: report["stages"][name]["cost_ms"] or 0 for name in shares if shares[name] > MAX_SKIPPED_SHARE}
        remedy = "close other programs, lower the line rate, or take that stage out"
        slowest = max(costs, key=costs.__getitem__)
        text = f"{shares[slow]:.0%} of the frames are skipped, and {slowest} takes longest; {remedy}"
        yield Finding("keeping up", "FAILED", text)
    elif report["lost"]:
        yield Finding(
            "keeping up", "FAILED", f"the source lost {report['lost']} frames; close other programs, or raise buffers"
        )
    else:
        yield Finding("keeping up", "ok", f"{report['acquired']} frames at {options['line_rate']:,.0f} lines/s")


def _disk(folder: Path, bytes_per_s: float, minutes: float) -> Iterator[Finding]:
    try:
        free = shutil.disk_usage(folder).free
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            block, start_s = os.urandom(1 << 24), time.monotonic()  # which no disk can compress
            while time.monotonic() - start_s < WRITE_S and file.tell() < min(free / 2, max(4 * bytes_per_s, 1 << 26)):
                file.write(block)
                os.fsync(file.fileno())
            speed = file.tell() / (time.monotonic() - start_s)
    except OSError as error:
        yield Finding(
            "disk", "FAILED", f"{folder}: {error.strerror}; give a folder that you may write to, with --folder"
        )
        return
    text, is_fast = (
        f"{speed / 1e6:,.0f} MB/s, and the scanner gives {bytes_per_s / 1e6:,.0f}",
        speed >= DISK_MARGIN * bytes_per_s,
    )
    yield Finding("disk speed", "ok" if is_fast else "FAILED", text + "; record to a faster disk" * (not is_fast))
    room = free / bytes_per_s / 60
    text = f"room for {room:,.0f} minutes" + f", not {minutes:g}; make room, or record elsewhere" * (room < minutes)
    yield Finding("disk space", "ok" if room >= minutes else "FAILED", text)
