"""The CPU's own kernels, over all frames of a batch in one call.

The card reduces each frame to a few columns or sums, and these judge them. A call for each frame would take the GIL
so often that the copies of a worker could not run side by side.
"""

import numpy as np

from liveoct_plugins.attenuation.local_prior import sample_sizes
from liveoct_plugins.attenuation.speckle import grain
from liveoct_plugins.imaging.noise import floor_from_means
from liveoct_plugins.line_state.profile import Instrument, group_bounds, judge_groups
from liveoct_plugins.line_state.stage import in_range
from liveoct_plugins.numerics.kernel import f32, kernel
from liveoct_plugins.structure.surface import starts_by_line
from liveoct_plugins.structure.tops import Search, find_tops


@kernel
def floors(means: np.ndarray, tile_lines: int, white: np.ndarray) -> np.ndarray:
    """(frame, depth), from the means (frame, row of tiles, depth)."""
    result = np.empty((len(means), len(white)), f32)
    for frame in range(len(means)):
        floor = floor_from_means(means[frame], tile_lines, white)
        for depth in range(len(white)):
            result[frame, depth] = floor[depth]
    return result


@kernel
def edge_starts(means: np.ndarray, inverse_floors: np.ndarray, search: Search) -> np.ndarray:
    """(frame, line, 3): where to look for each line's edge, from the means (frame, column, depth)."""
    result = np.empty((len(means), search.bounds[-1, 1], 3), f32)
    for frame in range(len(means)):
        starts = starts_by_line(find_tops(means[frame], inverse_floors[frame], search), search)
        for line in range(len(starts)):
            for index in range(3):
                result[frame, line, index] = starts[line, index]
    return result


@kernel
def groups(
    surfaces: np.ndarray, tops: np.ndarray, shadows: np.ndarray, depths: int, most_lines: int
) -> tuple[np.ndarray, np.ndarray]:
    """The bounds (group, 2) within their frames of all groups of lines, and the number of each group's frame."""
    bounds, frames = np.empty((surfaces.size, 2), np.int32), np.empty(surfaces.size, np.int32)
    count = 0
    for frame in range(len(surfaces)):
        for first, stop in group_bounds(in_range(surfaces[frame], depths), tops[frame], shadows[frame], most_lines):
            bounds[count, 0], bounds[count, 1], frames[count] = first, stop, frame
            count += 1
    return bounds[:count], frames[:count]


@kernel
def line_states(
    means: np.ndarray,
    bounds: np.ndarray,
    frames: np.ndarray,
    surfaces: np.ndarray,
    inverse_floors: np.ndarray,
    instrument: Instrument,
) -> np.ndarray:
    """(frame, line), from the means (group, depth) of those `groups`."""
    result, stop = np.empty(surfaces.shape, np.int16), 0
    for frame in range(len(surfaces)):
        first = stop
        while stop < len(frames) and frames[stop] == frame:
            stop += 1
        states = judge_groups(means[first:stop], bounds[first:stop], surfaces[frame], inverse_floors[frame], instrument)
        for line in range(len(states)):
            result[frame, line] = states[line]
    return result


@kernel
def speckle_sizes(tables: np.ndarray, repeats: np.ndarray, lines: int, cell_lines: int, cell_px: int) -> np.ndarray:
    """(frame, 4): the `sample_sizes` of each frame, from its table of differences."""
    result = np.empty((len(tables), 4), f32)
    for frame in range(len(tables)):
        sizes = sample_sizes(grain(tables[frame], lines), repeats[frame], lines, cell_lines, cell_px)
        for index in range(4):
            result[frame, index] = sizes[index]
    return result
