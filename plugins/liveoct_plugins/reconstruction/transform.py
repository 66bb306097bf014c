"""Spectra to linear power: background, resampling, window, dispersion and FFT in one kernel."""

from typing import Literal

import numpy as np

import liveoct
from liveoct import LineFlag, read_only
from liveoct_plugins.numerics import fftw, lanes
from liveoct_plugins.numerics.kernel import NAN, ceil_div, f32, kernel
from liveoct_plugins.numerics.lanes import LANES
from liveoct_plugins.reconstruction.resampling import Resampling

Window = Literal["hann", "hamming", "blackman", "gauss", "tukey", "none"]
Interpolation = Literal["linear", "cubic", "quintic"]

BLOCK_LINES = 4  # they share each load of the weights, and stay in cache from raw counts to power
_TAPS = {"linear": 2, "cubic": 4, "quintic": 6}
_SATURATED, _NO_SIGNAL, _NOT_FINITE = map(int, (LineFlag.SATURATED, LineFlag.NO_SIGNAL, LineFlag.NOT_FINITE))
LARGEST_SAMPLE = f32(1e15)  # its power still fits float32


def window_values(name: Window, x: np.ndarray) -> np.ndarray:
    """The window at x, which goes from -1 to 1 across the band."""
    cosine = np.cos(np.pi * x)
    values = {
        "hann": 0.5 + 0.5 * cosine,
        "hamming": 0.54 + 0.46 * cosine,
        "blackman": 0.42 + 0.5 * cosine + 0.08 * np.cos(2 * np.pi * x),
        "gauss": np.exp(-0.5 * (x / 0.35) ** 2),
        "tukey": np.where(abs(x) < 0.5, 1.0, 0.5 - 0.5 * np.cos(2 * np.pi * x)),
        "none": np.ones_like(x),
    }[name]
    return np.where(abs(x) <= 1 + 1e-9, values, 0.0)


class Transform:
    """For one thread at a time. A fringe of amplitude A peaks at A squared, at every depth.

    `places` is where each raw sample lies on the even k axis. `phase_rad` is the phase that dispersion
    has added to the fringe at each whole place on that axis, in the order of the line.
    """

    def __init__(
        self,
        places: np.ndarray,
        phase_rad: np.ndarray,
        window: Window = "hann",
        interpolation: Interpolation = "quintic",
    ) -> None:
        self.samples = samples = len(places)
        length = fftw.fast_length(samples)
        self.resampling = Resampling.lagrange(places, length, _TAPS[interpolation])
        grid = self.resampling.grid
        taper = window_values(window, 2 * grid / (samples - 1) - 1) / length
        self.factors = taper * np.exp(-1j * np.interp(grid, np.arange(samples), phase_rad))
        signal, noise = self.resampling.responses(taper)
        self.gain = (1 / signal).astype(f32)
        self.white_noise = noise / signal
        """(depth,): the mean power that white noise of one count RMS gives."""
        starts, bounds, rows = self.resampling.banded()
        factors = np.stack([self.factors.real, self.factors.imag])
        self._tables = (starts + LANES, bounds, fftw.aligned(rows), fftw.aligned(factors), self.gain)
        self._plan = fftw.Plan(BLOCK_LINES, length)
        # With room at both ends for the loads of lanes whose weight is zero.
        self._fringes = fftw.aligned(np.zeros((BLOCK_LINES, length + 3 * LANES)))

    def __call__(
        self, spectra: np.ndarray, background: np.ndarray, limits: np.ndarray, intensity: np.ndarray, flags: np.ndarray
    ) -> None:
        """Fill `intensity` (line, depth), and add to `flags` (line,). A flagged line is NaN.

        `limits` is (2, sample): a count at or beyond either is saturated.
        """
        if spectra.shape[1] != self.samples or intensity.shape != (len(spectra), self.samples // 2):
            raise ValueError(
                f"spectra {spectra.shape} and intensity {intensity.shape} don't fit {self.samples} samples"
            )
        plan = self._plan
        buffers = (self._fringes, plan.input.view(f32), plan.output.view(f32))
        _transform(spectra, background, limits, *self._tables, *buffers, plan.handle, intensity, flags)

    def even(self, spectra: np.ndarray, background: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All but the FFT: complex (line, output) on `resampling.grid`, and each line's flags."""
        even = liveoct.empty((ceil_div(len(spectra), BLOCK_LINES) * BLOCK_LINES, len(self.factors)), np.complex64)
        flags = np.zeros(len(spectra), np.uint8)
        _even(spectra, background, limits, *self._tables[:-1], self._fringes, even.view(f32), flags)
        return even[: len(spectra)], flags

    def power(self, fringes: np.ndarray) -> np.ndarray:
        """(line, depth), of lines whose background is already gone."""
        power, flags = np.empty((len(fringes), self.samples // 2), f32), np.zeros(len(fringes), np.uint8)
        no_limits = np.repeat(np.array([[-np.inf], [np.inf]], f32), self.samples, axis=1)
        self(read_only(fringes.astype(f32)), np.zeros(self.samples, f32), no_limits, power, flags)
        return np.nan_to_num(power)


@kernel
def _transform(
    spectra: np.ndarray,
    background: np.ndarray,
    limits: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    gain: np.ndarray,
    fringes: np.ndarray,
    fft_input: np.ndarray,
    fft_output: np.ndarray,
    plan: tuple[int, int, int, int],
    intensity: np.ndarray,
    flags: np.ndarray,
) -> None:
    for first in range(0, len(spectra), BLOCK_LINES):
        count = min(BLOCK_LINES, len(spectra) - first)
        for row in range(count):
            flags[first + row] |= _subtract(spectra[first + row], background, limits, fringes[row, LANES:])
        _resample(fringes, starts, bounds, weights, factors, fft_input)
        fftw.execute(plan)
        for row in range(count):
            power, field = intensity[first + row], fft_output[row]
            for depth in range(len(power)):
                power[depth] = (field[2 * depth] ** 2 + field[2 * depth + 1] ** 2) * gain[depth]
            if flags[first + row]:
                power[:] = NAN


@kernel
def _even(
    spectra: np.ndarray,
    background: np.ndarray,
    limits: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    fringes: np.ndarray,
    even: np.ndarray,
    flags: np.ndarray,
) -> None:
    for first in range(0, len(spectra), BLOCK_LINES):
        for row in range(min(BLOCK_LINES, len(spectra) - first)):
            flags[first + row] = _subtract(spectra[first + row], background, limits, fringes[row, LANES:])
        _resample(fringes, starts, bounds, weights, factors, even[first:])


@kernel
def _subtract(spectrum: np.ndarray, background: np.ndarray, limits: np.ndarray, fringe: np.ndarray) -> int:
    """Returns the line's flags."""
    clipped = broken = varies = False
    first = f32(spectrum[0])
    for sample in range(len(spectrum)):
        count = f32(spectrum[sample])
        fringe[sample] = count - background[sample]
        clipped |= (count <= limits[0, sample]) | (count >= limits[1, sample])
        broken |= not abs(count) < LARGEST_SAMPLE
        varies |= count != first
    if broken:
        return _NOT_FINITE
    if not varies and first < limits[1, 0]:
        return _NO_SIGNAL
    return _SATURATED if clipped else 0


@kernel
def _resample(
    fringes: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    """`Resampling.banded`, times the complex factors, for four lines at once."""
    stride, length = fringes.shape[1], factors.shape[1]
    for block in range(len(starts)):
        a = b = c = d = lanes.zeros()
        at = starts[block]
        for row in range(bounds[block], bounds[block + 1]):
            weight = lanes.load(weights, row * LANES)
            a = lanes.multiply_add(weight, lanes.load(fringes, at), a)
            b = lanes.multiply_add(weight, lanes.load(fringes, at + stride), b)
            c = lanes.multiply_add(weight, lanes.load(fringes, at + 2 * stride), c)
            d = lanes.multiply_add(weight, lanes.load(fringes, at + 3 * stride), d)
            at += 1
        first = block * LANES
        real, imaginary = lanes.load(factors, first), lanes.load(factors, length + first)
        lanes.store_products(out, 2 * first, a, real, imaginary)
        lanes.store_products(out, 2 * (first + length), b, real, imaginary)
        lanes.store_products(out, 2 * (first + 2 * length), c, real, imaginary)
        lanes.store_products(out, 2 * (first + 3 * length), d, real, imaginary)
