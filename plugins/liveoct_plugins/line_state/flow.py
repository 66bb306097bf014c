"""What flows: blood's speckle changes from one repeat to the next, and tissue's stays once they are registered."""

import numpy as np

from liveoct_plugins.imaging.line_states import State
from liveoct_plugins.line_state.strips import Strips
from liveoct_plugins.numerics.kernel import ceil_div, f32, kernel

CELL_MM, MIN_CELL_PX = 0.022, 4
"""A cell is a column wide and this deep, and a window is two cells by two."""
MIN_FILLED = 0.6
"""The share of a window that must be bright enough, for it to be judged."""
MIN_PIXELS = 48
CHANGED = 0.5
"""A window has changed if its correlation is under this share of still tissue's."""
MIN_STILL = 0.55
"""If no stretch of the frame, along it or down, reaches this correlation, the repeats don't show the same tissue."""
STILL_COLUMNS = 4
BLOOD_PER_MM = 8.0
"""A signal that falls faster is then a pool of blood, and not tissue that has moved."""
_PIXELS, _OLD, _NEW, _OLD_SQUARED, _NEW_SQUARED, _PRODUCT, _SIGNAL_SHARE, _SNR = range(8)


@kernel
def changed_lines(
    earlier: Strips, later: Strips, shift_lines: int, shift_px: np.ndarray, bounds: np.ndarray, pitch_mm: float
) -> np.ndarray:
    """(line,): `FLOWING`, `MOVED` or `TISSUE`, given how far the tissue has moved. `bounds` are the columns'."""
    lines = len(shift_px)
    window_lines = min(2 * bounds[0, 1], lines)
    cell_px = max(round(CELL_MM / pitch_mm), MIN_CELL_PX, ceil_div(MIN_PIXELS, 2 * window_lines))
    sums = _cell_sums(earlier, later, shift_lines, shift_px, bounds, cell_px)
    states = np.zeros(lines, np.int16)
    columns, cells = sums.shape[:2]
    still = 0.0
    for cell in range(0, cells - 1, 2):
        still = max(still, _correlation(sums[:, cell : cell + 2], lines * cell_px / 2))
    for column in range(0, columns, STILL_COLUMNS):
        still = max(still, _correlation(sums[column : column + STILL_COLUMNS], 8 * MIN_PIXELS))
    if columns <= STILL_COLUMNS:
        still = max(still, _correlation(sums, 1))

    for column in range(max(columns - 1, 1)):
        pair = sums[column : column + 2]
        first, stop = bounds[column, 0], bounds[min(column + 1, columns - 1), 1]
        if still < MIN_STILL:
            states[first:stop] = State.FLOWING if _per_mm(pair, cell_px * pitch_mm) > BLOOD_PER_MM else State.MOVED
            continue
        for cell in range(cells - 1):
            if _correlation(pair[:, cell : cell + 2], MIN_FILLED * 2 * cell_px * (stop - first)) < CHANGED * still:
                states[first:stop] = State.FLOWING
    # These have slipped into view, and have nothing to be compared with.
    states[: max(shift_lines, 0)] = states[lines + min(shift_lines, 0) :] = State.MOVED
    return states


@kernel
def _cell_sums(
    earlier: Strips, later: Strips, shift_lines: int, shift_px: np.ndarray, bounds: np.ndarray, cell_px: int
) -> np.ndarray:
    """(column, cell, quantity), over the pixels that are bright enough in both repeats."""
    lines, rows = later.speckle.shape
    sums, by_row = np.zeros((len(bounds), ceil_div(rows, cell_px), 8), f32), np.empty((8, rows), f32)
    for column, (first, stop) in enumerate(bounds):
        by_row[:] = 0
        for line in range(max(first, shift_lines), min(stop, lines + shift_lines)):
            if later.tops[line] < 0 or earlier.tops[line - shift_lines] < 0:
                continue
            offset = later.tops[line] - earlier.tops[line - shift_lines] - shift_px[line]
            whole = int(np.floor(offset))
            fraction, start = f32(offset - whole), np.uint64(max(-whole, 0))
            old, new, snr = earlier.speckle[line - shift_lines, max(whole, 0) :], later.speckle[line], later.snr[line]
            for index in range(np.uint64(max(min(len(old) - 1, rows - max(-whole, 0)), 0))):
                row, upper, lower = start + index, old[index], old[index + np.uint64(1)]
                used = f32((upper != 0) & (lower != 0) & (new[row] != 0))
                before, after = used * (upper + fraction * (lower - upper)), used * new[row]
                by_row[_PIXELS, row] += used
                by_row[_OLD, row] += before
                by_row[_NEW, row] += after
                by_row[_OLD_SQUARED, row] += before * before
                by_row[_NEW_SQUARED, row] += after * after
                by_row[_PRODUCT, row] += before * after
                by_row[_SIGNAL_SHARE, row] += used * (f32(1) - f32(1) / max(snr[row], f32(1)))
                by_row[_SNR, row] += snr[row]
        for cell in range(sums.shape[1]):
            for quantity in range(8):
                sums[column, cell, quantity] = by_row[quantity, cell * cell_px : (cell + 1) * cell_px].sum()
    return sums


@kernel
def _correlation(cells: np.ndarray, min_pixels: float) -> float:
    """Pearson's, over what the noise would leave of a perfect one. NaN with too few pixels."""
    pixels = old = new = old_squared = new_squared = product = signal = f32(0)
    for column in range(cells.shape[0]):
        for row in range(cells.shape[1]):
            cell = cells[column, row]
            pixels += cell[_PIXELS]
            signal += cell[_SIGNAL_SHARE]
            old += cell[_OLD]
            new += cell[_NEW]
            product += cell[_PRODUCT]
            old_squared += cell[_OLD_SQUARED]
            new_squared += cell[_NEW_SQUARED]
    if pixels < min_pixels:
        return np.nan
    spreads = (old_squared - old * old / pixels) * (new_squared - new * new / pixels)
    return float(min((product - old * new / pixels) / np.sqrt(spreads) / (signal / pixels) ** 3, 1.0))


@kernel
def _per_mm(cells: np.ndarray, cell_mm: float) -> float:
    """How fast the signal falls over the top six cells."""
    return float(np.log(cells[:, 1:4, _SNR].sum() / cells[:, 4:7, _SNR].sum()) / (2 * 3 * cell_mm))
