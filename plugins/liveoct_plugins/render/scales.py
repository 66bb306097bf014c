"""From values to the byte codes that a page colours. Code 0 is unknown, and 1 to 255 span the scale."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from liveoct import ArraySpec, Layer
from liveoct_plugins.imaging.line_states import NAMES
from liveoct_plugins.render import picture
from liveoct_plugins.render.colours import (
    COLOURS,
    GREYS,
    HUES,
    UNKNOWN_COLOUR,
    as_hex,
    as_rgb,
    at_full_brightness,
    class_colours,
    gradient,
    greys,
)

POWER = "counts^2"
MAP_RANGE_DB = 25
"""A slab just below the surface is far brighter than the noise, so its map spans only the top of the grey scale."""
FADE_SHARE = 0.2
"""A colour is gone where its uncertainty is this share of the scale."""
MAX_CLASSES = 255
RGB = "rgb"
"""The unit of a plane whose values are places in the palette of colours at full brightness."""
_STEPS = 8
_CUBE = np.indices((_STEPS + 1,) * 3).reshape(3, -1).T
_IS_BRIGHT = _CUBE.max(axis=1) == _STEPS
_PALETTE = as_hex(np.rint(_CUBE[_IS_BRIGHT] * 255 / _STEPS).astype(np.uint8))
_PLACES = np.append(np.cumsum(_IS_BRIGHT) - 1, np.nan).astype(np.float32)


def in_palette(rgb: np.ndarray) -> np.ndarray:
    """Of (..., 3), the nearest colour's place, or NaN."""
    index = np.rint(_STEPS * at_full_brightness(rgb)) @ (_STEPS + 1.0) ** np.array([2, 1, 0])
    return np.asarray(_PLACES[np.nan_to_num(index, nan=-1).astype(np.intp)])


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    unit: str = ""
    colours: tuple[str, ...] = COLOURS
    classes: tuple[str, ...] = ()
    """With these, code 1 is the first class."""
    of_power: bool = False
    tints: bool = False

    def converted(self, values: np.ndarray) -> np.ndarray:
        return picture.decibels(values) if self.of_power else values

    def layer(self, values: np.ndarray, line_step: int = 1) -> Layer:
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = np.atleast_1d(self.converted(values) - np.float32(self.low))
            scaled += scaled * np.float32(0)  # infinity is unknown too
            scaled *= np.float32(254 / (self.high - self.low))
        scaled += np.float32(1.5)
        codes = np.fmax(np.clip(scaled, 1, 255, out=scaled), 0, out=scaled).astype(np.uint8)
        return Layer(codes, self.low, self.high, self.of_power, line_step)

    def colour_table(self) -> np.ndarray:
        """uint8 (code, 3)."""
        table = np.tile(as_rgb([UNKNOWN_COLOUR]), (256, 1))
        if self.classes or self.unit == RGB:
            table[1 : len(self.colours) + 1] = as_rgb(self.colours)
        else:
            table[1:] = gradient(self.colours, 255)
        return table

    def coloured(self, values: np.ndarray) -> np.ndarray:
        """uint8 (..., 3)."""
        return np.asarray(self.colour_table()[self.layer(values).codes])

    def share(self, value: float) -> float:
        """How far up the scale it is, from 0 to 1."""
        span = max(len(self.classes) - 1, 1) if self.classes else self.high - self.low
        return min(max((value - self.low) / span, 0), 1)

    def fading(self) -> "Scale":
        return Scale(0, FADE_SHARE * (self.high - self.low), self.unit)

    def facts(self) -> dict[str, Any]:
        return asdict(self)


class Scales:
    """A scale that nobody has declared is fitted once, to the first frame with values, so that it never pumps."""

    def __init__(self, grey_db: tuple[float, float] | None = None) -> None:
        self.grey_db = grey_db
        self._fitted: dict[str, tuple[float, float]] = {}

    def of_image(self, spec: ArraySpec, intensity: np.ndarray, typed: tuple[float, float] | None) -> Scale:
        self.grey_db = spec.range or self.grey_db or picture.grey_range_db(intensity)
        black_db, white_db = self.grey_db or (0, 1)
        return _typed(Scale(black_db, white_db, "dB", GREYS, of_power=True), typed)

    def of(self, key: str, spec: ArraySpec, array: np.ndarray, typed: tuple[float, float] | None) -> Scale:
        classes = spec.class_names or (("no", "yes") if array.dtype == bool else ())
        if classes == NAMES:
            return Scale(0, 254, "", greys(len(classes)), classes)
        if 0 < len(classes) <= MAX_CLASSES:
            return Scale(0, 254, "", class_colours(len(classes)), classes, tints=spec.tints)
        if spec.unit == RGB:
            return Scale(0, 254, RGB, _PALETTE, tints=True)
        if spec.unit == POWER:
            return _typed(self._of_power(spec), typed)
        if spec.range:
            low, high = spec.range
        elif spec.unit == "1/mm":
            low, high = picture.ATTENUATION_RANGE_PER_MM
        else:
            low, high = self._fit(key, array)
        return _typed(Scale(low, high, spec.unit, HUES if spec.tints else COLOURS, tints=spec.tints), typed)

    def _of_power(self, spec: ArraySpec) -> Scale:
        """A map is grey, as the image is. An overlay needs colours to stand out from that."""
        black_db, white_db = self.grey_db or (0, 1)
        is_map = spec.per == "volume"
        if is_map:
            black_db = max(black_db, white_db - MAP_RANGE_DB)
        low, high = spec.range or (black_db, white_db)
        return Scale(low, high, "dB", GREYS if is_map else COLOURS, of_power=True)

    def _fit(self, key: str, array: np.ndarray) -> tuple[float, float]:
        if key not in self._fitted:
            values = picture.as_real(array).astype(np.float64).ravel()
            known = values[np.abs(values) < 1e30]
            if not known.any():
                return 0, 1
            self._fitted[key] = _round_ends(*np.percentile(known, [0.5, 99.5]).tolist())
        return self._fitted[key]


def _typed(scale: Scale, ends: tuple[float, float] | None) -> Scale:
    return replace(scale, low=ends[0], high=ends[1]) if ends and ends[1] - ends[0] > 1e-30 else scale


def _round_ends(low: float, high: float) -> tuple[float, float]:
    """From zero, or about it, since later frames will stray from the first."""
    most = max(abs(low), abs(high), 1e-25) if low or high else 1.0
    decade = 10.0 ** math.floor(math.log10(most))
    end = next(factor * decade for factor in (1, 2, 5, 10, 20) if factor * decade >= most)
    return -end if low < 0 else 0.0, end
