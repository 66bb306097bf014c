"""Throughput, memory and start-up. Rates drift with the machine's load, so baselines are interleaved."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import aiohttp
import numpy as np
import psutil

import liveoct
from liveoct_plugins.bench.baselines import BareFftw, plain_reconstruction
from liveoct_plugins.bench.common import calls_per_s, held_to, medians, paced, report_of, simulated, suits_demo_model
from liveoct_plugins.reconstruction.stage import Reconstruct
from liveoct_plugins.reconstruction.transform import Transform

PACED_SHARE = 0.7


def throughput(samples: int, lines: int, rounds: int, seconds: float) -> dict[str, Any]:
    """Medians over the rounds, of each rate and of its ratio to bare FFTW just before and after it."""
    feed = simulated(lines, samples)
    frames, description, cores = [frame["spectra"] for frame in feed], feed.description, liveoct.thread_budget()
    assert description.reference_lines is not None
    background = description.reference_lines.mean(axis=0, dtype=np.float32)
    transform = Transform(description.system.sample_places(samples), description.system.dispersion_phase_rad(samples))
    reconstruct, header = Reconstruct(), liveoct.Header()
    reconstruct.prepare(description)
    bare, memory_mb = BareFftw(samples, cores), []

    def rate_of(call: Callable[[np.ndarray], object]) -> float:
        return calls_per_s(call, frames, seconds) * lines

    def pipeline_rate(preset: str, count: int) -> float:
        with held_to(count):
            return float(report_of(feed, preset, line_rate="max", seconds=2 * seconds)["lines_per_s"])

    presets = ["attenuation", *["brain"] * suits_demo_model(samples, lines)]
    counts = sorted({min(2**power, cores) for power in range(cores.bit_length() + 1)})
    subjects: dict[tuple[str, int], Callable[[], float]] = {
        ("reconstruct, plain NumPy", 1): lambda: rate_of(lambda s: plain_reconstruction(transform, s, background)),
        ("reconstruct", 1): lambda: rate_of(lambda spectra: reconstruct(spectra, header)),
        **{(preset, count): partial(pipeline_rate, preset, count) for preset in presets for count in counts},
    }
    measured: dict[tuple[str, int], list[tuple[float, float]]] = {key: [] for key in subjects}
    for _ in range(rounds):
        for (name, count), subject in subjects.items():
            before = bare.lines_per_s(count, seconds / 2)
            rate = subject()
            measured[name, count].append((rate, (before + bare.lines_per_s(count, seconds / 2)) / 2))
        memory_mb.append(round(psutil.Process().memory_info().rss / 1e6))
    rows = []
    for (name, count), pairs in measured.items():
        row: dict[str, Any] = {"subject": name, "cores": count, **medians(pairs)}
        if name in presets:
            gains = (own / on_one for (own, _), (on_one, _) in zip(pairs, measured[name, 1], strict=True))
            row |= {"subject": f"{name} preset, through ZeroMQ", "over_one_core": round(median(gains), 2)}
            with held_to(count):
                row["paced"] = paced(feed, name, PACED_SHARE * row["lines_per_s"], seconds=2 * rounds * seconds)
        rows.append(row)
    return {"samples": samples, "lines": lines, "rates": rows, "memory_mb_by_round": memory_mb}


def first_picture_s() -> float:
    """From the start of `liveoct run simulator --pipeline attenuation` until its console has sent a picture."""

    async def fetch(address: str) -> None:
        async with aiohttp.ClientSession() as session, session.ws_connect(address.replace("/?", "/pictures?")) as link:
            while True:
                await link.send_str("{}")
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
