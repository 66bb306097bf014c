"""The noise floor of an intensity image, by depth."""

import numpy as np

from liveoct import Description
from liveoct_plugins.kernel import f32, kernel

TILE = 16
_MAX_TILE_ROWS = 32
_PIXELS_PER_SAMPLE = 2.0  # neighbouring depth pixels share their noise under a window
DC_PIXELS = 4


class NoiseFloor:
    """From `noise_db`, else from the reference lines, else from each frame."""

    def __init__(self, description: Description, array: str = "intensity") -> None:
        spec, noise_db = description.arrays[array], description.system.noise_db
        depths = spec.shape[1]
        known = spec.attrs.get("noise_floor") if noise_db is None else np.broadcast_to(10 ** (noise_db / 10), depths)
        self.known = None if known is None else np.maximum(known, 1e-30).astype(f32)
        self.white = np.array(spec.attrs.get("white_noise", np.ones(depths)), f32)
        self.notes = ("noise floor estimated from each frame",) if known is None else ()

    def of(self, intensity: np.ndarray) -> np.ndarray:
        return estimate_floor(intensity, self.white) if self.known is None else self.known


def ignored_depths(description: Description) -> np.ndarray:
    """(depth,) bool: the instrument's ghosts."""
    ignored = np.zeros(description.depths, bool)
    for first, last in description.system.ignore_depths_px:
        ignored[first : last + 1] = True
    return ignored


@kernel
def estimate_floor(intensity: np.ndarray, white: np.ndarray) -> np.ndarray:
    """The darkest tiles at each depth, bridged under the tissue. `white` is the shape that white noise has."""
    return floor_from_tiles(_tile_means(intensity, white), min(len(intensity), TILE), white)


@kernel
def floor_from_tiles(tiles: np.ndarray, tile_lines: int, white: np.ndarray) -> np.ndarray:
    """`tiles` is (depth, line): means of intensity over `white`, and infinite where there are no data."""
    scatter = np.sqrt(_PIXELS_PER_SAMPLE / (TILE * tile_lines))
    tiny = 1e-30
    for tile in tiles.flat:
        tiny = max(tiny, 1e-12 * tile if tile < np.inf else 0.0)
    # Log of the mean of the tiles that are as dark as the darkest, but for chance.
    levels, errors = np.full(len(tiles), np.inf), np.zeros(len(tiles))
    for index in range(len(tiles)):
        limit, total, count = tiles[index].min() * np.exp(4 * scatter), 0.0, 0
        for tile in tiles[index]:
            if tile <= limit < np.inf:
                total, count = total + tile, count + 1
        if count:
            levels[index], errors[index] = np.log(max(total / count, tiny)), scatter / np.sqrt(count)

    floor = _lower_envelope(levels)
    # An envelope runs along the troughs of the scatter, so it is lifted to the middle.
    total, count = 0.0, 0
    for index in range(len(tiles)):
        if levels[index] - floor[index] < 4 * errors[index]:
            total, count = total + levels[index] - floor[index], count + 1
    result = np.empty(len(white), f32)
    for depth in range(len(white)):
        place = max((depth - DC_PIXELS + 0.5) / TILE - 0.5, 0.0)
        index = max(min(int(place), len(floor) - 2), 0)
        low, high = floor[index], floor[min(index + 1, len(floor) - 1)]
        result[depth] = white[depth] * np.exp(low + (high - low) * (place - index) + total / max(count, 1))
    return result


@kernel
def _lower_envelope(levels: np.ndarray) -> np.ndarray:
    """Convex and never rising: tissue is a bump between the air above it and the noise below."""
    lowest, rise = np.inf, 0.0
    for level in levels:
        lowest = min(lowest, level)
        rise = max(rise, level - lowest if level < np.inf else 0.0)
    if lowest == np.inf:
        return np.zeros(len(levels))
    floor = np.full(len(levels), lowest)
    at = int(np.argmax(levels < np.inf))
    # A fall of over 10 dB with no air in front is tissue at zero delay, not noise.
    if rise < np.log(2) and levels[at] - lowest > np.log(10):
        return floor
    floor[: at + 1] = levels[at]
    while levels[at] > lowest:
        slope, corner = 0.0, at
        for index in range(at + 1, len(levels)):
            if (levels[index] - levels[at]) / (index - at) < slope:
                slope, corner = (levels[index] - levels[at]) / (index - at), index
        for index in range(at, corner + 1):
            floor[index] = levels[at] + slope * (index - at)
        at = corner
    return floor


@kernel
def tile_counts(lines: int, depths: int) -> tuple[int, int]:
    """Along depth, and across lines."""
    return max((depths - DC_PIXELS) // TILE, 1), min(max(lines // TILE, 1), _MAX_TILE_ROWS)


@kernel
def _tile_means(intensity: np.ndarray, white: np.ndarray) -> np.ndarray:
    lines, depths = intensity.shape
    down, rows = tile_counts(lines, depths)
    tiles = np.full((down, rows), np.inf)
    sums, counts = np.empty(depths, f32), np.empty(depths, f32)
    for row in range(rows):
        sums[:] = counts[:] = 0
        first = row * lines // rows
        for line in intensity[first : first + TILE]:
            for depth in range(depths):
                known = line[depth] < np.inf
                sums[depth] += line[depth] if known else f32(0)
                counts[depth] += f32(known)
        for index in range(len(tiles)):
            total = count = f32(0)
            for depth in range(DC_PIXELS + index * TILE, min(DC_PIXELS + (index + 1) * TILE, depths)):
                total, count = total + sums[depth] / white[depth], count + counts[depth]
            if count >= TILE * min(lines, TILE) / 2:
                tiles[index, row] = total / count
    return tiles
