"""Helpers that several test modules share."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import liveoct

COMMAND = [sys.executable, "-m", "liveoct"]


def cli(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)


def start(*arguments):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def system(**values):
    return liveoct.System.from_values(values)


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
