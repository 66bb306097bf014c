"""Turbid fluid over tissue: a dim, even layer that takes little from the beam, and ends in a sudden step up.

Layers of tissue can look much the same, as the epidermis does over the dermis. So the top counts too: fluid's is a
mirror, which lets a thinner layer and a lower step pass, and skin's is rough, which asks for a higher one.
"""

import numpy as np

from liveoct_plugins.imaging.columns import DB_PER_LN, highest, mean_of, uneven_db
from liveoct_plugins.imaging.optics import Optics, sensitivity
from liveoct_plugins.numerics.kernel import f32, kernel

MAX_FLUID_PER_MM = 2.0
"""Grey matter takes more, so it stays the surface although white matter steps up beneath it."""
MIN_STEP_DB, MIN_SUDDEN_DB = 5.0, 4.0
STEP_MM, MIN_STEP_PX = 0.035, 5
"""A step is judged over three times this on each side, and how sudden it is over this much."""
MAX_UNEVEN_DB = 1.8
"""Of the layer's mean over its geometric mean. Fat is dark inside too, but has bright walls."""
MIN_SNR = 5.0
"""A darker layer is a gap, and what lies above it is judged as a body of its own."""
CLEAR_SHARE = 0.2
"""A layer whose first `STEP_MM` holds more of the line's light is plainly tissue, and is searched no further."""
GLINT = 4.0
"""The top is left out for as long as it is this much brighter than what follows."""
MIRROR_GLINT, MIRROR_PX = 6.0, 4
"""A mirror is at least this much brighter than the layer, and at most this wide at a tenth of its height."""
MIRRORED_LAYER_PX, MAX_ALLOWANCE_DB = 4, 2.0
"""Under a mirror: the thinnest layer, and how much lower its step may be if it is far clearer than any tissue."""
THICK_MM = 0.18
"""A layer this thick shows its clearness beyond chance, and gets that allowance too."""
FAT_DB = 2.5
"""Fat takes as little as 1.5 per mm, so where it is expected, fluid must be clearer by this much more."""
MAX_ROUGH_DB = 3
"""Each pixel by which a glint is wider than a mirror's asks for a dB more, up to this."""
_NO_STEP = (-1, 0.0, 0.0)


@kernel
def step_under_fluid(
    snr: np.ndarray, top: int, glint_px: int, pitch_mm: float, cell_px: int, optics: Optics, below: np.ndarray
) -> tuple[int, float, float]:
    """The likeliest step's pixel or -1, the SNR halfway up it, and the dB by which it passes its weakest test.

    Fluid is thicker than `cell_px`. `below` is scratch, one longer than `snr`.
    """
    reach = max(round(STEP_MM / pitch_mm), MIN_STEP_PX)
    first = _under_glint(snr, top, glint_px, reach)
    glint, inside = snr[top:first], mean_of(snr, first, first + MIRRORED_LAYER_PX)
    # A mirror that is folded over zero delay is blurred.
    rough_db = min(max(_width_px(glint, inside) - MIRROR_PX, 0), MAX_ROUGH_DB) if top else 0
    is_mirror = not cell_px and not rough_db and highest(glint) > MIRROR_GLINT * inside
    if is_mirror:
        least_px = MIRRORED_LAYER_PX
    else:
        first, least_px = max(first, top + glint_px), max(reach, cell_px)
    if mean_of(snr, first, first + least_px) * reach > CLEAR_SHARE * mean_of(snr, first, len(snr)) * (len(snr) - first):
        return _NO_STEP

    # Sums from each pixel down. What a layer takes from them is its attenuation, as in the depth-resolved estimate.
    total = below[len(snr)] = f32(0)
    for depth in range(len(snr) - 1, first - 1, -1):
        total += snr[depth]
        below[depth] = total
    step = _likeliest_step(below, first, least_px, reach, pitch_mm)
    if step < 0:
        return _NO_STEP
    layer, above = snr[first : step - 1], max(step - 1 - 3 * reach, first)
    # A stripe is a step up too, but it doesn't last.
    lasts = mean_of(snr, step + reach, step + 2 * reach) > mean_of(snr, above, step - 1)
    height = _per_mm(below, step, step + 3 * reach, pitch_mm) / _per_mm(below, above, step - 1, pitch_mm)
    upper, lower = mean_of(snr, max(step - 1 - reach, first), step - 1), mean_of(snr, step, step + reach)
    # Focus and roll-off dim the tissue against the layer, which would seem to take that much more.
    dimming = sensitivity(optics, top, step + 2 * reach) / sensitivity(optics, top, (first + step) // 2)
    clear_db = DB_PER_LN * np.log(MAX_FLUID_PER_MM / (dimming * _per_mm(below, first, step - 1, pitch_mm)))
    step_db = min(DB_PER_LN * np.log(height) - MIN_STEP_DB, DB_PER_LN * np.log(lower / upper) - MIN_SUDDEN_DB)
    if is_mirror or len(layer) * pitch_mm >= THICK_MM:
        step_db += min(max(clear_db - 1, 0), MAX_ALLOWANCE_DB)
    margin_db = min(step_db, 2 * clear_db, 4 * (MAX_UNEVEN_DB - uneven_db(layer))) - rough_db
    if cell_px:
        margin_db = min(margin_db, 2 * (clear_db - FAT_DB))
    if not (lasts and mean_of(layer, 0, len(layer)) >= MIN_SNR and abs(margin_db) < np.inf):
        return _NO_STEP
    return step, np.sqrt(float(upper * lower)), margin_db


@kernel
def _under_glint(snr: np.ndarray, top: int, glint_px: int, reach: int) -> int:
    """A glint begins within `glint_px` of the top, or further down if it is folded over zero delay."""
    first = top
    for depth in range(top, min(top + 4 * glint_px, len(snr))):
        may_be_glint = depth == first or depth < top + glint_px or not top
        if may_be_glint and snr[depth] > GLINT * mean_of(snr, depth + 2, depth + 2 + reach):
            first = depth + 1
    return first


@kernel
def _width_px(glint: np.ndarray, inside_snr: np.float32) -> int:
    level, width = max(highest(glint) / 10, GLINT * inside_snr), 0
    for value in glint:
        width += value > level
    return width


@kernel
def _likeliest_step(below: np.ndarray, first: int, least_px: int, reach: int, pitch_mm: float) -> int:
    """Among the depths down to which the beam has lost little. Short and long windows both count, for sharpness."""
    depths, step, most = len(below) - 1, -1, f32(2)
    decay = f32(np.exp(-2 * 1.5 * MAX_FLUID_PER_MM * pitch_mm))
    allowed = below[min(first, depths)] * decay**least_px
    for depth in range(first + least_px + 1, depths - 3 * reach):
        allowed *= decay
        if below[depth] < f32(0.1) * allowed or below[depth] < 2 * (depths - depth):
            break
        above, just_above = max(depth - 3 * reach, first), max(depth - reach, first)
        far_above = (below[above] - below[depth]) / f32(depth - above)
        near_above = (below[just_above] - below[depth]) / f32(depth - just_above)
        near = (below[depth] - below[depth + reach]) / f32(reach)
        far = (below[depth] - below[depth + 3 * reach]) / f32(3 * reach)
        ratio = min(near, 2 * far) * far / (far_above * near_above)
        if ratio > most and below[depth] > allowed:
            step, most = depth, ratio
    return step


@kernel
def _per_mm(below: np.ndarray, first: int, stop: int, pitch_mm: float) -> float:
    return float(np.log(below[first] / below[stop]) / (2 * (stop - first) * pitch_mm))
