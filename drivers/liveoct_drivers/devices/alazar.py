"""The `alazar` source."""

import ctypes
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat

from liveoct import Description, InputError, System, source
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
_DC, _FIFTY_OHM, _EXTERNAL, _DISABLED, _RISING = 2, 2, 2, 3, 1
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
    good_and_bad_clock_s: (
        Annotated[tuple[PositiveFloat, PositiveFloat], Field(description="To ignore the bad.")] | None
    ) = None
    trigger_range: Literal["ttl", "1v", "2.5v", "5v"] = "ttl"
    trigger_level: Annotated[int, Field(ge=0, le=255, description="128 is zero volts.")] = 160
    trigger_delay: Annotated[int, Field(ge=0, description="In samples.")] = 0
    fifo_only: Annotated[bool, Field(description="For boards with no memory of their own.")] = False
    no_trigger = "check the sweep trigger's cable, trigger_range and trigger_level, and that the k-clock runs"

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
        self._call("SetTriggerOperation", 0, 0, _EXTERNAL, _RISING, self.trigger_level, 1, _DISABLED, _RISING, 128)
        self._call("SetExternalTrigger", _DC, _TRIGGER_RANGES[self.trigger_range])
        self._call("SetTriggerDelay", self.trigger_delay)
        self._call("SetTriggerTimeOut", 0)  # any other makes the board invent triggers
        self._call("SetRecordSize", 0, self.samples)
        self._memory = [page_aligned(self._encoding.nbytes(self.lines, self.samples)) for _ in range(self.buffers)]
        return described(self.lines, self.samples, self._encoding, self.line_rate_hz)

    def _set_clock(self) -> None:
        if self.rate_ms_per_s:
            self._call("SetCaptureClock", _INTERNAL_CLOCK, _RATES_MS[self.rate_ms_per_s], 0, 0)
            return
        self._call("SetCaptureClock", _FAST_EXTERNAL_CLOCK, _USER_DEFINED_RATE, 0, 0)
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
        self._call("BeforeAsyncRead", self._mask, ctypes.c_long(0), self.samples, self.lines, _ENDLESS, flags)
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
