"""The grid of cells on which spectra are kept: which of them hold tissue, and the smoothing across them."""

from typing import NamedTuple

import numpy as np

import liveoct
from liveoct import Axis
from liveoct_plugins.numerics.kernel import NAN, ceil_div, f32, kernel

SIGMAS_IN_A_WIDTH = 5
CELLS_IN_A_WIDTH = 6
"""At least, so that binning adds little to the smoothing."""
OWN_SNR_SHARE = 0.3
"""A cell must itself have this share of the SNR asked for, so that no colour is smeared into air."""
OWN_BRIGHTNESS_SHARE = 0.1
"""And this share of the brightness around it, or its spectrum would be that of its neighbours alone."""
_CACHED_VALUES = 4096


class Cells(NamedTuple):
    """Each pair is across, then down."""

    size_px: tuple[int, int]
    taps: tuple[np.ndarray, np.ndarray]

    @classmethod
    def for_smoothing(cls, width_lines: float, height_px: float) -> "Cells":
        """Sizes are powers of two that divide every length of transform."""
        across, down = _cell_size(width_lines), _cell_size(height_px)
        return cls((across, down), (_gaussian(width_lines / across), _gaussian(height_px / down)))

    def axes(self, line: Axis, depth: Axis) -> tuple[Axis, Axis]:
        """The last cell may have fewer lines. Depths past the last whole cell are left out."""
        cell_lines, cell_px = self.size_px
        across = _binned(line, cell_lines, ceil_div(line.size, cell_lines))
        return across, _binned(depth, cell_px, depth.size // cell_px)

    def tissue(
        self, intensity: np.ndarray, inverse_floor: np.ndarray, surface: np.ndarray, min_snr: float
    ) -> np.ndarray:
        """(across, down) bool: below the surface, and bright enough that noise doesn't colour it."""
        snr = _mean_snr(intensity, inverse_floor, surface, *self.size_px)
        lit = snr >= OWN_SNR_SHARE * min_snr
        total, count = np.moveaxis(self.smoothed(np.stack([snr * lit, lit], axis=-1, dtype=f32)), -1, 0)
        return np.asarray(lit & (total >= min_snr * count) & (snr * count >= OWN_BRIGHTNESS_SHARE * total))

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        """Of float32 (across, down, anything), with zeros beyond the edges."""
        across, result = liveoct.empty(values.shape), liveoct.empty(values.shape)
        _convolve(values.reshape(1, -1), values[0].size, self.taps[0], across.reshape(1, -1))
        _convolve(across.reshape(len(values), -1), values.shape[2], self.taps[1], result.reshape(len(values), -1))
        return result


def _cell_size(smoothing_width: float) -> int:
    """A power of two, from 1 to 16."""
    return 1 << int(np.clip(np.log2(max(smoothing_width, 1) / CELLS_IN_A_WIDTH), 0, 4))


def _binned(axis: Axis, pixels: int, cells: int) -> Axis:
    """So many cells, of so many pixels each."""
    origin = axis.origin + axis.step * (pixels - 1) / 2
    return axis.model_copy(update={"size": cells, "origin": origin, "step": axis.step * pixels})


def _gaussian(width: float) -> np.ndarray:
    offsets = np.arange(-int(width / 2), int(width / 2) + 1)
    return np.exp(-0.5 * (offsets * SIGMAS_IN_A_WIDTH / max(width, 1)) ** 2).astype(f32)


@kernel
def level_each(spectra: np.ndarray) -> None:
    """To a sum of 1, so that a glint counts no more in the smoothing than the tissue beside it."""
    for spectrum in spectra.reshape(-1, spectra.shape[2]):
        total = spectrum.sum()
        if total > 0:
            for band in range(len(spectrum)):
                spectrum[band] /= total


@kernel
def scale_each(spectra: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each known cell's spectrum from 0 to 1, and the others to NaN. Returns each one's range over its mean."""
    contrast = np.full(known.shape, NAN)
    for across in range(len(spectra)):
        for down in range(spectra.shape[1]):
            spectrum, low, factor = spectra[across, down], f32(0), NAN
            if known[across, down] and spectrum.max() > spectrum.min():
                low, factor = spectrum.min(), f32(1) / (spectrum.max() - spectrum.min())
                contrast[across, down] = 1 / (factor * spectrum.mean())
            for band in range(len(spectrum)):
                spectrum[band] = (spectrum[band] - low) * factor
    return contrast


@kernel
def _mean_snr(
    intensity: np.ndarray, inverse_floor: np.ndarray, surface: np.ndarray, cell_lines: int, cell_px: int
) -> np.ndarray:
    """Zero for a cell of which less than half lies in tissue."""
    snr = np.zeros((ceil_div(len(intensity), cell_lines), intensity.shape[1] // cell_px), f32)
    totals, counts = np.empty((2, intensity.shape[1]), f32)
    for across in range(len(snr)):
        totals[:] = counts[:] = 0
        lines = range(across * cell_lines, min((across + 1) * cell_lines, len(intensity)))
        for index in lines:
            line, top = intensity[index], f32(surface[index])
            for depth in range(len(line)):
                known = (f32(np.int32(depth)) >= top) & (line[depth] < np.inf) & (inverse_floor[depth] > 0)
                totals[depth] += min(line[depth] * inverse_floor[depth], f32(1e20)) if known else f32(0)
                counts[depth] += f32(known)
        for down in range(snr.shape[1]):
            total = count = f32(0)
            for depth in range(down * cell_px, (down + 1) * cell_px):
                total, count = total + totals[depth], count + counts[depth]
            if 2 * count >= len(lines) * cell_px:
                snr[across, down] = total / count
    return snr


@kernel
def _convolve(values: np.ndarray, step: int, taps: np.ndarray, out: np.ndarray) -> None:
    """Along each row, with the taps `step` elements apart."""
    size = values.shape[1]
    for row in range(len(values)):
        for first in range(0, size, _CACHED_VALUES):
            end = min(first + _CACHED_VALUES, size)
            out[row, first:end] = 0
            for index in range(len(taps)):
                shift = (index - len(taps) // 2) * step
                start, stop = max(first, -shift), min(end, size - shift)
                if start < stop:
                    _add_scaled(values[row, start + shift : stop + shift], taps[index], out[row, start:stop])


@kernel
def _add_scaled(values: np.ndarray, factor: np.float32, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] += factor * values[index]
