"""The `spectroscopy` preset beside plain NumPy, and what its few bands cost in accuracy."""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil

import liveoct
from liveoct_plugins.bench.common import calls_per_s
from liveoct_plugins.spectroscopy.plain import plain_spectra

SOURCE = {"source.scene": "spheres-3", "source.bscans": 4}
BANDS_FOR_EACH_SAMPLE = 922
"""Of 1024, once the edges are trimmed."""


def measure(rounds: int, seconds: float) -> dict[str, Any]:
    """NumPy gets only the spectra to do, and none of what comes before or after them."""
    results = _stained({})
    feed, band = liveoct.open("simulator", settings=SOURCE), results.description.arrays["depth_spectra"][2]
    spectra, known = next(iter(feed))["spectra"], np.isfinite(results["depth_spectra"][0, ..., 0])

    def plain(spectra: np.ndarray) -> object:
        return plain_spectra(spectra, feed.description, band.values(), known)

    plain_rate = median(calls_per_s(plain, [spectra], seconds) for _ in range(rounds))
    rate, memory_mb = _rate_and_memory_mb(4 * rounds * seconds)
    return {
        "bands": band.size,
        "bscans_per_s": round(rate, 1),
        "plain_bscans_per_s": round(plain_rate, 1),
        "ratio": round(rate / plain_rate, 1),
        "memory_mb": round(memory_mb),
        "accuracy": _accuracy(results),
        "accuracy_per_sample": _accuracy(_stained({"depth_spectra.bands": BANDS_FOR_EACH_SAMPLE})),
    }


def _stained(settings: dict[str, Any]) -> liveoct.Results:
    pipeline = liveoct.Pipeline.load("spectroscopy").pruned_to(["spectral_cluster"])
    return liveoct.process("simulator", pipeline, settings=SOURCE | {"source.truth": True} | settings, frames=2)


def _accuracy(results: liveoct.Results) -> float:
    """Clusters have no names, so the better way of naming them counts. Unknown is wrong."""
    inside = results["true_material"] >= 0
    found, truth = results["spectral_cluster"][inside], results["true_material"][inside]
    return round(float(max(np.mean(found == truth), np.mean(found == 1 - truth))), 4)


def _rate_and_memory_mb(seconds: float) -> tuple[float, float]:
    """Of a run by itself, fit included. Memory is the most that its processes held together."""
    with tempfile.TemporaryDirectory() as folder:
        path, most = Path(folder) / "report.json", 0
        command = f"-m liveoct run simulator --pipeline spectroscopy --headless --line-rate max --seconds {seconds}"
        options = [f"--set={key}={value}" for key, value in SOURCE.items()]
        with psutil.Popen(
            [sys.executable, *command.split(), *options, "--report", path], stdout=subprocess.PIPE
        ) as run:
            while run.poll() is None:
                with suppress(psutil.Error):
                    most = max(most, sum(member.memory_info().rss for member in (run, *run.children(recursive=True))))
                    run.wait(0.2)
        if not path.exists() or (report := json.loads(path.read_text(encoding="utf-8")))["faults"]:
            raise liveoct.RunError("the spectroscopy preset failed; its message is above")
    return report["stages"]["clusters"]["processed"] / report["seconds"], most / 1e6
