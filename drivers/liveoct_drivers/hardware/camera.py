"""What GenICam cameras share, whichever library reaches them."""

from abc import ABC
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any

from pydantic import Field

from liveoct import Description, InputError, System
from liveoct_drivers.hardware.device import Device, LineRate, Lines, Samples, described
from liveoct_drivers.hardware.encoding import Encoding

Features = Annotated[
    dict[str, Any] | list[dict[str, Any]],
    Field(description="GenICam features to set, in their order. In a list of tables, one may come again."),
]


@dataclass(kw_only=True)
class Camera(Device, ABC):
    """A `Device` with the settings of a GenICam camera. Its `connect` ends with `configure`."""

    serial: Annotated[str, Field(min_length=1, description="As liveoct devices lists it.")]
    samples: Samples
    line_rate_hz: LineRate
    lines: Lines = 512
    pixel_format: str = "Mono12"
    features: Features | None = None
    buffers: Annotated[int, Field(ge=2, le=1024)] = 32

    def configure(self, system: System, node: Callable[[str], Any], lines_feature: str = "Height") -> Description:
        """Set the features, and `encoding`. `node` gives one by its name, with a `value` or with `execute()`."""
        if system.scan.sync == "line":
            raise InputError("[scan] has sync = 'line', but a camera has no second channel; choose 'buffer' or 'none'")
        self.encoding = Encoding.of_pixel_format(self.pixel_format)
        own = {"PixelFormat": self.pixel_format, "Width": self.samples, lines_feature: self.lines}
        tables = self.features if isinstance(self.features, list) else [self.features or {}]
        for name, value in chain.from_iterable(map(_flattened, [own, *tables])):
            try:
                feature = node(name)
                if hasattr(feature, "execute"):  # a command
                    feature.execute()
                else:
                    feature.value = value
            except Exception as error:  # GenApi's exceptions differ between the two libraries
                raise InputError(f"the camera refuses {name} = {value!r} ({error!s:.200}); correct it") from None
        for name, value in own.items():
            if (now := node(name).value) != value:
                raise InputError(f"the camera's {name} is {now}, and not {value}; set samples, lines and pixel_format")
        return described(self.lines, self.samples, self.encoding, self.line_rate_hz)


def _flattened(features: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """TOML reads `stream.BufferHeight` as a table in a table."""
    for name, value in features.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", own) for inner, own in value.items())
        else:
            yield name, value
