"""Throughput, memory and start-up. Rates drift with the machine's load, so baselines are interleaved."""

import asyncio
import itertools
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import aiohttp
import numpy as np
import psutil

import liveoct
from liveoct_plugins.bench.baselines import BareFftw, plain_reconstruction
from liveoct_plugins.reconstruction.stage import Reconstruct, dispersion_phase_rad
from liveoct_plugins.reconstruction.transform import Transform

INSTRUMENT = "spectral-930"  # tissue fills more of its range than the other's, which is more work
BSCANS = 16


def throughput(samples: int, lines: int, rounds: int, seconds: float) -> dict[str, Any]:
    """Medians over the rounds, of each rate and of its ratio to bare FFTW just before and after it."""
    values = {"instrument": INSTRUMENT, "samples": samples, "lines": lines, "bscans": BSCANS}
    feed = liveoct.open("simulator", settings={f"source.{key}": value for key, value in values.items()})
    frames, description, cores = ([frame["spectra"] for frame in feed], feed.description, liveoct.thread_budget())
    assert description.reference_lines is not None
    background = description.reference_lines.mean(axis=0, dtype=np.float32)
    transform = Transform(description.system.sample_places(samples), dispersion_phase_rad(description.system, samples))
    reconstruct, header = Reconstruct(), liveoct.Header()
    reconstruct.prepare(description)
    bare, memory_mb = BareFftw(samples, cores), []

    def rate_of(call: Callable[[np.ndarray], object]) -> float:
        start_s = time.perf_counter()
        for count, spectra in enumerate(itertools.cycle(frames), 1):  # noqa: B007
            call(spectra)
            if (elapsed_s := time.perf_counter() - start_s) >= seconds:
                break
        return count * lines / elapsed_s

    def pipeline_rate() -> float:
        with liveoct.run(feed, "attenuation", line_rate="max", seconds=2 * seconds, headless=True) as running:
            running.wait()
            memory_mb.append(psutil.Process().memory_info().rss / 1e6)
        report = running.report()
        if report["faults"]:
            raise liveoct.RunError(report["faults"][0])
        return float(report["lines_per_s"])

    subjects: dict[str, tuple[int, Callable[[], float]]] = {
        "reconstruct, plain NumPy": (1, lambda: rate_of(lambda s: plain_reconstruction(transform, s, background))),
        "reconstruct": (1, lambda: rate_of(lambda spectra: reconstruct(spectra, header))),
        "attenuation preset, through ZeroMQ": (cores, pipeline_rate),
    }
    measured: dict[str, list[tuple[float, float]]] = {name: [] for name in subjects}
    for _ in range(rounds):
        for name, (threads, subject) in subjects.items():
            before, rate, after = (
                bare.lines_per_s(threads, seconds / 2),
                subject(),
                bare.lines_per_s(threads, seconds / 2),
            )
            measured[name].append((rate, (before + after) / 2))
    rows = {
        name: {
            "threads": subjects[name][0],
            "lines_per_s": round(median(rate for rate, _ in pairs)),
            "fftw_lines_per_s": round(median(baseline for _, baseline in pairs)),
            "ratio": round(median(rate / baseline for rate, baseline in pairs), 3),
        }
        for name, pairs in measured.items()
    }
    return {"samples": samples, "lines": lines, "rates": rows, "memory_mb_by_round": [round(mb) for mb in memory_mb]}


def first_picture_s() -> float:
    """From the start of `liveoct run simulator --pipeline attenuation` until its console has sent a picture."""

    async def fetch(address: str) -> None:
        async with aiohttp.ClientSession() as session, session.ws_connect(address.replace("/?", "/pictures?")) as link:
            while True:
                await link.send_str("next")
                if b'"layers"' in await link.receive_bytes():
                    return

    command = [sys.executable, "-m", "liveoct", "run", "simulator", "--pipeline", "attenuation", "--seconds", "0.5"]
    start_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        if not (line := process.stdout.readline()):
            raise liveoct.RunError("liveoct run did not start; its own message is above")
        asyncio.run(fetch(line.split()[-1]))
        elapsed_s = time.perf_counter() - start_s
        process.communicate()
    return round(elapsed_s, 2)
