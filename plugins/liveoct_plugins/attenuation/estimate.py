"""Depth-resolved attenuation: mu = ln(1 + I/S) / (2 dz), with S the sum of all deeper signal.

A line is handled in bins of 8 pixels, counted from its surface. Where the signal ends, and the tail beyond
that, come from the mean of those neighbouring lines whose own signal ends at a like depth, so that a dense
region doesn't borrow from a clear one beside it. Down to an SNR of 4, S is the line's own sum. Deeper,
that sum is too noisy to divide by, and the neighbours' takes its place.
"""

from typing import NamedTuple

import numpy as np

from liveoct_plugins.attenuation.tail import BIN, end_and_tail
from liveoct_plugins.imaging import optics
from liveoct_plugins.numerics import lanes
from liveoct_plugins.numerics.kernel import NAN, ceil_div, f32, fast_log, kernel
from liveoct_plugins.numerics.lanes import LANES

POOL_LINES = 24
"""On each side."""
OWN_SUM_SNR = 4.0
OWN_END_SNR = 2.0
OWN_TAIL_BINS = 4
OWN_TAIL_FACTOR = 2.5
"""A line that is brighter or darker than its neighbours by more than speckle explains gets a tail to match."""


class Model(NamedTuple):
    """Everything but the frame."""

    inverse_rolloff: np.ndarray
    """(depth,) float32, down to the last usable pixel. NaN at depths to bridge."""
    focus_px: float
    focus_shift: float
    defocus_per_px: float
    pitch_mm: float
    """In tissue."""
    skip_px: int
    min_snr: float
    first_order: bool
    """The paper's Eq. 8, I / (2 dz S)."""
    tail: bool


@kernel
def estimate(
    intensity: np.ndarray, surface: np.ndarray, floor: np.ndarray, model: Model, mu: np.ndarray, noise: np.ndarray
) -> None:
    """Fill `mu` (line, depth), and `noise` with the floor in the same units. Both are NaN where unknown."""
    lines, usable = len(intensity), len(model.inverse_rolloff)
    signal, floors, below = np.empty(usable, f32), np.empty(usable, f32), np.empty(usable, f32)
    width = ceil_div(usable // BIN, 2 * LANES) * 2 * LANES  # `_pool` reads and writes whole pairs of lanes
    bins, pooled = np.zeros((lines, width), f32), np.empty(width, f32)
    floor_bins, alike = np.empty_like(bins), np.empty(2 * POOL_LINES + 1, np.int64)
    starts, counts, ends = np.zeros(lines, np.int64), np.zeros(lines, np.int64), np.zeros(lines, np.int64)

    # The first pass runs just far enough ahead of the second that the lines are still in cache.
    for line in range(-POOL_LINES, lines):
        ahead = line + POOL_LINES
        if ahead < lines and 0 <= surface[ahead] < usable - model.skip_px - 2 * BIN:
            starts[ahead] = round(surface[ahead]) + model.skip_px
            count = counts[ahead] = (usable - starts[ahead]) // BIN
            _correct(intensity[ahead], surface[ahead], floor, model, starts[ahead], signal[: count * BIN], floors)
            ends[ahead] = _bin(signal, floors, bins[ahead, :count], floor_bins[ahead])
        if line < 0:
            continue
        mu[line] = NAN
        noise[line] = NAN
        if not ends[line]:
            continue
        own_end = end = counts[line]
        tail = own_tail = 0.0
        if model.tail:
            count, pool = _pool(bins, counts, ends, line, alike, pooled)
            end, tail = end_and_tail(pooled[:count], floor_bins[line], pool, model.min_snr, model.pitch_mm)
            if not tail > 0:
                continue
            own_end = end
            while own_end and pooled[own_end - 1] < OWN_SUM_SNR * floor_bins[line, own_end - 1]:
                own_end -= 1
            own_tail = _own_tail(bins[line], pooled, own_end, tail + pooled[own_end:end].sum())
        start = starts[line]
        bridged = _correct(intensity[line], surface[line], floor, model, start, signal[: end * BIN], floors)
        line_mu, line_noise = mu[line, start : start + end * BIN], noise[line, start : start + end * BIN]
        _by_own_sum(signal, floors, bins[line, :own_end], own_tail, model, below, line_mu, line_noise)
        _by_pooled_sum(signal, floors, pooled[:end], own_end, tail, model, line_mu, line_noise)
        if not bridged:
            continue
        for index in range(len(line_mu)):
            if not abs(intensity[line, start + index] * model.inverse_rolloff[start + index]) < np.inf:
                line_mu[index] = line_noise[index] = NAN


@kernel
def _correct(
    line: np.ndarray,
    surface: float,
    floor: np.ndarray,
    model: Model,
    start: int,
    signal: np.ndarray,
    floors: np.ndarray,
) -> bool:
    """From pixel `start` on: subtract the floor, and only then divide by roll-off and focus. True if bridged."""
    line, floor, inverse_rolloff = line[start:], floor[start:], model.inverse_rolloff[start:]
    first_defocus, defocus_per_px = f32(optics.defocus(model, surface, start)), f32(model.defocus_per_px)
    holes = False
    for index in range(len(signal)):
        gain = optics.gain(inverse_rolloff[index], first_defocus, defocus_per_px, index)
        signal[index] = (line[index] - floor[index]) * gain
        floors[index] = floor[index] * gain
        holes |= not abs(signal[index]) < f32(np.inf)
    if holes:
        _bridge(signal)
        _bridge(floors[: len(signal)])
    return holes


@kernel
def _bridge(values: np.ndarray) -> None:
    """Fill each run of unknown pixels with the exponential that joins its two sides. At an end, with zeros."""
    first = 0
    while first < len(values):
        after = first
        while after < len(values) and not abs(values[after]) < np.inf:
            after += 1
        if after > first:
            stop = after
            while stop < min(after + BIN, len(values)) and abs(values[stop]) < np.inf:
                stop += 1
            lower = values[after:stop].mean() if stop > after else 0.0
            upper = values[max(first - BIN, 0) : first].mean() if first else lower
            for index in range(first, after):
                share = (index - first + (BIN + 1) / 2) / (after - first + BIN)
                values[index] = upper * (lower / upper) ** share if lower > 0 and upper > 0 else 0.0
        first = after + 1


@kernel
def _bin(signal: np.ndarray, floors: np.ndarray, bins: np.ndarray, floor_bins: np.ndarray) -> int:
    """Returns the line's own end: the bin down to which its excess over `OWN_END_SNR` is greatest."""
    for index in range(len(bins)):
        total = floor = f32(0)
        for pixel in range(BIN):
            total += signal[index * BIN + pixel]
            floor += floors[index * BIN + pixel]
        bins[index], floor_bins[index] = total, floor
    # From the bottom up, since the bright top would swallow small terms.
    end, excess = len(bins), f32(0)
    for index in range(len(bins) - 1, -1, -1):
        excess += bins[index] / floor_bins[index] - f32(OWN_END_SNR) if floor_bins[index] > 0 else f32(0)
        if excess <= 0:
            end, excess = index, f32(0)
    return end


@kernel
def _pool(
    bins: np.ndarray, counts: np.ndarray, ends: np.ndarray, line: int, alike: np.ndarray, pooled: np.ndarray
) -> tuple[int, int]:
    """The mean of the like neighbours. Returns its length in bins, and the number of lines in it."""
    count, pool = min(counts[line], ends[line] * 8 // 5 + 2), 0
    least, most = max(ends[line] - 2 - ends[line] // 6, 1), ends[line] + 2 + ends[line] // 6
    for other in range(np.uint64(max(line - POOL_LINES, 0)), np.uint64(min(line + POOL_LINES + 1, len(bins)))):
        if least <= ends[other] <= most:
            alike[np.uint64(pool)] = other
            count = min(count, counts[other])
            pool += 1
    for first in range(0, count, 2 * LANES):
        upper = lower = lanes.zeros()
        for other in alike[:pool]:
            at = other * bins.shape[1] + first
            upper, lower = lanes.add(upper, lanes.load(bins, at)), lanes.add(lower, lanes.load(bins, at + LANES))
        lanes.store(pooled, first, upper)
        lanes.store(pooled, first + LANES, lower)
    pooled[:count] *= f32(1 / pool)
    return count, pool


@kernel
def _own_tail(bins: np.ndarray, pooled: np.ndarray, own_end: int, pooled_tail: float) -> float:
    first = max(own_end - OWN_TAIL_BINS, 0)
    brightness = bins[first:own_end].sum() / pooled[first:own_end].sum() if own_end else 1.0
    if not brightness > 0:
        return pooled_tail
    return float(pooled_tail * min(max(1.0, brightness / OWN_TAIL_FACTOR), brightness * OWN_TAIL_FACTOR))


@kernel
def _by_own_sum(
    signal: np.ndarray,
    floors: np.ndarray,
    bins: np.ndarray,
    tail: float,
    model: Model,
    below: np.ndarray,
    mu: np.ndarray,
    noise: np.ndarray,
) -> None:
    bin_below = f32(tail)
    for index in range(len(bins) - 1, -1, -1):
        total = bin_below
        bin_below += bins[index]
        for pixel in range(BIN - 1, -1, -1):
            below[np.uint64(index * BIN + pixel)] = total
            total += signal[np.uint64(index * BIN + pixel)]
    per_mm, first_order = f32(0.5 / model.pitch_mm), model.first_order
    for at in range(len(bins) * BIN):
        inverse = f32(1) / below[at]
        ratio = signal[at] * inverse
        known = (below[at] > 0) & (ratio > f32(-1))
        per_pixel = ratio if first_order else fast_log(f32(1) + ratio)
        mu[at] = per_pixel * per_mm if known else NAN
        noise[at] = floors[at] * inverse * per_mm if known else NAN


@kernel
def _by_pooled_sum(
    signal: np.ndarray,
    floors: np.ndarray,
    pooled: np.ndarray,
    own_end: int,
    below: float,
    model: Model,
    mu: np.ndarray,
    noise: np.ndarray,
) -> None:
    """Linear in the pixel, since the logarithm of so noisy a value would be biased."""
    for index in range(len(pooled) - 1, own_end - 1, -1):
        if below + pooled[index] <= 0:
            mu[:] = noise[:] = NAN
            return
        decay = f32(np.sqrt(np.sqrt(np.sqrt(f32(below / (below + pooled[index]))))))  # of one pixel
        # ln(1 + r) / r, with r the mean ratio of pixel to sum, by Simpson's rule.
        to_log = f32(1) if model.first_order else f32(6) / (f32(1) / decay + f32(4) / np.sqrt(decay) + f32(1))
        scale = f32(to_log * 0.5 / (model.pitch_mm * below))
        for pixel in range(BIN - 1, -1, -1):
            at = np.uint64(index * BIN + pixel)
            mu[at], noise[at] = signal[at] * scale, floors[at] * scale
            scale *= decay
        below += pooled[index]
