"""Helpers that several test modules share."""

import asyncio
import io
import json
import logging
import os
import queue
import re
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import aiohttp
import numpy as np
import psutil
import pytest

import liveoct
from liveoct.cli.main import carry_out

COMMAND = [sys.executable, "-m", "liveoct"]
ROOT = Path(__file__).resolve().parents[1]


def cli(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)


def cli_here(*arguments):
    """As `cli`, but in this process, which saves a second. Not for live runs, signals or what native code prints."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as end:
        patch.setattr(sys, "argv", ["liveoct", *map(str, arguments)])
        patch.setattr(sys, "stdout", stdout)
        patch.setattr(sys, "stderr", stderr)
        patch.setattr(logging.getLogger(), "handlers", [logging.StreamHandler(stderr)])
        carry_out()
    return subprocess.CompletedProcess(arguments, end.value.code, stdout.getvalue(), stderr.getvalue())


def start(*arguments):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def still_running(processes):
    """Those that don't end within a minute. One that nobody is left to reap has ended."""

    def runs(process):
        # Wine goes on listing one that ended while it waited on a socket, but has no program to name for it.
        with suppress(psutil.NoSuchProcess, OSError):
            psutil.Process(process.pid).name()
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    for _ in range(600):
        if not (processes := [process for process in processes if runs(process)]):
            break
        psutil.wait_procs(processes, timeout=0.1)
    return processes


def need(program):
    """Its path. CI must have it, and elsewhere the test is skipped."""
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"there is no {program} on the PATH")
    return path


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def blocks(language, *pages):
    """The manual's examples."""
    text = "".join((ROOT / page).read_text(encoding="utf-8") for page in pages)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def in_threads(preset):
    """For tests of what stages compute, which would spend most of their time on starting processes."""
    pipeline = liveoct.Pipeline.load(preset)
    return replace(pipeline, steps={name: replace(step, run_in="thread") for name, step in pipeline.steps.items()})


def system(**values):
    return liveoct.make_system(values)


def numbered(frames, lines=4, samples=32):
    """Frames that are filled with their own number."""
    return np.arange(frames, dtype=np.uint16)[:, None, None] * np.ones((1, lines, samples), np.uint16)


def source_settings(**values):
    return {f"source.{key}": value for key, value in values.items()}


def phantom(settings=None, **values):
    """The attenuation preset's results on the simulator's phantom, with its truth."""
    values = {"scene": "phantom", "truth": True, "bscans": 4} | values
    return liveoct.process("simulator", "attenuation", settings=source_settings(**values) | (settings or {}))


def depth_um(results, surface_px):
    """(frame, line, depth): how far each pixel lies below the given surface, in tissue."""
    pitch_um = results.description.tissue_pitch_mm() * 1000
    return (np.arange(results["intensity"].shape[-1]) - surface_px[..., None]) * pitch_um


def scripted(script, lines=4, samples=32, self_paced=False):
    """A source that yields whatever the generator function `script` does."""

    @liveoct.source(self_paced=self_paced)
    class Scripted:
        def open(self, system):
            return liveoct.Description(lines=lines, samples=samples, dtype="uint16", live=self_paced)

        def frames(self):
            return script()

    return Scripted()


class Witness:
    """A sink that keeps what it is given, and lets a test wait for a condition on that."""

    def __init__(self, **declared):
        self.frames, self.gaps, self.events, self.descriptions, self.status = [], [], [], {}, {}
        self._changed = changed = threading.Condition()

        def noting(note):
            def method(_, item):
                with changed:
                    note(item)
                    changed.notify_all()

            return method

        methods = {
            "prepare": lambda description: self.descriptions.update({description.config_version: description}),
            "write": self.frames.append,
            "on_gap": self.gaps.append,
            "on_event": self.events.append,
            "on_status": self.status.update,
        }
        members = {name: noting(note) for name, note in methods.items()}
        self.sink = liveoct.sink(**{"takes": "all"} | declared)(type("Witness", (), members))

    def until(self, condition):
        with self._changed:
            assert self._changed.wait_for(condition, 90), (self.status, self.events)

    def next_frame(self, condition=lambda frame: True):
        """The first from now on that meets the condition."""
        first = len(self.frames)
        self.until(lambda: any(map(condition, self.frames[first:])))
        return next(filter(condition, self.frames[first:]))

    def faults(self):
        return [event.data for event in self.events if event.kind == "fault"]


def counts(report, name):
    return tuple(report["stages"][name][key] for key in ("processed", "skipped", "failed"))


def adds_up(report):
    steps = (report["stages"] | report["sinks"]).values()
    return all(s["processed"] + s["skipped"] + s["failed"] + s["absent"] == report["acquired"] for s in steps)


def recorded_seqs(path):
    return [item.header.seq for item in liveoct.Recording(path) if isinstance(item, liveoct.Frame)]


def pictures(address, **view):
    """Each picture's head and pixels, as the page gets them, until the source has ended."""
    messages, wanted = queue.SimpleQueue(), queue.SimpleQueue()

    async def fetch():
        async with aiohttp.ClientSession() as session, session.ws_connect(address.replace("/?", "/pictures?")) as link:
            while wanted.get():
                await link.send_json({"view": view})
                messages.put(await link.receive_bytes())

    thread = threading.Thread(target=lambda: asyncio.run(fetch()))  # Playwright may be using this thread's loop
    thread.start()
    try:
        while True:
            wanted.put(True)
            data = messages.get(timeout=60)
            end = 4 + int.from_bytes(data[:4], "little")
            message = json.loads(data[4:end])
            if message["picture"]:
                yield message["picture"], data[end:]
            elif (status := message["status"]) and (status["ended"] or (status["replay"] or {}).get("at_end")):
                return
    finally:
        wanted.put(False)
        thread.join()


def events_until(events, kind):
    """A feed's events, up to and with the next of that kind."""
    seen = []
    for event in events:
        seen.append(event)
        if isinstance(event, kind):
            return seen
    raise AssertionError(f"no {kind.__name__} came")
