"""How arrays are shown, on screen and in files alike."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from liveoct import UNCORRECTED, Axis, Description

ATTENUATION_RANGE_PER_MM = (0.0, 12.0)
"""Fixed, so that a colour means the same in every frame and every case."""
COLOURS = ("#3b1a78", "#2d5fb0", "#1d9f9a", "#8ccb4a", "#ffe93b")
"""Lightness rises throughout, so the scale reads with any colour vision. None is grey, which means unknown."""
GREYS = ("#000000", "#ffffff")
CLASS_COLOURS = ("#56b4e9", "#e69f00", "#cc79a7", "#f0e442", "#009e73", "#0072b2", "#d55e00")
"""Okabe and Ito's, which stay apart with any colour vision."""
HUES = ("#4f8cff", "#00e8e0", "#f4ff40", "#ff8a1e")
"""For a tint. All are bright, since brightness there is the image's."""
OVERLAYS = ("attenuation_mean", "attenuation")
UNKNOWN_COLOUR = "#1d2530"
SURFACE_COLOUR = "#ff7a59"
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


def class_colours(classes: int) -> tuple[str, ...]:
    """Where there are too many to tell apart, they follow the scale for numbers."""
    if classes <= len(CLASS_COLOURS):
        return CLASS_COLOURS[:classes]
    return as_hex(gradient(COLOURS, classes))


def greys(count: int) -> tuple[str, ...]:
    """From dark to white, for classes that are no kinds of tissue."""
    return as_hex(gradient(("#464646", "#ffffff"), count))


def as_rgb(colours: Iterable[str]) -> np.ndarray:
    """uint8 (colour, 3), from "#rrggbb"."""
    return np.array([list(bytes.fromhex(colour.removeprefix("#"))) for colour in colours], np.uint8)


def as_hex(rgb: np.ndarray) -> tuple[str, ...]:
    """The reverse of `as_rgb`."""
    return tuple(f"#{bytes(colour).hex()}" for colour in rgb)


def gradient(colours: Sequence[str], count: int) -> np.ndarray:
    """uint8 (count, 3): even steps from the first colour, through the others, to the last."""
    places = np.linspace(0, len(colours) - 1, count)
    channels = [np.interp(places, range(len(colours)), channel) for channel in as_rgb(colours).T]
    return np.column_stack(channels).round().astype(np.uint8)


def at_full_brightness(rgb: np.ndarray) -> np.ndarray:
    """(..., 3) from 0 to 1, with the highest of the three at 1. Black has no hue, and becomes white."""
    rgb = np.clip(rgb, 0, 1) + np.float32(0.02)
    return np.asarray(rgb / np.maximum(np.maximum(rgb[..., :1], rgb[..., 1:2]), rgb[..., 2:]))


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
    return black_db, black_db + (round(np.clip(peak_db - black_db, 25, 60)) if peak_db - black_db > 15 else 40)


def aspect(x: Axis, y: Axis) -> float:
    """Width over height: true where both axes are in mm."""
    if x.unit == y.unit == "mm":
        return x.size * x.step / (y.size * y.step)
    return float(np.clip(x.size / y.size, 1, 4))
