"""The colours of scales, classes and tints. A colour keeps its meaning on screen and in every file."""

from collections.abc import Iterable, Sequence

import numpy as np

COLOURS = ("#3b1a78", "#2d5fb0", "#1d9f9a", "#8ccb4a", "#ffe93b")
"""Lightness rises throughout, so the scale reads with any colour vision. None is grey, which means unknown."""
GREYS = ("#000000", "#ffffff")
CLASS_COLOURS = ("#56b4e9", "#e69f00", "#cc79a7", "#f0e442", "#009e73", "#0072b2", "#d55e00")
"""Okabe and Ito's, which stay apart with any colour vision."""
HUES = ("#4f8cff", "#00e8e0", "#f4ff40", "#ff8a1e")
"""For a tint. All are bright, since brightness there is the image's."""
UNKNOWN_COLOUR = "#1d2530"
SURFACE_COLOUR = "#ff7a59"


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
