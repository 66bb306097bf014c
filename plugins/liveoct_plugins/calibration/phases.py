"""The k table and the dispersion, from the phases of mirrors' fringes.

A mirror at the signed depth pixel d has the phase 2 pi d K / N + D + a constant, at a sample whose place on the even k
axis is K. Differences between depths give K, and what all depths share is the dispersion D.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.ndimage import gaussian_filter1d

from liveoct import InputError

LOWEST_BIN = 12
"""Nearer to zero delay, a fringe can't be told from the source's own spectrum."""
MIN_CONTRAST = 8.0
BAND_LEVEL = 0.06
MAX_DEGREE = 10
GOOD_ENOUGH_RAD = 0.04
SHARP = 0.8
MAX_PAIRED = 8


@dataclass(frozen=True)
class Fringe:
    line: np.ndarray
    """(sample,): all of a measurement's lines, brought to one phase and added."""
    analytic: np.ndarray
    is_clear: bool
    """Its band stays away from both zero delay and Nyquist."""
    side: int
    """1 on the tissue's side of zero delay, -1 on the other, 0 if that is not known."""

    @classmethod
    def of(cls, lines: np.ndarray, side: int) -> "Fringe | None":
        """None if they have no one reflection that stands out."""
        samples = lines.shape[1]
        amplitude = np.sqrt(np.mean(np.abs(np.fft.rfft(lines * np.hanning(samples))) ** 2, axis=0))
        amplitude = gaussian_filter1d(amplitude, 1.5)
        peak = LOWEST_BIN + int(np.argmax(amplitude[LOWEST_BIN:]))
        floor = np.percentile(amplitude[LOWEST_BIN:], 20)
        if peak == LOWEST_BIN or not amplitude[peak] > MIN_CONTRAST * floor:
            return None
        # From its first to its last bright stretch nearby, since a dip in the source's spectrum is one in its band too.
        bright = np.flatnonzero(amplitude > max(BAND_LEVEL * amplitude[peak], 3 * floor))
        bright = bright[(bright > max(0.55 * peak - 20, LOWEST_BIN // 2)) & (bright < 1.6 * peak + 20)]
        edge = max(4, 0.15 * np.ptp(bright))
        bins = np.arange(len(amplitude))
        band = np.clip(np.minimum(bins - bright[0], bright[-1] - bins) / edge + 1.5, 0, 1) * (bins >= LOWEST_BIN // 3)
        # Zeros between its two ends keep them from ringing into each other.
        wide = np.interp(np.arange(samples + 1) / 2, bins, np.sin(np.pi / 2 * band) ** 2)
        analytic = np.fft.ifft(2 * np.fft.rfft(lines, 2 * samples) * wide, 2 * samples)[:, :samples]
        turns = np.conj(analytic @ np.conj(analytic[np.argmax(np.abs(analytic).sum(axis=1))]))
        weights = turns / np.abs(turns).sum()
        whole = np.fft.ifft(2 * np.fft.rfft(lines, 2 * samples), 2 * samples)[:, :samples]
        return cls((weights @ whole).real, weights @ analytic, bool(bright[-1] < 0.97 * bins[-1]), side)


@dataclass(frozen=True)
class Chirp:
    """Both by raw sample. The dispersion has no part that a change of depth would make."""

    places: np.ndarray
    dispersion_rad: np.ndarray

    def phase(self, depth_px: float) -> np.ndarray:
        return np.asarray(2 * np.pi * depth_px * self.places / len(self.places) + self.dispersion_rad)

    def locate(self, fringe: Fringe) -> tuple[float, float]:
        """Its signed depth in pixels, and how near to a perfect peak it makes there, from 0 to 1."""
        samples = len(self.places)
        window = np.sin(np.pi * self.places / (samples - 1)) ** 2 * np.gradient(self.places)
        # Its samples are put at the nearest places of a fine grid, so that one FFT tries all depths.
        fine = np.zeros(64 * samples, complex)
        np.add.at(fine, np.rint(16 * self.places).astype(int), window * fringe.line * np.exp(-1j * self.dispersion_rad))
        depths_px = np.fft.fftfreq(len(fine), 1 / (16 * samples))
        allowed = (np.abs(depths_px) < samples / 2) & (np.abs(depths_px) > 3) & (depths_px * fringe.side >= 0)
        heights = np.abs(np.fft.fft(fine)) * allowed
        return float(depths_px[heights.argmax()]), float(2 * heights.max() / (window @ np.abs(fringe.analytic)))


def fit_chirp(fringes: Sequence[Fringe]) -> tuple[Chirp, list[float | None]]:
    """Also each one's signed depth in pixels, or None if it doesn't come out sharp with the others."""
    order = sorted(range(len(fringes)), key=lambda index: not fringes[index].is_clear)[:MAX_PAIRED]
    trials = []
    for one, other in ((fringes[first], fringes[second]) for first, second in combinations(order, 2)):
        for side in [one.side * other.side] if one.side else (1, -1):
            signs = (one.side or 1, (one.side or 1) * side)
            phases = [
                sign * np.unwrap(np.angle(fringe.analytic)) for sign, fringe in zip(signs, (one, other), strict=True)
            ]
            if chirp := _solved(np.array(phases), np.abs([one.analytic, other.analytic]), 4):
                trials.append((sum(min(chirp.locate(fringe)[1], 1) ** 2 for fringe in fringes), chirp))
    if not trials:
        raise InputError("the mirrors are too near to each other; measure at depths at least 20 pixels apart")
    chirp = max(trials, key=lambda trial: trial[0])[1]
    for least in (0.5, 0.7, SHARP):
        found = [(fringe, *chirp.locate(fringe)) for fringe in fringes]
        demodulated = [_demodulated(fringe, chirp, depth_px) for fringe, depth_px, sharp in found if sharp > least]
        if len(demodulated) >= 2:
            all_phases, amplitudes = np.swapaxes(demodulated, 0, 1)
            chirp = _solved(all_phases, amplitudes, MAX_DEGREE) or chirp
    depths_px = [depth_px if sharp > SHARP else None for depth_px, sharp in map(chirp.locate, fringes)]
    if not fringes[0].side and sum(np.sign(depth_px or 0) for depth_px in depths_px) < 0:
        return Chirp(chirp.places, -chirp.dispersion_rad), [depth_px and -depth_px for depth_px in depths_px]
    return chirp, depths_px


def _demodulated(fringe: Fringe, chirp: Chirp, depth_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Its phase, and how far that can be trusted. Unlike the analytic signal, it holds past Nyquist, if not at it."""
    phase, samples = chirp.phase(depth_px), len(fringe.line)
    cycles = np.abs(np.gradient(phase)) / (2 * np.pi)
    sigma = max(samples / 100, 0.5 / max(cycles.mean(), 1e-3))
    turned = fringe.line * np.exp(-1j * phase)
    slow = gaussian_filter1d(turned, sigma, mode="constant")
    is_apart = np.minimum(np.abs(cycles - 0.5), cycles) * sigma > 0.2
    offset = np.angle(slow.sum())
    return phase + np.angle(slow * np.exp(-1j * offset)), np.abs(slow) * (is_apart + 1e-3)


def _solved(phases: np.ndarray, amplitudes: np.ndarray, most: int) -> Chirp | None:
    """By the lowest degree that fits about as well as the highest, since the dark ends are extrapolated."""
    trials = [_polynomials(phases, amplitudes, degree) for degree in range(3, most + 1)]
    fits = [fit for fit in trials if fit]
    least = min((error for error, _ in fits), default=0)
    return next((chirp for error, chirp in fits if error**2 <= least**2 + GOOD_ENOUGH_RAD**2), None)


def _polynomials(phases: np.ndarray, amplitudes: np.ndarray, degree: int) -> tuple[float, Chirp] | None:
    """By turns: each mirror's depth and constant, then K and D by weighted least squares."""
    count, samples = phases.shape
    x, weights = np.linspace(-1, 1, samples), amplitudes / amplitudes.max(axis=1, keepdims=True)
    basis = np.polynomial.chebyshev.chebvander(x, degree)
    k, dispersion = x, np.zeros(samples)
    constants = np.kron(np.eye(count), np.ones((samples, 1)))
    for _ in range(4):
        slopes = np.array(
            [np.polyfit(k, phase - dispersion, 1, w=w)[0] for phase, w in zip(phases, weights, strict=True)]
        )
        if np.ptp(slopes) < 10 * np.pi:
            return None
        design = np.hstack([np.kron(slopes[:, None], basis[:, 1:]), np.tile(basis[:, 1:], (count, 1)), constants])
        solution = _least_squares(design * weights.reshape(-1, 1), (phases * weights).ravel())
        k, dispersion = basis[:, 1:] @ solution[:degree], basis[:, 1:] @ solution[degree : 2 * degree]
    if not (np.diff(k) > 0).all():
        return None
    error = np.sqrt(np.average((design @ solution - phases.ravel()) ** 2, weights=weights.ravel() ** 2))
    # As a2 x^2 + a3 x^3 would, it has neither a value nor a slope in the middle.
    even = 2 * (k - k[0]) / (k[-1] - k[0]) - 1
    cubic = Chebyshev.fit(even, dispersion, 3, w=weights.mean(axis=0))
    return float(error), Chirp((even + 1) / 2 * (samples - 1), dispersion - cubic(0) - cubic.deriv()(0) * even)


def _least_squares(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    """By the normal equations, which for thousands of rows and a few columns are many times quicker.

    They square the condition number, so each column is first scaled to a length of 1.
    """
    lengths = np.linalg.norm(design, axis=0)
    scaled = design / lengths
    return np.asarray(np.linalg.lstsq(scaled.T @ scaled, scaled.T @ values)[0] / lengths)
