"""The `gentl` source."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from liveoct import Description, InputError, System, source
from liveoct_drivers.hardware import WAIT_S, Buffer, Camera, DeviceError, package, translated

_EXTRA = "liveoct's extra: pip install '.[gentl]'"
_GRABBERS_LINES = "stream.BufferHeight"


@source(self_paced=True)
@dataclass(kw_only=True)
class GenTL(Camera):
    """Any GenICam camera or frame grabber, by harvesters. Only the one producer is loaded."""

    producer: Annotated[Path, Field(description="The maker's .cti file.")]
    lines_feature: Annotated[str, Field(description="That sets a buffer's lines, if it is none of the usual two.")] = ""

    @staticmethod
    def search(producer: Path) -> list[str]:
        """With a GigE producer, this broadcasts."""
        with ExitStack() as undo, translated("gentl", *_errors()):
            found = _harvester(producer, undo).device_info_list
            return [f'serial = "{device.serial_number}"  # {device.vendor} {device.model}' for device in found]

    def connect(self, system: System, undo: ExitStack) -> Description:
        self._errors = _errors()
        with translated("gentl", *self._errors):
            harvester = _harvester(self.producer, undo)
            serials = [device.serial_number for device in harvester.device_info_list]
            if self.serial not in serials:
                raise DeviceError(
                    f"gentl: no device has the serial '{self.serial}'; it finds {', '.join(serials) or 'none'}"
                )
            with _ctrl_c_kept():
                self._camera = camera = harvester.create(serials.index(self.serial))
            undo.callback(self._quietly, camera.destroy)
            camera.num_buffers = self.buffers
            description = self.configure(system, self._node, self.lines_feature or self._usual_lines_feature())
            self._check_payload()
        return description

    def _node(self, name: str) -> Any:
        """The camera's feature, or with a prefix that of the frame grabber."""
        camera, (prefix, _, feature) = self._camera, name.rpartition(".")
        modules = {"stream": camera.data_streams[0], "device": camera.device, "interface": camera.interface}
        if prefix and prefix not in modules:
            raise LookupError(f"its prefix must be one of {', '.join(modules)}")
        return getattr(modules.get(prefix, camera.remote_device).node_map, feature)

    def _usual_lines_feature(self) -> str:
        """A line-scan camera has a height of 0 or 1, and leaves it to the grabber to gather lines."""
        with suppress(AttributeError, *self._errors):
            if self._node("Height").value <= 1 and self._node(_GRABBERS_LINES) is not None:
                return _GRABBERS_LINES
        return "Height"

    def _check_payload(self) -> None:
        """A grabber's buffers follow its own idea of the width and the pixels."""
        stream, expected = self._camera.data_streams[0], self.encoding.nbytes(self.lines, self.samples)
        size = stream.payload_size if stream.defines_payload_size() else self._node("PayloadSize").value
        if size < expected:
            raise InputError(
                f"gentl: its buffers have {size} bytes, but samples, lines and pixel_format make {expected}; "
                "check lines_feature and the grabber's features"
            )

    def arm(self, undo: ExitStack) -> None:
        with translated("gentl", *self._errors):
            self._camera.start()
            self._underruns = self._underruns_of(self._camera.data_streams[0])
        undo.callback(self._quietly, self._camera.stop)
        self._last: int | None = None
        self._uncounted = 0

    def read(self) -> Buffer | None:
        """harvesters hands a spoiled buffer back by itself, so that shows in the next one's number."""
        with translated("gentl", *self._errors):
            if not (raw := self._camera.try_fetch(timeout=WAIT_S, is_raw=True)):
                return None
            try:
                return Buffer(self.encoding.decode(raw.raw_buffer, self.lines, self.samples), self._number(raw))
            finally:
                raw.parent.queue_buffer(raw)

    def _number(self, raw: Any) -> int:
        """Some producers skip numbers for a loss. Others number on, and count an underrun."""
        underruns, number, last = self._underruns_of(raw.parent), int(raw.frame_id), self._last
        if last is not None and number != last + 1:
            self._underruns = underruns
        elif underruns != self._underruns and not raw.parent.num_awaiting_delivery:
            # Until now, buffers from before the loss were still coming.
            self._uncounted, self._underruns = self._uncounted + underruns - self._underruns, underruns
        self._last = number
        return number + self._uncounted

    def _underruns_of(self, stream: Any) -> int:
        try:
            return int(stream.num_underrun)
        except self._errors:  # a producer need not count them
            return 0

    def _quietly(self, release: Any) -> None:
        with suppress(*self._errors):  # a camera that is unplugged can't be told
            release()


def _errors() -> tuple[type[Exception], ...]:
    """The transport's and the features' have one name, but are not related."""
    return tuple(package(f"genicam.{part}", _EXTRA).GenericException for part in ("gentl", "genapi"))


@contextmanager
def _ctrl_c_kept() -> Iterator[None]:
    """In the main thread, harvesters takes it over, to close the camera and let the program go on."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if handler is not None and signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)


def _harvester(producer: Path, undo: ExitStack) -> Any:
    if not producer.is_file():
        raise InputError(
            f"gentl: there is no producer {producer}; give the .cti file that came with the camera or grabber"
        )
    harvester = package("harvesters.core", _EXTRA).Harvester()
    undo.callback(harvester.reset)
    harvester.add_file(str(producer))
    harvester.update()
    return harvester
