"""The `alazar` source."""

import ctypes
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat

from liveoct import Description, InputError, Scan, System, source
from liveoct_drivers.hardware import (
    WAIT_S,
    Buffer,
    DeviceError,
    Digitiser,
    Encoding,
    OverrunError,
    described,
    library,
    page_aligned,
)

_SUCCESS, _TIMEOUT, _OVERFLOW = 512, 579, 582
_INTERNAL_CLOCK, _FAST_EXTERNAL_CLOCK, _USER_DEFINED_RATE = 1, 2, 0x40
_RATES_MS = {100: 0x24, 125: 0x25, 180: 0x27, 200: 0x28, 250: 0x2B, 500: 0x30, 800: 0x32, 1000: 0x35, 1200: 0x37}
_RATES_MS |= {1500: 0x3A, 1800: 0x3D, 2000: 0x3F, 4000: 0x80}
_RANGES_MV = {40: 2, 100: 5, 200: 6, 400: 7, 500: 8, 800: 9, 1000: 0xA, 1250: 0x21, 2000: 0xB, 4000: 0xC}
_TRIGGER_RANGES = {"5v": 0, "1v": 1, "ttl": 2, "2.5v": 3}
_CLOCK_EDGES, _SLOPES = {"rising": 0, "falling": 1}, {"rising": 1, "falling": 2}
_DC, _FIFTY_OHM, _EXTERNAL, _DISABLED = 2, 2, 2, 3
_AUX_OUT_TRIGGER, _AUX_IN_TRIGGER_ENABLE = 0, 1
_NPT, _EXTERNAL_START, _INTERLEAVE, _FIFO_ONLY, _ENDLESS = 0x200, 0x1, 0x1000, 0x800, 0x7FFFFFFF


def _sdk(path: Path | None) -> ctypes.CDLL:
    sdk = library(path, "ATSApi.dll", "libATSApi.so", "AlazarTech's driver for the board")
    sdk.AlazarGetBoardBySystemID.restype, sdk.AlazarErrorToText.restype = ctypes.c_void_p, ctypes.c_char_p
    return sdk


@source(self_paced=True)
@dataclass(kw_only=True)
class Alazar(Digitiser):
    """An AlazarTech digitiser in NPT AutoDMA, triggered by each sweep at its external trigger input."""

    system_id: Annotated[int, Field(ge=1)] = 1
    board_id: Annotated[int, Field(ge=1)] = 1
    rate_ms_per_s: Annotated[int, Field(description="Of its own clock. Default: the laser's k-clock.")] | None = None
    clock_level_percent: Annotated[float, Field(ge=0, le=100)] | None = None
    clock_edge: Annotated[Literal["rising", "falling"], Field(description="Of the k-clock.")] = "rising"
    good_and_bad_clock_s: (
        Annotated[tuple[PositiveFloat, PositiveFloat], Field(description="To ignore the bad.")] | None
    ) = None
    trigger_range: Literal["ttl", "1v", "2.5v", "5v"] = "ttl"
    trigger_level: Annotated[int, Field(ge=0, le=255, description="128 is zero volts.")] = 160
    trigger_slope: Annotated[Literal["rising", "falling"], Field(description="That begins a sweep.")] = "rising"
    trigger_delay: Annotated[int, Field(ge=0, description="In samples.")] = 0
    fifo_only: Annotated[bool, Field(description="For boards with no memory of their own.")] = False
    no_trigger = "check the sweep trigger's cable, trigger_range and trigger_level, the k-clock, and any frame trigger"

    @staticmethod
    def search(library: Path | None = None) -> list[str]:
        sdk = _sdk(library)
        systems = range(1, sdk.AlazarNumOfSystems() + 1)
        return [
            f"system_id = {s}, board_id = {b + 1}"
            for s in systems
            for b in range(sdk.AlazarBoardsInSystemBySystemID(s))
        ]

    def connect(self, system: System, undo: ExitStack) -> Description:
        for key, codes in (("rate_ms_per_s", _RATES_MS), ("range_mv", _RANGES_MV)):
            if getattr(self, key) not in (None, *codes):
                raise InputError(f"alazar: {key} is {getattr(self, key)}; choose from {', '.join(map(str, codes))}")
        if self.samples < 256 or self.samples % 32:
            raise InputError(
                f"alazar: samples is {self.samples}; give a multiple of 32 (128 for fast boards), from 256 up"
            )
        if system.scan.sync == "buffer":
            self._check_fits_a_sweep(system.scan)
        self._sdk = _sdk(self.library)
        self._board = ctypes.c_void_p(self._sdk.AlazarGetBoardBySystemID(self.system_id, self.board_id))
        if not self._board:
            raise DeviceError(
                f"alazar: there is no board {self.board_id} in system {self.system_id}; see liveoct devices"
            )
        memory, bits = ctypes.c_uint32(), ctypes.c_uint8()
        self._call("GetChannelInfo", ctypes.byref(memory), ctypes.byref(bits))
        channels = 2 if system.scan.sync == "line" else 1
        self._mask = 3 if channels == 2 else 1 << self.channel
        self._encoding = Encoding(bits.value, 8 if bits.value <= 8 else 16, left_aligned=True, channels=channels)
        self._set_clock()
        for channel in (1, 2):
            self._call("InputControlEx", channel, _DC, _RANGES_MV[self.range_mv], _FIFTY_OHM)
        self._set_triggers(system)
        self._call("SetRecordSize", 0, self.samples)
        self._memory = [page_aligned(self._encoding.nbytes(self.lines, self.samples)) for _ in range(self.buffers)]
        return described(self.lines, self.samples, self._encoding, self.line_rate_hz)

    def _check_fits_a_sweep(self, scan: Scan) -> None:
        """The board ignores a frame trigger that comes before its buffer is full."""
        least, most = (scan.lines or 0) + scan.lag_lines, (scan.lines or 0) + scan.flyback_lines - 1
        if not least <= self.lines <= most:
            raise InputError(
                f"alazar: lines is {self.lines}, but with sync = 'buffer' a buffer must hold a sweep and its lag, "
                f"and end before the next; give from {least} to {most}, or raise scan.flyback_lines"
            )

    def _set_triggers(self, system: System) -> None:
        sweep = (0, _EXTERNAL, _SLOPES[self.trigger_slope], self.trigger_level)
        unused = (1, _DISABLED, _SLOPES["rising"], 128)
        self._call("SetTriggerOperation", 0, *sweep, *unused)
        self._call("SetExternalTrigger", _DC, _TRIGGER_RANGES[self.trigger_range])
        self._call("SetTriggerDelay", self.trigger_delay)
        self._call("SetTriggerTimeOut", 0)  # any other makes the board invent triggers
        if system.scan.sync == "buffer":
            self._call("ConfigureAuxIO", _AUX_IN_TRIGGER_ENABLE, _SLOPES["rising"])
        else:  # also without galvos, since the board keeps a frame trigger of an earlier run
            self._call("ConfigureAuxIO", _AUX_OUT_TRIGGER, 0)

    def _set_clock(self) -> None:
        if self.rate_ms_per_s:
            self._call("SetCaptureClock", _INTERNAL_CLOCK, _RATES_MS[self.rate_ms_per_s], 0, 0)
            return
        # Some boards calibrate their converter on their own clock, and are noisy without that.
        for rate in sorted(_RATES_MS, reverse=True):
            if self._sdk.AlazarSetCaptureClock(self._board, _INTERNAL_CLOCK, _RATES_MS[rate], 0, 0) == _SUCCESS:
                break
        self._call("SetCaptureClock", _FAST_EXTERNAL_CLOCK, _USER_DEFINED_RATE, _CLOCK_EDGES[self.clock_edge], 0)
        if self.clock_level_percent is not None:
            self._call("SetExternalClockLevel", ctypes.c_float(self.clock_level_percent))

    def arm(self, undo: ExitStack) -> None:
        if self.good_and_bad_clock_s:
            measured = (ctypes.byref(ctypes.c_double()) for _ in range(2))
            self._call("OCTIgnoreBadClock", 1, *map(ctypes.c_double, self.good_and_bad_clock_s), *measured)
        flags = _NPT | _EXTERNAL_START | _INTERLEAVE
        if self.fifo_only:
            flags |= _FIFO_ONLY
        undo.callback(self._sdk.AlazarAbortAsyncRead, self._board)  # before the buffers can be freed
        try:
            self._call("BeforeAsyncRead", self._mask, ctypes.c_long(0), self.samples, self.lines, _ENDLESS, flags)
        except DeviceError as error:
            raise DeviceError(f"{error}; check samples and fifo_only") from None
        self._posted = deque(self._memory)
        for buffer in self._posted:
            self._call("PostAsyncBuffer", ctypes.c_void_p(buffer.ctypes.data), buffer.size)
        self._call("StartCapture")

    def read(self) -> Buffer | None:
        oldest, address = self._posted[0], ctypes.c_void_p(self._posted[0].ctypes.data)
        if not self._call("WaitAsyncBufferComplete", address, round(1000 * WAIT_S)):
            return None
        buffer = self.decoded(self._encoding, oldest)
        self._call("PostAsyncBuffer", address, oldest.size)
        self._posted.rotate(-1)
        return buffer

    def _call(self, name: str, *arguments: Any) -> bool:
        """False if it has timed out."""
        code = getattr(self._sdk, f"Alazar{name}")(self._board, *arguments)
        if code == _OVERFLOW:
            raise OverrunError("alazar: the board's memory overflowed")
        if code not in (_SUCCESS, _TIMEOUT):
            raise DeviceError(f"alazar: {name} fails with {self._sdk.AlazarErrorToText(code).decode(errors='replace')}")
        return bool(code == _SUCCESS)
