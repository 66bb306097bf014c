"""Undoing multiple scattering, which adds a slow tail that the depth-resolved sum takes for deeper tissue.

At the optical depth t, twice the integral of mu, the light that comes back is mu h(t), where h = exp(-t) for single
scattering. The sum below is then H(t), the integral of h from t on, whatever the layers. So an estimate is short
by the factor H / h, and that depends only on the apparent optical depth -ln(H(t) / H(0)), which the estimates above
it add up to. One thing comes first: the sum beyond a line's end was extrapolated as an exponential, and is short too.
"""

import numpy as np

from liveoct import System
from liveoct_plugins.attenuation.tail import BIN, TAIL_FALL
from liveoct_plugins.numerics.kernel import f32, kernel

STEP, STEPS = 0.05, 400
"""Of apparent optical depth, in the tables."""
TOP_BINS = 3
"""What is skipped below the surface is taken to be like these."""
_DEEPEST, _FINE_STEP = 200.0, 0.01
_LEAST_FALL = 0.1


def tables(system: System) -> np.ndarray:
    """(2, STEPS), or empty where there is nothing to undo.

    By apparent optical depth: H / h, and the light that a line which ends there lacks, as a share of H(0).
    """
    if system.multiple_scattering is None or not system.multiple_scattering[:, 1].any():
        return np.zeros((0, STEPS), f32)
    known, db = system.multiple_scattering.T
    gains, depths = db * np.log(10) / 10, np.arange(0, _DEEPEST, _FINE_STEP)
    last_slope = min((gains[-1] - gains[-2]) / (known[-1] - known[-2]), 1 - _LEAST_FALL)
    light = np.exp(np.interp(depths, known, gains) + last_slope * np.maximum(depths - known[-1], 0) - depths)
    below = (np.cumsum(light[::-1])[::-1] - light / 2) * _FINE_STEP + light[-1] / (1 - last_slope)
    steps, apparent = STEP * np.arange(STEPS), -np.log(below / below[0])
    ends = np.unique(np.searchsorted(apparent, steps[4:]).clip(2, len(below) - 1))
    tails = np.array([_extrapolated(below, end) for end in ends])
    seen = below[0] - below[ends] + tails
    lacking = np.interp(steps, np.maximum.accumulate(-np.log(tails / seen)), (below[ends] - tails) / seen)
    return np.array([np.interp(steps, apparent, below / light), lacking], f32)


def _extrapolated(below: np.ndarray, end: int) -> float:
    """The tail that `attenuation` fits to an even medium whose signal it follows down to there."""
    widths = np.arange(1, end // 2 + 1)
    lower, upper = below[end - widths] - below[end], below[end - 2 * widths] - below[end - widths]
    at = np.append(np.flatnonzero(upper >= TAIL_FALL * lower), len(widths) - 1)[0]
    return float(lower[at] ** 2 / (upper[at] - lower[at]))


@kernel
def undo(
    mu: np.ndarray, noise: np.ndarray, surface: np.ndarray, table: np.ndarray, skip_px: int, pitch_mm: float
) -> None:
    """In place, a bin at a time."""
    gains = np.empty(mu.shape[1] // BIN + 1, f32)
    for line in range(len(mu)):
        if not 0 <= surface[line] < mu.shape[1]:
            continue
        start = round(surface[line]) + skip_px
        bins = max(mu.shape[1] - start, 0) // BIN
        for index in range(bins):
            total = f32(0)
            for depth in range(np.uint64(start + index * BIN), np.uint64(start + (index + 1) * BIN)):
                total += mu[line, depth] if abs(mu[line, depth]) < f32(1e6) else f32(0)
            gains[index] = 2 * pitch_mm * total
        apparent = skip_px * gains[: min(TOP_BINS, bins)].sum() / (TOP_BINS * BIN)
        lacking = max(_look_up(table[1], apparent + gains[:bins].sum()), 0.0)
        for index in range(bins):
            below = np.exp(-min(max(apparent + gains[index] / 2, 0.0), STEP * STEPS))
            factor = f32(below / (below + lacking) * _look_up(table[0], np.log((1 + lacking) / (below + lacking))))
            for depth in range(np.uint64(start + index * BIN), np.uint64(start + (index + 1) * BIN)):
                mu[line, depth], noise[line, depth] = mu[line, depth] * factor, noise[line, depth] * factor
            apparent += gains[index]


@kernel
def _look_up(table: np.ndarray, apparent: float) -> float:
    place = min(max(apparent / STEP, 0.0), STEPS - 1.001)
    return float(table[int(place)] + (place - int(place)) * (table[int(place) + 1] - table[int(place)]))
