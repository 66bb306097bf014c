"""`liveoct plugins`, and the checks for plugin authors."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from liveoct import stage
from liveoct.discovery import catalogue
from liveoct.testing import check_source, check_stage
from support import cli, cli_here, numbered, scripted, write

ENTRY_POINTS = """
[liveoct.stages]
missing = no_such_module:stage
crashing = crashing:stage
[liveoct.readers]
aaa = crashing:Reader
comma = comma:Comma
[liveoct.commands]
other = no_such_module:command
[liveoct.presets]
lost = no_such_module:PRESET
"""
READER = """
import liveoct
import numpy as np

@liveoct.reader(recognises=lambda path, head: head.startswith(b"1,"))
class Comma:
    def __init__(self, path):
        self.lines = np.loadtxt(path, delimiter=",", ndmin=2)

    def open(self, system):
        return liveoct.Description(lines=len(self.lines), samples=self.lines.shape[1], dtype="float64")

    def frames(self):
        yield self.lines
"""


def test_a_broken_package_is_listed_as_broken_and_stops_nothing_else(monkeypatch):
    write("site/rubble-1.dist-info/METADATA", "Name: rubble\nVersion: 1")
    write("site/rubble-1.dist-info/entry_points.txt", ENTRY_POINTS)
    write("site/crashing.py", "import os\nos.abort()")
    write("site/comma.py", READER)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    listed = json.loads(cli("plugins", "--json").stdout)
    assert {entry["name"] for entry in listed if "broken" in entry} == {"missing", "crashing", "aaa"}
    monkeypatch.setattr(catalogue, "catalogue", lambda: listed)  # which loads every plugin, and takes seconds
    assert "BROKEN: missing can't be loaded: ModuleNotFoundError" in cli_here("plugins").stdout
    assert "other" in cli("--help").stdout and cli("bench", "--help").returncode == 0
    for arguments in (["other"], ["run", "simulator", "--pipeline", "lost"]):
        assert "can't be loaded" in (errors := cli(*arguments).stderr) and "Traceback" not in errors
    np.save("scan.npy", numbered(2))
    assert cli("process", "scan.npy", "--out", "out.npz").stderr == ""
    assert json.loads(cli("info", write("scan.txt", ",".join("1" * 32)), "--json").stdout)["samples"] == 32
    assert cli("plugins", "test", "comma", "--file", "scan.txt").returncode == 0


def test_describe_gives_arrays_settings_defaults_and_ranges():
    text = cli_here("plugins", "describe", "reconstruct").stdout + cli_here("plugins", "describe", "simulator").stdout
    assert all(part in text for part in ("Needs: spectra", "window = hann", "blackman", "integer from 1 to 16384"))
    assert "did you mean 'surface'" in cli_here("plugins", "describe", "surfase").stderr


def test_a_new_package_passes_its_own_tests():
    assert cli_here("plugins", "new", "My-Filter").returncode == 0
    ran = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="My-Filter", capture_output=True, text=True)
    assert "2 passed" in ran.stdout, ran.stdout
    ran = cli_here("plugins", "test", "My-Filter/src/my_filter/__init__.py:smooth", "lines=3")
    assert ran.returncode == 0 and "ms for a frame of 512 lines" in ran.stdout
    for name in ("My-Filter", "numpy", "2fast", "surface"):
        assert cli_here("plugins", "new", name).returncode == 1


@pytest.mark.parametrize(
    ("gives", "work", "words"),
    [
        ("x", lambda image: np.flatnonzero(image[:, 100] > 0)[0], "fails on no signal"),
        ("x", lambda image: image + np.zeros((512, 1)), "fails on a frame of another size"),
        ("x", lambda image: np.flatnonzero(image[:, 100] > 0), "changes its shape"),
        ("x", lambda image: np.random.default_rng().random(), "declare the stage's memory"),
        ("intensity", np.nan_to_num, "keep NaN"),
        ({"x": {"class_names": ("a", "b")}}, lambda image: np.zeros(len(image), int), "give -1"),
    ],
)
def test_a_stage_that_breaks_the_contract_is_caught(gives, work, words):
    with pytest.raises(AssertionError, match=words):
        check_stage(stage(gives=gives)(lambda intensity: work(intensity)), "own")


@pytest.mark.parametrize("name", ["reconstruct", "surface", "attenuation", "posterior"])
def test_our_own_stages_keep_the_contract(name):
    assert check_stage(name).cost_ms > 0


def test_drivers_are_checked():
    assert check_source("simulator", {"lines": 16}).lines == 16
    for frames, words in (([], "no frame"), ([np.zeros((4, 32))], "float64, but is described as uint16")):
        with pytest.raises(AssertionError, match=words):
            check_source(scripted(lambda frames=frames: iter(frames)))
    with pytest.raises(AssertionError, match="frame_period_s"):
        check_source(scripted(lambda: iter(numbered(2)), self_paced=True))
