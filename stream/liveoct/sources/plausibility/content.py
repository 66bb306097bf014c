"""Whether values are spectra, linear or logarithmic, as `content` says. Each function gives a doubt, or None."""

import math
from typing import NamedTuple

import numpy as np

from liveoct.model.system import System

_MAX_LINES = 64
_MIN_SAMPLES = 64
_COARSE_CYCLES = 6
_BOX = 8
_MIN_CONTRAST = {"intensity": 1.3, "amplitude": 2.5}
"""Amplitude is often of low contrast, and its dark parts averaged less."""
_SPECKLE_DB = 6.0
"""The mean difference of two independent speckles."""


def of_spectra(raw: np.ndarray) -> str | None:
    if raw.shape[1] < _MIN_SAMPLES or not (sign := _coarse_shape(raw) or _lopsided_grain(raw)):
        return None
    return f"{sign}, as in an image and not in spectra; give content as db, amplitude or intensity"


def _coarse_shape(raw: np.ndarray) -> str | None:
    """That of spectra is the source's, in every line. An image's follows the tissue, from each line to the next."""
    firsts = np.linspace(0, len(raw) - 2, _MAX_LINES).astype(np.intp)
    pairs = raw[np.stack([firsts, firsts + 1])].astype(np.float32)
    is_clipped = ((pairs == pairs.max()).mean(axis=2) > 0.02).any(axis=0)  # as on steel, which bends the shape
    if is_clipped.mean() > 0.75:
        return None
    lines = np.concatenate(pairs[:, ~is_clipped])
    level, taper = lines.mean(), np.hanning(raw.shape[1]).astype(np.float32)
    waves = np.fft.rfft((lines - lines.mean(axis=1, keepdims=True)) * taper)[:, 1 : _COARSE_CYCLES + 1]
    shared, own = _shared_and_own(np.hstack([waves.real, waves.imag]))
    change = np.median(np.linalg.norm(own, axis=1))  # steel may cross zero delay in some lines
    is_continuous = np.mean(np.multiply(*np.split(own, 2))) > 0.5 * np.mean(own**2)
    is_large = change > 0.2 * np.linalg.norm(shared) and change > 0.01 * level * taper.sum()
    is_balanced = np.mean(lines < 0) > 0.05  # such spectra have no shape to compare with
    if is_balanced or not (is_continuous and is_large):
        return None
    return f"the coarse shape of its lines wanders by {change / np.linalg.norm(shared):.0%}"


def _lopsided_grain(raw: np.ndarray) -> str | None:
    """Fringes and noise swing as far up as down, unless they are clipped. Speckle doesn't."""
    lines = raw[:: math.ceil(len(raw) / _MAX_LINES)].astype(np.float64)
    is_whole = (lines == lines.max()).sum(axis=1) <= 2
    if is_whole.mean() < 0.5:
        return None
    shared, own = _shared_and_own(lines[is_whole] - lines[is_whole].mean(axis=1, keepdims=True))
    skews = (own * own * own).mean(axis=1) / own.std(axis=1) ** 3
    skew = np.median(skews)
    has_a_profile = shared.std() > 3 * own.std() / np.sqrt(len(own))
    is_grainy = own.std() > 0.1 * shared.std()
    is_lopsided = not -0.35 < skew < 1.2  # a bright sample's own interference lifts fringes a little
    if not (has_a_profile and is_grainy and is_lopsided and np.mean(skews * skew > 0) > 0.75):
        return None
    return f"its values scatter to one side, with a skewness of {skew:.1f}"


def _shared_and_own(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean line, and what is left of each when as much of that as fits is taken out: the light may flicker."""
    shared = lines.mean(axis=0)
    return shared, lines - np.outer((lines * shared).sum(axis=1) / (shared**2).sum(), shared)


class _Region(NamedTuple):
    level: float
    grain: float
    """The mean difference between neighbouring lines."""
    skew: float


def of_image(raw: np.ndarray, system: System) -> str | None:
    """Speckle grows with the level in power and amplitude. In decibels it is the same everywhere."""
    regions = _dark_and_bright(raw)
    if not regions or not all(region.grain > 0 for region in regions):
        return None
    return _of_decibels(*regions, system.db_per_count) if system.content == "db" else _of_linear(*regions, system)


def _of_linear(dark: _Region, bright: _Region, system: System) -> str | None:
    growth = bright.grain / dark.grain
    is_faint = 0 < bright.level < _MIN_CONTRAST[system.content] * max(growth, 1) * dark.level
    has_speckle = 1.5 < (bright.level - dark.level) / bright.grain < 40
    is_added_noise = abs(dark.level) < 2 * dark.grain and bright.skew > -0.3
    if growth > 1.6 or is_faint or is_added_noise or not has_speckle:
        return None
    return (
        f"its speckle is as strong at a level of {dark.level:.3g} as at {bright.level:.3g}, as in a logarithmic "
        f"image and not in {system.content}; give content = 'db'"
    )


def _of_decibels(dark: _Region, bright: _Region, db_per_count: float) -> str | None:
    contrast, growth = bright.level - dark.level, bright.grain / dark.grain
    if growth > 4 and bright.grain > 0.5 * contrast and bright.skew > 0.3:
        return f"its speckle grows {growth:.0f} times with its level; give content as intensity or amplitude, not db"
    if contrast > 1.5 * bright.grain and bright.grain * db_per_count > 2.5 * _SPECKLE_DB:
        return (
            f"neighbouring lines differ by {bright.grain * db_per_count:.3g} dB, where speckle gives "
            f"{_SPECKLE_DB:g} at most; check db_per_count, and that content is db"
        )
    if contrast > 3 * bright.grain and contrast * db_per_count < 1:
        return f"it spans only {contrast * db_per_count:.2g} dB from dark to bright; check db_per_count and content"
    return None


def _dark_and_bright(raw: np.ndarray) -> tuple[_Region, _Region] | None:
    """From boxes of pixels. Those that are clipped or empty say nothing of speckle."""
    lines, depths = (size // _BOX for size in raw.shape)
    grid = raw[: lines * _BOX, : depths * _BOX].reshape(lines, _BOX, depths, _BOX)
    step = math.ceil(lines / _MAX_LINES)
    boxes = grid[::step].swapaxes(1, 2).reshape(-1, _BOX, _BOX).astype(np.float64)
    at_an_end = (boxes == boxes.min()) | (boxes == boxes.max())
    boxes = boxes[at_an_end.mean(axis=(1, 2)) < 0.25]
    if len(boxes) < 32:
        return None
    order = np.argsort(boxes.mean(axis=(1, 2)))
    return _region(boxes[order[: len(order) // 4]]), _region(boxes[order[-max(len(order) // 20, 8) :]])


def _region(boxes: np.ndarray) -> _Region:
    level, grains = np.median(boxes.mean(axis=(1, 2))), np.abs(np.diff(boxes, axis=1)).mean(axis=(1, 2))
    own = boxes - boxes.mean(axis=1, keepdims=True)
    skews = (own * own * own).mean(axis=(1, 2)) / own.std(axis=(1, 2)) ** 3
    return _Region(level, np.median(grains), np.median(skews))
