"""How arrays are shown, on screen and in files alike."""

from collections.abc import Container

import numpy as np

ATTENUATION_RANGE_PER_MM = (0.0, 12.0)
"""Fixed, so that a colour means the same in every frame and every case."""
COLOURS = ("#3b1a78", "#2d5fb0", "#1d9f9a", "#8ccb4a", "#ffe93b")
"""Lightness rises throughout, so the scale reads with any colour vision. None is grey, which means unknown."""
SURFACE_COLOUR = "#ff7a59"
DISCLAIMER = "For research use, not a medical device"


def overlay_name(arrays: Container[str]) -> str | None:
    return next((name for name in ("attenuation_mean", "attenuation") if name in arrays), None)


def decibels(power: np.ndarray) -> np.ndarray:
    return np.asarray(10 * np.log10(np.maximum(power, np.float32(1e-30))))


def grey_range_db(intensity: np.ndarray) -> tuple[float, float] | None:
    """Black at about the noise floor, and white at the brightest tissue. None for a frame with no data."""
    known = intensity[np.isfinite(intensity) & (intensity > 0)]
    if not known.size:
        return None
    noise_db, peak_db = np.percentile(decibels(known[:: known.size // 100_000 + 1]), [30, 99.9])
    black_db = round(noise_db + 3)
    # A frame of air says nothing of how bright the tissue will be.
    return black_db, black_db + (round(np.clip(peak_db - black_db, 25, 60)) if peak_db - black_db > 15 else 40)
