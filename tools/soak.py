"""Run for a long time with a slow stage, swaps, recordings and a viewer that comes and goes.

It fails if memory or the picture's age grows, if a frame is missing from a recording, or if the counts don't add up.
"""

import argparse
import asyncio
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import aiohttp
import numpy as np
import psutil

import liveoct

LINES = 512
SWAP_PERIOD_S, RECORDING_S, VIEWING_S, AWAY_S = 2, 10, 4, 2
MAX_GROWTH = 1.15
MAX_ADDED_AGE_MS = 30

SLOW = """
import time
import liveoct

@liveoct.stage(gives="slow")
def slow(surface, *, seconds: float):
    time.sleep(seconds)
    return surface + {}
"""
PIPELINE = "extends = 'attenuation'\n[stages.slow]\nuse = 'slow.py:slow'\nsettings = {{ seconds = {} }}"


class Soak:
    def __init__(self, folder: Path, process: subprocess.Popen[str]) -> None:
        self.folder, self.process = folder, psutil.Process(process.pid)
        assert process.stdout
        self.address, self.run = process.stdout.readline().split()[-1], liveoct.connect(process.pid)
        self.ages_ms: list[tuple[float, float]] = []
        self.calm_ages_ms: list[tuple[float, float]] = []
        self.disturbances = 0
        self.memory_mb: list[tuple[float, float]] = []
        self.swaps = self.checked_frames = 0

    async def view(self) -> None:
        while True:
            url, until_s = self.address.replace("/?", "/pictures?"), time.monotonic() + VIEWING_S
            async with aiohttp.ClientSession() as session, session.ws_connect(url) as link:
                while (asked_s := time.monotonic()) < until_s:
                    await link.send_str("{}")
                    data = await link.receive_bytes()
                    if picture := json.loads(data[4 : 4 + int.from_bytes(data[:4], "little")])["picture"]:
                        age_ms = 1000 * (time.monotonic() - asked_s) - picture["acquired_at_ms"]
                        self.ages_ms.append((asked_s, age_ms))
                        if not self.disturbances:
                            self.calm_ages_ms.append((asked_s, age_ms))
            await asyncio.sleep(AWAY_S)

    async def disturb(self, job: Callable[..., object], *arguments: object) -> None:
        """Starting a process or reading a file back takes a core. How many pictures meet that is chance, not growth."""
        self.disturbances += 1
        await asyncio.to_thread(job, *arguments)
        self.disturbances -= 1

    async def swap(self) -> None:
        while True:
            await asyncio.sleep(SWAP_PERIOD_S)
            family = [self.process, *self.process.children(recursive=True)]
            sizes = (member.as_dict(["memory_info"])["memory_info"] for member in family if member.is_running())
            self.memory_mb.append((time.monotonic(), sum(size.rss for size in sizes if size) / 1e6))
            if self.swaps % 2:
                await asyncio.to_thread(self.run.set, {"posterior.width_um": 150 + self.swaps % 50})
            else:
                (self.folder / "slow.py").write_text(SLOW.format(self.swaps))
                await self.disturb(self.run.reload)
            self.swaps += 1

    async def record(self) -> None:
        """Each file is checked and deleted when the next is under way, so that any disk will do."""
        for number in itertools.count(1):
            await asyncio.sleep(RECORDING_S)
            if number > 1:
                await self.disturb(self.check, self.folder / f"case/{number - 1:04d}.mcap")
            await asyncio.to_thread(self.run.start_recording)

    def check(self, path: Path) -> None:
        recording = liveoct.Recording(path)
        assert recording.complete, f"{path.name} is unfinished"
        for item in recording:
            if not isinstance(item, liveoct.Description):
                assert isinstance(item, liveoct.Frame) and item.header.seq == self.checked_frames, (
                    f"{path.name}: {item}"
                )
                self.checked_frames += 1
        path.unlink()

    async def go_on(self, seconds: float) -> None:
        tasks = [asyncio.create_task(job()) for job in (self.view, self.swap, self.record)]
        for failed in (await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION))[0]:
            failed.result()


def by_fifth(samples: list[tuple[float, float]]) -> list[np.ndarray]:
    times_s, values = np.array(samples).T
    return np.split(values, np.searchsorted(times_s, np.linspace(times_s[0], times_s[-1], 6)[1:-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--line-rate", type=float, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "slow.py").write_text(SLOW.format(-1))
        (folder / "soak.toml").write_text(PIPELINE.format(1.1 * LINES / options.line_rate))
        command = (
            f"-m liveoct run simulator --pipeline soak.toml --case case --report report.json --set source.lines={LINES}"
        )
        arguments = [sys.executable, *command.split(), "--line-rate", str(options.line_rate)]
        with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            try:
                soak = Soak(folder, process)
                asyncio.run(soak.go_on(60 * options.minutes))
            finally:
                process.terminate()
                process.communicate()
        for path in sorted(folder.glob("case/*.mcap")):
            soak.check(path)
        report = json.loads((folder / "report.json").read_text())

    memory, ages, calm_ages = map(by_fifth, (soak.memory_mb, soak.ages_ms, soak.calm_ages_ms))
    print(f"{report['acquired']:,} frames, {soak.checked_frames:,} read back, {soak.swaps} swaps, by fifth of the run:")
    print("  memory of all processes, median MB:", *(f"{median(part):.0f}" for part in memory))
    for title, percent in (("median", 50), ("p99", 99), ("max", 100)):
        print(f"  age at the viewer, {title} ms:", *(f"{np.percentile(part, percent):.0f}" for part in ages))
    print("  the same between reloads and read-backs, median ms:", *(f"{median(part):.0f}" for part in calm_ages))
    print("  skipped:", ", ".join(f"{name} {counts['skipped']:,}" for name, counts in report["stages"].items()))
    totals = {sum(counts[key] for key in ("processed", "skipped", "failed")) for counts in report["stages"].values()}
    assert process.returncode == 0 and not report["faults"], report["faults"]
    assert totals == {soak.checked_frames} == {report["acquired"]}, "the counts don't add up"
    # The first fifth is left out: the pools fill then.
    assert median(memory[-1]) <= MAX_GROWTH * median(memory[1]), "memory grows"
    assert median(calm_ages[-1]) <= median(calm_ages[1]) + MAX_ADDED_AGE_MS, "the picture's age grows"


if __name__ == "__main__":
    main()
