"""A line-scan camera on a frame grabber, as harvesters shows one, on the bench. The errors are genicam's own."""

import tomllib
from pathlib import Path
from types import SimpleNamespace

import harvesters.core
import numpy as np
import pytest
from genicam import genapi, gentl

import liveoct
from devices.bench import check_picture, scanner
from support import source_settings

SAMPLES = 32
WIRED = {
    "none": 'interface = { LineSelector = "TTLIO11", LineSource = "CameraTrigger" }',
    "buffer": 'device.StartOfSequenceTriggerSource = "LIN2"',
}


class Fixed:
    def __init__(self, value):
        self._value = value

    @property
    def value(self):
        return self._value

    @value.setter
    def value(self, value):
        raise genapi.AccessException("Node is not writable")


def module(**features):
    nodes = {name: own if isinstance(own, Fixed) else SimpleNamespace(value=own) for name, own in features.items()}
    return SimpleNamespace(node_map=SimpleNamespace(**nodes))


class Stream:
    def __init__(self):
        self.node_map = module(BufferHeight=8, ScanLength=8).node_map

    @property
    def num_underrun(self):
        raise gentl.NotImplementedException("This producer doesn't count them")

    @property
    def payload_size(self):
        return 2 * SAMPLES * self.node_map.BufferHeight.value

    def defines_payload_size(self):
        return True

    def queue_buffer(self, buffer):
        buffer.raw_buffer[:] = 0


class Grabber:
    """Both the `Harvester` and the one acquirer that it makes."""

    def __init__(self, bench):
        self._bench, self.height = bench, 0
        self.served, self.drops_at, self.unplug_at, self.is_away = 0, None, None, False

    def add_file(self, path):
        self.device_info_list = []

    def update(self):
        if not self.is_away:
            self.device_info_list = [SimpleNamespace(serial_number="1")]
        self.is_away = False

    def create(self, index):
        self.remote_device = module(PixelFormat="Mono8", Width=2048, Height=Fixed(self.height))
        self.device = module(StartOfSequenceTriggerSource="Immediate")
        self.interface = module(LineSelector="", LineSource="Low")
        self.data_streams = [Stream()]
        return self

    def start(self):
        self._lines = self.data_streams[0].node_map.BufferHeight.value
        waits_for_frames = self.device.node_map.StartOfSequenceTriggerSource.value == "LIN2"
        has_output = self.interface.node_map.LineSource.value == "CameraTrigger"
        self._bench.call()
        self._bench.detector.arm(has_output, self._lines if waits_for_frames else 0)
        self._bench.call()

    def try_fetch(self, timeout, is_raw):
        if self.served == self.unplug_at:
            self.unplug_at, self.is_away = None, True
            raise gentl.IoException("The link is down")
        if self.served == self.drops_at:
            self._bench.detector.take(self._lines, timeout)
        if not (lines := self._bench.detector.take(self._lines, timeout)):
            return None
        self.served += 1
        counts = np.array([line.brightness + np.arange(SAMPLES) for line in lines], np.uint16)
        return SimpleNamespace(raw_buffer=counts, frame_id=lines[0].number // self._lines, parent=self.data_streams[0])

    def stop(self):
        self._bench.detector.disarm()
        if self.is_away:
            raise genapi.RuntimeException("TLParamsLocked can't be written")

    def destroy(self):
        pass

    reset = destroy


@pytest.fixture
def grabber(bench, monkeypatch):
    grabber = Grabber(bench)
    monkeypatch.setattr(harvesters.core, "Harvester", lambda: grabber)
    Path("grabber.cti").touch()
    yield grabber
    assert not bench.detector.is_armed


def opened(sync, **values):
    own = {"producer": "grabber.cti", "serial": "1", "samples": SAMPLES, "lines": 24, "line_rate_hz": 6400}
    own["features"] = tomllib.loads(WIRED[sync])
    return liveoct.open("gentl", scanner(sync), source_settings(**own | values))


@pytest.mark.parametrize("sync", WIRED)
def test_the_target_from_a_cold_start(grabber, bench, sync):
    for seed in range(4):
        bench.start_at_random(seed)
        grabber.height = seed % 2
        with opened(sync) as feed:
            check_picture(feed)


@pytest.mark.parametrize("sync", WIRED)
@pytest.mark.parametrize(("fault", "cause"), [("drops_at", "dropped"), ("unplug_at", "link is down")])
def test_the_target_after_a_fault(grabber, sync, fault, cause):
    setattr(grabber, fault, 7)
    with opened(sync) as feed:
        assert cause in check_picture(feed, after_gaps=1)[0].cause


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"lines_feature": "stream.ScanLength"}, "have 512 bytes.*make 1536"),
        ({"features": {"card.Gain": 1}}, "stream, device, interface"),
    ],
)
def test_wrong_settings_are_named(grabber, values, message):
    with pytest.raises(liveoct.InputError, match=message):
        opened("none", **values)
