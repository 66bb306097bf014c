"""One frame as the page needs it: a JSON head, then a byte for each pixel of each layer."""

import json
import struct
from typing import Any

import numpy as np

from liveoct import ArraySpec, Description, Frame, Layer, LineFlag
from liveoct_plugins import picture

SHOWN = ("intensity", "line_flags", "surface", "attenuation", "attenuation_mean", "en_face")
MAX_LINES = 2048

Drawn = dict[str, Layer | np.ndarray]


class Painter:
    """A frame's layers go in one message, so that a result can't be drawn on another frame."""

    def __init__(self, description: Description, earlier: "Painter | None" = None) -> None:
        self.description = description
        self._grey_db: tuple[float, float] | None = None
        self._recorded_alarms: list[str] = []
        if spec := description.arrays.get("intensity"):
            self._grey_db, self._recorded_alarms = spec.attrs.get("shown_range"), spec.attrs.get("shown_alarms", [])
        if earlier and not self._grey_db and earlier.description.version == description.version:
            self._grey_db = earlier._grey_db  # so that the effect of a change on brightness can be seen
        self._stride = -(-description.lines // MAX_LINES)

    def paint(self, frame: Frame) -> tuple[dict[str, Any], bytes, Drawn]:
        description, stride = self.description, self._stride
        if self._grey_db is None and "intensity" in frame:
            self._grey_db = picture.grey_range_db(frame["intensity"])  # once, so that contrast doesn't pump
        shown = {"image": "intensity", "overlay": picture.overlay_name(description.arrays), "map": "en_face"}
        layers, pixels = {}, []
        drawn: Drawn = {name: frame[name] for name in ("surface", "line_flags") if name in frame}
        for role, name in shown.items():
            if name and name in frame and (spec := description.arrays[name]).axes:
                # The first axis of a B-scan is drawn across, and that of a map downward.
                values = frame[name][:, ::stride] if role == "map" else frame[name][::stride].T
                layers[role], codes = self._layer(values, spec, across=int(role == "map"))
                pixels.append(codes.tobytes())
                low, high, unit = (layers[role][key] for key in ("low", "high", "unit"))
                drawn[name] = Layer(codes if role == "map" else codes.T, low, high, unit == "dB", stride)
        flags = frame.arrays.get("line_flags", np.zeros(0, np.uint8))
        surface = np.nan_to_num(frame.arrays.get("surface", np.zeros(0))[::stride], nan=-1, posinf=-1, neginf=-1)
        head = {
            "seq": frame.header.seq,
            "config_version": frame.header.config_version,
            "place": frame.header.place._asdict(),
            "origin": description.origin,
            "source": description.source,
            "frame_period_ms": 1000 * (description.frame_period_s or 0),
            "layers": layers,
            "wants_overlay": bool(shown["overlay"]),
            "colours": picture.COLOURS,
            "surface": np.round(surface, 1).tolist(),
            "surface_colour": picture.SURFACE_COLOUR,
            "recorded_alarms": self._recorded_alarms,
            "flagged": {flag.name: int(np.count_nonzero(flags & flag)) for flag in LineFlag},
        }
        return head, b"".join(pixels), drawn

    def _layer(self, values: np.ndarray, spec: ArraySpec, across: int) -> tuple[dict[str, Any], np.ndarray]:
        """Code 0 is unknown, and 1 to 255 span the range."""
        if spec.unit == "1/mm":
            unit, (low, high) = spec.unit, picture.ATTENUATION_RANGE_PER_MM
        elif spec.unit == "counts^2":
            unit, (low, high), values = "dB", self._grey_db or (0, 1), picture.decibels(values)
        else:
            unit, low, high = spec.unit, 0.0, 1.0
        scaled = np.clip((values - low) * np.float32(254 / (high - low)) + np.float32(1.5), 1, 255)
        codes = np.fmax(scaled, 0).astype(np.uint8, order="C")
        axes = {"x": spec[across].model_dump(), "y": spec[1 - across].model_dump()}
        facts = {"label": spec.label, "notes": spec.notes, "unit": unit, "low": low, "high": high}
        return {"rows": codes.shape[0], "columns": codes.shape[1], **axes, **facts}, codes


def as_message(head: dict[str, Any], pixels: bytes) -> bytes:
    text = json.dumps(head).encode()
    return struct.pack("<I", len(text)) + text + pixels
