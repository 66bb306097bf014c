"""The `tif` and `zarr` sinks: OME's formats, for Fiji and napari. Each array is a channel."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from liveoct import require_extra, sink
from liveoct_plugins.export.volumes import Volumes

NAMESPACE = "liveoct"


class _Ome(Volumes):
    def _all_planes(self) -> Iterator[np.ndarray]:
        """Channels vary fastest, then B-scans."""
        return chain.from_iterable(zip(*map(self._planes, self._parts), strict=True))

    @property
    def _channels(self) -> list[str]:
        return [part.name for part in self._parts]

    @property
    def _title(self) -> str:
        return "SIMULATED OCT" if self._description.simulated else "OCT"


@sink()
class OmeTiff(_Ome):
    """BigTIFF of float32, with lines across and depth down."""

    def _write_out(self) -> None:
        import tifffile

        times, bscans, depths, lines = self._shape
        facts: dict[str, Any] = {"Name": self._title, "Channel": {"Name": self._channels}}
        for axis, step_mm in zip("XYZ", self._spacing_mm, strict=True):
            if step_mm:
                facts[f"PhysicalSize{axis}"] = 1000 * step_mm
        facts["MapAnnotation"] = {"Namespace": NAMESPACE, "provenance": self._provenance(self._parts)}
        shape, xml = (times, bscans, len(self._channels), depths, lines), tifffile.OmeXml()
        xml.addimage(np.float32, shape, (int(np.prod(shape[:3])), 1, 1, depths, lines, 1), axes="TZCYX", **facts)
        line_mm, depth_mm, _ = self._spacing_mm
        # For programs that read plain TIFF.
        scale: dict[str, Any] = (
            {"resolution": (10 / line_mm, 10 / depth_mm), "resolutionunit": 3} if line_mm and depth_mm else {}
        )
        with tifffile.TiffWriter(self._draft, bigtiff=True, ome=False) as file:
            for index, plane in enumerate(self._all_planes()):
                description = None if index else xml.tostring(declaration=True).encode()
                file.write(plane, photometric="minisblack", description=description, metadata=None, **scale)


@sink()
class OmeZarr(_Ome):
    """OME-NGFF 0.4, with a chunk for each plane."""

    def __post_init__(self) -> None:
        require_extra("zarr", "zarr", self.path)
        super().__post_init__()

    def _write_out(self) -> None:
        import zarr

        times, bscans, depths, lines = self._shape
        channels = len(self._channels)
        steps_mm = self._spacing_mm[::-1]
        axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
        for name, step_mm in zip("zyx", steps_mm, strict=True):
            unit = {"unit": "millimeter"} if step_mm else {}
            axes.append({"name": name, "type": "space", **unit})
        transformations = [
            {"type": "scale", "scale": [1.0, 1.0, *(step or 1.0 for step in steps_mm)]},
            {"type": "translation", "translation": [0.0, 0.0, self._first_z_mm, 0.0, 0.0]},
        ]
        image = {"version": "0.4", "name": self._title, "axes": axes}
        group = zarr.open_group(self._draft, mode="w-", zarr_format=2)
        array = group.create_array(
            "0",
            shape=(times, channels, bscans, depths, lines),
            chunks=(1, 1, 1, depths, lines),
            dtype="float32",
            fill_value=np.nan,
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )
        ranges = np.zeros((channels, 2))
        for (time, bscan, channel), plane in zip(np.ndindex(times, bscans, channels), self._all_planes(), strict=True):
            array[time, channel, bscan] = plane
            if not ranges[channel].any() and np.isfinite(plane).any():
                ranges[channel] = np.percentile(plane[np.isfinite(plane)], [0.5, 99.5])
        attributes: dict[str, Any] = {
            "multiscales": [image | {"datasets": [{"path": "0", "coordinateTransformations": transformations}]}],
            "omero": {
                "channels": [self._channel(n, *ends) for n, ends in zip(self._channels, ranges.tolist(), strict=True)]
            },
            NAMESPACE: json.loads(self._provenance(self._parts)),
        }
        group.attrs.update(attributes)

    def _channel(self, name: str, low: float, high: float) -> dict[str, Any]:
        """How a viewer first shows it."""
        high = high if high > low else low + 1
        window = {"min": low, "max": high, "start": low, "end": high}
        return {"label": name, "color": "FFFFFF", "active": name == self._channels[0], "window": window}
