"""NI's own Python package, down to a fake of the layer that calls its driver."""

from itertools import islice
from types import SimpleNamespace

import nidaqmx
import numpy as np
import pytest
from nidaqmx.constants import AcquisitionType, ChannelType

import liveoct
from support import system

pytestmark = pytest.mark.parametrize("card", ["alazar"], indirect=True)
SCAN = {"pattern": "raster", "lines": 48, "flyback_lines": 16, "frames_per_volume": 4, "width_mm": 4, "height_mm": 3}
GALVO = {"x": "Dev1/ao0", "y": "Dev1/ao1", "clock": "/Dev1/PFI0", "volts_per_mm": (0.5, 1), "limit_v": 2}
GALVO |= {"slew_v_per_ms": 2, "park_v": (-1.5, 0)}
STOPPED_AFTER = 300


class Daq:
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
        return STOPPED_AFTER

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


def scan(card, frames, galvo=(), **values):
    own = system(scan=SCAN, galvo=GALVO | dict(galvo))
    with liveoct.open(card.name, own, card.settings(line_rate_hz=6400, **values)) as feed:
        return list(islice(feed, frames))


def test_the_beam_never_jumps_and_ends_parked(card, daq):
    card["buffer_us"] = 10_000
    assert [frame.header.place.bscan for frame in scan(card, 5)] == [0, 1, 2, 3, 0]
    there, sweeps, back = daq.tasks
    assert (sweeps.clock, sweeps.is_endless) == ("/Dev1/PFI0", True)
    assert np.allclose(sweeps.volts[0, 64:112], np.linspace(-1, 1, 48)) and np.allclose(sweeps.volts[1, 64:112], -0.5)
    moved = [there.volts, np.tile(sweeps.volts, 2)[:, :STOPPED_AFTER], back.volts]
    assert np.allclose(moved[0][:, -1], moved[1][:, 0]) and np.allclose(moved[1][:, -1], moved[2][:, 0])
    assert np.allclose([moved[0][:, 0], moved[2][:, -1]], GALVO["park_v"])
    for task, volts in zip(daq.tasks, moved, strict=True):
        assert task.started and task.cleared and np.abs(np.diff(volts)).max() * task.rate_hz / 1000 <= 2


@pytest.mark.parametrize(
    ("galvo", "message"),
    [
        ({"volts_per_mm": (0.5, 2)}, "y would reach 3"),
        ({"park_v": (3, 0)}, "x would reach 3"),
        ({"slew_v_per_ms": 1}, "x would move"),
    ],
)
def test_limits_are_checked_before_anything_moves(card, daq, galvo, message):
    with pytest.raises(liveoct.InputError, match=message):
        scan(card, 1, galvo)
    assert not daq.tasks


def test_a_trigger_that_is_faster_than_stated_parks_the_galvos(card, daq):
    with pytest.raises(liveoct.RunError, match="galvos were stopped"):
        scan(card, 10_000)
    assert np.allclose(daq.tasks[-1].volts[:, -1], GALVO["park_v"])


def test_they_are_parked_when_the_detector_fails(card, daq):
    card["triggered"] = 0
    with pytest.raises(liveoct.RunError, match="no trigger"):
        scan(card, 1, timeout_s=0.1)
    assert np.allclose(daq.tasks[-1].volts[:, -1], GALVO["park_v"]) and all(task.cleared for task in daq.tasks)
