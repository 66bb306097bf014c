"""The speckle of one repeat, and how far it has moved since another.

A strip is the top of a line, from its surface down, with each pixel set against the brightness around it. That
leaves the speckle alone, whatever the tissue, and whatever filter the image has been through.
"""

from typing import NamedTuple

import numpy as np

from liveoct_plugins.imaging.columns import over_floor
from liveoct_plugins.numerics.kernel import f32, kernel

STRIP_MM = 0.5
"""Deeper, multiply scattered light changes with the slightest motion."""
GLINT_PX = 2
SMOOTH_PX = 5
"""On each side, for the brightness around a pixel."""
MIN_SNR = 5.0
"""Noise changes between repeats too, so darker pixels are left out."""
MEAN_CONTRAST = -0.15
"""Of fully developed speckle. Taking it off keeps the search from favouring shifts that overlap more."""
BLOCK_LINES = 32
"""They share one shift along depth."""
DEPTH_SEARCH_PX = 3
"""On each side of the shift that the surfaces suggest."""
SIDE_SEARCH_LINES = 16
SAMPLED_LINES = 48
"""For the search sideways, which is left out where the correlation is already this high."""
CLEAR_PEAK = 0.8
MIN_PEAK = 0.25
"""A block with a lower correlation takes the shift of the others."""


class Strips(NamedTuple):
    tops: np.ndarray
    """(line,): the pixel at which each begins, or -1."""
    speckle: np.ndarray
    """(line, row): from about -1 to 1, and 0 where it is too dark."""
    snr: np.ndarray
    """(line, row): around each pixel."""


@kernel
def cut_strips(intensity: np.ndarray, surface: np.ndarray, inverse_floor: np.ndarray, rows: int) -> Strips:
    lines, depths = intensity.shape
    strips = Strips(np.full(lines, -1), np.zeros((lines, rows), f32), np.zeros((lines, rows), f32))
    padded, inside = np.zeros(rows + 2 * SMOOTH_PX, f32), np.zeros(rows + 2 * SMOOTH_PX, f32)
    own = padded[SMOOTH_PX:]
    for line in range(lines):
        if not 0 <= surface[line] < depths - GLINT_PX - 1:
            continue
        top = strips.tops[line] = round(surface[line]) + GLINT_PX
        count = min(rows, depths - top)
        padded[:] = inside[:] = 0
        inside[SMOOTH_PX : SMOOTH_PX + count] = 1
        over_floor(intensity[line, top:], inverse_floor[top:], own[:count])
        speckle, snr = strips.speckle[line], strips.snr[line]
        for row in range(count):
            total = pixels = f32(0)
            for offset in range(2 * SMOOTH_PX + 1):
                total, pixels = total + padded[row + offset], pixels + inside[row + offset]
            around = snr[row] = total / pixels
            contrast = (own[row] - around) / (own[row] + around) - f32(MEAN_CONTRAST)
            speckle[row] = contrast if around >= f32(MIN_SNR) else f32(0)
    return strips


@kernel
def register(earlier: Strips, later: Strips) -> tuple[int, np.ndarray]:
    """How far the tissue has moved: in lines, and (line,) in pixels along depth, to a fraction of one.

    Where no speckle matches, the surfaces alone give the shift along depth.
    """
    lines, shift_lines = len(later.tops), 0
    step = max(lines // SAMPLED_LINES, 1)
    best = _peak(earlier, later, 0, 0, lines, step)[1]
    if best < CLEAR_PEAK:
        for other in range(-SIDE_SEARCH_LINES, SIDE_SEARCH_LINES + 1):
            if other and 2 * abs(other) < lines:
                peak = _peak(earlier, later, other, 0, lines, step)[1]
                if peak > max(best, MIN_PEAK):
                    shift_lines, best = other, peak

    blocks = max(lines // BLOCK_LINES, 1)
    shifts, peaks, by_line = np.empty(blocks), np.empty(blocks), np.empty(lines, f32)
    for block in range(blocks):
        shifts[block], peaks[block] = _peak(earlier, later, shift_lines, *_lines_of(block, blocks, lines), 1)
    found = peaks >= MIN_PEAK
    usual = np.median(shifts[found]) if found.any() else _surface_shift(earlier, later, shift_lines, 0, lines)
    for block in range(blocks):
        first, stop = _lines_of(block, blocks, lines)
        by_line[first:stop] = shifts[block] if found[block] else usual
    return shift_lines, by_line


@kernel
def _lines_of(block: int, blocks: int, lines: int) -> tuple[int, int]:
    return block * lines // blocks, (block + 1) * lines // blocks


@kernel
def _peak(earlier: Strips, later: Strips, shift_lines: int, first: int, stop: int, step: int) -> tuple[float, float]:
    """The shift along depth at which these lines match best, by a parabola through the peak, and the correlation."""
    guess = round(_surface_shift(earlier, later, shift_lines, first, stop))
    rows = later.speckle.shape[1]
    products, energy = np.zeros(2 * DEPTH_SEARCH_PX + 1, f32), f32(1e-20)
    for line in range(max(first, shift_lines), min(stop, len(later.tops) + shift_lines), step):
        if later.tops[line] < 0 or earlier.tops[line - shift_lines] < 0:
            continue
        new, old = later.speckle[line], earlier.speckle[line - shift_lines]
        for row in range(rows):
            energy += f32(0.5) * (new[row] ** 2 + old[row] ** 2)
        for index in range(len(products)):
            offset = later.tops[line] - earlier.tops[line - shift_lines] - (guess + index - DEPTH_SEARCH_PX)
            one, other, total = new[max(-offset, 0) :], old[max(offset, 0) :], f32(0)
            for row in range(min(len(one), len(other))):
                total += one[row] * other[row]
            products[index] += total
    at, fraction = int(np.argmax(products)), 0.0
    if 0 < at < len(products) - 1:
        before, top, after = products[at - 1], products[at], products[at + 1]
        fraction = 0.5 * (after - before) / max(2 * top - before - after, 1e-20)
    return guess + at - DEPTH_SEARCH_PX + fraction, float(products[at] / energy)


@kernel
def _surface_shift(earlier: Strips, later: Strips, shift_lines: int, first: int, stop: int) -> float:
    moves, count = np.empty(stop - first), 0
    for line in range(max(first, shift_lines), min(stop, len(later.tops) + shift_lines)):
        if later.tops[line] >= 0 and earlier.tops[line - shift_lines] >= 0:
            moves[count] = later.tops[line] - earlier.tops[line - shift_lines]
            count += 1
    return float(np.median(moves[:count])) if count else 0.0
