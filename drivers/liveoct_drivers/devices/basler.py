"""The `basler` source."""

from contextlib import ExitStack
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any

from pydantic import Field

from liveoct import Description, InputError, System, source
from liveoct_drivers.hardware import WAIT_S, Buffer, Camera, DeviceError, package, translated

_EXTRA = "liveoct's extra: pip install '.[basler]'"


@source(self_paced=True)
@dataclass(kw_only=True)
class Basler(Camera):
    """A Basler camera, by pypylon. Only the one transport layer is asked, and with an address nothing is broadcast."""

    transport: Annotated[str, Field(min_length=1, description="BaslerUsb, BaslerGigE, BaslerCamEmu or CoaXPress's.")]
    address: Annotated[str, Field(description="The IP address, which a GigE camera needs.")] = ""

    @staticmethod
    def search(transport: str) -> list[str]:
        """With BaslerGigE, this broadcasts."""
        pylon = package("pypylon.pylon", _EXTRA)
        with ExitStack() as undo, translated("basler", pylon.GenericException):
            found = _layer(pylon, transport, undo).EnumerateDevices()
            return [f'serial = "{device.GetSerialNumber()}"  # {device.GetFriendlyName()}' for device in found]

    def connect(self, system: System, undo: ExitStack) -> Description:
        self._pylon = pylon = package("pypylon.pylon", _EXTRA)
        if "gige" in self.transport.lower() and not self.address:
            raise InputError("basler: a GigE camera would be sought by broadcast; give its address")
        with translated(f"basler {self.serial} (liveoct devices basler lists them)", pylon.GenericException):
            layer, wanted = _layer(pylon, self.transport, undo), pylon.DeviceInfo()
            wanted.SetSerialNumber(self.serial)
            if self.address:
                wanted.SetPropertyValue("IpAddress", self.address)
            self._camera = camera = pylon.InstantCamera(layer.CreateDevice(wanted))
            undo.callback(camera.DestroyDevice)
            # pylon's default configuration would switch off the triggers that the camera has stored.
            camera.RegisterConfiguration(None, pylon.RegistrationMode_ReplaceAll, pylon.Cleanup_None)
            camera.Open()
            camera.AcquisitionMode.Value = "Continuous"
            camera.MaxNumBuffer.Value = self.buffers
        return self.configure(system, lambda name: _feature(getattr(camera, name)))

    def arm(self, undo: ExitStack) -> None:
        with translated("basler", self._pylon.GenericException):
            self._camera.StartGrabbing(self._pylon.GrabStrategy_OneByOne)
        undo.callback(self._camera.StopGrabbing)

    def read(self) -> Buffer | None:
        with translated("basler", self._pylon.GenericException):
            if self._camera.IsCameraDeviceRemoved() or not self._camera.IsGrabbing():
                raise DeviceError("basler: the camera was unplugged")
            with self._camera.RetrieveResult(round(1000 * WAIT_S), self._pylon.TimeoutHandling_Return) as result:
                if not result.IsValid():
                    return None
                number = result.BlockID if result.BlockID < 2**63 else None  # all ones where it has none
                # A failed buffer has its full size and no error code.
                if not result.GrabSucceeded():
                    return Buffer(None, number)
                with result.GetImageMemoryView() as data:
                    return Buffer(self.encoding.decode(data, self.lines, self.samples), number)


def _layer(pylon: Any, transport: str, undo: ExitStack) -> Any:
    factory = pylon.TlFactory.GetInstance()
    if not (layer := factory.CreateTl(transport)):
        raise InputError(f"basler: pylon has no transport '{transport}'; give BaslerUsb, BaslerGigE or BaslerCamEmu")
    undo.callback(factory.ReleaseTl, layer)
    return layer


def _feature(node: Any) -> Any:
    """pylon's feature, under the names that the other GenICam library has."""
    return SimpleNamespace(execute=node.Execute) if hasattr(node, "Execute") else _Value(node)


class _Value:
    def __init__(self, node: Any) -> None:
        self._node = node

    @property
    def value(self) -> Any:
        return self._node.Value

    @value.setter
    def value(self, value: Any) -> None:
        self._node.SetValue(value)
