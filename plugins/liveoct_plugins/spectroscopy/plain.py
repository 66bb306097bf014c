"""`depth_spectra` in plain NumPy and SciPy, for the benchmark and as the tests' reference."""

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter

from liveoct import Description


def plain_spectra(
    spectra: np.ndarray,
    description: Description,
    centres_nm: np.ndarray,
    known: np.ndarray,
    windows_nm: tuple[float, float] = (48, 8),
) -> np.ndarray:
    """(cell across, cell down, band), of the 930 nm simulator, on the cells of `known`."""
    system = description.system
    lines, samples = spectra.shape
    assert system.wavelengths_nm is not None and system.dispersion_rad is not None
    assert description.reference_lines is not None and description.depth_pitch_mm and system.line_pitch_um
    k, reference = 1 / system.wavelengths_nm[::-1], description.reference_lines.mean(axis=0)
    even_k, x = np.linspace(k[0], k[-1], samples), np.linspace(-1, 1, samples)
    smooth = np.polynomial.Chebyshev.fit(x, reference, 8)(x)
    fringes = CubicSpline(k, ((spectra - reference) / smooth)[:, ::-1], axis=1)(even_k)
    fringes = (fringes * np.exp(-1j * x**2 * np.polyval(system.dispersion_rad[::-1], x))).astype(np.complex64)
    taper = np.sin(np.pi / 2 * np.minimum((1 - abs(x)) / 0.06, 1)) ** 2

    def size(centre_nm: float, width_nm: float) -> np.ndarray:
        window = taper * 0.25 ** (((even_k - 1 / centre_nm) / (width_nm * k[0] * k[-1])) ** 2)
        field: np.ndarray = fft.fft(fringes * (window / np.linalg.norm(window)).astype(np.float32))
        return np.asarray(np.abs(field[:, : samples // 2]))

    across, down = known.shape
    products = (size(centre_nm, windows_nm[0]) * size(centre_nm, windows_nm[1]) for centre_nm in centres_nm)
    cells = np.stack([power.reshape(across, lines // across, down, -1).sum(axis=(1, 3)) for power in products], -1)
    cell_um = system.line_pitch_um * lines / across, 1000 * description.depth_pitch_mm * description.depths / down
    sigmas = (169 / 5 / cell_um[0], 123 / 5 / cell_um[1], 0)
    cells = gaussian_filter(
        cells / cells.sum(axis=-1, keepdims=True) * known[..., None], sigmas, mode="constant", truncate=2.4
    )
    cells[~known] = np.nan
    cells -= cells.min(axis=-1, keepdims=True)
    return np.asarray(cells / cells.max(axis=-1, keepdims=True))
