"""The features of a stretch of one A-line: its Fourier signature, and the distance between its bright reflections."""

from typing import NamedTuple

import numpy as np

from liveoct_plugins.classification.correction import Correction, correct
from liveoct_plugins.imaging.columns import highest
from liveoct_plugins.numerics import fftw
from liveoct_plugins.numerics.kernel import NAN, f32, fast_log, inlined, kernel

TRAITS = ("attenuation", "roughness", "signal share")
"""What tells whether a stretch is like those that a model has seen."""
LIT_SNR = 3.0


class Windows(NamedTuple):
    """Stretches of each line, in pixels."""

    starts: np.ndarray
    """Below the surface."""
    length: int
    smoothing: int
    min_run: int
    pitch_um: float
    min_snr: float
    taps: np.ndarray
    """Smooth the signature."""


@kernel
def measure(
    intensity: np.ndarray,
    surface: np.ndarray,
    floor: np.ndarray,
    correction: Correction,
    windows: Windows,
    plan: tuple[int, int, int, int],
    before: np.ndarray,
    after: np.ndarray,
    signature: np.ndarray,
    period: np.ndarray,
    traits: np.ndarray,
) -> None:
    """Fill `signature` (stretch, frequency), `period` (stretch,) and `traits` (stretch, 3), with each line's in turn.

    All are NaN for a stretch that can't be used. `before` and `after` are the plan's arrays as (row, sample, 2).
    """
    first, length, count = windows.starts[0], windows.length, len(windows.starts)
    reach = windows.starts[-1] - first + length
    power, noise, logs = np.empty(reach, f32), np.empty(reach, f32), np.empty(reach, f32)
    scratch = np.empty((2, length), f32)
    waiting, rows = np.empty(len(before), np.int64), 0  # the stretches that are in the plan's input
    for line in range(len(intensity)):
        available = 0
        if 0 <= surface[line] < len(correction.inverse_rolloff) - first:
            top = round(surface[line]) + first
            available = min(len(correction.inverse_rolloff) - top, reach)
            correct(intensity[line], surface[line], floor, top, correction, power[:available], noise)
            for depth in range(available):
                logs[depth] = fast_log(max(power[depth], max(f32(0.01) * noise[depth], f32(1e-35))))
        for window in range(count):
            at, start = line * count + window, windows.starts[window] - first
            own, log = power[start : start + length], logs[start : start + length]
            lit = _lit_share(own, noise[start:], windows.min_snr) if start + length <= available else NAN
            if np.isnan(lit):
                signature[at] = period[at] = traits[at] = NAN
                continue
            slope, roughness = _detrend(log, before[rows].reshape(-1))
            traits[at, 0], traits[at, 1], traits[at, 2] = -500 * slope / windows.pitch_um, roughness, lit
            period[at] = windows.pitch_um * _period_px(own, slope, windows, scratch[0], scratch[1])
            waiting[rows] = at
            rows += 1
            if rows == len(before):
                _transform(plan, after, waiting, windows, signature)
                rows = 0
    _transform(plan, after, waiting[:rows], windows, signature)


@inlined
def _lit_share(power: np.ndarray, noise: np.ndarray, min_snr: float) -> np.float32:
    """The share of pixels that are well above the floor. NaN with too little signal, or where there are no data."""
    total = floor = lit = f32(0)
    for depth in range(len(power)):
        total, floor = total + power[depth], floor + noise[depth]
        lit += f32(power[depth] > f32(LIT_SNR) * noise[depth])
    return lit / f32(len(power)) if (1 + min_snr) * floor < total < np.inf else NAN


@inlined
def _detrend(log: np.ndarray, pairs: np.ndarray) -> tuple[np.float32, np.float32]:
    """Write what a straight line leaves into the real parts. Returns its slope, and the RMS of what is left."""
    count = len(log)
    middle = f32(count - 1) / f32(2)
    total = moment = squares = f32(0)
    for depth in range(count):
        total, moment = total + log[depth], moment + log[depth] * (f32(np.int32(depth)) - middle)
    mean, slope = total / f32(count), moment * f32(12 / (count * (count * count - 1)))
    for depth in range(count):
        left = log[depth] - mean - slope * (f32(np.int32(depth)) - middle)
        pairs[2 * depth], pairs[2 * depth + 1] = left, 0
        squares += left * left
    return slope, np.sqrt(squares / f32(count))


@inlined
def _period_px(power: np.ndarray, slope: np.float32, windows: Windows, level: np.ndarray, smooth: np.ndarray) -> float:
    """The mean distance between runs above half the greatest amplitude, with the decay taken out. 0 for under two."""
    count = len(power)
    level[0], filled, factor = 1, 1, np.exp(-slope)
    while filled < count:  # exp(-slope * depth), by doubling, since a call for each pixel would not vectorise
        later = level[filled : 2 * filled]
        for depth in range(len(later)):
            later[depth] = level[depth] * factor
        filled, factor = 2 * filled, factor * factor
    for depth in range(count):
        level[depth], smooth[depth] = level[depth] * power[depth], 0
    count -= windows.smoothing - 1
    for shift in range(windows.smoothing):
        shifted = level[shift:]
        for depth in range(count):
            smooth[depth] += shifted[depth]
    threshold = highest(smooth[:count]) / f32(4)  # half the amplitude

    count -= windows.min_run - 1
    level[:count] = smooth[:count]
    for shift in range(1, windows.min_run):
        shifted = smooth[shift:]
        for depth in range(count):
            level[depth] = shifted[depth] if shifted[depth] < level[depth] else level[depth]
    runs = np.int32(level[0] > threshold)
    first, last = np.int32(0 if runs else count), np.int32(0)
    ahead = level[1:]
    for depth in range(count - 1):
        rises = (ahead[depth] > threshold) & (level[depth] <= threshold)
        runs = np.int32(runs + np.int32(rises))
        first = min(first, np.int32(depth + 1) if rises else np.int32(count))
        last = max(last, np.int32(depth + 1) if rises else np.int32(0))
    return (last - first) / (runs - 1) if runs > 1 else 0.0


@inlined
def _transform(
    plan: tuple[int, int, int, int], after: np.ndarray, places: np.ndarray, windows: Windows, signature: np.ndarray
) -> None:
    """The magnitude, smoothed, with unit area over cycles per mm."""
    fftw.execute(plan)
    count, reach = signature.shape[1], len(windows.taps) // 2
    step_per_mm, padded = f32(1000 / (after.shape[1] * windows.pitch_um)), np.empty(count + 2 * reach, f32)
    magnitude = padded[reach : reach + count]
    for row in range(len(places)):
        own, pairs, total = signature[places[row]], after[row].reshape(-1)[2:], f32(0)
        for index in range(count):
            magnitude[index] = np.sqrt(
                pairs[2 * index] * pairs[2 * index] + pairs[2 * index + 1] * pairs[2 * index + 1]
            )
            total, own[index] = total + magnitude[index], 0
        for index in range(reach):  # mirrored, which keeps the area
            padded[reach - 1 - index], padded[reach + count + index] = magnitude[index], magnitude[count - 1 - index]
        for tap in range(len(windows.taps)):
            weight, shifted = windows.taps[tap] / (total * step_per_mm), padded[tap:]
            for index in range(count):
                own[index] += weight * shifted[index]


@kernel
def signature_errors(signatures: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """(stretch, class): the summed absolute difference."""
    errors = np.empty((len(signatures), len(templates)), f32)
    for at in range(len(signatures)):
        for kind in range(len(templates)):
            own, template, total = signatures[at], templates[kind], f32(0)
            for index in range(len(own)):
                total += abs(own[index] - template[index])
            errors[at, kind] = total
    return errors
