"""How strong speckle is, and how far it is shared between pixels and between repeats, measured on the frame itself.

All of it comes from pairs of pixels a and b, as the sum of (a - b)^2 over that of (a + b)^2. Unlike a variance, that
needs no mean, so the tissue's own structure drops out. It is (1 - r) / (2 looks + 1 + r) for the correlation r, however
the image was averaged or filtered. Pixels far apart give the looks, and near ones then give r.
"""

from typing import NamedTuple

import numpy as np

from liveoct_plugins.numerics.kernel import brief_kernel, f32, kernel

SAMPLED_LINES = 96
TOP_PX, BOTTOM_PX = 40, 16
"""Speckle is measured on the first of a line's values, and noise on the last."""
SEARCH_STEP_PX = 4
LAGS = 5
"""Of 1, 2, 4 and so on."""
FAR_LINES = 32
MEASURABLE = 0.6
"""Above this correlation, a little noise would hide much of the speckle's width, so a longer lag is tried."""
MAX_LOOKS = 1000.0
LARGEST = 1e6
ACROSS, DOWN, NOISE_ACROSS = range(3)
"""The rows of a table of differences. Each has the lags, and then pixels that are far apart."""


class Grain(NamedTuple):
    """Adjacent pixels have the correlations r here, and those n apart r ** (n * n)."""

    looks: float
    across: float
    down: float
    noise_looks: float
    noise_across: float


@brief_kernel
def differences(mu: np.ndarray, noise: np.ndarray, other_mu: np.ndarray, other_noise: np.ndarray) -> np.ndarray:
    """(3, LAGS + 2): between one frame and another, or itself. The last column has no lag. NaN with no pairs."""
    lines, depths = mu.shape
    apart, together = np.zeros((3, LAGS + 2), f32), np.zeros((3, LAGS + 2), f32)
    for line in range(0, lines, max(lines // SAMPLED_LINES, 1)):
        far_line = (line + min(FAR_LINES, lines // 2)) % lines
        top, bottom = _ends(mu[line])
        far_top, far_bottom = _ends(other_mu[far_line])
        if top >= depths:
            continue
        for row in range(3):
            first, size = (bottom, BOTTOM_PX) if row == NOISE_ACROSS else (top, TOP_PX)
            for index in range(LAGS + 2):
                lag = 1 << index if index < LAGS else 0
                other, at = (line, first + lag) if row == DOWN else (line + lag, first)
                if index == LAGS and row == DOWN:
                    at += 1 << LAGS
                elif index == LAGS:
                    other, at = far_line, far_bottom if row == NOISE_ACROSS else far_top
                if other >= lines or at >= depths:
                    continue
                squared_difference, squared_sum = _squares(
                    mu[line, first : first + min(size, depths - at)],
                    noise[line, first:],
                    other_mu[other, at:],
                    other_noise[other, at:],
                    row == NOISE_ACROSS,
                )
                apart[row, index] += squared_difference
                together[row, index] += squared_sum
    return apart / together


@kernel
def _ends(mu: np.ndarray) -> tuple[int, int]:
    """About where the line's values begin, and where the last `BOTTOM_PX` of them do."""
    top, bottom = 0, len(mu) - 1
    while top < len(mu) and np.isnan(mu[top]):
        top += SEARCH_STEP_PX
    while bottom > top and np.isnan(mu[bottom]):
        bottom -= SEARCH_STEP_PX
    return top, max(bottom + 1 - BOTTOM_PX, top)


@kernel
def _squares(
    a: np.ndarray, a_noise: np.ndarray, b: np.ndarray, b_noise: np.ndarray, over_noise: bool
) -> tuple[np.float32, np.float32]:
    apart = together = f32(0)
    for index in range(len(a)):
        one = (a[index] + a_noise[index]) / (a_noise[index] if over_noise else f32(1))
        two = (b[index] + b_noise[index]) / (b_noise[index] if over_noise else f32(1))
        known = abs(one) + abs(two) < f32(LARGEST)
        apart += (one - two) ** 2 if known else f32(0)
        together += (one + two) ** 2 if known else f32(0)
    return apart, together


@brief_kernel
def grain(table: np.ndarray, lines: int) -> Grain:
    """From the `differences` within a frame."""
    # The tissue's own changes add to the difference of far pixels, so the direction with less of them is taken.
    far = table[DOWN, LAGS]
    if lines >= FAR_LINES and not table[ACROSS, LAGS] > far:
        far = table[ACROSS, LAGS]
    noise_far = table[NOISE_ACROSS, LAGS] if lines >= FAR_LINES and table[NOISE_ACROSS, LAGS] > 0 else far
    across, down = _adjacent(table[ACROSS], far), _adjacent(table[DOWN], far)
    return Grain(_looks(far), across, down, _looks(noise_far), _adjacent(table[NOISE_ACROSS], noise_far))


@brief_kernel
def between_repeats(table: np.ndarray) -> float:
    """The correlation of two repeats, from the `differences` between them."""
    return _correlation(table[ACROSS, LAGS + 1], table[DOWN, LAGS])


@kernel
def _looks(far: float) -> float:
    return min(max((1 / far - 1) / 2, 1.0), MAX_LOOKS) if far >= 0 else 1.0


@kernel
def _correlation(near: float, far: float) -> float:
    """1 if there is nothing to measure it on."""
    return max((1 - near * (2 * _looks(far) + 1)) / (1 + near), 0.0) if near > 0 else 1.0


@kernel
def _adjacent(by_lag: np.ndarray, far: float) -> float:
    index = 0
    while _correlation(by_lag[index], far) >= MEASURABLE and index < LAGS - 1 and by_lag[index + 1] >= 0:
        index += 1
    return float(_correlation(by_lag[index], far) ** (1 / 4**index))


@kernel
def pixels_per_sample(adjacent: float, window: int) -> float:
    """By how much the mean of `window` pixels varies more than if they were independent."""
    factor = 1.0
    for lag in range(1, window):
        factor += 2 * (1 - lag / window) * adjacent ** float(lag * lag)
    return factor
