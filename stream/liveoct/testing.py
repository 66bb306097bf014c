"""Checks of a plugin against the contract, for its own tests. Each raises AssertionError, or gives the cost."""

import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import liveoct
from liveoct.model.description import STANDARD_ARRAYS
from liveoct.pipeline.step import default_name
from liveoct.sdk.packages import name_for
from liveoct.sources.sequencer import FeedItem
from liveoct.sources.side_arrays import BadFrameError

TIMED_FRAMES = 20
SOURCE_TIMEOUT_S = 10.0
BLOCKED_S = 5.0


class Passed(NamedTuple):
    checks: tuple[str, ...]
    cost_ms: float
    """Of one frame."""
    lines: int
    samples: int


def check_stage(
    use: str | Callable[..., Any],
    name: str | None = None,
    *,
    pipeline: str | Path = "attenuation",
    **table: Any,
) -> Passed:
    """Run it in `pipeline` on simulated tissue, and on what a real scan also brings. `table` is as in `with_stage`."""
    __tracebackhide__ = True
    name = name or default_name(use)
    chain = liveoct.Pipeline.load(pipeline).with_stage(use, name, **table)
    step, scan = chain.steps[name], _HardScan()
    gives = [step.outputs.get(own, own) for own in step.plugin.gives]
    results: dict[str, dict[str, np.ndarray]] = {}
    specs: dict[str, liveoct.ArraySpec] = {}

    @liveoct.sink(takes=(*gives, "line_flags"))
    class Keep:
        def prepare(self, description: liveoct.Description) -> None:
            specs.update(description.arrays)

        def write(self, frame: liveoct.Frame) -> None:
            results[scan.cases[frame.header.seq]] = {key: frame[key] for key in gives if key in frame}

    with liveoct.run(scan, chain.with_sink(Keep, "checked"), line_rate="max", headless=True) as running:
        running.wait()
    report = running.report()
    for case in filter(None, scan.cases):
        _require(len(results.get(case, ())) == len(gives), f"{name} fails on {case}: {'; '.join(report['faults'])}")
    _require(not report["faults"], f"{name} fails: {'; '.join(report['faults'])}")
    checks = [f"works on {case}" for case in dict.fromkeys(filter(None, scan.cases))]
    for key in gives:
        first, again, dead = (results[case][key] for case in ("tissue", "the first frame again", "no signal"))
        _require((first.shape, first.dtype) == (dead.shape, dead.dtype), f"'{key}' changes its shape or type")
        if step.plugin.memory == "none":
            alike = np.allclose(first, again, rtol=1e-4, atol=0, equal_nan=True)
            _require(alike, f"'{key}' differs for the same frame; declare the stage's memory, or seed its randomness")
        if specs[key].class_names and key != "line_state":  # which says why there is none
            _require(dead.dtype.kind == "f" or (dead == -1).all(), f"'{key}' has a class with no signal; give -1 there")
        if (key in STANDARD_ARRAYS or specs[key].class_names) and dead.dtype.kind == "f":
            _require(np.isnan(dead).all(), f"'{key}' has values where there is no signal; keep NaN there")
    checks += ["keeps its shapes", "leaves the unknown unknown"]
    if step.plugin.memory == "none":
        checks.append("has no hidden memory")
    cost_ms = report["stages"][name]["cost_ms"] or 0.0
    return Passed(tuple(checks), cost_ms, scan.description.lines, scan.description.samples)


def check_source(source: Any, settings: Mapping[str, Any] | None = None, system: str | Path | None = None) -> Passed:
    """Read a driver's first frames, twice over. `source` is as for `liveoct.open`, so it may be a reader's file."""
    __tracebackhide__ = True
    for _ in range(2):  # the second fails if `close` has not released the device
        with liveoct.open(source, system, {f"source.{key}": value for key, value in (settings or {}).items()}) as feed:
            times_s = _read_first_frames(feed)
    description = feed.description
    checks = ("describes itself", "gives the frames that it describes", "keeps them intact", "opens again after close")
    return Passed(checks, round(1000 * float(np.median(np.diff(times_s))), 4), description.lines, description.samples)


def _read_first_frames(feed: liveoct.Feed) -> list[float]:
    """Returns the time of the start, and that of each frame."""
    __tracebackhide__ = True
    description, is_device = feed.description, feed.plugin.self_paced
    if is_device:
        _require(description.live, "a self_paced source must describe itself with live=True")
        _require(description.frame_period_s, "a self_paced source must give its frame_period_s")
    heard_s = time.perf_counter()
    times_s = [heard_s]
    raws_and_copies: list[tuple[np.ndarray, np.ndarray]] = []
    for event in _events_of(feed):
        now_s = time.perf_counter()
        if is_device:
            _require(now_s - heard_s < BLOCKED_S, "it can't be stopped while it waits; yield None")
        _require(now_s - times_s[-1] < SOURCE_TIMEOUT_S, f"no frame for {SOURCE_TIMEOUT_S:g} s")
        if isinstance(event, liveoct.Description):
            description = event
        elif isinstance(event, liveoct.Gap):
            _require(event.cause, "a gap has no cause")
        elif isinstance(event, liveoct.Frame):
            _check_frame(event, description)
            raw = event[description.raw_name]
            if is_device and raws_and_copies:
                _require(not np.array_equal(raw, raws_and_copies[-1][1]), "it gives the same frame twice")
            raws_and_copies.append((raw, raw.copy()))
            times_s.append(now_s)
            if len(times_s) > TIMED_FRAMES:
                break
        heard_s = time.perf_counter()
    are_intact = all(np.array_equal(raw, copy, equal_nan=True) for raw, copy in raws_and_copies)
    _require(are_intact, "a frame changes after it was given")
    _require(len(times_s) > 1, "it gives no frame")
    return times_s


def _events_of(feed: liveoct.Feed) -> Iterator[FeedItem]:
    try:
        yield from feed.events()
    except BadFrameError as error:
        raise AssertionError(str(error)) from None


def _check_frame(frame: liveoct.Frame, description: liveoct.Description) -> None:
    __tracebackhide__ = True
    for name, spec in description.arrays.items():
        if name not in frame:
            _require(spec.axis_names[:1] != ("line",), f"a frame lacks '{name}'")
            continue
        dtype, shape = frame[name].dtype.name, frame[name].shape
        _require(spec.dtype in (None, dtype), f"'{name}' is {dtype}, but is described as {spec.dtype}")
        _require(spec.axes is None or shape == spec.shape, f"'{name}' is {shape}, but is described as {spec.shape}")
    raw, bits = frame[description.raw_name], description.system.bits
    _require(not bits or raw.dtype.kind != "u" or raw.max() < 2**bits, f"a count is {raw.max()}, but bits is {bits}")


def _require(condition: object, fault: str) -> None:
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(fault)


@liveoct.source()
class _HardScan:
    """`cases` names each frame, by its number."""

    def __init__(self) -> None:
        with liveoct.open(name_for("simulator"), settings={"source.bscans": 2}) as feed:
            self.description = feed.description.changed(frames=None, live=False, arrays={})
            self._tissue, self._other = (frame["spectra"] for frame in feed)
        self.cases: list[str] = []

    def open(self, system: liveoct.System) -> liveoct.Description:
        return self.description

    def frames(self) -> Iterator[liveoct.SourceItem]:
        tissue, spoiled = self._tissue, self._tissue.copy()
        spoiled[::7] = np.iinfo(spoiled.dtype).max
        assert self.description.reference_lines is not None
        air = np.resize(self.description.reference_lines, tissue.shape).astype(tissue.dtype)
        script: list[tuple[str, liveoct.SourceItem]] = [
            ("tissue", tissue),
            *[("other tissue", self._other)] * TIMED_FRAMES,
            ("saturated lines", spoiled),
            ("air", air),
            ("no signal", np.zeros_like(tissue)),
            ("the first frame again", tissue),
            ("", liveoct.Gap(1, "a test")),
            ("a frame after a gap", self._other),
            ("a frame of another size", tissue[:333]),
        ]
        for case, item in script:
            self.cases.append(case)
            yield item
