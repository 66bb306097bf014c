"""Runs of neighbouring lines, averaged. Speckle hides in one line what shows plainly in a few."""

import numpy as np

from liveoct import Description
from liveoct_plugins.numerics.kernel import f32, fast_log, inlined, kernel

COLUMN_UM = 48.0
COLUMN_LINES = (4, 32)
"""The fewest and the most."""
ASSUMED_LINE_PITCH_UM = 6.0
ASSUMED_PITCH_MM = 0.008
"""Of a depth pixel in tissue. It is on the large side, so that tissue is not taken for something that fades faster."""
BRIGHTEST = 1e30
DB_PER_LN = 10 / np.log(10)
"""Times the natural logarithm of a ratio of powers, it gives dB."""


def line_pitch_or_guess_um(description: Description) -> float:
    return description.system.line_pitch_um or ASSUMED_LINE_PITCH_UM


def column_lines(description: Description) -> int:
    return int(np.clip(round(COLUMN_UM / line_pitch_or_guess_um(description)), *COLUMN_LINES))


def even_bounds(lines: int, width: int) -> np.ndarray:
    """(column, 2): the first line of each column, and the one after its last."""
    edges = np.linspace(0, lines, max(round(lines / width), 1) + 1).round().astype(np.int32)
    return np.column_stack([edges[:-1], edges[1:]])


def pitch_or_guess_mm(description: Description) -> float:
    """For judging what a thing is. No value that is given out rests on the guess."""
    return ASSUMED_PITCH_MM if description.depth_pitch_mm is None else description.tissue_pitch_mm()


@inlined
def has_data(power: np.float32) -> np.bool_:
    return (power >= 0) & (power < f32(BRIGHTEST))


@kernel
def column_means(intensity: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """(column, depth): the mean power of the pixels that have data, or NaN where none has."""
    depths = intensity.shape[1]
    means, counts = np.zeros((len(bounds), depths), f32), np.empty(depths, f32)
    for column in range(len(means)):
        total = means[column]
        counts[:] = 0
        for line in range(bounds[column, 0], bounds[column, 1]):
            power = intensity[line]
            for depth in range(depths):
                known = has_data(power[depth])
                total[depth] += power[depth] if known else f32(0)
                counts[depth] += f32(known)
        for depth in range(depths):
            total[depth] /= counts[depth]
    return means


@kernel
def over_floor(power: np.ndarray, inverse_floor: np.ndarray, snr: np.ndarray) -> None:
    """Fill `snr`, with 0 where there are no data."""
    for depth in range(len(snr)):
        snr[depth] = min(power[depth] * inverse_floor[depth], f32(BRIGHTEST)) if has_data(power[depth]) else f32(0)


@kernel
def running_minimum(values: np.ndarray, width: int, scratch: np.ndarray) -> np.ndarray:
    """Element i is the least of values[i : i + width], by doubling the width. `scratch` has two rows."""
    covered, turn = 1, 0
    while covered < width:
        shift = min(covered, width - covered)
        shifted, result = values[shift:], scratch[turn, : len(values) - shift]
        for index in range(len(result)):
            result[index] = values[index] if values[index] < shifted[index] else shifted[index]
        values, covered, turn = result, covered + shift, 1 - turn
    return values


@kernel
def highest(values: np.ndarray) -> np.float32:
    """Of float32 that aren't negative. They sort like their bits, and the maximum of integers vectorises."""
    bits, most = values.view(np.int32), np.int32(0)
    for index in range(len(bits)):
        most = max(most, bits[index])
    return np.int32(most).view(f32)


@kernel
def mean_of(values: np.ndarray, first: int, stop: int) -> np.float32:
    """Of as much of that stretch as there is, or 0."""
    stretch, total = values[max(first, 0) : max(stop, 0)], f32(0)
    for index in range(len(stretch)):
        total += stretch[index]
    return f32(total / f32(max(len(stretch), 1)))


@kernel
def uneven_db(snr: np.ndarray) -> float:
    """The mean of 1 + SNR over its geometric mean, in dB. It is 0 for an even layer."""
    logs = f32(0)
    for depth in range(len(snr)):
        logs += fast_log(f32(1) + snr[depth])
    return float(DB_PER_LN * (fast_log(f32(1) + mean_of(snr, 0, len(snr))) - logs / len(snr)))
