import ast
import ctypes
import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import nidaqmx
import pytest
from nidaqmx.constants import AcquisitionType, ChannelType

from support import source_settings

os.environ["PYLON_CAMEMU"] = "1"
HERE = Path(__file__).parent
BINDINGS = {"alazar": "atsbindings", "spectrum": "spcm_core"}
OWN = {"alazar": {}, "spectrum": {"device": "/dev/spcm0", "rate_ms_per_s": 500}}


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


class Card:
    """A fake digitiser, with its C variables by name."""

    def __init__(self, name, path):
        self.name, self._library = name, ctypes.CDLL(str(path))
        self.values = {"samples": 256, "lines": 64, "line_rate_hz": 64_000, "library": str(path)} | OWN[name]

    def settings(self, **values):
        return source_settings(**self.values | values)

    def __getitem__(self, name):
        return ctypes.c_int.in_dll(self._library, name).value

    def __setitem__(self, name, value):
        ctypes.c_int.in_dll(self._library, name).value = value

    @property
    def broken_rule(self):
        return (ctypes.c_char * 300).in_dll(self._library, "broken").value.decode()


@pytest.fixture(params=BINDINGS)
def card(request, built, tmp_path):
    """However the test ends, the driver must have kept the call order, and have let go of the card."""
    card = Card(request.param, shutil.copy(built / f"{request.param}.so", tmp_path))
    yield card
    assert (card.broken_rule, card["armed"], card["opened"]) == ("", 0, 0)


class Daq:
    """A fake of the layer of NI's package that calls its driver."""

    STOPPED_AFTER = 300

    def __init__(self):
        self.tasks = []

    def create_task(self, name):
        self.tasks.append(task := SimpleNamespace(channels=[], started=False, cleared=False))
        return task, True

    def create_ao_voltage_chan(self, task, channel, name, low_v, high_v, *_):
        assert all(other.cleared for other in self.tasks[:-1]), "a channel is in two tasks"
        task.channels.append(channel)

    def cfg_samp_clk_timing(self, task, rate_hz, clock, edge, mode, samples):
        task.rate_hz, task.clock, task.is_endless = rate_hz, clock, mode == AcquisitionType.CONTINUOUS.value

    def write_analog_f64(self, task, samples, auto_start, timeout, layout, volts):
        assert volts.shape == (len(task.channels), samples) and not (auto_start or task.started)
        task.volts = volts.copy()

    def get_task_attribute_string(self, task, attribute):
        return ", ".join(task.channels)

    def internal_get_last_created_chan(self):
        return self.tasks[-1].channels[-1]

    def get_chan_attribute_int32(self, *_):
        return ChannelType.ANALOG_OUTPUT.value

    def get_write_attribute_uint64(self, *_):
        return self.STOPPED_AFTER

    def start_task(self, task):
        task.started = task.volts is not None

    def clear_task(self, task):
        task.cleared = True

    def _nothing(self, *_):
        pass

    stop_task = task_control = wait_until_task_done = set_write_attribute_int32 = _nothing


@pytest.fixture
def daq(monkeypatch):
    daq = Daq()
    monkeypatch.setattr(nidaqmx.utils, "_select_interpreter", lambda *_: daq)
    return daq
