"""What the stages are measured against: bare FFTW, and reconstruction in plain NumPy."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from liveoct_plugins.numerics import fftw
from liveoct_plugins.numerics.kernel import kernel
from liveoct_plugins.reconstruction.transform import Transform

BATCHES = (4, 8, 16)
_SAMPLES_PER_CALL = 4_000_000


class BareFftw:
    """Complex64 transforms of data that stay in cache, called from compiled code, in the fastest batch size."""

    def __init__(self, samples: int, threads: int) -> None:
        self._plans = {rows: [fftw.Plan(rows, samples) for _ in range(threads)] for rows in BATCHES}
        for plans in self._plans.values():
            for plan in plans:
                plan.input[:] = np.random.default_rng(0).standard_normal(plan.input.shape)
                _repeat(plan.handle, 1)

    def lines_per_s(self, threads: int, seconds: float) -> float:
        with ThreadPoolExecutor(threads) as pool:
            shares = [seconds / len(BATCHES)] * threads
            return max(sum(pool.map(_rate, plans[:threads], shares)) for plans in self._plans.values())


def _rate(plan: fftw.Plan, seconds: float) -> float:
    calls, lines, start_s = max(_SAMPLES_PER_CALL // plan.input.size, 1), 0, time.perf_counter()
    while (elapsed_s := time.perf_counter() - start_s) < seconds:
        _repeat(plan.handle, calls)
        lines += calls * len(plan.input)
    return lines / elapsed_s


@kernel
def _repeat(plan: tuple[int, int, int, int], calls: int) -> None:
    for _ in range(calls):
        fftw.execute(plan)


def plain_reconstruction(transform: Transform, spectra: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The same arithmetic as `transform`, in float32 NumPy."""
    fringes, resampling = spectra - background, transform.resampling
    weights = resampling.weights.astype(np.float32)
    even = sum(fringes[:, resampling.first + tap] * weights[:, tap] for tap in range(weights.shape[1]))
    field = np.fft.fft(even * transform.factors.astype(np.complex64))[:, : len(transform.gain)]
    return np.asarray((field.real**2 + field.imag**2) * transform.gain)
