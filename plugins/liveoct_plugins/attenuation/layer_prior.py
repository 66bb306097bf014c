"""The posterior under the paper's prior (Eq. 22 to 26): normal, with the layer's mean and a variance of zeta times it.

In units of the prior's mean, the posterior depends on the mean estimate, the prior's relative width and the
number of looks alone, so it is a table. The noise floor v shifts estimate and prior alike.
"""

from functools import lru_cache

import numpy as np

from liveoct_plugins.numerics.kernel import NAN, kernel

_LOG_ESTIMATES = np.linspace(np.log(1e-4), np.log(1e2), 161)
_LOG_WIDTHS = np.linspace(np.log(1e-3), np.log(10), 93)
_NODES = 400


def layer_posterior(
    mu: np.ndarray, noise: np.ndarray, looks: float, layer_mean: float, zeta: float, mean: np.ndarray, std: np.ndarray
) -> None:
    """Fill `mean` and `std`. `mu` and `noise` are means over `looks` independent scans."""
    # Effective looks vary from frame to frame, and each value would need its own table.
    looks = round(looks * 4) / 4 if looks < 4 else round(looks)
    _look_up(mu, noise, _table(float(looks)), layer_mean, np.sqrt(zeta * layer_mean), mean, std)


@lru_cache(maxsize=64)
def _table(looks: float) -> np.ndarray:
    return _integrate(looks)


@kernel
def _integrate(looks: float) -> np.ndarray:
    """(width, estimate, 2): the posterior's mean less 1, and its standard deviation, both over the width."""
    table, log_density = np.empty((len(_LOG_WIDTHS), len(_LOG_ESTIMATES), 2)), np.empty(_NODES)
    for row, width in enumerate(np.exp(_LOG_WIDTHS)):
        for column, estimate in enumerate(np.exp(_LOG_ESTIMATES)):
            # Wide enough for the prior, and for the furthest that the likelihood can pull it either way.
            pull = min(looks * estimate * width**2, (looks * estimate * width**2) ** (1 / 3))
            low = max(1 - 8 * width - 2 * looks * width**2, min(estimate, 1.0) / 30)
            log_low, step = np.log(low), np.log((1 + pull + 8 * width) / low) / (_NODES - 1)
            for node in range(_NODES):
                log_mu = log_low + node * step
                value = np.exp(log_mu)
                log_density[node] = (1 - looks) * log_mu - looks * estimate / value - (value - 1) ** 2 / (2 * width**2)
            peak, total, first, second = log_density.max(), 0.0, 0.0, 0.0
            for node in range(_NODES):
                density = np.exp(log_density[node] - peak)
                offset = (np.exp(log_low + node * step) - 1) / width
                total += density
                first += density * offset
                second += density * offset**2
            table[row, column, 0] = first / total
            table[row, column, 1] = np.sqrt(max(second / total - (first / total) ** 2, 0.0))
    return table


@kernel
def _look_up(
    mu: np.ndarray,
    noise: np.ndarray,
    table: np.ndarray,
    layer_mean: float,
    width: float,
    mean: np.ndarray,
    std: np.ndarray,
) -> None:
    for line in range(len(mu)):
        for depth in range(mu.shape[1]):
            centre = layer_mean + noise[line, depth]
            estimate = (mu[line, depth] + noise[line, depth]) / centre
            if not (abs(estimate) < np.inf and centre > 0):
                mean[line, depth] = std[line, depth] = NAN
                continue
            row, down = _place(_LOG_WIDTHS, width / centre)
            column, across = _place(_LOG_ESTIMATES, estimate)
            for moment in range(2):
                upper = table[row, column, moment] * (1 - across) + table[row, column + 1, moment] * across
                lower = table[row + 1, column, moment] * (1 - across) + table[row + 1, column + 1, moment] * across
                value = width * (upper + down * (lower - upper))
                if moment:
                    std[line, depth] = value
                else:
                    mean[line, depth] = max(layer_mean + value, 0.0)


@kernel
def _place(log_axis: np.ndarray, value: float) -> tuple[int, float]:
    place = (np.log(max(value, 1e-30)) - log_axis[0]) / (log_axis[1] - log_axis[0])
    place = min(max(place, 0.0), len(log_axis) - 1.000001)
    return int(place), place % 1
