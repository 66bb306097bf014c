"""What a display showed, for the recording: its own bytes, deflated, with what turns them back into values."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from liveoct.model.description import ArraySpec, Description
from liveoct.model.frame import Event, Frame, Header, Place, read_only
from liveoct.model.system import System

MAX_PIXELS = 64_000_000
_KEPT_KEYS = {"name", "simulated", "refractive_index", "medium_index", "scan"}


class Layer(NamedTuple):
    """An array as it was drawn, in the array's own axes. Code 0 is unknown, and 1 to 255 span `low` to `high`."""

    codes: np.ndarray
    low: float
    high: float
    in_decibels: bool = False
    line_step: int = 1
    """Only each so-manyth line was drawn."""


def shown_event(
    header: Header, description: Description, drawn: Mapping[str, Layer | np.ndarray], alarms: Sequence[str] = ()
) -> Event:
    """Make the event that records a picture as it was shown.

    `drawn` has a layer for each image, and the values themselves for small arrays such as the surface.
    """
    arrays: dict[str, Any] = {}
    for name, item in drawn.items():
        arrays[name] = {"spec": description.arrays[name].model_dump(exclude={"attrs"})}
        if isinstance(item, Layer):
            deflated = np.frombuffer(zlib_ng.compress(np.ascontiguousarray(item.codes).data, 2), np.uint8)
            arrays[name] |= item._asdict() | {"codes": deflated, "shape": item.codes.shape}
        else:
            arrays[name]["values"] = item
    place = {"place": header.place, "monotonic_ns": header.monotonic_ns, "utc_ns": header.utc_ns}
    data = {**place, "config_version": header.config_version, "arrays": arrays, "alarms": list(alarms)}
    return Event("shown", data, header.seq, time.time_ns())


def decode(event: Event, recorded: Description) -> tuple[Description, Frame] | None:
    """None for a picture that is malformed."""
    try:
        data = event.data
        specs = {name: ArraySpec.model_validate(item["spec"]) for name, item in data["arrays"].items()}
        arrays = {name: read_only(_values(item, specs[name])) for name, item in data["arrays"].items()}
        alarms = tuple(str(text) for text in data.get("alarms", ()))
        for name, item in data["arrays"].items():
            if "codes" in item:
                specs[name] = ArraySpec.model_validate(item["spec"] | {"range": (item["low"], item["high"])})
        line, depth = specs["intensity"][0], specs["intensity"][1]
        pitches = {"line_pitch_um": line, "depth_pitch_um": depth}
        values: dict[str, Any] = {key: 1000 * axis.step for key, axis in pitches.items() if axis.unit == "mm"}
        system = System(content="intensity", **recorded.system.model_dump(include=_KEPT_KEYS), **values)
        times = (int(data["monotonic_ns"]), int(data["utc_ns"]))
        header = Header(event.seq, *times, Place(*data["place"]), config_version=data["config_version"])
    except (ValueError, TypeError, KeyError, IndexError, AttributeError, AssertionError, zlib_ng.error):  # type: ignore[misc]
        return None
    description = Description(lines=line.size, samples=depth.size, dtype="float32", system=system, arrays=specs)
    description = description.changed(decoded=True, frame_period_s=recorded.frame_period_s, shown_alarms=alarms)
    return description, Frame(header, arrays)


def _values(item: Mapping[str, Any], spec: ArraySpec) -> np.ndarray:
    if "codes" not in item:
        return np.asarray(item["values"])
    if not 0 < (pixels := math.prod(item["shape"])) <= MAX_PIXELS or math.prod(spec.shape) > MAX_PIXELS:
        raise ValueError("too large")
    codes = np.frombuffer(zlib_ng.decompressobj().decompress(item["codes"].data, pixels), np.uint8)
    levels = np.append(np.nan, np.linspace(item["low"], item["high"], 255))
    values = (10 ** (levels / 10) if item["in_decibels"] else levels).astype(np.float32)[codes].reshape(item["shape"])
    if item["line_step"] == 1:
        return values.reshape(spec.shape)
    across = [spec[index].name for index in range(2)].index("line")
    return values.take(np.arange(spec.shape[across]) // max(item["line_step"], 1), axis=across)
