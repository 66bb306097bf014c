"""How far speckle is shared between pixels and between repeats, measured on the frame itself."""

import numpy as np

from liveoct_plugins.kernel import brief_kernel, f32, kernel

SAMPLED_LINES = 96
SAMPLED_DEPTHS = 40
SEARCH_STEP_PX = 4
MEASURABLE = 0.7
"""Above this correlation, a little noise would hide much of the speckle's width, so a longer lag is tried."""


@kernel
def correlation(
    mu: np.ndarray, noise: np.ndarray, other_mu: np.ndarray, other_noise: np.ndarray, line_lag: int, depth_lag: int
) -> float:
    """The correlation of speckle intensity in the top of the tissue. 1 if there is nothing to measure it on.

    For two exponential variables, the mean of |a - b| / (a + b) is s / (1 + s) with s = sqrt(1 - correlation).
    Unlike a covariance, that doesn't depend on their mean, so the tissue's own structure drops out.
    """
    total = count = f32(0)
    lines, depths = len(mu) - line_lag, mu.shape[1] - depth_lag
    for line in range(0, lines, max(lines // SAMPLED_LINES, 1)):
        top = 0
        while top < depths and np.isnan(mu[line, top]):
            top += SEARCH_STEP_PX
        a, a_noise = mu[line, top : min(top + SAMPLED_DEPTHS, depths)], noise[line, top:]
        b, b_noise = (other_mu[line + line_lag, top + depth_lag :], other_noise[line + line_lag, top + depth_lag :])
        for index in range(len(a)):
            one, two = a[index] + a_noise[index], b[index] + b_noise[index]
            known = (one >= 0) & (two >= 0) & (one + two > 0)
            total += abs(one - two) / (one + two) if known else f32(0)
            count += f32(known)
    mean = float(total / count) if count else 0.0
    return 1 - min(mean / (1 - mean), 1.0) ** 2


@brief_kernel
def grain(mu: np.ndarray, noise: np.ndarray, window_lines: int, window_px: int) -> tuple[float, float]:
    """The correlations r of adjacent lines and of adjacent depths, such that those n apart have r ** (n * n)."""
    return _adjacent(mu, noise, True, min(window_lines, len(mu))), _adjacent(mu, noise, False, window_px)


@kernel
def _adjacent(mu: np.ndarray, noise: np.ndarray, along_lines: bool, window: int) -> float:
    lag = 1
    while True:
        found = correlation(mu, noise, mu, noise, lag if along_lines else 0, 0 if along_lines else lag)
        if found < MEASURABLE or 2 * lag >= window:
            return float(found ** (1 / lag**2))
        lag *= 2


@kernel
def pixels_per_sample(adjacent: float, window: int) -> float:
    """By how much the mean of `window` pixels varies more than if they were independent."""
    factor = 1.0
    for lag in range(1, window):
        factor += 2 * (1 - lag / window) * adjacent ** float(lag * lag)
    return factor
