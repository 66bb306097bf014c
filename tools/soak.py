"""Run for a long time with all that disturbs a run.

A slow stage prints to a terminal that nobody reads. Stages are swapped, workers are killed, recordings follow each
other, and a viewer and an OpenIGTLink client come and go.

It fails if memory or the picture's age grows, if a frame is missing from a recording, or if the counts don't add up.
"""

import argparse
import asyncio
import itertools
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

import aiohttp
import numpy as np
import psutil

import liveoct

LINES = 512
SWAP_PERIOD_S, RECORDING_S, VIEWING_S, AWAY_S = 2, 10, 4, 2
KILL_PERIOD_S = 18
"""So that the console, which gets every other, has worked long enough to be restarted again."""
IGTL_HEADER_BYTES = 58
MAX_GROWTH = 1.15
MAX_ADDED_AGE_MS = 30

SLOW = """
import time
import liveoct

@liveoct.stage(gives="slow")
def slow(surface, *, seconds: float):
    print("chatter " * 20)
    time.sleep(seconds)
    return surface + {}
"""
PIPELINE = "extends = 'attenuation'\n[stages.slow]\nuse = 'slow.py:slow'\nsettings = {{ seconds = {} }}"


class Soak:
    def __init__(self, folder: Path, process: subprocess.Popen[bytes]) -> None:
        self.folder, self.process, self.run = folder, psutil.Process(process.pid), connected(process)
        self.address = self.run.status()["console"]
        self.igtl_ages_ms: list[tuple[float, float]] = []
        self.ages_ms: list[tuple[float, float]] = []
        self.calm_ages_ms: list[tuple[float, float]] = []
        self.disturbances = 0
        self.memory_mb: list[tuple[float, float]] = []
        self.swaps = self.kills = self.checked_frames = 0

    async def view(self) -> None:
        while True:
            with suppress(aiohttp.ClientError, aiohttp.WSMessageTypeError):  # the console has been killed
                await self.view_for_a_while()
            await asyncio.sleep(AWAY_S)

    async def view_for_a_while(self) -> None:
        url, until_s = self.address.replace("/?", "/pictures?"), time.perf_counter() + VIEWING_S
        async with aiohttp.ClientSession() as session, session.ws_connect(url) as link:
            while (asked_s := time.perf_counter()) < until_s:
                await link.send_str("{}")
                data = await link.receive_bytes()
                if picture := json.loads(data[4 : 4 + int.from_bytes(data[:4], "little")])["picture"]:
                    age_ms = 1000 * (time.perf_counter() - asked_s) - picture["acquired_at_ms"]
                    self.ages_ms.append((asked_s, age_ms))
                    if not self.disturbances:
                        self.calm_ages_ms.append((asked_s, age_ms))

    async def navigate(self) -> None:
        await asyncio.sleep(AWAY_S)
        port = self.run.status()["igtl_port"]
        while True:
            await asyncio.to_thread(self.navigate_for_a_while, port)
            await asyncio.sleep(AWAY_S)

    def navigate_for_a_while(self, port: int) -> None:
        until_s = time.perf_counter() + VIEWING_S
        with socket.create_connection(("127.0.0.1", port), 30) as link, link.makefile("rb") as stream:
            while time.perf_counter() < until_s:
                name, seconds, fraction, size = struct.unpack(">14x20s2IQ8x", stream.read(IGTL_HEADER_BYTES))
                stream.read(size)
                if name.startswith(b"SIM_bscan"):
                    self.igtl_ages_ms.append((time.perf_counter(), 1000 * (time.time() - seconds - fraction / 2**32)))

    def kill(self) -> None:
        """The slow stage's process and the console's in turn. It returns when that works again."""
        group, name = ("sinks", "console") if self.kills % 2 else ("stages", "slow")
        workers = [child for child in self.process.children() if "child_main" in " ".join(child.cmdline())]
        worker = max(workers, key=lambda own: (bool(own.net_connections()) == (name == "console"), own.create_time()))
        restarts, deadline_s = self.run.status()[group][name]["restarts"], time.perf_counter() + KILL_PERIOD_S
        worker.kill()
        self.kills += 1
        while (step := self.run.status()[group][name])["restarts"] == restarts or step["state"] != "running":
            assert time.perf_counter() < deadline_s, f"{name} has not come back"
            time.sleep(0.1)

    async def disturb(self, job: Callable[..., object], *arguments: object) -> None:
        """Starting a process or reading a file back takes a core. How many pictures meet that is chance, not growth."""
        self.disturbances += 1
        try:
            await asyncio.to_thread(job, *arguments)
        finally:
            self.disturbances -= 1

    async def swap(self) -> None:
        start_s = time.perf_counter() - KILL_PERIOD_S / 2
        while True:
            await asyncio.sleep(SWAP_PERIOD_S)
            family = [self.process, *self.process.children(recursive=True)]
            sizes = (member.as_dict(["memory_info"])["memory_info"] for member in family if member.is_running())
            self.memory_mb.append((time.perf_counter(), sum(size.rss for size in sizes if size) / 1e6))
            if self.swaps % 2:
                await asyncio.to_thread(self.run.set, {"posterior.width_um": 150 + self.swaps % 50})
            else:
                (self.folder / "slow.py").write_text(SLOW.format(self.swaps))
                await self.disturb(self.run.reload)
            self.swaps += 1
            if time.perf_counter() - start_s > (self.kills + 1) * KILL_PERIOD_S:
                with suppress(psutil.NoSuchProcess):  # one that has just been replaced
                    await self.disturb(self.kill)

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
        tasks = [asyncio.create_task(job()) for job in (self.view, self.navigate, self.swap, self.record)]
        for failed in (await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION))[0]:
            failed.result()


def connected(process: subprocess.Popen[bytes]) -> liveoct.Remote:
    while process.poll() is None:
        with suppress(liveoct.InputError):
            return liveoct.connect(process.pid)
        time.sleep(0.2)
    raise SystemExit("the run didn't start")


def by_fifth(samples: list[tuple[float, float]]) -> list[np.ndarray]:
    times_s, values = np.array(samples).T
    return np.split(values, np.searchsorted(times_s, np.linspace(times_s[0], times_s[-1], 6)[1:-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--line-rate", type=float, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "slow.py").write_text(SLOW.format(-1))
        (folder / "soak.toml").write_text(PIPELINE.format(1.1 * LINES / options.line_rate))
        command = (
            f"-m liveoct run simulator --pipeline soak.toml --case case --report report.json --set source.lines={LINES}"
        )
        arguments = [sys.executable, *command.split(), "--igtl", "0", "--line-rate", str(options.line_rate)]
        _, terminal = os.openpty()
        with subprocess.Popen(arguments, cwd=folder, stdout=terminal, stderr=terminal) as process:
            try:
                soak = Soak(folder, process)
                asyncio.run(soak.go_on(60 * options.minutes))
            finally:
                process.terminate()
        for path in sorted(folder.glob("case/*.mcap")):
            soak.check(path)
        report = json.loads((folder / "report.json").read_text())

    memory, ages, calm_ages = map(by_fifth, (soak.memory_mb, soak.ages_ms, soak.calm_ages_ms))
    print(f"{report['acquired']:,} frames, {soak.checked_frames:,} read back, {soak.swaps} swaps, {soak.kills} kills")
    print("By fifth of the run:")
    print("  memory of all processes, median MB:", *(f"{median(part):.0f}" for part in memory))
    for title, percent in (("median", 50), ("p99", 99), ("max", 100)):
        print(f"  age at the viewer, {title} ms:", *(f"{np.percentile(part, percent):.0f}" for part in ages))
    print("  the same between reloads and read-backs, median ms:", *(f"{median(part):.0f}" for part in calm_ages))
    print(
        "  age at the OpenIGTLink client, median ms:", *(f"{median(part):.0f}" for part in by_fifth(soak.igtl_ages_ms))
    )
    steps = report["stages"] | report["sinks"]
    for key in ("skipped", "failed", "restarts"):
        print(f"{key}:", ", ".join(f"{name} {counts[key]:,}" for name, counts in steps.items() if counts[key]))
    totals = {sum(counts[key] for key in ("processed", "skipped", "failed")) for counts in steps.values()}
    assert process.returncode == 0 and all("signal 9" in fault for fault in report["faults"]), report["faults"]
    assert totals == {soak.checked_frames} == {report["acquired"]}, "the counts don't add up"
    # The first fifth is left out: the pools fill then.
    assert median(memory[-1]) <= MAX_GROWTH * median(memory[1]), "memory grows"
    assert median(calm_ages[-1]) <= median(calm_ages[1]) + MAX_ADDED_AGE_MS, "the picture's age grows"


if __name__ == "__main__":
    main()
