"""Short-time transforms along k: the power that each band sends back from each cell of the image."""

import math
from typing import Any

import numpy as np

import liveoct
from liveoct_plugins.numerics import fftw
from liveoct_plugins.numerics.kernel import f32, kernel

BLOCK = 4
"""Windows in one call of FFTW."""
EDGE_SHARE = 0.03
"""Of the line. Over this, a window that the band's end would cut off falls to zero."""
WIDE_STEPS_IN_A_WIDTH = 4
_NEGLIGIBLE = 1e-4


def gaussians(places: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    """(centre, place), all in shares of the line. Power halves `width` / 2 from the centre, and sums to 1."""
    edge = np.sin(np.pi / 2 * np.clip(np.minimum(places, 1 - places) / EDGE_SHARE, 0, 1)) ** 2
    windows = edge * np.exp(-2 * np.log(2) * ((places - centres[:, None]) / width) ** 2)
    windows[windows < _NEGLIGIBLE * windows.max(axis=1, keepdims=True)] = 0
    return np.asarray(windows / np.linalg.norm(windows, axis=1, keepdims=True))


class Windows:
    """Sums |F(wide * line)| |F(narrow * line)| over each cell or, with no wide window, |F(narrow * line)|^2.

    The narrow window blurs depth, so its transform is taken only at the middle of each cell. The wide one blurs
    wavelength, so its transform is taken at a few centres, and interpolated. For one thread at a time.
    """

    def __init__(
        self, places: np.ndarray, centres: np.ndarray, wide: float | None, narrow: float, cell: tuple[int, int]
    ) -> None:
        self._bands, self._cell = len(centres), cell
        length = len(places)
        short = length // cell[1]
        nodes = 0  # the centres at which the wide window is taken
        if wide:
            steps = WIDE_STEPS_IN_A_WIDTH * np.ptp(centres) / wide
            nodes = min(BLOCK * math.ceil((steps + 1) / BLOCK), len(centres))
        node_centres = np.interp(np.linspace(0, len(centres) - 1, nodes), np.arange(len(centres)), centres)
        narrows = _for_complex(gaussians(places, centres, narrow))
        # Of each band, the stretches of the short transform's length that its narrow window touches.
        touched = narrows.reshape(-1, cell[1], 2 * short).max(axis=2) > 0
        self._tables: tuple[Any, ...] = (
            _for_complex(gaussians(places, node_centres, wide or 1)),
            np.pad(np.linspace(0, max(nodes - 1.001, 0), len(centres), dtype=f32), (0, BLOCK)),
            narrows,
            np.column_stack([touched.argmax(axis=1), cell[1] - touched[:, ::-1].argmax(axis=1)]),
            np.exp(-1j * np.pi * (cell[1] - 1) * np.arange(length) / length).astype(np.complex64),
        )
        self._plans = fftw.Plan(BLOCK, length), fftw.Plan(BLOCK, short)

    def __call__(self, even: np.ndarray, gain: np.ndarray, usable: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(cell across, cell down, band), and zero where it is not `wanted`.

        `even` is complex (line, sample), and is multiplied by `gain`. Only `usable` lines count.
        """
        power = liveoct.empty((*wanted.shape, self._bands))
        plans = [part for plan in self._plans for part in (plan.input.view(f32), plan.output.view(f32), plan.handle)]
        _sum_cells(power, even, gain, usable, wanted, *self._cell, *self._tables, *plans)
        return power


def _for_complex(windows: np.ndarray) -> np.ndarray:
    """Each weight twice, for the real and the imaginary part, in whole blocks."""
    return np.pad(np.repeat(windows, 2, axis=1), ((0, -len(windows) % BLOCK), (0, 0))).astype(f32)


@kernel
def _sum_cells(
    power: np.ndarray,
    even: np.ndarray,
    gain: np.ndarray,
    usable: np.ndarray,
    wanted: np.ndarray,
    cell_lines: int,
    cell_px: int,
    wides: np.ndarray,
    node_of_band: np.ndarray,
    narrows: np.ndarray,
    stretches: np.ndarray,
    to_middle: np.ndarray,
    long_input: np.ndarray,
    long_output: np.ndarray,
    long_plan: tuple[int, int, int, int],
    short_input: np.ndarray,
    short_output: np.ndarray,
    short_plan: tuple[int, int, int, int],
) -> None:
    line, shifted, scratch = np.empty(2 * len(gain), f32), np.empty(2 * len(gain), f32), np.empty(len(gain), f32)
    sums, sizes = np.empty((len(narrows), wanted.shape[1]), f32), np.empty((len(wides) + 2, wanted.shape[1]), f32)
    power[:] = 0
    for across in range(len(wanted)):
        downs = np.flatnonzero(wanted[across])
        if not len(downs):
            continue
        top, end = downs[0], downs[-1] + 1
        sums[:] = 0
        for index in range(across * cell_lines, min((across + 1) * cell_lines, len(even))):
            if not usable[index]:
                continue
            for sample in range(len(gain)):
                value = even[index, sample] * gain[sample]
                moved = value * to_middle[sample]
                line[2 * sample], line[2 * sample + 1] = value.real, value.imag
                shifted[2 * sample], shifted[2 * sample + 1] = moved.real, moved.imag
            for first in range(0, len(wides), BLOCK):
                for row in range(BLOCK):
                    _multiply(line, wides[first + row], long_input[row])
                fftw.execute(long_plan)
                for row in range(BLOCK):
                    _sum_sizes(long_output[row, 2 * top * cell_px :], cell_px, scratch, sizes[first + row, top:end])
            for first in range(0, len(narrows), BLOCK):
                for row in range(BLOCK):
                    _fold(shifted, narrows[first + row], stretches[first + row], short_input[row])
                fftw.execute(short_plan)
                for row in range(BLOCK):
                    field, total = short_output[row, 2 * top :], sums[first + row, top:end]
                    node = int(node_of_band[first + row])
                    low, high, share = sizes[node, top:], sizes[node + 1, top:], f32(node_of_band[first + row] - node)
                    for down in range(len(total)):
                        size = np.sqrt(field[2 * down] ** 2 + field[2 * down + 1] ** 2)
                        total[down] += size * (low[down] + share * (high[down] - low[down]) if len(wides) else size)
        for cell in downs:
            for band in range(power.shape[2]):
                power[across, cell, band] = sums[band, cell]


@kernel
def _multiply(values: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = values[index] * weights[index]


@kernel
def _fold(values: np.ndarray, weights: np.ndarray, stretches: np.ndarray, out: np.ndarray) -> None:
    """The transform of stretches laid on each other is every so-manyth value of the whole line's."""
    out[:] = 0
    for stretch in range(stretches[0], stretches[1]):
        own_values, own_weights = values[stretch * len(out) :], weights[stretch * len(out) :]
        for index in range(len(out)):
            out[index] += own_values[index] * own_weights[index]


@kernel
def _sum_sizes(field: np.ndarray, cell_px: int, scratch: np.ndarray, sums: np.ndarray) -> None:
    """Of the complex values' magnitudes, in each cell."""
    for pixel in range(len(sums) * cell_px):
        scratch[pixel] = np.sqrt(field[2 * pixel] ** 2 + field[2 * pixel + 1] ** 2)
    while cell_px > 1:  # by halves, since a loop with a fixed step vectorises
        halved, cell_px = scratch[len(sums) * cell_px :], cell_px // 2
        for index in range(len(sums) * cell_px):
            halved[index] = scratch[2 * index] + scratch[2 * index + 1]
        scratch = halved
    for down in range(len(sums)):
        sums[down] = scratch[down]
