"""The `spectrum` source."""

import ctypes
import logging
import math
from contextlib import ExitStack
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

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

log = logging.getLogger("liveoct_drivers.devices")


class _Register(IntEnum):
    M2CMD = 100
    M2STATUS = 110
    DATA_AVAIL_USER_LEN = 200
    DATA_AVAIL_USER_POS = 201
    DATA_AVAIL_CARD_LEN = 202
    MIINST_BYTESPERSAMPLE = 1120
    MIINST_MAXADCVALUE = 1126
    CARDMODE = 9500
    SEGMENTSIZE = 10010
    LOOPS = 10020
    POSTTRIGGER = 10100
    CHENABLE = 11000
    SAMPLERATE = 20000
    CLOCK50OHM = 20120
    CLOCKMODE = 20200
    AMP0 = 30010
    FIFTY_OHM0 = 30030
    AMP1 = 30110
    FIFTY_OHM1 = 30130
    TRIG_TERM = 40110
    TRIG_EXT0_ACDC = 40120
    TRIG_ORMASK = 40410
    TRIG_EXT0_MODE = 40510
    TRIG_DELAY = 40810
    TRIG_EXT0_LEVEL0 = 42320
    CLOCK_THRESHOLD = 42410
    TIMEOUT = 295130
    X0_MODE = 600200


_RESET, _START, _ENABLE_TRIGGER, _STOP = 1, 4, 8, 0x40
_START_DMA, _WAIT_DMA, _STOP_DMA = 0x10000, 0x20000, 0x40000
_FIFO_MULTI = 0x20
_INTERNAL_CLOCK, _EXTERNAL_CLOCK = 1, 8
_EXT0, _RISING, _TRIGGER_OUT = 2, 1, 0x20
_COUPLINGS = {"dc": 0, "ac": 1}
_DATA, _TO_PC = 1000, 1
_TIMED_OUT = 0x107
_OVERRUNS, _OVERRUN_BIT = (0x300, 0x301), 0x400
PRETRIGGER_SAMPLES = 32
"""A card must have some. They are left out of each line."""
PAGE_BYTES = 4096
MAX_CARDS = 16
RATE_TOLERANCE = 0.001


def _sdk(path: Path | None) -> ctypes.CDLL:
    sdk = library(path, "spcm_win64.dll", "libspcm_linux.so", "Spectrum Instrumentation's driver for the card")
    sdk.spcm_hOpen.restype = ctypes.c_void_p
    return sdk


@source(self_paced=True)
@dataclass(kw_only=True)
class Spectrum(Digitiser):
    """A Spectrum Instrumentation digitiser in FIFO multi mode, triggered by each sweep at Ext0."""

    device: Annotated[str, Field(description="Such as /dev/spcm0, on Windows too.")]
    rate_ms_per_s: Annotated[float, Field(gt=0, description="Of its own clock, or about that of the k-clock.")]
    k_clock: Annotated[bool, Field(description="Only some cards can follow one.")] = False
    range_mv: Annotated[int, Field(gt=0, description="Each way from zero.")] = 500
    input_50_ohm: bool | None = None
    trigger_level_mv: int = 1500
    trigger_50_ohm: bool | None = None
    trigger_coupling: Literal["dc", "ac"] | None = None
    trigger_delay: Annotated[int, Field(ge=0, description="In samples.")] | None = None
    clock_50_ohm: bool | None = None
    clock_level_mv: int | None = None
    no_trigger = "check the cable at Ext0, and trigger_level_mv"

    @staticmethod
    def search(library: Path | None = None) -> list[str]:
        """Of this computer only."""
        sdk, found = _sdk(library), []
        for name in (f"/dev/spcm{number}" for number in range(MAX_CARDS)):
            if card := sdk.spcm_hOpen(name.encode()):
                sdk.spcm_vClose(ctypes.c_void_p(card))
                found.append(f'device = "{name}"')
        return found

    def connect(self, system: System, undo: ExitStack) -> Description:
        if system.scan.sync == "buffer":
            raise InputError("spectrum: this mode of the card has no frame trigger; give [scan] sync = 'line'")
        self._sdk = _sdk(self.library)
        self._card = ctypes.c_void_p(self._sdk.spcm_hOpen(self.device.encode()))
        if not self._card:
            raise DeviceError(f"spectrum: {self.device} is missing, or another program has it; see liveoct devices")
        undo.callback(self._sdk.spcm_vClose, self._card)
        self._set(_Register.M2CMD, _RESET)
        bits = (self._get(_Register.MIINST_MAXADCVALUE) - 1).bit_length() + 1
        channels = 2 if system.scan.sync == "line" else 1
        word_bits = 8 * self._get(_Register.MIINST_BYTESPERSAMPLE)
        self._encoding = Encoding(bits, word_bits, signed=True, channels=channels, skip=PRETRIGGER_SAMPLES)
        self._block = self._encoding.nbytes(self.lines, self.samples)
        if self._block % PAGE_BYTES:
            multiple = PAGE_BYTES // math.gcd(PAGE_BYTES, self._encoding.nbytes(1, self.samples))
            raise InputError(f"spectrum: lines is {self.lines}; give a multiple of {multiple}, to fill whole pages")
        for register, value in self._values(system).items():
            if value is not None:  # a card refuses the registers of what it lacks
                self._set(register, value)
        rate_ms_per_s = self._get(_Register.SAMPLERATE) / 1e6
        if not self.k_clock and not math.isclose(rate_ms_per_s, self.rate_ms_per_s, rel_tol=RATE_TOLERANCE):
            log.warning(
                "spectrum: the card samples at %g MS/s, and not %g; give that as rate_ms_per_s, and check samples",
                *(rate_ms_per_s, self.rate_ms_per_s),
            )
        self._ring = page_aligned(self.buffers * self._block)
        return described(self.lines, self.samples, self._encoding, self.line_rate_hz)

    def _values(self, system: System) -> dict[_Register, int | None]:
        """In the order in which they are set. None leaves the card's own."""
        has_both = self._encoding.channels == 2
        values = {
            _Register.CHENABLE: 3 if has_both else 1 << self.channel,
            _Register.CARDMODE: _FIFO_MULTI,
            _Register.SEGMENTSIZE: PRETRIGGER_SAMPLES + self.samples,
            _Register.POSTTRIGGER: self.samples,
            _Register.LOOPS: 0,
            _Register.TIMEOUT: round(1000 * WAIT_S),
            _Register.CLOCKMODE: _EXTERNAL_CLOCK if self.k_clock else _INTERNAL_CLOCK,
            _Register.SAMPLERATE: round(1e6 * self.rate_ms_per_s),
            _Register.CLOCK50OHM: self.clock_50_ohm,
            _Register.CLOCK_THRESHOLD: self.clock_level_mv,
            _Register.TRIG_ORMASK: _EXT0,
            _Register.TRIG_EXT0_MODE: _RISING,
            _Register.TRIG_EXT0_LEVEL0: self.trigger_level_mv,
            _Register.TRIG_TERM: self.trigger_50_ohm,
            _Register.TRIG_EXT0_ACDC: _COUPLINGS[self.trigger_coupling] if self.trigger_coupling else None,
            _Register.TRIG_DELAY: self.trigger_delay,
            _Register.X0_MODE: _TRIGGER_OUT if system.galvo and system.scan.sync == "none" else None,
        }
        if has_both or self.channel == 0:
            values |= {_Register.AMP0: self.range_mv, _Register.FIFTY_OHM0: self.input_50_ohm}
        if has_both or self.channel == 1:
            values |= {_Register.AMP1: self.range_mv, _Register.FIFTY_OHM1: self.input_50_ohm}
        return values

    def arm(self, undo: ExitStack) -> None:
        ring = ctypes.c_void_p(self._ring.ctypes.data), ctypes.c_uint64(0), ctypes.c_uint64(self._ring.size)
        undo.callback(self._sdk.spcm_dwInvalidateBuf, self._card, _DATA)
        undo.callback(self._sdk.spcm_dwSetParam_i64, self._card, _Register.M2CMD, ctypes.c_int64(_STOP | _STOP_DMA))
        self._check(self._sdk.spcm_dwDefTransfer_i64(self._card, _DATA, _TO_PC, self._block, *ring), "the transfer")
        self._set(_Register.M2CMD, _START_DMA)
        self._set(_Register.M2CMD, _START | _ENABLE_TRIGGER)

    def read(self) -> Buffer | None:
        if self._get(_Register.DATA_AVAIL_USER_LEN) < self._block:
            # Only now, so that the good blocks from before an overrun are all taken.
            if self._get(_Register.M2STATUS) & _OVERRUN_BIT:
                raise OverrunError("spectrum: the card's memory overflowed")
            if not self._set(_Register.M2CMD, _WAIT_DMA) or self._get(_Register.DATA_AVAIL_USER_LEN) < self._block:
                return None
        start = self._get(_Register.DATA_AVAIL_USER_POS)
        buffer = self.decoded(self._encoding, self._ring[start : start + self._block])
        self._set(_Register.DATA_AVAIL_CARD_LEN, self._block)
        return buffer

    def _set(self, register: _Register, value: int) -> bool:
        code = self._sdk.spcm_dwSetParam_i64(self._card, register, ctypes.c_int64(value))
        return self._check(code, f"SPC_{register.name} = {value}")

    def _get(self, register: _Register) -> int:
        value = ctypes.c_int64()
        self._check(self._sdk.spcm_dwGetParam_i64(self._card, register, ctypes.byref(value)), f"SPC_{register.name}")
        return value.value

    def _check(self, code: int, what: str) -> bool:
        """False if it has timed out. After any other error, the card refuses all until that has been read."""
        if code in (0, _TIMED_OUT):
            return not code
        text = ctypes.create_string_buffer(200)
        self._sdk.spcm_dwGetErrorInfo_i32(self._card, None, None, text)
        if code in _OVERRUNS:
            raise OverrunError("spectrum: the card's memory overflowed")
        raise DeviceError(f"spectrum: {what} fails ({text.value.decode(errors='replace')})")
