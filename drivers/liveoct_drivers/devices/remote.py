"""The `zmq` source."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import zmq
from pydantic import Field

from liveoct import SYNC, Description, InputError, System, decode_message, source
from liveoct_drivers.hardware import WAIT_S, Buffer, Device, DeviceError, LineRate

MAX_PART_BYTES = 256_000_000


@source(self_paced=True)
@dataclass(kw_only=True)
class Remote(Device):
    """Frames from a lab's own acquisition program, which binds a PUSH socket. liveoct listens on nothing."""

    address: Annotated[str, Field(description="Of that socket.")] = "tcp://127.0.0.1:5756"
    line_rate_hz: LineRate | None = None
    no_trigger = "check that the sender runs, and its address"

    def connect(self, system: System, undo: ExitStack) -> Description:
        """It takes one frame for its shape, and hangs up, so that no backlog builds before the run begins."""
        if system.galvo:
            raise InputError("zmq: the sender steers the beam; leave out [galvo]")
        self._context: zmq.Context[zmq.Socket[bytes]] = undo.enter_context(zmq.Context())
        with ExitStack() as armed:
            self.arm(armed)
            self._dtype, self._fault, until_s = None, "", time.perf_counter() + self.timeout_s
            while (spectra := (self.read() or Buffer(None)).spectra) is None:
                if time.perf_counter() > until_s:
                    cause = self._fault or f"nothing has come in {self.timeout_s:g} s"
                    raise DeviceError(f"zmq: at {self.address}, {cause}; {self.no_trigger}")
        self._dtype, (lines, samples) = spectra.dtype, spectra.shape
        period_s = lines / self.line_rate_hz if self.line_rate_hz else None
        return Description(lines=lines, samples=samples, dtype=spectra.dtype.name, live=True, frame_period_s=period_s)

    def arm(self, undo: ExitStack) -> None:
        self._socket = socket = undo.enter_context(self._context.socket(zmq.PULL))
        socket.linger, socket.rcvhwm, socket.maxmsgsize = 0, 4, MAX_PART_BYTES
        self._last: int | None = None
        try:
            socket.connect(self.address)
        except zmq.ZMQError as error:
            raise InputError(f"zmq: address is '{self.address}' ({error.strerror}); give tcp://HOST:PORT") from None

    def read(self) -> Buffer | None:
        if not self._socket.poll(round(1000 * WAIT_S)):
            return None
        try:
            message, arrays = decode_message([part.buffer for part in self._socket.recv_multipart(copy=False)])
            spectra, seq, sync = arrays["spectra"], message["seq"], arrays.get(SYNC)
            if spectra.ndim != 2 or spectra.dtype.kind not in "iuf" or not spectra.size or type(seq) is not int:
                raise ValueError("spectra must be (lines, samples) of real numbers, and seq a whole number")
            if sync is not None and sync.shape != spectra.shape[:1]:
                raise ValueError("sync must have one value for each line")
        except (ValueError, KeyError) as error:
            self._fault = f"a message is not in liveoct's format ({error!r:.120})"
            return None  # the next one's number shows the loss
        spectra, last, self._last = spectra.astype(spectra.dtype.newbyteorder("="), copy=False), self._last, seq
        has_new_type = self._dtype is not None and spectra.dtype != self._dtype
        if (last is not None and seq <= last) or has_new_type:
            raise DeviceError("zmq: the sender has started again")
        return Buffer(spectra, seq, None if sync is None else np.not_equal(sync, 0))
