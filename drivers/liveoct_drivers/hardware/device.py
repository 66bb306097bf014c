"""What every driver of hardware shares: counting losses, time-outs, recovery, and the galvos."""

import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from liveoct import SYNC, Description, Event, Frame, Gap, Header, InputError, Place, RunError, SourceItem, System
from liveoct_drivers.hardware.encoding import Encoding
from liveoct_drivers.hardware.galvo import Galvos
from liveoct_drivers.hardware.sdk import DeviceError, OverrunError

WAIT_S = 0.1
"""The longest that a driver may wait for a buffer, so that a run can be stopped."""
RETRY_S = 1.0
MAX_RATE_EXCESS = 1.2
_WRAPS = (2**16, 2**32)
_NEAR_A_WRAP = 1000

Samples = Annotated[int, Field(ge=16, le=65_536, description="Of one spectrum.")]
Lines = Annotated[int, Field(ge=1, le=65_536, description="In one buffer of the device.")]
LineRate = Annotated[float, Field(gt=0, le=1e8, description="At which lines are triggered.")]


class Buffer(NamedTuple):
    """What one `Device.read` gives."""

    spectra: np.ndarray | None
    """(line, sample), or None if the buffer is spoiled, which makes a gap."""
    number: int | None = None
    """By the device's own count. A jump in it makes a gap. It may wrap at 16 or 32 bits."""
    sync: np.ndarray | None = None
    """(line,) bool, for `sync = "line"` in `[scan]`. It turns true where a sweep begins."""
    side_arrays: Mapping[str, np.ndarray] | None = None
    """Any of those that the description declares, such as a second channel or a pose."""
    place: Place | None = None
    """In the volume, from a device that steers its own beam and gives whole B-scans."""


@dataclass(kw_only=True)
class Device(ABC):
    """The base of a driver, which only connects, arms and reads.

    Put `@liveoct.source(self_paced=True)` and `@dataclass(kw_only=True)` above a subclass. Its fields are its settings.
    This class counts lost buffers, reports a missing trigger, opens a lost device again, and runs the galvos of the
    system file's `[galvo]`. A driver may have a static method `search`, for `liveoct devices`. That returns a line
    of text for each device that it finds.
    """

    timeout_s: Annotated[float, Field(gt=0, description="Without a buffer, before that is reported.")] = 3.0
    no_trigger: ClassVar[str] = "check the trigger's cable, its level and its source"
    """The advice when no buffer comes."""

    @abstractmethod
    def connect(self, system: System, undo: ExitStack) -> Description:
        """Open the device, set it up, and describe one of its buffers. Put on `undo` whatever closes it.

        Raise `DeviceError` if it isn't there. Once it has been lost, this is called each second until it is back.
        """

    @abstractmethod
    def arm(self, undo: ExitStack) -> None:
        """Start taking buffers. Put on `undo` whatever stops that."""

    @abstractmethod
    def read(self) -> Buffer | None:
        """The next buffer, or None after `WAIT_S` without one. Give the device's own memory back before returning.

        Raise `OverrunError` to be armed again, or `DeviceError` to be connected again.
        """

    def open(self, system: System) -> Description:
        self._system, self._connection = system, ExitStack()
        self._has_given = self._has_seen_sync = False
        try:
            self._description = self._connected()
        except DeviceError as error:
            raise InputError(str(error)) from None
        return self._description

    def close(self) -> None:
        self._connection.close()

    def frames(self) -> Iterator[SourceItem]:
        self._last_s, self._cause = time.perf_counter(), ""
        while True:
            with closing(self._stream()) as stream:
                try:
                    # With `yield from`, a fault in closing it would be taken for an outage.
                    for item in stream:  # noqa: UP028
                        yield item
                except OverrunError as error:
                    self._cause = str(error)
                except DeviceError as error:
                    if not self._has_given:
                        raise
                    has_failed_again, self._cause = bool(self._cause), str(error)
                    yield Event("trouble", {"text": f"{error}; trying again"})
                    if has_failed_again:
                        yield from _pause()
                    yield from self._reconnect()

    def _connected(self) -> Description:
        with ExitStack() as undo:
            description = self.connect(self._system, undo)
            self._galvos = None
            if self._system.galvo:
                if not description.frame_period_s:
                    raise InputError("[galvo] needs the line rate; give frame_period_s in the driver's description")
                self._galvos = Galvos(self._system, description.lines / description.frame_period_s)
            self._connection = undo.pop_all()
        return description

    def _reconnect(self) -> Iterator[None]:
        while True:
            try:
                self._connection.close()
                self._description = self._connected()
                return
            except (DeviceError, InputError):
                yield from _pause()

    def _stream(self) -> Generator[SourceItem, None, None]:
        with ExitStack() as armed:
            # Made first, since buffers gather from the moment of arming, and then come in a burst.
            pace = _Pace(self._description.frame_period_s if self._galvos else None)
            self._start(armed)
            armed_s = heard_s = time.perf_counter()
            last, is_silent = None, False
            while True:
                buffer = self.read()
                if self._galvos:
                    self._galvos.check()
                if buffer is None:
                    is_silent = yield from self._wait(heard_s, is_silent)
                    continue
                heard_s, is_silent = time.perf_counter(), False
                if self._cause:
                    yield from self._after_an_outage()
                if lost := _lost_between(last, buffer.number):
                    yield Gap(lost, "the device dropped a buffer")
                last, self._last_s = buffer.number, heard_s
                pace.check(1 + lost)
                if buffer.spectra is None:
                    yield Gap(1, "the device spoiled a buffer")
                    continue
                if buffer.sync is not None and not self._has_seen_sync:
                    self._check_sync(buffer.sync, heard_s - armed_s)
                self._has_given = True
                yield _item_of(buffer.spectra, buffer)

    def _start(self, armed: ExitStack) -> None:
        if not self._galvos:
            self.arm(armed)
            return
        self._galvos.prepare(armed)
        if self._system.scan.sync == "none":  # the detector's own triggers clock them, from its very first
            self._galvos.start()
            self._galvos.check_at_rest()
            self.arm(armed)
        else:  # the detector must see their first mark
            self.arm(armed)
            self._galvos.start()

    def _check_sync(self, sync: np.ndarray, waited_s: float) -> None:
        """No B-scan begins before the first mark, so without one nothing would ever be shown."""
        scan = self._system.scan
        self._has_seen_sync = bool(sync.any())
        sweep_s = ((scan.lines or 0) + scan.flyback_lines) * (self._description.frame_period_s or 0) / len(sync)
        limit_s = self.timeout_s + 2 * sweep_s
        if scan.sync == "line" and not self._has_seen_sync and waited_s > limit_s:
            raise RunError(f"lines arrive, but no sync did in {limit_s:.3g} s; check its cable and its level")

    def _wait(self, heard_s: float, was_silent: bool) -> Generator[SourceItem, None, bool]:
        limit_s = self.timeout_s + 2 * (self._description.frame_period_s or 0)
        is_silent = time.perf_counter() - heard_s > limit_s
        text = f"no trigger arrived in {limit_s:.3g} s; {self.no_trigger}"
        if is_silent and not self._has_given:
            raise RunError(text)
        if is_silent and not was_silent:
            yield Event("trouble", {"text": text})
        else:
            yield None
        return is_silent

    def _after_an_outage(self) -> Iterator[SourceItem]:
        buffers = (time.perf_counter() - self._last_s) / (self._description.frame_period_s or np.inf) - 1
        yield Gap(max(round(buffers), 1), f"{self._cause} (the length is an estimate)")
        self._cause = ""
        yield self._description  # which starts the scan pattern again


class _Pace:
    """The galvos' slew was checked at the stated line rate, so a faster trigger must stop them."""

    def __init__(self, period_s: float | None) -> None:
        self._period_s, self._since_s, self._buffers = period_s, time.perf_counter(), 0

    def check(self, buffers: int) -> None:
        self._buffers += buffers
        elapsed_s = time.perf_counter() - self._since_s
        if self._period_s and (self._buffers - 2) * self._period_s > MAX_RATE_EXCESS * elapsed_s:
            times = self._buffers * self._period_s / elapsed_s
            raise RunError(
                f"lines come {times:.1f} times as fast as line_rate_hz, so the galvos were stopped; correct it"
            )


def _pause() -> Iterator[None]:
    for _ in range(round(RETRY_S / WAIT_S)):
        time.sleep(WAIT_S)
        yield None


def _item_of(spectra: np.ndarray, buffer: Buffer) -> SourceItem:
    if buffer.sync is None and not buffer.side_arrays and buffer.place is None:
        return spectra
    arrays = {"spectra": spectra, **(buffer.side_arrays or {})}
    if buffer.sync is not None:
        arrays[SYNC] = buffer.sync
    return arrays if buffer.place is None else Frame(Header(place=buffer.place), arrays)


def _lost_between(last: int | None, number: int | None) -> int:
    """GigE counters are 16 bits wide, and leave out 0."""
    if last is None or number is None:
        return 0
    if number > last:
        return number - last - 1
    for wrap in _WRAPS:
        if 0 < wrap - last < _NEAR_A_WRAP and number < _NEAR_A_WRAP:
            before, after = wrap - last - 1, max(number - 1, 0)
            return before + after
    return 0


def described(lines: int, samples: int, encoding: Encoding, line_rate_hz: float) -> Description:
    """For `Device.connect` to return, if its buffers are decoded with `encoding`."""
    encoding.decode(bytes(encoding.nbytes(1, samples)), 1, samples)  # compiles, before any buffer waits for that
    return Description(
        lines=lines,
        samples=samples,
        dtype=encoding.dtype,
        system=System(bits=encoding.bits),
        frame_period_s=lines / line_rate_hz,
        live=True,
    )
