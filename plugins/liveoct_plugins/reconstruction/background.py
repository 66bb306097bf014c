"""Backgrounds for scans that bring none, and the limits of the detector."""

import numpy as np

from liveoct import System
from liveoct_plugins.numerics.kernel import f32, kernel
from liveoct_plugins.reconstruction.transform import LARGEST_SAMPLE

SMOOTH_DEGREE = 16  # such a polynomial holds about 5 cycles, so only the first 5 depth pixels lose anything


def count_limits(dtype: np.dtype, system: System, background: np.ndarray | None, samples: int) -> np.ndarray:
    """(2, sample): the counts at which the detector clips."""
    high = system.highest_count(dtype)
    low = -high - 1 if dtype.kind == "i" or high == np.inf else 0
    limits = np.repeat(np.array([[low], [high]], f32), samples, axis=1)
    if low == 0:
        # Zero is clipping where there is light to lose, but is just dark at the ends of a camera's line.
        limits[0, slice(None) if background is None else background < 0.05 * high] = -np.inf
    return limits


def smoothing_basis(samples: int) -> tuple[np.ndarray, np.ndarray]:
    """`spectrum @ fit @ basis` is the spectrum's smooth part. The ends, which may hold outliers, count least."""
    x = np.linspace(-1, 1, samples)
    basis = np.polynomial.chebyshev.chebvander(x, min(SMOOTH_DEGREE, samples // 8))
    weight = np.cos(np.pi / 2 * x)[:, None]
    return np.linalg.pinv(basis * weight).T * weight, basis.T


@kernel
def mean_spectrum(spectra: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The mean of the lines that are neither saturated, flat nor broken."""
    total, used = np.zeros(spectra.shape[1]), 0
    for spectrum in spectra:
        usable, varies = True, False
        for sample in range(len(total)):
            count = f32(spectrum[sample])
            usable &= (count > limits[0, sample]) & (count < limits[1, sample]) & (abs(count) < LARGEST_SAMPLE)
            varies |= spectrum[sample] != spectrum[0]
        if usable and varies:
            used += 1
            for sample in range(len(total)):
                total[sample] += spectrum[sample]
    return total / max(used, 1)
