"""Whether the device gives frames, all of them, and at its rate."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import liveoct
from liveoct import Description, Event, Feed, Frame, Gap, RunError, SourceItem, System
from liveoct_plugins.readiness.finding import Finding

NAME = "device and trigger"
LOOK_S = 1.5
KEPT_LINES, KEPT_BYTES = 4096, 100_000_000
RATE_TOLERANCE = 0.15


@liveoct.source()
class KeptFrames:
    """A few of the device's frames, so that each check has the same ones."""

    def __init__(self, description: Description, kept: list[Frame], period_s: float | None) -> None:
        self.description, self.kept, self.period_s = description, kept, period_s

    def open(self, system: System) -> Description:
        return self.description.changed(frames=len(self.kept), numbered=False)

    def frames(self) -> Iterator[SourceItem]:
        return iter(self.kept)


class _Arrivals(NamedTuple):
    kept: list[Frame]
    times_s: list[float]
    """Of all frames, kept or not."""
    gaps: list[Gap]

    @property
    def lost(self) -> int:
        return sum(gap.frames for gap in self.gaps)


def look_at(source: Any, system: str | Path | System | None, settings: Mapping[str, Any]) -> tuple[KeptFrames, Finding]:
    with liveoct.open(source, system, settings) as feed:
        description, arrivals = feed.description, _watch(feed)
    if not arrivals.kept:
        raise RunError("no frame has come; check the trigger and, in [scan], the sync")
    size = f"{description.lines} lines of {description.samples} samples"
    if not feed.plugin.self_paced:
        finding = Finding(NAME, "ok", f"{feed.name} is no device; it gives {size}")
        return KeptFrames(description, arrivals.kept, None), finding
    periods = len(arrivals.times_s) - 1 + arrivals.lost
    period_s = (arrivals.times_s[-1] - arrivals.times_s[0]) / max(periods, 1)
    frames = KeptFrames(description, arrivals.kept, period_s)
    if fault := _fault_of(arrivals, description, period_s):
        return frames, Finding(NAME, "FAILED", fault)
    frames_per_s = 1 / period_s if period_s else 0
    return frames, Finding(NAME, "ok", f"{frames_per_s:.1f} frames a second of {size}")


def _watch(feed: Feed) -> _Arrivals:
    """A device for `LOOK_S`, and a file only until enough frames are kept."""
    description = feed.description
    patience_s = 4 * LOOK_S + 3 * (description.frame_period_s or 0)
    kept: list[Frame] = []
    times_s: list[float] = []
    gaps: list[Gap] = []
    last_s = time.perf_counter()
    for item in feed.events():
        if isinstance(item, Event) and item.kind == "trouble":
            raise RunError(item.data["text"])
        if isinstance(item, Gap):
            gaps.append(item)
        elif isinstance(item, Frame):
            last_s = time.perf_counter()
            times_s.append(last_s)
            raw = item[description.raw_name]
            has_room = len(kept) * raw.nbytes < KEPT_BYTES and len(kept) * description.lines < KEPT_LINES
            if has_room and raw.shape == (description.lines, description.samples):
                kept.append(item)
            if last_s - times_s[0] > LOOK_S or not (feed.plugin.self_paced or has_room):
                break
        elif time.perf_counter() - last_s > patience_s:
            break
    return _Arrivals(kept, times_s, gaps)


def _fault_of(arrivals: _Arrivals, description: Description, period_s: float) -> str | None:
    if arrivals.gaps:
        return f"{arrivals.lost} frames were lost ({arrivals.gaps[0].cause}); check the cable, or raise buffers"
    last_two = [frame[description.raw_name] for frame in arrivals.kept[-2:]]
    if len(last_two) == 2 and np.array_equal(last_two[0], last_two[1]):
        return "it repeats one frame; turn its test image off, or restart it"
    if description.frame_period_s and len(arrivals.times_s) > 4:
        share = description.frame_period_s / period_s
        if abs(share - 1) > RATE_TOLERANCE:
            return f"lines come at {share:.0%} of line_rate_hz; correct that, or check for missed triggers"
    return None
