import ast
import ctypes
import importlib.util
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import nidaqmx
import pytest

from devices.bench import Bench
from liveoct_drivers.hardware import device, galvo
from support import source_settings

os.environ["PYLON_CAMEMU"] = "1"
HERE = Path(__file__).parent
BINDINGS = {"alazar": "atsbindings", "spectrum": "spcm_core"}
OWN = {"alazar": {}, "spectrum": {"device": "/dev/spcm0", "rate_ms_per_s": 500}}


@cache
def constants_of(package):
    """Read from its text, since importing it needs the vendor's driver."""
    folder, found = Path(importlib.util.find_spec(package).origin).parent, {}
    for file in folder.glob("*.py"):
        for name, value in re.findall(
            r"^\s*(\w+)\s*=\s*(0x[\da-fA-F]+|0|[1-9]\d*)\s*(?:#.*)?$", file.read_text(), re.M
        ):
            found[name] = ast.literal_eval(value)
    return found


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    if not shutil.which("c++"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the fake digitisers need a C++ compiler")
    folder = tmp_path_factory.mktemp("cards")
    for name, package in BINDINGS.items():
        code, known = HERE / f"{name}.cpp", constants_of(package)
        used = set(re.findall(r"\b[A-Z][A-Z\d]*_\w+|ERRORTEXTLEN", code.read_text())) & set(known)
        defines = [f"-D{word}={known[word]}" for word in used]
        subprocess.run(["c++", "-shared", "-fPIC", *defines, code, "-o", folder / f"{name}.so"], check=True)
    return folder


@pytest.fixture
def bench(monkeypatch):
    bench = Bench()
    monkeypatch.setattr(nidaqmx.utils, "_select_interpreter", lambda *_: bench.daq)
    for module in (device, galvo):
        monkeypatch.setattr(module, "time", bench.time)
    return bench


class Card:
    """A fake digitiser on the bench, with its C variables by name."""

    def __init__(self, name, path, bench):
        self.name, self._library, self._bench = name, ctypes.CDLL(str(path)), bench
        self.values = {"samples": 256, "lines": 64, "line_rate_hz": bench.rate_hz, "library": str(path)} | OWN[name]
        self.signals = lambda line: (line.brightness, line.sync_v)
        """What its two inputs get in a line: the first count of the fringe, and the sync's volts."""
        number, numbers = ctypes.c_int, ctypes.POINTER(ctypes.c_int)
        self._wires = {
            "bench_arm": ctypes.CFUNCTYPE(None, number, number, number)(self._arm),
            "bench_take": ctypes.CFUNCTYPE(number, number, number, numbers, numbers)(self._take),
        }
        for wire, function in self._wires.items():
            ctypes.c_void_p.in_dll(self._library, wire).value = ctypes.cast(function, ctypes.c_void_p).value

    def settings(self, **values):
        return source_settings(**self.values | values)

    def __getitem__(self, name):
        return ctypes.c_int.in_dll(self._library, name).value

    def __setitem__(self, name, value):
        ctypes.c_int.in_dll(self._library, name).value = value

    def register(self, name):
        """Of a Spectrum card, by the vendor's name. It is -1 if it was never set."""
        return self._library.register_value(constants_of("spcm_core")[name])

    @property
    def broken_rule(self):
        return (ctypes.c_char * 300).in_dll(self._library, "broken").value.decode()

    def _arm(self, is_armed, has_output, lines_per_frame_trigger):
        self._bench.call()
        if is_armed:
            self._bench.detector.arm(has_output, lines_per_frame_trigger)
        else:
            self._bench.detector.disarm()
        self._bench.call()

    def _take(self, count, wait_ms, fringes, syncs_mv):
        lines = self._bench.detector.take(count, wait_ms / 1000)
        for index, line in enumerate(lines or ()):
            fringe, sync_v = self.signals(line)
            fringes[index], syncs_mv[index] = int(fringe), round(1000 * sync_v)
        return lines is not None


@pytest.fixture(params=BINDINGS)
def card(request, built, bench, tmp_path):
    """However the test ends, the driver must have kept the call order, and have let go of the card."""
    card = Card(request.param, shutil.copy(built / f"{request.param}.so", tmp_path), bench)
    yield card
    assert (card.broken_rule, card["armed"], card["opened"]) == ("", 0, 0)
