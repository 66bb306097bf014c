"""NI's own Python package, down to a fake of the layer that calls its driver."""

from itertools import islice

import numpy as np
import pytest

import liveoct
from devices.bench import DETECTORS_OUTPUT
from support import system

pytestmark = pytest.mark.parametrize("card", ["alazar"], indirect=True)
SCAN = {"pattern": "raster", "lines": 48, "flyback_lines": 16, "frames_per_volume": 4, "width_mm": 4, "height_mm": 3}
GALVO = {"x": "Dev1/ao0", "y": "Dev1/ao1", "clock": DETECTORS_OUTPUT, "volts_per_mm": (0.5, 1), "limit_v": 2}
GALVO |= {"slew_v_per_ms": 2, "park_v": (-1.5, 0)}


@pytest.fixture
def daq(bench):
    return bench.daq


def scan(card, frames, galvo=(), **values):
    own = system(scan=SCAN, galvo=GALVO | dict(galvo))
    with liveoct.open(card.name, own, card.settings(**values)) as feed:
        return list(islice(feed, frames))


def test_the_beam_never_jumps_and_ends_parked(card, daq):
    assert [frame.header.place.bscan for frame in scan(card, 5)] == [0, 1, 2, 3, 0]
    there, sweeps, back = daq.tasks
    assert (sweeps.clock, sweeps.is_endless) == (DETECTORS_OUTPUT, True)
    assert np.allclose(sweeps.volts[0, 64:112], np.linspace(-1, 1, 48)) and np.allclose(sweeps.volts[1, 64:112], -0.5)
    moved = [there.volts, np.tile(sweeps.volts, 3)[:, : sweeps.generated], back.volts]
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


def test_a_trigger_that_is_faster_than_stated_parks_the_galvos(card, bench, daq):
    bench.rate_hz *= 1.5
    with pytest.raises(liveoct.RunError, match="galvos were stopped"):
        scan(card, 100)
    assert np.allclose(daq.tasks[-1].volts[:, -1], GALVO["park_v"])


def test_they_are_parked_when_the_detector_fails(card, bench, daq):
    bench.has_trigger = False
    with pytest.raises(liveoct.RunError, match="no trigger"):
        scan(card, 1, timeout_s=0.1)
    assert np.allclose(daq.tasks[-1].volts[:, -1], GALVO["park_v"]) and all(task.cleared for task in daq.tasks)
