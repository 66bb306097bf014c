"""What all benchmarks share: the frames, and two ways to time them."""

import itertools
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import median
from typing import Any, TypeVar
from unittest import mock

import psutil

import liveoct

INSTRUMENT = "spectral-930"  # tissue fills more of its range than the other's, which is more work
BSCANS = 16
DEMO_SAMPLES, DEMO_LINES = 1024, 64
"""What the demo model is for, and room for its patch."""

Item = TypeVar("Item")


def simulated(lines: int, samples: int, scene: str = "brain") -> liveoct.Feed:
    """With its volume computed, so that playing it costs nothing."""
    values = {"instrument": INSTRUMENT, "samples": samples, "lines": lines, "bscans": BSCANS, "scene": scene}
    feed = liveoct.open("simulator", settings={f"source.{key}": value for key, value in values.items()})
    list(feed)
    return feed


def suits_demo_model(samples: int, lines: int) -> bool:
    return samples == DEMO_SAMPLES and lines >= DEMO_LINES


@contextmanager
def held_to(cores: int, threads: int | None = None) -> Iterator[None]:
    """Runs that start meanwhile, with their hub, source and processes. On macOS, only their stages' threads."""
    affinity: Any = getattr(psutil.Process(), "cpu_affinity", lambda *_: [])
    allowed = affinity()
    affinity(allowed[:cores])
    try:
        with mock.patch.dict(os.environ, LIVEOCT_THREADS=str(threads or cores)):
            yield
    finally:
        affinity(allowed)


def calls_per_s(call: Callable[[Item], object], items: Sequence[Item], seconds: float) -> float:
    start_s = time.perf_counter()
    for count, item in enumerate(itertools.cycle(items), 1):  # noqa: B007
        call(item)
        if (elapsed_s := time.perf_counter() - start_s) >= seconds:
            break
    return count / elapsed_s


def medians(pairs: Sequence[tuple[float, float]]) -> dict[str, float]:
    """Of rates in lines a second, each with bare FFTW's just before and after it."""
    return {
        "lines_per_s": round(median(rate for rate, _ in pairs)),
        "fftw_lines_per_s": round(median(baseline for _, baseline in pairs)),
        "ratio": round(median(rate / baseline for rate, baseline in pairs), 3),
    }


def report_of(feed: liveoct.Feed, pipeline: str | liveoct.Pipeline, **options: Any) -> Mapping[str, Any]:
    """Of a headless run, which must have had no fault."""
    with liveoct.run(feed, pipeline, headless=True, **options) as running:
        running.wait()
    if faults := running.report()["faults"]:
        raise liveoct.RunError(faults[0])
    return running.report()


def paced(feed: liveoct.Feed, pipeline: str | liveoct.Pipeline, line_rate_hz: float, **options: Any) -> dict[str, Any]:
    """Latency from acquisition to the map, of classes if there is one, at a scanner's pace."""
    report = report_of(feed, pipeline, line_rate=line_rate_hz, **options)
    last = report["stages"].get("class_map") or report["stages"]["en_face"]
    return {
        "lines_per_s": round(line_rate_hz),
        "frame_period_ms": round(1000 * feed.description.lines / line_rate_hz, 3),
        "frames": report["acquired"],
        "skipped": last["skipped"],
        **last["latency_ms"],
    }
