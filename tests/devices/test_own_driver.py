"""A stranger's camera, built on the public base class alone."""

from dataclasses import dataclass

import numpy as np
import pytest

import liveoct
from devices.bench import DETECTORS_OUTPUT
from liveoct import ArraySpec, Axis, Description, Event, Frame, Gap
from liveoct_drivers.hardware import Buffer, Device, DeviceError, OverrunError
from support import system

SCAN = {"pattern": "raster", "lines": 6, "flyback_lines": 2, "frames_per_volume": 4, "width_mm": 2, "height_mm": 3}
GALVO = {"x": "Dev1/ao0", "y": "Dev1/ao1", "clock": DETECTORS_OUTPUT, "volts_per_mm": (1, 1), "limit_v": 2}
GALVO |= {"slew_v_per_ms": 50, "park_v": (-1.5, 0)}
POSE = ArraySpec(axes=(Axis(name="row", size=4), Axis(name="column", size=4)))


def camera(bench, script, calls, period_s):
    """Each read gives the next number of the script, or raises it. Once unplugged, it misses one `connect`."""
    script = iter(script)

    @liveoct.source(self_paced=True)
    @dataclass(kw_only=True)
    class Theirs(Device):
        is_away = False

        def connect(self, system, undo):
            if self.is_away:
                self.is_away = False
                raise DeviceError("no camera")
            calls.append("connect")
            undo.callback(calls.append, "disconnect")
            facts = {"live": True, "frame_period_s": period_s, "arrays": {"pose": POSE}}
            return Description(lines=8, samples=32, dtype="uint16", **facts)

        def arm(self, undo):
            calls.append("arm")
            undo.callback(calls.append, "disarm")

        def read(self):
            bench.wait(period_s)  # as the triggers pace it
            step = next(script)
            if isinstance(step, DeviceError):
                self.is_away = not isinstance(step, OverrunError)
                raise step
            return Buffer(np.full((8, 32), step, np.uint16), step, side_arrays={"pose": step * np.eye(4)})

    return Theirs()


def test_it_gets_gaps_reconnection_and_galvos(bench):
    daq = bench.daq
    script, calls, seen = [1, 2, 4, OverrunError("overflow"), 5, 6, DeviceError("unplugged"), 7, 8], [], []
    own = system(scan=SCAN, galvo=GALVO, check_plausibility=False)
    with liveoct.open(camera(bench, script, calls, period_s=0.002), own) as feed:
        for item in feed.events():
            seen.append(item)
            if isinstance(item, Frame) and item["spectra"].max() == 8:
                break

    frames = [item for item in seen if isinstance(item, Frame)]
    bscans = {1: 0, 2: 1, 4: 3, 5: 0, 6: 1, 7: 0, 8: 1}
    assert {frame["spectra"].max(): frame.header.place.bscan for frame in frames} == bscans
    volumes = [frame.header.place.volume for frame in frames]
    assert volumes[2] < volumes[3] == volumes[4] < volumes[5]
    assert all(frame["pose"][0, 0] == frame["spectra"].max() for frame in frames)
    gaps = [item for item in seen if isinstance(item, Gap)]
    assert [gap.cause.split(" (")[0] for gap in gaps] == ["the device dropped a buffer", "overflow", "unplugged"]
    assert frames[-1].header.seq + 1 == len(frames) + sum(gap.frames for gap in gaps)
    assert [item.data["text"] for item in seen if isinstance(item, Event)] == ["unplugged; trying again"]
    first_connection = ["connect", "arm", "disarm", "arm", "disarm", "disconnect"]
    assert calls == [*first_connection, "connect", "arm", "disarm", "disconnect"]

    assert len(daq.tasks) == 9 and all(task.cleared for task in daq.tasks)
    for sweeps, back in zip(daq.tasks[1::3], daq.tasks[2::3], strict=True):
        assert np.allclose(sweeps.volts[:, :6], [np.linspace(-1, 1, 6), np.full(6, -1.5)])
        assert np.allclose(back.volts[:, -1], GALVO["park_v"])


def test_galvos_refuse_a_driver_that_gives_no_line_rate(bench):
    calls = []
    with pytest.raises(liveoct.InputError, match="frame_period_s"):
        liveoct.open(camera(bench, [], calls, period_s=None), system(scan=SCAN, galvo=GALVO))
    assert calls == ["connect", "disconnect"] and not bench.daq.tasks
