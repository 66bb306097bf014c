"""The noise floor of an intensity image, by depth."""

import numpy as np

from liveoct import Description
from liveoct_plugins.imaging.columns import column_means
from liveoct_plugins.numerics.kernel import f32, kernel

TILE = 16
_MAX_TILE_ROWS = 32
_PIXELS_PER_SAMPLE = 2.0  # neighbouring depth pixels share their noise under a window
DC_PIXELS = 4
_SAME_FLOOR = 0.08  # what an estimate may be off by
_STRIP = 3  # pixels
_FILTERED, _FILTERED_TILES = 1e-5, 2


class NoiseFloor:
    """From `noise_db`, else from the reference lines, else from each frame.

    A filter may change the floor, as a median lowers it, so the reference lines' is then checked on each frame.
    """

    def __init__(self, description: Description, array: str = "intensity") -> None:
        spec, noise_db = description.arrays[array], description.system.noise_db
        depths = spec.shape[1]
        known = spec.attrs.get("noise_floor") if noise_db is None else np.broadcast_to(10 ** (noise_db / 10), depths)
        self.known: np.ndarray | None = None if known is None else np.maximum(known, 1e-30).astype(f32)
        self.white = np.array(spec.attrs.get("white_noise", np.ones(depths)), f32)
        self.fixed = self.known if noise_db is not None or len(spec.made_by) < 2 else None
        """The floor of every frame, where it needs no check."""
        self.notes = ("noise floor estimated from each frame",) if known is None else ()

    def of(self, intensity: np.ndarray) -> np.ndarray:
        return self.checked(estimate_floor(intensity, self.white)) if self.fixed is None else self.fixed

    def checked(self, estimate: np.ndarray) -> np.ndarray:
        """The floor of a frame whose own estimate is this."""
        if self.known is None:
            return estimate
        factor = float(np.median(estimate / self.known))
        return self.known if abs(factor - 1) < _SAME_FLOOR else self.known * factor


def ignored_depths(description: Description) -> np.ndarray:
    """(depth,) bool: the instrument's ghosts."""
    ignored = np.zeros(description.depths, bool)
    for first, last in description.system.ignore_depths_px:
        ignored[first : last + 1] = True
    return ignored


def searched_depths(description: Description) -> np.ndarray:
    """(depth,) float32: 1, and 0 in the ghosts. Over the floor, it turns power into an SNR that leaves them out."""
    return (~ignored_depths(description)).astype(f32)


@kernel
def estimate_floor(intensity: np.ndarray, white: np.ndarray) -> np.ndarray:
    """The darkest tiles at each depth, bridged under the tissue. `white` is the shape that white noise has."""
    return floor_from_means(column_means(intensity, tile_bounds(len(intensity))), min(len(intensity), TILE), white)


@kernel
def floor_from_means(means: np.ndarray, tile_lines: int, white: np.ndarray) -> np.ndarray:
    """`means` is (row, depth): those of the lines in `tile_bounds`."""
    tiles = np.empty((max((len(white) - DC_PIXELS) // TILE, 1), len(means)))
    for row in range(len(means)):
        for index in range(len(tiles)):
            tiles[index, row] = _tile_mean(means[row], white, DC_PIXELS + index * TILE, TILE)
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

    first_pixels, air = _tile_mean(means[0], white, 0, _STRIP), _air_at_the_top(means, white)
    # A high-pass filter leaves the first tiles far darker than the noise below them.
    if first_pixels > 0 and first_pixels < _FILTERED * np.exp(levels[0]):
        levels[: min(_FILTERED_TILES, len(levels) - 1)] = np.inf
    # An image that was cut close around its tissue shows noise only in a strip above it.
    elif 4 * air < np.exp(levels.min()):
        return np.asarray(white * f32(air))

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
    # A fall of over 10 dB with no air in front is tissue or fluid at zero delay, not noise.
    peak = at + int(np.argmax(np.where(levels[at:] < np.inf, levels[at:], -np.inf)))
    never_dips = levels[at] - levels[at : peak + 1].min() < np.log(2) and rise < np.log(30)
    if (rise < np.log(2) or (never_dips and peak > at)) and levels[at] - lowest > np.log(10):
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
def tile_bounds(lines: int) -> np.ndarray:
    """(row, 2): the lines of each row of tiles."""
    rows = min(max(lines // TILE, 1), _MAX_TILE_ROWS)
    bounds = np.empty((rows, 2), np.int32)
    for row in range(rows):
        bounds[row, 0], bounds[row, 1] = row * lines // rows, min(row * lines // rows + TILE, lines)
    return bounds


@kernel
def _tile_mean(means: np.ndarray, white: np.ndarray, first: int, size: int) -> float:
    """Over `white`. Infinite where half of the pixels have no data."""
    total = count = f32(0)
    for depth in range(np.uint64(first), np.uint64(min(first + size, len(means)))):
        known = means[depth] >= 0
        total += means[depth] / white[depth] if known else f32(0)
        count += f32(known)
    return np.float64(total / count) if 2 * count >= size else np.inf


@kernel
def _air_at_the_top(means: np.ndarray, white: np.ndarray) -> float:
    """The level of the first pixels, if they are noise: even along depth, unlike a filter's edge, yet not constant."""
    levels = np.full(len(means), np.inf)
    for row in range(len(means)):
        upper, lower = _tile_mean(means[row], white, 0, _STRIP), _tile_mean(means[row], white, _STRIP, _STRIP)
        if upper != lower and max(upper, lower) < 2 * min(upper, lower):
            levels[row] = (upper + lower) / 2
    limit, total, count = 4 * levels.min(), 0.0, 0
    for level in levels:
        if level < limit:
            total, count = total + level, count + 1
    return total / count if count >= max(len(means) / 3, 2) else np.inf
