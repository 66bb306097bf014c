"""The pixel pitch, the roll-off and the focus from mirrors' peaks, and the dispersion from tissue."""

import math

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import least_squares, minimize

from liveoct import InputError, System
from liveoct_plugins.imaging.optics import focus_loss
from liveoct_plugins.reconstruction import Resampling

ROLLOFF_ROWS = 33
MIN_FOCUS_DEPTHS = 4
MAX_DISPERSION_RAD = 120
MIN_SHARPENING = 1.03
TISSUE_LINES = 96


def line_through(depths_mm: np.ndarray, pixels: np.ndarray) -> tuple[float, np.ndarray]:
    """The pitch in mm, and each depth's distance from the line in pixels. Zero delay need not be at 0 mm."""
    slope, offset = np.polyfit(depths_mm, pixels, 1)
    return float(1 / slope), pixels - slope * depths_mm - offset


def rolloff_table(depths_mm: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Rows of mm and dB. Roll-off is the same on both sides, so it is level at zero delay."""
    mm, index = np.unique(np.abs(depths_mm).round(2), return_inverse=True)
    mm, db = (np.bincount(index, values) / np.bincount(index) for values in (np.abs(depths_mm), 10 * np.log10(power)))
    at_zero = db[0] - mm[0] ** 2 * (db[1] - db[0]) / (mm[1] ** 2 - mm[0] ** 2)
    grid = np.linspace(0, mm[-1], ROLLOFF_ROWS)
    # Against the square of depth, in which a Gaussian is a straight line.
    return np.column_stack([grid, PchipInterpolator(np.append(0, mm**2), np.append(at_zero, db))(grid**2) - at_zero])


def focus_curve(depths_mm: np.ndarray, top_db: float, focus_mm: float, rayleigh_mm: float) -> np.ndarray:
    return np.asarray(top_db - 10 * np.log10(focus_loss((depths_mm - focus_mm) / rayleigh_mm)))


def fit_focus(depths_mm: np.ndarray, db: np.ndarray) -> tuple[float, float, float]:
    """The arguments of `focus_curve`, from power that is corrected for roll-off."""
    start = (db.max(), depths_mm[db.argmax()], np.ptp(depths_mm) / 3 + 1e-3)
    fit = least_squares(lambda values: focus_curve(depths_mm, *values) - db, start)
    top_db, focus_mm, rayleigh_mm = fit.x
    if len(db) < MIN_FOCUS_DEPTHS or not depths_mm.min() < focus_mm < depths_mm.max() or np.ptp(db) < 1:
        raise InputError(
            f"the focus series has {len(db)} usable depths, from {depths_mm.min():.2f} to {depths_mm.max():.2f} mm, "
            f"within {np.ptp(db):.1f} dB; give {MIN_FOCUS_DEPTHS} or more, on both sides of the focus"
        )
    scatter_db = float(np.sqrt(np.mean(fit.fun**2)))
    if scatter_db > 1:
        raise InputError(f"the focus series is {scatter_db:.1f} dB off any focus; check that the mirror stays square")
    return float(top_db), float(focus_mm), abs(float(rayleigh_mm))


def sharpest_dispersion(fringes: np.ndarray, system: System) -> tuple[np.ndarray, float]:
    """The phase along the line at which the image is sharpest, and by what factor it then is."""
    samples = fringes.shape[1]
    resampling = Resampling.lagrange(system.sample_places(samples), samples, 6)
    x = np.linspace(-1, 1, samples)
    lines = fringes[:: math.ceil(len(fringes) / TISSUE_LINES)]
    even = ((lines[:, resampling.indices] * resampling.weights).sum(axis=2) * np.hanning(samples)).astype(np.float32)
    known = system.dispersion_phase_rad(samples)

    def blur(terms: np.ndarray) -> float:
        # Twice the pixels, or a peak would seem sharper for lying on one.
        field = np.fft.fft(
            even * np.exp(-1j * (known + terms[0] * x**2 + terms[1] * x**3)).astype(np.complex64), 2 * samples
        )
        power = np.abs(field[:, 30:samples]).astype(float) ** 2
        return float(-np.log(np.mean(np.sum(power**2, axis=1) / (np.sum(power, axis=1) ** 2 + 1e-300))))

    a2 = min(np.arange(-MAX_DISPERSION_RAD, MAX_DISPERSION_RAD + 1, 4.0), key=lambda a2: blur(np.array([a2, 0])))
    simplex = [(a2, 0), (a2 + 3, 0), (a2, 5)]
    best = minimize(blur, simplex[0], method="Nelder-Mead", options={"initial_simplex": simplex, "xatol": 0.05})
    return known + best.x[0] * x**2 + best.x[1] * x**3, float(np.exp(blur(np.zeros(2)) - best.fun))
