"""The `gentl` source."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from liveoct import Description, InputError, System, source
from liveoct_drivers.hardware import WAIT_S, Buffer, Camera, DeviceError, package, translated

_EXTRA = "liveoct's extra: pip install '.[gentl]'"


@source(self_paced=True)
@dataclass(kw_only=True)
class GenTL(Camera):
    """Any GenICam camera or frame grabber, by harvesters. Only the one producer is loaded."""

    producer: Annotated[Path, Field(description="The maker's .cti file.")]

    @staticmethod
    def search(producer: Path) -> list[str]:
        """With a GigE producer, this broadcasts."""
        with ExitStack() as undo, translated("gentl", _errors()):
            found = _harvester(producer, undo).device_info_list
            return [f'serial = "{device.serial_number}"  # {device.vendor} {device.model}' for device in found]

    def connect(self, system: System, undo: ExitStack) -> Description:
        self._errors = _errors()
        with translated("gentl", self._errors):
            harvester = _harvester(self.producer, undo)
            serials = [device.serial_number for device in harvester.device_info_list]
            if self.serial not in serials:
                raise DeviceError(
                    f"gentl: no device has the serial '{self.serial}'; it finds {', '.join(serials) or 'none'}"
                )
            self._camera = camera = harvester.create(serials.index(self.serial))
            undo.callback(self._quietly, camera.destroy)
            camera.num_buffers = self.buffers
        return self.configure(system, lambda name: getattr(camera.remote_device.node_map, name))

    def arm(self, undo: ExitStack) -> None:
        with translated("gentl", self._errors):
            self._camera.start()
            self._underruns = self._camera.data_streams[0].num_underrun
        undo.callback(self._quietly, self._camera.stop)
        self._last: int | None = None
        self._uncounted = 0

    def read(self) -> Buffer | None:
        """harvesters hands a spoiled buffer back by itself, so that shows in the next one's number."""
        with translated("gentl", self._errors):
            if not (raw := self._camera.try_fetch(timeout=WAIT_S, is_raw=True)):
                return None
            try:
                return Buffer(self.encoding.decode(raw.raw_buffer, self.lines, self.samples), self._number(raw))
            finally:
                raw.parent.queue_buffer(raw)

    def _number(self, raw: Any) -> int:
        """Some producers skip numbers for a loss. Others number on, and count an underrun."""
        underruns, number, last = raw.parent.num_underrun, int(raw.frame_id), self._last
        if last is not None and number != last + 1:
            self._underruns = underruns
        elif not raw.parent.num_awaiting_delivery:  # until now, buffers from before the loss were still coming
            self._uncounted, self._underruns = self._uncounted + underruns - self._underruns, underruns
        self._last = number
        return number + self._uncounted

    def _quietly(self, release: Any) -> None:
        with suppress(self._errors):  # a camera that is unplugged can't be told
            release()


def _errors() -> type[Exception]:
    return package("genicam.gentl", _EXTRA).GenericException  # type: ignore[no-any-return]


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
