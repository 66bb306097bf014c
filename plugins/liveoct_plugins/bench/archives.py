"""An archive on two workers of one thread each, beside one such worker."""

import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import liveoct
from liveoct_plugins.bench.common import held_to, simulated

LINES, SAMPLES, FILES = 512, 1024, 10
FRAMES_PER_S = 250
"""Of a measurement's seconds, in each file."""


def measure(folder: Path, rounds: int, seconds: float) -> dict[str, float] | None:
    """None without Dask. A worker reads and writes beside its one thread of stages, so it is also held to one core."""
    if not find_spec("distributed"):
        return None
    frames = max(round(FRAMES_PER_S * seconds), 1)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        sources = [Path(name) / f"{number}.mcap" for number in range(FILES)]
        liveoct.process(simulated(LINES, SAMPLES), liveoct.Pipeline(), frames=frames, out=sources[0])
        for source in sources[1:]:
            source.hardlink_to(sources[0])
        ways = {"one": (1, 1), "one_free": (1, 2), "two": (2, 2)}
        rates = [
            {way: frames * LINES * _files_per_s(sources, *own) for way, own in ways.items()}
            for _ in range((rounds + 1) // 2)
        ]
    ratios = {f"over_{way}": round(median(own["two"] / own[way] for own in rates), 2) for way in ("one", "one_free")}
    return {way: round(median(own[way] for own in rates)) for way in ways} | ratios


def _files_per_s(sources: list[Path], workers: int, cores: int) -> float:
    """Each worker's first file is left out, since it loads the kernels."""
    done_s: list[float] = []
    options: dict[str, Any] = {"out": sources[0].with_name("out.csv"), "workers": workers, "force": True}
    with held_to(cores, threads=workers):
        rows = liveoct.process_all(
            sources, "attenuation", progress=lambda _: done_s.append(time.perf_counter()), **options
        )
    if failed := next((row for row in rows if row["status"] != "done"), None):
        raise liveoct.RunError(failed["error"])
    return (len(sources) - workers) / (done_s[-1] - done_s[workers - 1])
