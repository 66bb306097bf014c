"""How an image is shown, on screen and in files alike: its overlay, notes, grey range and proportions."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np

from liveoct import UNCORRECTED, Axis, Description

ATTENUATION_RANGE_PER_MM = (0.0, 12.0)
"""Fixed, so that a colour means the same in every frame and every case."""
OVERLAYS = ("attenuation_mean", "attenuation")
DISCLAIMER = "For research use, not a medical device"


def overlay_name(arrays: Container[str]) -> str | None:
    return next((name for name in OVERLAYS if name in arrays), None)


def notes_of(description: Description, drawn: Iterable[str]) -> list[str]:
    """Those of the drawn arrays, in short where they say what any array is not corrected for."""
    notes = [note for name in drawn for note in description.arrays[name].notes if not note.startswith(UNCORRECTED)]
    uncorrected = [UNCORRECTED + ", ".join(description.uncorrected)] if description.uncorrected else []
    return list(dict.fromkeys([*uncorrected, *notes]))


def has_stopped(status: Mapping[str, Any]) -> bool:
    """Whether no frame will follow for now: the source has ended, or a replay is paused or at its end."""
    replay = status.get("replay") or {}
    return bool(status.get("ended") or replay.get("paused") or replay.get("at_end"))


def as_real(values: np.ndarray) -> np.ndarray:
    """Complex values are shown by their magnitude."""
    return np.abs(values) if values.dtype.kind == "c" else values


def decibels(power: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    positive = np.maximum(as_real(power), np.float32(1e-30), out=out)
    return np.asarray(np.multiply(np.log10(positive, out=out), 10, out=out))


def grey_range_db(intensity: np.ndarray) -> tuple[float, float] | None:
    """Black at about the noise floor, and white at the brightest tissue. None for a frame with no data."""
    intensity = as_real(intensity)
    known = intensity[np.isfinite(intensity) & (intensity > 0)]
    if not known.size:
        return None
    noise_db, peak_db = np.percentile(decibels(known[:: known.size // 100_000 + 1]), [30, 99.9])
    black_db = round(noise_db + 3)
    # A frame of air says nothing of how bright the tissue will be.
    has_tissue = peak_db - black_db > 15
    span_db = round(np.clip(peak_db - black_db, 25, 60)) if has_tissue else 40
    return black_db, black_db + span_db


def aspect(x: Axis, y: Axis) -> float:
    """Width over height: true where both axes are in mm."""
    if x.unit == y.unit == "mm":
        return x.size * x.step / (y.size * y.step)
    return float(np.clip(x.size / y.size, 1, 4))
