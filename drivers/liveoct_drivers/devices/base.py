"""What every driver of hardware shares: counting losses, time-outs, recovery, and the galvos."""

import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from liveoct import SYNC, Description, Event, Gap, InputError, RunError, SourceItem, System
from liveoct_drivers.devices.decoding import Encoding
from liveoct_drivers.devices.galvo import Galvos
from liveoct_drivers.devices.sdk import DeviceError, OverrunError

WAIT_S = 0.1
"""The longest that a driver may wait for a buffer, so that a run can be stopped."""
RETRY_S = 1.0
MAX_RATE_EXCESS = 1.2
_WRAPS = (2**16, 2**32)

Samples = Annotated[int, Field(ge=16, le=65_536, description="Of one spectrum.")]
Lines = Annotated[int, Field(ge=1, le=65_536, description="In one buffer of the device.")]
LineRate = Annotated[float, Field(gt=0, le=1e8, description="At which lines are triggered.")]


class Buffer(NamedTuple):
    spectra: np.ndarray | None
    """None if it is spoiled."""
    number: int | None = None
    """By the device's own count, which shows losses."""
    sync: np.ndarray | None = None


@dataclass(kw_only=True)
class Device(ABC):
    """A driver connects, arms and reads. Whatever it must undo, it puts on the stack that it is given."""

    timeout_s: Annotated[float, Field(gt=0, description="Without a buffer, before that is reported.")] = 3.0
    no_trigger: ClassVar[str] = "check the trigger's cable, its level and its source"

    @abstractmethod
    def _connect(self, system: System, undo: ExitStack) -> Description: ...

    @abstractmethod
    def _arm(self, undo: ExitStack) -> None: ...

    @abstractmethod
    def _read(self) -> Buffer | None:
        """None after `WAIT_S`. Its own buffer goes back to the device in any case."""

    def open(self, system: System) -> Description:
        self._system, self._connection, self._has_given = system, ExitStack(), False
        try:
            self._description = self._connected()
        except DeviceError as error:
            raise InputError(str(error)) from None
        return self._description

    def close(self) -> None:
        self._connection.close()

    def frames(self) -> Iterator[SourceItem]:
        self._last_s, self._cause = time.monotonic(), ""
        while True:
            try:
                yield from self._stream()
            except DeviceError as error:
                if not self._has_given and not isinstance(error, OverrunError):
                    raise
                self._cause = str(error)
                if not isinstance(error, OverrunError):
                    yield Event("trouble", {"text": f"{error}; trying again"})
                    yield from self._reconnect()

    def _connected(self) -> Description:
        with ExitStack() as undo:
            description = self._connect(self._system, undo)
            self._galvos = None
            if self._system.galvo:
                self._galvos = Galvos(self._system, description.lines / (description.frame_period_s or np.nan))
            self._connection = undo.pop_all()
        return description

    def _reconnect(self) -> Iterator[None]:
        while True:
            try:
                self._connection.close()
                self._description = self._connected()
                return
            except (DeviceError, InputError):
                for _ in range(round(RETRY_S / WAIT_S)):
                    time.sleep(WAIT_S)
                    yield None

    def _stream(self) -> Iterator[SourceItem]:
        with ExitStack() as armed:
            # With a sync signal the detector must see the first. Otherwise its own triggers clock the galvos.
            steps = [self._arm, *([self._galvos.start] if self._galvos else [])]
            for start in steps if self._system.scan.sync == "line" else reversed(steps):
                start(armed)
            heard_s, last, is_silent = time.monotonic(), None, False
            pace = _Pace(self._description.frame_period_s if self._galvos else None)
            while True:
                if (buffer := self._read()) is None:
                    is_silent = yield from self._wait(heard_s, is_silent)
                    continue
                heard_s, is_silent = time.monotonic(), False
                if self._cause:
                    yield from self._after_an_outage()
                if lost := _lost_between(last, buffer.number):
                    yield Gap(lost, "the device dropped a buffer")
                last, self._last_s = buffer.number, heard_s
                pace.check(1 + lost)
                if buffer.spectra is None:
                    yield Gap(1, "the device spoiled a buffer")
                    continue
                self._has_given = True
                yield buffer.spectra if buffer.sync is None else {"spectra": buffer.spectra, SYNC: buffer.sync}

    def _wait(self, heard_s: float, was_silent: bool) -> Generator[SourceItem, None, bool]:
        limit_s = self.timeout_s + 2 * (self._description.frame_period_s or 0)
        is_silent = time.monotonic() - heard_s > limit_s
        text = f"no trigger arrived in {limit_s:.3g} s; {self.no_trigger}"
        if is_silent and not self._has_given:
            raise RunError(text)
        yield Event("trouble", {"text": text}) if is_silent and not was_silent else None
        return is_silent

    def _after_an_outage(self) -> Iterator[SourceItem]:
        buffers = (time.monotonic() - self._last_s) / (self._description.frame_period_s or np.inf) - 1
        yield Gap(max(round(buffers), 1), f"{self._cause} (the length is an estimate)")
        self._cause = ""
        yield self._description  # which starts the scan pattern again


class _Pace:
    """The galvos' slew was checked at the stated line rate, so a faster trigger must stop them."""

    def __init__(self, period_s: float | None) -> None:
        self._period_s, self._since_s, self._buffers = period_s, time.monotonic(), 0

    def check(self, buffers: int) -> None:
        self._buffers += buffers
        elapsed_s = time.monotonic() - self._since_s
        if self._period_s and (self._buffers - 2) * self._period_s > MAX_RATE_EXCESS * elapsed_s:
            times = self._buffers * self._period_s / elapsed_s
            raise RunError(
                f"lines come {times:.1f} times as fast as line_rate_hz, so the galvos were stopped; correct it"
            )


def _lost_between(last: int | None, number: int | None) -> int:
    """GigE counters are 16 bits wide, and leave out 0."""
    if last is None or number is None:
        return 0
    if number > last:
        return number - last - 1
    wrap = next((wrap for wrap in _WRAPS if 0 < wrap - last < 1000 > number), None)
    return wrap - last - 1 + max(number - 1, 0) if wrap else 0


def described(lines: int, samples: int, encoding: Encoding, line_rate_hz: float) -> Description:
    encoding.decode(bytes(encoding.nbytes(1, samples)), 1, samples)  # compiles, before any buffer waits for that
    facts = {"dtype": encoding.dtype, "system": System(bits=encoding.bits), "frame_period_s": lines / line_rate_hz}
    return Description(lines=lines, samples=samples, live=True, **facts)  # type: ignore[arg-type]
