"""A few numbers for each spectrum. Spectra are (cell, band), from 0 to 1, at evenly rising wavelengths."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

Metric = Literal["pca", "com", "sub", "acf", "phasor"]
PhasorUm = Annotated[float, Field(gt=0, le=1000, description="The w in cos(wk), with k in rad/um.")]
ACF_LEVELS = np.linspace(0.05, 0.95, 19)


def centre_of_mass(spectra: np.ndarray, wavelengths_nm: np.ndarray) -> np.ndarray:
    """(cell, 1), in nm."""
    return np.asarray(spectra @ wavelengths_nm / spectra.sum(axis=1))[:, None]


def sub_bands(spectra: np.ndarray) -> np.ndarray:
    """(cell, 3): the means over the short, the middle and the long third of the band."""
    edges = np.linspace(0, 3, spectra.shape[1] + 1)[:, None]
    return np.asarray(spectra @ np.diff(np.clip(edges - np.arange(3), 0, 1), axis=0))


def acf_widths(spectra: np.ndarray, step_nm: float) -> np.ndarray:
    """(cell, level): the full width in nm at which the autocorrelation first falls to each of `ACF_LEVELS`."""
    bands = spectra.shape[1]
    acf = np.fft.irfft(np.abs(np.fft.rfft(spectra, 2 * bands)) ** 2)[:, : bands + 1]
    acf /= acf[:, :1]
    lags = np.stack([(acf < level).argmax(axis=1) for level in ACF_LEVELS], axis=1)
    above, below = (np.take_along_axis(acf, lags - back, axis=1) for back in (1, 0))
    return np.asarray(2 * step_nm * (lags - (ACF_LEVELS - below) / (above - below)))


def phasor(spectra: np.ndarray, wavelengths_nm: np.ndarray, frequency_um: float) -> np.ndarray:
    """(cell, 2): g and s, the means of cos(wk) and sin(wk) under the spectrum, with k from the band's middle."""
    k_per_um = 2000 * np.pi / wavelengths_nm
    phase = frequency_um * (k_per_um - (k_per_um[0] + k_per_um[-1]) / 2)
    weights = spectra * np.gradient(k_per_um)
    return np.asarray(weights @ np.column_stack([np.cos(phase), np.sin(phase)]) / weights.sum(axis=1, keepdims=True))


def measured(metric: Metric, spectra: np.ndarray, wavelengths_nm: np.ndarray, phasor_um: float) -> np.ndarray:
    """(cell, value), before any principal components are taken."""
    match metric:
        case "com":
            return centre_of_mass(spectra, wavelengths_nm)
        case "sub":
            return sub_bands(spectra)
        case "acf":
            return acf_widths(spectra, wavelengths_nm[1] - wavelengths_nm[0])
        case "phasor":
            return phasor(spectra, wavelengths_nm, phasor_um)
    return spectra
