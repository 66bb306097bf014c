"""Rates on the GPU, from host memory to host memory, as ratios to a bare upload. Importing this needs CuPy."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import cupy
import cupyx
import numpy as np

import liveoct
from liveoct_plugins.bench.common import BSCANS, calls_per_s, paced, report_of, simulated, suits_demo_model
from liveoct_plugins.cuda import reconstruct
from liveoct_plugins.reconstruction.stage import Reconstruct

SCANNER_LINES_PER_S = 1_600_000
PICTURES_PER_S = 30
STREAMS = 2  # one uploads while the other computes


@liveoct.sink(takes=("surface", "en_face"))
class _EveryFrame:
    def write(self, frame: liveoct.Frame) -> None:
        """Its arrays have been brought back by now."""


@liveoct.sink(takes=("intensity", "attenuation_mean"), link="newest")
class _Display:
    def write(self, frame: liveoct.Frame) -> None:
        time.sleep(1 / PICTURES_PER_S)


def card_name() -> str:
    return str(cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode())


def throughput(samples: int, lines: int, rounds: int, seconds: float) -> dict[str, Any]:
    """Medians over the rounds. The first three subjects take the whole volume as one batch."""
    feed, host = simulated(lines, samples), Reconstruct()
    host.prepare(feed.description)
    volume = cupyx.empty_like_pinned(spectra := np.stack([frame["spectra"] for frame in feed]))
    volume[:] = spectra
    preset = _with_consumers("attenuation")

    def batched(make_work: Callable[[], Callable[[Any], object]]) -> float:
        def on_own_stream(work: Callable[[Any], object]) -> float:
            def once(_: object) -> None:
                card.set(volume, stream)
                work(card)
                stream.synchronize()

            with cupy.cuda.Stream(non_blocking=True) as stream:
                card = cupy.empty_like(volume)
                once(None)
                return calls_per_s(once, [None], seconds) * BSCANS * lines

        with ThreadPoolExecutor(STREAMS) as pool:
            return sum(pool.map(on_own_stream, [make_work() for _ in range(STREAMS)]))

    def fused() -> Callable[[Any], object]:
        stage, headers = reconstruct.Reconstruct(host, feed.description), [liveoct.Header()] * BSCANS
        return lambda card: stage(card, headers)

    subjects: dict[str, Callable[[], float]] = {
        "bare pinned upload": lambda: batched(lambda: len),
        "reconstruct, plain CuPy": lambda: batched(lambda: _plain_reconstruction(host)),
        "reconstruct": lambda: batched(fused),
        "attenuation preset, through ZeroMQ": lambda: float(
            report_of(feed, preset, compute="cuda", line_rate="max", seconds=5 * seconds)["lines_per_s"]
        ),
    }
    measured = [{name: subject() for name, subject in subjects.items()} for _ in range(rounds)]
    rows = {
        name: {
            "lines_per_s": round(median(rates[name] for rates in measured)),
            "ratio": round(median(rates[name] / rates["bare pinned upload"] for rates in measured), 3),
        }
        for name in subjects
    }
    latency = paced(feed, preset, SCANNER_LINES_PER_S, compute="cuda", seconds=5 * rounds * seconds)
    figures = {"samples": samples, "lines": lines, "rates": rows, "paced": latency}
    if suits_demo_model(samples, lines):
        figures["brain_paced"] = _paced_brain(feed, 30 * rounds * seconds)
    return figures


def _paced_brain(feed: liveoct.Feed, seconds: float) -> dict[str, Any]:
    """The network runs on half of the host's cores."""
    copies = {"copies": max(liveoct.thread_budget() // 2, 1)}
    preset = _with_consumers("brain").with_table("stage", "classifier", copies, "brain", Path())
    return paced(feed, preset, SCANNER_LINES_PER_S, compute="cuda", seconds=seconds)


def _with_consumers(preset: str) -> liveoct.Pipeline:
    return liveoct.Pipeline.load(preset).with_sink(_EveryFrame, "results").with_sink(_Display, "display")


def _plain_reconstruction(host: Reconstruct) -> Callable[[Any], Any]:
    """The same arithmetic in CuPy's array operations."""
    transform = host.transform
    first, background = cupy.asarray(transform.resampling.first), cupy.asarray(host.background)
    weights = cupy.asarray(transform.resampling.weights.T, np.float32)
    factors, gain = cupy.asarray(transform.factors, np.complex64), cupy.asarray(transform.gain, np.float32)

    def work(spectra: Any) -> Any:
        fringes = spectra - background
        even = sum(fringes[..., first + tap] * weights[tap] for tap in range(len(weights)))
        field = cupy.fft.fft(even * factors)[..., : len(gain)]
        return (field.real**2 + field.imag**2) * gain

    return work
