"""The JSON that myOCT puts in a TIFF's software tag: the range of its decibels, and its axes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import InputError

_UM_PER_UNIT = {"mm": 1e3, "millimeters": 1e3, "um": 1.0, "microns": 1.0, "nm": 1e-3, "m": 1e6}
MAX_INDEX = 1.6


@dataclass(frozen=True)
class Header:
    low_db: float
    high_db: float
    calibration: dict[str, Any]

    def decibels(self, counts: np.ndarray) -> np.ndarray:
        """Zero means no data."""
        step_db = np.float32((self.high_db - self.low_db) / 65_534)
        return np.where(counts > 0, (counts - np.float32(1)) * step_db + np.float32(self.low_db), np.float32("nan"))


def header(text: object, path: Path) -> Header | None:
    if not (isinstance(text, str) and text.startswith("{") and '"clim"' in text):
        return None
    try:
        fields = json.loads(text)
        (low_db, high_db), axes = sorted(map(float, fields["clim"])), fields.get("metadata") or {}
        line_um, frame_um, depth_um, wavelengths_um = (_values_um(axes.get(name)) for name in ("x", "y", "z", "lambda"))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} has myOCT's header, but it can't be read ({error}); save it again") from None
    calibration = {"content": "db", "line_pitch_um": _step(line_um), "frame_pitch_um": _step(frame_um)}
    if step_um := _step(depth_um):
        # Its depths are in the medium. Their ratio to the pixel that the band gives in air is that medium's index.
        air_um = 0.5 / np.ptp(1 / wavelengths_um) if _step(wavelengths_um) and wavelengths_um.all() else 0
        index = round(air_um / step_um, 3) if 1 <= air_um / step_um <= MAX_INDEX else 1.0
        calibration |= {"depth_pitch_um": step_um * index, "refractive_index": index}
    return Header(low_db, high_db, {key: value for key, value in calibration.items() if value})


def _values_um(axis: dict[str, Any] | None) -> np.ndarray:
    """Empty for an axis that is missing, or in no unit of length."""
    factor = _UM_PER_UNIT.get(str((axis or {}).get("units")).partition(" ")[0].lower())
    return np.ravel(np.array(axis["values"], float)) * factor if axis and factor and "values" in axis else np.zeros(0)


def _step(values: np.ndarray) -> float | None:
    return float(np.ptp(values) / (len(values) - 1)) if len(values) > 1 else None
