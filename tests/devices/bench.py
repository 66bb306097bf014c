"""One simulated scanner, which all the fake SDKs are wired to. Its clock moves only when a driver calls or waits.

The line trigger runs freely from a random moment. The mirrors follow the analogue outputs, `LAG_LINES` late, and the
detector sees the place of the target that they point at.
"""

import random
from collections import deque
from itertools import islice
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from nidaqmx.constants import AcquisitionType, ChannelType
from nidaqmx.errors import DaqError

from support import system

TRIGGER, DETECTORS_OUTPUT = "/Dev1/PFI0", "/Dev1/PFI1"
"""The terminals that the line trigger, and the detector's own trigger output, are wired to."""
X, Y, SYNC = "Dev1/ao0", "Dev1/ao1", "Dev1/ao2"
VOLTS_PER_MM, LAG_LINES = (0.5, 0.8), 2
LONGEST_CALL_S, MOST_OUTPUT_A, TTL_V = 0.003, 0.005, 2.0

PITCH_MM = 0.25
DRAWING = """
    #################
    #...#...#...#...#
    #.###...#...#...#
    #.#.#...#...#...#
    #################
    #...#...#...#...#
    #...#...#...#.#.#
    #...#...#...#...#
    #################
    #...#...#...#...#
    #...###.#...#...#
    #...#...#...#...#
    #################
    #...#...#...#...#
    #...#...#...#...#
    #...#...##..#...#
    #################
"""
TARGET = np.array([[200 if mark == "#" else 50 for mark in row] for row in DRAWING.split()])
"""(y, x): a grid of 1 mm, with marks that no mirroring or turn leaves in place."""
GRID_SCAN = {"pattern": "raster", "lines": 17, "frames_per_volume": 17, "width_mm": 4, "height_mm": 4}


def scanner(sync, /, **galvo):
    """The system file for the guide's wiring. A frame trigger comes just after a line's, so it starts at the next."""
    scan = GRID_SCAN | {"flyback_lines": 15, "sync": sync, "lag_lines": LAG_LINES - (sync == "buffer")}
    own = {"x": X, "y": Y, "volts_per_mm": VOLTS_PER_MM, "limit_v": 2, "slew_v_per_ms": 5}
    own |= {"clock": DETECTORS_OUTPUT} if sync == "none" else {"clock": TRIGGER, "sync": SYNC}
    return system(scan=scan, galvo=own | galvo, check_plausibility=False)


def brightness(x_mm, y_mm):
    row, column = (round(mm / PITCH_MM) + len(TARGET) // 2 for mm in (y_mm, x_mm))
    return TARGET[row, column] if 0 <= row < len(TARGET) and 0 <= column < len(TARGET) else 0


def check_picture(feed, after_gaps=0):
    """Every B-scan must show its own row of the target, up to the end of a whole volume after so many gaps."""
    gaps, rows = [], []
    for frame in islice(feed, 5 * len(TARGET)):
        place = frame.header.place
        assert frame["spectra"][:, 0].tolist() == TARGET[place.bscan].tolist(), place
        if frame.header.gaps:
            gaps, rows = [*gaps, *frame.header.gaps], []
        rows.append(place.bscan)
        if len(gaps) >= after_gaps and rows[-len(TARGET) :] == list(range(len(TARGET))):
            assert len(gaps) == after_gaps
            return gaps
    raise AssertionError(f"no whole volume came, after {gaps}")


class Line(NamedTuple):
    number: int
    """Since the detector was armed."""
    brightness: int
    sync_v: float


class Detector:
    """What the fakes of cameras and digitisers arm and read."""

    def __init__(self, bench):
        self._bench, self.is_armed, self.has_output = bench, False, False

    def arm(self, has_output, lines_per_frame_trigger=0):
        self.is_armed, self.has_output, self._lines_per_frame = True, has_output, lines_per_frame_trigger
        self._lines, self._taken, self._enabled = deque(), 0, 0

    def disarm(self):
        self.is_armed = False

    @property
    def accepts_trigger(self):
        return self.is_armed and (not self._lines_per_frame or self._enabled > 0)

    def record(self, seen, sync_v):
        self._lines.append(Line(self._taken, seen, sync_v))
        self._taken, self._enabled = self._taken + 1, self._enabled - 1

    def trigger_frame(self):
        """It counts from the next line, and is ignored in a frame."""
        if self.is_armed and self._enabled <= 0:
            self._enabled = self._lines_per_frame

    def take(self, lines, wait_s):
        """None after a time-out."""
        end_s = self._bench.now_s + wait_s
        while len(self._lines) < lines:
            if self._bench.now_s >= end_s:
                return None
            self._bench.wait((lines - len(self._lines)) / self._bench.rate_hz)
        return [self._lines.popleft() for _ in range(lines)]


class Bench:
    def __init__(self):
        self.rate_hz, self.has_trigger, self.sync_load_ohms = 6400, True, 1e6
        self.volts = {X: 0.0, Y: 0.0, SYNC: 0.0}
        self.detector, self.daq = Detector(self), Daq(self)
        self.most_sync_a = 0
        self.now_s = 0
        self._commands = deque([(0, 0)], maxlen=LAG_LINES + 1)
        self.start_at_random(0)

    @property
    def time(self):
        """In place of the module."""
        return SimpleNamespace(perf_counter=lambda: self.now_s, sleep=self.wait)

    def start_at_random(self, seed):
        self._random = random.Random(seed)
        self._next_trigger_s = self.now_s + self._random.random() / self.rate_hz

    def call(self):
        """No call of an SDK is instant."""
        self.wait(self._random.uniform(0, LONGEST_CALL_S))

    def wait(self, seconds):
        self.now_s += seconds
        while self._next_trigger_s <= self.now_s:
            self._next_trigger_s += 1 / self.rate_hz
            if self.has_trigger:
                self._trigger()

    def _trigger(self):
        detector, sync_before_v = self.detector, self._sync_v()
        is_taken = detector.accepts_trigger
        self.daq.clock(TRIGGER)
        if is_taken and detector.has_output:
            self.daq.clock(DETECTORS_OUTPUT)
        self._commands.append((self.volts[X] / VOLTS_PER_MM[0], self.volts[Y] / VOLTS_PER_MM[1]))
        self.most_sync_a = max(self.most_sync_a, self.volts[SYNC] / self.sync_load_ohms)
        if is_taken:
            detector.record(brightness(*self._commands[0]), self._sync_v())
        if sync_before_v < TTL_V <= self._sync_v():
            detector.trigger_frame()

    def _sync_v(self):
        return min(self.volts[SYNC], MOST_OUTPUT_A * self.sync_load_ohms)


class Daq:
    """A fake of the layer of NI's package that calls its driver."""

    def __init__(self, bench):
        self.tasks, self._bench, self._running = [], bench, None
        self.underrun_at = None
        """The sample at which the next endless task stalls."""
        self.is_unplugged = False

    def clock(self, terminal):
        task = self._running
        if not task or task.clock != terminal or task.has_underrun:
            return
        if task.is_endless and task.generated == self.underrun_at:
            task.has_underrun, self.underrun_at = True, None
            return
        volts = task.volts[:, task.generated % task.volts.shape[1]]
        self._bench.volts.update(zip(task.channels, volts.tolist(), strict=True))
        task.generated += 1

    def create_task(self, name):
        self._bench.call()
        if self.is_unplugged:
            raise DaqError("Device identifier is invalid.", -200220)
        task = SimpleNamespace(channels=[], volts=None, generated=0, started=False, cleared=False, has_underrun=False)
        self.tasks.append(task)
        return task, True

    def create_ao_voltage_chan(self, task, channel, name, low_v, high_v, *_):
        if not all(other.cleared for other in self.tasks[:-1]):
            raise DaqError("The specified resource is reserved.", -50103)
        task.channels.append(channel)

    def cfg_samp_clk_timing(self, task, rate_hz, clock, edge, mode, samples):
        task.rate_hz, task.clock, task.is_endless = rate_hz, clock, mode == AcquisitionType.CONTINUOUS.value

    def write_analog_f64(self, task, samples, auto_start, timeout, layout, volts):
        assert volts.shape == (len(task.channels), samples) and not (auto_start or task.started)
        task.volts = volts.copy()

    def task_control(self, task, action):
        self._bench.wait(0.05)  # programming the card is the slow step

    def start_task(self, task):
        if task.volts is None:
            raise DaqError("Generation cannot be started, because the output buffer is empty.", -200462)
        self._bench.call()
        task.started, self._running = True, task
        self._bench.call()

    def wait_until_task_done(self, task, timeout_s):
        for _ in task.volts.T:
            self._bench.wait(1 / task.rate_hz)
            self.clock("")

    def is_task_done(self, task):
        if task.has_underrun:
            raise DaqError("Onboard device memory underflow.", -200621)
        return self._running is not task

    def stop_task(self, task):
        self._bench.call()
        self._running = None
        self.is_task_done(task)

    def clear_task(self, task):
        task.cleared, self._running = True, None

    def get_write_attribute_uint64(self, task, attribute):
        return task.generated

    def get_task_attribute_string(self, task, attribute):
        return ", ".join(task.channels)

    def internal_get_last_created_chan(self):
        return self.tasks[-1].channels[-1]

    def get_chan_attribute_int32(self, *_):
        return ChannelType.ANALOG_OUTPUT.value

    def set_write_attribute_int32(self, *_):
        pass
