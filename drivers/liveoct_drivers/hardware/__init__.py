"""What a driver of hardware is built on, whether it is ours or yours."""

from liveoct_drivers.hardware.camera import Camera
from liveoct_drivers.hardware.device import WAIT_S, Buffer, Device, LineRate, Lines, Samples, described
from liveoct_drivers.hardware.digitiser import Digitiser, page_aligned
from liveoct_drivers.hardware.encoding import Encoding
from liveoct_drivers.hardware.sdk import DeviceError, OverrunError, library, package, translated

__all__ = [
    "WAIT_S",
    "Buffer",
    "Camera",
    "Device",
    "DeviceError",
    "Digitiser",
    "Encoding",
    "LineRate",
    "Lines",
    "OverrunError",
    "Samples",
    "described",
    "library",
    "package",
    "page_aligned",
    "translated",
]
