"""The posterior under a prior that is estimated from each pixel's neighbourhood.

An estimate plus its noise floor v is exponential with mean mu + v. The prior of that mean is taken as inverse
gamma, with the neighbourhood's mean and variance, which makes the posterior a closed form for any number of
looks. The variance is that of the mean itself, plus what the tissue varies by beyond speckle.
"""

import numpy as np

from liveoct_plugins.attenuation.speckle import Grain, pixels_per_sample
from liveoct_plugins.numerics.kernel import NAN, ceil_div, f32, kernel

REACH = 2
"""The neighbourhood is the pixel's cell and this many on each side."""
CELLS_ACROSS = 2 * REACH + 1
CHANCE_STEP = 6.0
"""Squared differences between two sides count as tissue beyond this multiple of what speckle gives."""
CHANCE_SCATTER = 2.5
"""The same for the scatter among cells."""
METHOD_ERROR_PER_MM = 0.05
"""From the floor and the tail. Whole neighbourhoods share it, so no averaging removes it."""
TAIL_LEVERAGE = 1.5
"""The tail lies beyond the stretch that its slope is fitted to, which adds this factor to its variance."""
INTERPOLATION_GAIN = (1 - 1 / (3 * CELLS_ACROSS)) ** 2
"""Interpolating between overlapping neighbourhoods leaves this much of their variance."""
_COUNT, _SUM, _NOISE, _NOISE_SQUARED, _CELL_SQUARES, _CELLS = range(6)


@kernel
def local_posterior(
    mu: np.ndarray,
    noise: np.ndarray,
    repeats: float,
    grain: Grain,
    pitch_mm: float,
    cell_lines: int,
    cell_px: int,
    mean: np.ndarray,
    std: np.ndarray,
) -> None:
    """Fill `mean` and `std` (line, depth).

    `mu` and `noise` are means over so many independent `repeats`, each of which has that `grain`.
    """
    looks, speckle_share, noise_share, cell_share = sample_sizes(grain, repeats, len(mu), cell_lines, cell_px)
    sums, spans = _cell_sums(mu, noise, cell_lines, cell_px)
    prior = _prior(_neighbourhoods(sums), speckle_share, noise_share, cell_share, CELLS_ACROSS * cell_px * pitch_mm)
    _update(mu, noise, prior, spans, f32(looks), cell_lines, cell_px, mean, std)


@kernel
def sample_sizes(
    grain: Grain, repeats: float, lines: int, cell_lines: int, cell_px: int
) -> tuple[float, float, float, float]:
    """A pixel's looks, and the pixels in an independent sample: of speckle, of noise, and of speckle in a cell."""
    window_lines, looks = min(CELLS_ACROSS * cell_lines, lines), repeats * grain.looks
    down = pixels_per_sample(grain.down, CELLS_ACROSS * cell_px)
    return (
        looks,
        down * pixels_per_sample(grain.across, window_lines) / looks,
        down * pixels_per_sample(grain.noise_across, window_lines) / (repeats * grain.noise_looks),
        pixels_per_sample(grain.down, cell_px) * pixels_per_sample(grain.across, min(cell_lines, lines)) / looks,
    )


@kernel
def _cell_sums(mu: np.ndarray, noise: np.ndarray, cell_lines: int, cell_px: int) -> tuple[np.ndarray, np.ndarray]:
    """The sums (row, quantity, column) with a margin of `REACH`, and each row's first and last known pixel."""
    lines, depths = mu.shape
    rows, columns = ceil_div(lines, cell_lines), ceil_div(depths, cell_px)
    sums = np.zeros((rows + 2 * REACH, 6, columns + 2 * REACH), f32)
    spans = np.zeros((rows, 2), np.int64)
    by_depth = np.empty((4, depths), f32)
    for row in range(rows):
        by_depth[:] = 0
        count, total, floor, floor_squared = by_depth[0], by_depth[1], by_depth[2], by_depth[3]
        for line in range(row * cell_lines, min((row + 1) * cell_lines, lines)):
            for depth in range(depths):
                known = abs(mu[line, depth] + noise[line, depth]) < f32(np.inf)
                v = noise[line, depth] if known else f32(0)
                count[depth] += f32(known)
                total[depth] += mu[line, depth] if known else f32(0)
                floor[depth] += v
                floor_squared[depth] += v * v
        first, stop = 0, depths
        while first < stop and not count[first]:
            first += 1
        while first < stop and not count[stop - 1]:
            stop -= 1
        spans[row, 0], spans[row, 1] = first, stop
        if first == stop:
            continue
        cells = sums[row + REACH]
        for column in range(first // cell_px, ceil_div(stop, cell_px)):
            n = s = v = vv = f32(0)
            for depth in range(np.uint64(column * cell_px), np.uint64(min((column + 1) * cell_px, stop))):
                n += count[depth]
                s += total[depth]
                v += floor[depth]
                vv += floor_squared[depth]
            at = np.uint64(column + REACH)
            cells[_COUNT, at], cells[_SUM, at], cells[_NOISE, at], cells[_NOISE_SQUARED, at] = n, s, v, vv
            cells[_CELL_SQUARES, at], cells[_CELLS, at] = s * s / max(n, f32(1)), min(n, f32(1))
    return sums, spans


@kernel
def _neighbourhoods(sums: np.ndarray) -> np.ndarray:
    rows, width = len(sums) - 2 * REACH, sums.shape[2]
    flat = sums.reshape(len(sums), 6 * width)
    result, across = np.empty((rows, 6, width - 2 * REACH), f32), np.empty(6 * width, f32)
    for row in range(rows):
        nearby = flat[row:]
        for index in range(6 * width):
            total = f32(0)
            for offset in range(CELLS_ACROSS):
                total += nearby[offset, index]
            across[index] = total
        for quantity in range(6):
            source, target = across[quantity * width :], result[row, quantity]
            for column in range(len(target)):
                total = f32(0)
                for offset in range(CELLS_ACROSS):
                    total += source[column + offset]
                target[column] = total
    return result


@kernel
def _prior(
    sums: np.ndarray, speckle_share: float, noise_share: float, cell_share: float, window_mm: float
) -> np.ndarray:
    """(row, 2, column): mean and variance. The shares are pixels per independent sample."""
    rows, _, columns = sums.shape
    means, errors = np.empty((rows, columns), f32), np.empty((rows, columns), f32)
    prior = np.empty((rows, 2, columns), f32)
    for row in range(rows):
        cells = sums[row]
        for column in range(columns):
            n = cells[_COUNT, column]
            m = cells[_SUM, column] / n
            noise = (f32(2) * abs(m) * cells[_NOISE, column] + cells[_NOISE_SQUARED, column]) / n
            scatter = (cells[_CELL_SQUARES, column] - n * m * m) / n
            by_chance = f32(CHANCE_SCATTER * cell_share) * (m * m + noise) * cells[_CELLS, column] / n
            # The logarithms telescope along depth, which leaves (1 - exp(-x)) / x of the speckle in their sum.
            x = f32(2 * window_mm) * abs(m)
            speckle = m * m / (f32(1) + x * (f32(0.5) + x * f32(0.1)))
            error = speckle * min(f32(speckle_share) / n, f32(1)) + noise * min(f32(noise_share) / n, f32(1))
            means[row, column], errors[row, column] = m, f32(INTERPOLATION_GAIN) * error
            prior[row, 0, column] = max(m, f32(0)) if n else f32(0)
            prior[row, 1, column] = max(scatter - by_chance, f32(0)) if n else f32(0)
    # Across an edge, the windows that end on either side of a cell differ by more than chance.
    for row in range(rows):
        left, right = max(row - REACH, 0), min(row + REACH, rows - 1)
        tail_share, tail_variance = f32(1), _tail_variance(sums[row], speckle_share, window_mm)
        for column in range(columns - 1, -1, -1):
            if not sums[row, _COUNT, column]:
                continue
            tail_share /= f32(1) + f32(2 * window_mm / CELLS_ACROSS) * prior[row, 0, column]
            up, down = max(column - REACH, 0), min(column + REACH, columns - 1)
            steps = _step(means, errors, left, column, right, column) + _step(means, errors, row, up, row, down)
            method = METHOD_ERROR_PER_MM**2 + tail_share * tail_variance
            prior[row, 1, column] = errors[row, column] + method + max(prior[row, 1, column], steps)
    return prior


@kernel
def _tail_variance(sums: np.ndarray, speckle_share: float, window_mm: float) -> np.float32:
    """Of the slope from which the tail comes, fitted between two halves of a row's values.

    It is small but where a signal falls little before the image ends. Each value has the tail's share of it.
    """
    cells = max(int(np.count_nonzero(sums[_COUNT])) - 2 * REACH, 1)  # the neighbourhoods reach beyond the values
    pixels, depth_mm = sums[_COUNT].sum() / CELLS_ACROSS, cells * window_mm / CELLS_ACROSS
    return f32(4 * TAIL_LEVERAGE * min(speckle_share / pixels, 1.0) / depth_mm**2)


@kernel
def _step(
    means: np.ndarray, errors: np.ndarray, row: int, column: int, other_row: int, other_column: int
) -> np.float32:
    """The variance of a pixel that may belong to either side."""
    difference = means[row, column] - means[other_row, other_column]
    excess = difference**2 - f32(CHANCE_STEP) * (errors[row, column] + errors[other_row, other_column])
    return f32(excess / 4) if excess > 0 else f32(0)


@kernel
def _update(
    mu: np.ndarray,
    noise: np.ndarray,
    prior: np.ndarray,
    spans: np.ndarray,
    looks: np.float32,
    cell_lines: int,
    cell_px: int,
    mean: np.ndarray,
    std: np.ndarray,
) -> None:
    """Each pixel's posterior, under the prior interpolated between the centres of cells."""
    lines, depths = mu.shape
    rows, _, columns = prior.shape
    places = np.minimum(np.maximum((np.arange(depths) + 0.5) / cell_px - 0.5, 0), columns - 1)
    above = places.astype(np.uint32)
    beneath, share = np.minimum(above + 1, columns - 1).astype(np.uint32), (places - above).astype(f32)
    by_depth, filled = np.zeros((2, 2, depths), f32), -1
    for line in range(lines):
        place = min(max((line + 0.5) / cell_lines - 0.5, 0.0), rows - 1.0)
        row, weight = int(place), f32(place % 1)
        next_row = min(row + 1, rows - 1)
        while filled < next_row:
            filled += 1
            nearby = spans[max(filled - 1, 0) : filled + 2]
            cells, out = prior[filled], by_depth[filled % 2]
            for depth in range(np.uint64(nearby[:, 0].min()), np.uint64(nearby[:, 1].max())):
                for moment in range(2):
                    upper = cells[moment, above[depth]]
                    out[moment, depth] = upper + share[depth] * (cells[moment, beneath[depth]] - upper)
        first, stop = spans[line // cell_lines]
        mean[line, :first] = mean[line, stop:] = std[line, :first] = std[line, stop:] = NAN
        one, two = by_depth[row % 2], by_depth[next_row % 2]
        for depth in range(np.uint64(first), np.uint64(stop)):
            m = one[0, depth] + weight * (two[0, depth] - one[0, depth])
            variance = one[1, depth] + weight * (two[1, depth] - one[1, depth])
            v = noise[line, depth]
            # The inverse gamma's shape is 2 + (m + v)^2 / variance. This is 1 / (shape + looks - 1).
            spread = (m + v) ** 2 + looks * variance + f32(1e-20)
            result = m + looks * variance / (spread + variance) * (mu[line, depth] - m)
            mean[line, depth] = f32(0) if result < 0 else result
            std[line, depth] = abs(result + v) * np.sqrt(variance / spread)
