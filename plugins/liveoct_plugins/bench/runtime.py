"""What the runtime itself costs: a hop, a swap, and recording."""

import os
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import liveoct
from liveoct import Pipeline
from liveoct_plugins.bench.common import report_of, simulated

LINES = SAMPLES = 1024
HOPS_PER_S = 200
SWAP_LINES_PER_S = 50_000
_RECORDED_FRAMES_PER_S = 600
_EMPTY = f"{__name__}:empty"


@liveoct.stage(gives="nothing")
def empty(spectra: np.ndarray) -> np.ndarray:
    return np.zeros(())


def measure(folder: Path, rounds: int, seconds: float) -> dict[str, Any]:
    feed = simulated(LINES, SAMPLES)
    hops = {f"hop_{where}_ms": _hop_ms(feed, where, rounds * seconds) for where in ("thread", "process")}
    return hops | _recorder(feed, folder, rounds, seconds) | _swaps(rounds, seconds)


def _hop_ms(feed: liveoct.Feed, run_in: str, seconds: float) -> float:
    """From the source's thread, through the hub, until a stage that does nothing has returned."""
    pipeline = Pipeline().with_stage(_EMPTY, run_in=run_in)
    report = report_of(feed, pipeline, line_rate=HOPS_PER_S * LINES, seconds=seconds)
    return float(report["stages"]["empty"]["latency_ms"]["p50"])


def _recorder(feed: liveoct.Feed, folder: Path, rounds: int, seconds: float) -> dict[str, Any]:
    frames = [frame["spectra"] for frame in feed]
    count = min(round(seconds * _RECORDED_FRAMES_PER_S), shutil.disk_usage(folder).free // (4 * frames[0].nbytes)) or 1
    megabytes, pairs = count * frames[0].nbytes / 1e6, []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            start_s = time.perf_counter()
            with Path(scratch, "plain").open("wb", buffering=0) as file:
                for index in range(count):
                    file.write(frames[index % len(frames)].data)
                os.fsync(file.fileno())
            plain_s = time.perf_counter() - start_s
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            report = report_of(feed, Pipeline(), line_rate="max", frames=count, record=Path(scratch, "case.mcap"))
        pairs.append((megabytes / report["seconds"], megabytes / plain_s))
    return {
        "recorder_mb_per_s": round(median(ours for ours, _ in pairs)),
        "plain_mb_per_s": round(median(plain for _, plain in pairs)),
        "recorder_ratio": round(median(ours / plain for ours, plain in pairs), 2),
    }


def _swaps(rounds: int, seconds: float) -> dict[str, Any]:
    """In turn a new copy of the whole built-in chain, and of a stage in a process of its own."""
    latencies_ms: list[float] = []

    @liveoct.sink(takes=("en_face", "nothing"))
    class Clock:
        def write(self, frame: liveoct.Frame) -> None:
            latencies_ms.append((time.perf_counter_ns() - frame.header.monotonic_ns) / 1e6)

    pipeline = Pipeline.load("attenuation").with_stage(_EMPTY).with_sink(Clock)
    with liveoct.run(simulated(LINES // 2, SAMPLES), pipeline, line_rate=SWAP_LINES_PER_S, headless=True) as running:
        running.wait(max(rounds * seconds, 0.1))
        calm_ms, skipped = latencies_ms.copy() or [0.0], running.report()["sinks"]["clock"]["skipped"]
        for swap in range(2 * rounds):
            running.set({"posterior.width_um": 150 + swap})
            running.wait(seconds / 4)
            running.restart("empty")
            running.wait(seconds / 4)
        swapping_ms, skipped = latencies_ms[len(calm_ms) :], running.report()["sinks"]["clock"]["skipped"] - skipped
    figures_ms = {"calm_p50": median(calm_ms), "calm_max": max(calm_ms), "swap_max": max(swapping_ms)}
    figures_ms["swap_delay"] = figures_ms["swap_max"] - figures_ms["calm_p50"]
    counts = {"swap_lines_per_s": SWAP_LINES_PER_S, "swaps": 4 * rounds, "swap_skipped": skipped}
    return counts | {f"{name}_ms": round(value, 1) for name, value in figures_ms.items()}
