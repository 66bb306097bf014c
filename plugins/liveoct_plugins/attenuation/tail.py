"""Where a line's signal ends, and how much of it lies beyond (the paper's Eq. 4).

All of it works on bins of 8 pixels from the surface down, averaged over a pool of neighbouring lines.
"""

import numpy as np

from liveoct_plugins.numerics.kernel import kernel

BIN = 8
SAMPLES_PER_BIN = 2.0
"""Independent ones, for each line of a pool, under a Hann window and with lines half a spot apart."""
TAIL_FALL = 4.0
"""The tail is fitted to the two deepest windows between which the signal falls by this factor."""
FIT_SNR = 2.0
"""The lower of them must also be this far over the noise."""
MIN_FALL = 1.1
"""A signal that falls by less, from its upper half to its lower, has no measurable tail."""
SHORT_MM, MAX_RISE = 1.0, 2.0
"""Over a shorter stretch, speckle can hide a slow fall, as of tumour. Such a signal still gets a tail."""
CLIFF = 0.2
"""A bin under this share of the one above it lies below the bottom of the sample."""
CLIFF_SNR = 4.0
"""That one must be this far over the noise, for the fall to be more than chance."""
STEP_BINS = 3
MIN_STEP = 1.35
"""A jump in brightness by this factor, between runs of `STEP_BINS`, is the top of a layer."""


@kernel
def end_and_tail(
    pooled: np.ndarray, floor: np.ndarray, lines: int, min_snr: float, pitch_mm: float
) -> tuple[int, float]:
    """The number of bins that have a signal, and the sum beyond them, which is 0 if it can't be told."""
    min_snr = max(min_snr, 2 / np.sqrt(lines * SAMPLES_PER_BIN))
    # A bin is judged by those above it and by the fit. Judged by its own value, the last would read high.
    end = len(pooled)
    while end > 2 and (pooled[end - 2] <= min_snr * floor[end - 2] or pooled[end - 3] <= min_snr * floor[end - 3]):
        end -= 1
    if end > 4 and pooled[end - 1] < CLIFF * pooled[end - 2] and pooled[end - 2] > CLIFF_SNR * floor[end - 2]:
        end -= 2
    tail, growth, span = _fit(pooled[:end], floor)
    while tail > 0 and tail * (growth - 1) < min_snr * floor[end - 1]:
        end -= 1
        tail, growth, span = _fit(pooled[:end], floor)
    top = _layer_top(pooled[:end], floor, lines, growth, span)
    if top:
        tail = _fit(pooled[top:end], floor[top:])[0]
    if not tail and end * BIN * pitch_mm < SHORT_MM:
        tail = _slow_tail(pooled[:end], floor)
    return end, tail


@kernel
def _slow_tail(pooled: np.ndarray, floor: np.ndarray) -> float:
    """From the fall between the two halves of all bins, taken to be no less than the least."""
    half = len(pooled) // 2
    upper, lower = pooled[len(pooled) - 2 * half : len(pooled) - half].sum(), pooled[len(pooled) - half :].sum()
    if half < 2 or not FIT_SNR * floor[len(pooled) - half : len(pooled)].sum() < lower < MAX_RISE * upper:
        return 0.0
    return float((upper + lower) / (max(upper / lower, MIN_FALL) ** 2 - 1))


@kernel
def _fit(pooled: np.ndarray, floor: np.ndarray) -> tuple[float, float, int]:
    """Of the exponential that ends these bins: its sum beyond them, its growth per bin upward, and the bins used."""
    end, lower, both, noise, width = len(pooled), 0.0, 0.0, 0.0, 0
    for width in range(1, end // 2 + 1):
        lower += pooled[end - width]
        noise += floor[end - width]
        both += pooled[end - 2 * width] + pooled[end - 2 * width + 1]
        if both - lower >= TAIL_FALL * lower and lower >= FIT_SNR * noise and width > 1:
            break
    upper = both - lower
    if not upper > MIN_FALL * lower > 0:
        return 0.0, 1.0, 2 * width
    return lower * lower / (upper - lower), (upper / lower) ** (1 / width), 2 * width


@kernel
def _layer_top(pooled: np.ndarray, floor: np.ndarray, lines: int, growth: float, span: int) -> int:
    """The first bin of the deepest layer, if the fit reached into another. Else 0."""
    expected = growth**STEP_BINS
    for top in range(len(pooled) - 2 * STEP_BINS, max(len(pooled) - span, STEP_BINS - 1), -1):
        upper = lower = noise = 0.0
        for offset in range(STEP_BINS):
            upper += pooled[top - 1 - offset]
            lower += pooled[top + offset]
            noise += floor[top + offset]
        if upper > 0 and lower > 0:
            scatter = (1 + noise / lower) * np.sqrt(2 / (lines * STEP_BINS * SAMPLES_PER_BIN))
            if max(upper / (lower * expected), lower * expected / upper) > max((1 + 2 * scatter) ** 2, MIN_STEP):
                return top
    return 0
