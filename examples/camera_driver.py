"""A driver for a line camera. With `PretendCamera` in place of a vendor's SDK, it runs anywhere."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

import liveoct
from liveoct_drivers.hardware import WAIT_S, Buffer, Device, DeviceError, LineRate, Lines, translated


@liveoct.source(self_paced=True)
@dataclass(kw_only=True)
class LineCamera(Device):
    """A spectrometer's camera, with 12 bits."""

    line_rate_hz: LineRate = 5000
    lines: Lines = 256

    def connect(self, system: liveoct.System, undo: ExitStack) -> liveoct.Description:
        with translated("camera", OSError):  # which makes the SDK's own errors into DeviceError
            self.camera = PretendCamera(self.lines, self.line_rate_hz)
        undo.callback(self.camera.close)
        return liveoct.Description(
            lines=self.lines,
            samples=self.camera.PIXELS,
            dtype="uint16",
            live=True,
            frame_period_s=self.lines / self.line_rate_hz,
            system=liveoct.System(bits=12, simulated=True),  # for a real camera, leave out `simulated`
        )

    def arm(self, undo: ExitStack) -> None:
        self.camera.start()
        undo.callback(self.camera.stop)

    def read(self) -> Buffer | None:
        if not self.camera.is_plugged_in():
            raise DeviceError("camera: it was unplugged")
        if not self.camera.wait(timeout_s=WAIT_S):
            return None
        number, spectra = self.camera.take()
        return Buffer(spectra, number)


class PretendCamera:
    """It sees a tilted, scattering slab. Each time it is opened, it drops a buffer, and is later unplugged."""

    PIXELS = 1024
    DROPPED, UNPLUGGED_AT = 4, 12

    def __init__(self, lines: int, line_rate_hz: float) -> None:
        self._period_s = lines / line_rate_hz
        self._random = np.random.default_rng(0)
        below_px = np.arange(self.PIXELS // 2 + 1) - np.linspace(80, 160, lines)[:, None]
        self._amplitude = np.where(below_px > 0, np.exp(-below_px / 60), 0)
        self._number, self._due_s = 0, np.inf

    def start(self) -> None:
        self._due_s = time.perf_counter() + self._period_s

    def stop(self) -> None:
        self._due_s = np.inf

    def close(self) -> None:
        self.stop()

    def is_plugged_in(self) -> bool:
        return self._number < self.UNPLUGGED_AT

    def wait(self, timeout_s: float) -> bool:
        left_s = self._due_s - time.perf_counter()
        time.sleep(min(max(left_s, 0), timeout_s))
        return left_s <= timeout_s

    def take(self) -> tuple[int, np.ndarray]:
        if self._number == self.DROPPED:
            self._number += 1
        number = self._number
        self._number += 1
        self._due_s += self._period_s
        real, imaginary = self._random.normal(size=(2, *self._amplitude.shape))
        fringes = 8000 * np.fft.irfft(self._amplitude * (real + 1j * imaginary))
        return number, self._random.normal(2000 + fringes, 3).astype(np.uint16)
