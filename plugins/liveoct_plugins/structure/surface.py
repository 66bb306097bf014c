"""The leading edge of tissue in each line, near the top that its column has."""

import numpy as np

from liveoct_plugins.imaging.columns import BRIGHTEST, has_data
from liveoct_plugins.numerics.kernel import NAN, f32, kernel
from liveoct_plugins.structure.tops import IS_UNDER_FLUID, TOP_LEVEL, TOP_PX, Search

NEIGHBOURS = 2
"""Lines on each side that are averaged, to tame speckle."""
SUPPORT_LINES = 10
"""Lines on each side that an edge must agree with."""
OWN_DEPTH_PX = 24
OWN_SNR = 3.0
"""A line must itself be this bright below the edge, so that tissue doesn't spill into a gap beside it."""
OWN_SHARE = 0.03
"""It must also have this share of its neighbours' light right at the edge, or that is another thing's rim."""
STEP_SHARE = 0.15
"""Under fluid, it must have this share of the SNR halfway up its column's step."""
GIVEN = -2
DARK_WEIGHT = 2
"""A dark pixel undoes this many bright ones, so that a film with a narrow gap beneath it is passed over."""
MAX_JUMP_THICKNESSES = 4
EDGE_SHARE = 0.25
"""The edge is where the power reaches this share of the tissue's just below."""
SKIRT_SHARE = 0.03
"""And this share over twice the depth, which passes over the skirt of a strong glint."""
_STRETCH_PX = 32
_SNR, _COUNT = range(2)


@kernel
def starts_by_line(tops: np.ndarray, search: Search) -> np.ndarray:
    """(line, 3): the upper and the lower pixel from which to look for the edge, or -1, and the SNR to look for.

    They are those of the two nearest columns, since a step or a slope may put a line with either. Under fluid,
    one line is too noisy to show the step. The edge then lies between the columns', and the upper pixel is `GIVEN`.
    """
    bounds = search.bounds
    top_px, level, is_under_fluid = tops[TOP_PX], tops[TOP_LEVEL], tops[IS_UNDER_FLUID]
    starts = np.full((bounds[-1, 1], 3), f32(-1))
    for column, (first, stop) in enumerate(bounds):
        for line in range(first, stop):
            side = max(column - 1, 0) if 2 * line < first + stop else min(column + 1, len(bounds) - 1)
            opposite = min(max(2 * column - side, 0), len(bounds) - 1)
            if is_under_fluid[column] and not is_under_fluid[side] and 0 <= top_px[opposite] < top_px[side]:
                side = opposite  # a column astride a step in the tissue looks like fluid
            one = column if top_px[column] >= 0 else side
            other = side if top_px[side] >= 0 else column
            is_even = abs(top_px[side] - top_px[column]) <= search.free_px + search.thickness_px
            if is_under_fluid[column] and is_under_fluid[side] and is_even:
                share = abs(line + 0.5 - (first + stop) / 2) / (stop - first)
                edge = round(top_px[column] + share * (top_px[side] - top_px[column]))
                starts[line, 0], starts[line, 1], starts[line, 2] = GIVEN, edge, level[column]
            elif top_px[one] >= 0:
                starts[line, 0] = max(min(top_px[one], top_px[other]) - search.thickness_px, 0)
                starts[line, 1] = max(max(top_px[one], top_px[other]) - search.thickness_px, 0)
                starts[line, 2] = min(level[one], level[other])
    return starts


@kernel
def find_edges(intensity: np.ndarray, inverse_floor: np.ndarray, starts: np.ndarray, search: Search) -> np.ndarray:
    """(line,): the depth pixel of the edge, or NaN. `inverse_floor` is zero at depths to leave out."""
    lines, depths = intensity.shape
    edges, scratch = np.full(lines, NAN), np.empty((2, depths), f32)
    thickness_px = search.thickness_px
    for line in range(lines):
        upper, lower, level = int(starts[line, 0]), int(starts[line, 1]), starts[line, 2]
        if upper == GIVEN and _own_snr(intensity, inverse_floor, line, lower, OWN_DEPTH_PX) > STEP_SHARE * level:
            edges[line] = lower
        if upper < 0:
            continue
        # At the rim of a wire or an instrument, a line may show the tissue beneath it too.
        if lower - upper > MAX_JUMP_THICKNESSES * thickness_px:
            edge = _edge(intensity, inverse_floor, line, 0, lower, f32(search.min_snr), thickness_px, scratch)
            if 0 <= edge - lower < OWN_DEPTH_PX:
                above = _own_snr(intensity, inverse_floor, line, edge - OWN_DEPTH_PX, OWN_DEPTH_PX)
                if above < EDGE_SHARE * _own_snr(intensity, inverse_floor, line, edge, OWN_DEPTH_PX):
                    edges[line] = edge
                    continue
        # Beside a step, the mean shows the neighbours' edge, and the line has to do by itself.
        for reach in (NEIGHBOURS, 0):
            edge = _edge(intensity, inverse_floor, line, reach, upper, level, thickness_px, scratch)
            if edge < 0:
                break
            least_snr = max(min(OWN_SNR, search.min_snr), EDGE_SHARE * level)
            is_bright = _own_snr(intensity, inverse_floor, line, edge, OWN_DEPTH_PX) >= least_snr
            shared_snr = _mean(scratch, edge, thickness_px)
            if is_bright and _own_snr(intensity, inverse_floor, line, edge, thickness_px) >= OWN_SHARE * shared_snr:
                edges[line] = edge
                break
    return edges


@kernel
def _edge(
    intensity: np.ndarray,
    inverse_floor: np.ndarray,
    line: int,
    reach: int,
    first: int,
    level: np.float32,
    thickness_px: int,
    scratch: np.ndarray,
) -> int:
    """In the mean of the lines within reach, the start of the first run in which bright pixels outweigh dark ones."""
    start, weight, filled, depths = first, 0, first, intensity.shape[1]
    for depth in range(first, depths):
        while filled < min(depth + 2 * thickness_px, depths):
            _fill(intensity, inverse_floor, line, reach, filled, min(filled + _STRETCH_PX, depths), scratch)
            filled += _STRETCH_PX
        weight = max(weight + (1 if scratch[_SNR, depth] >= level else -DARK_WEIGHT), 0)
        start = start if weight else depth + 1
        if weight >= thickness_px:
            while start < depth and _is_skirt(scratch, start, thickness_px):
                start += 1
            return start
    return -1


@kernel
def _is_skirt(scratch: np.ndarray, first: int, thickness_px: int) -> bool:
    near, far = _mean(scratch, first, thickness_px), _mean(scratch, first, 2 * thickness_px)
    return bool(scratch[_SNR, first] < max(EDGE_SHARE * near, SKIRT_SHARE * far))


@kernel
def _mean(scratch: np.ndarray, first: int, length: int) -> float:
    stop, total = min(first + length, scratch.shape[1]), f32(0)
    for depth in range(np.uint64(first), np.uint64(stop)):
        total += scratch[_SNR, depth]
    return float(total / (stop - first))


@kernel
def _fill(
    intensity: np.ndarray, inverse_floor: np.ndarray, line: int, reach: int, first: int, stop: int, scratch: np.ndarray
) -> None:
    """That stretch of the mean SNR of the lines within reach, from the pixels that have data."""
    for depth in range(np.uint64(first), np.uint64(stop)):
        scratch[_SNR, depth] = scratch[_COUNT, depth] = 0
    for other in range(np.uint64(max(line - reach, 0)), np.uint64(min(line + reach + 1, len(intensity)))):
        for depth in range(np.uint64(first), np.uint64(stop)):
            known = has_data(intensity[other, depth])
            scratch[_SNR, depth] += intensity[other, depth] if known else f32(0)
            scratch[_COUNT, depth] += f32(known)
    for depth in range(np.uint64(first), np.uint64(stop)):
        mean = scratch[_SNR, depth] / max(scratch[_COUNT, depth], f32(1))
        scratch[_SNR, depth] = min(mean * inverse_floor[depth], f32(BRIGHTEST))


@kernel
def _own_snr(intensity: np.ndarray, inverse_floor: np.ndarray, line: int, first: int, length: int) -> float:
    """The line's mean over so many pixels, or as many of them as there are."""
    first, stop, total = max(first, 0), min(first + length, intensity.shape[1]), f32(0)
    for depth in range(np.uint64(first), np.uint64(max(stop, 0))):
        total += intensity[line, depth] * inverse_floor[depth] if has_data(intensity[line, depth]) else f32(0)
    return float(total / max(stop - first, 1))


@kernel
def without_outliers(edges: np.ndarray, max_jump_px: int) -> np.ndarray:
    """The median over each line's neighbours, or NaN where a few lines leap away from the rest.

    Gaps stay gaps, and steps stay steps.
    """
    result, window = edges.copy(), np.empty(2 * SUPPORT_LINES + 1, f32)
    for line in range(len(edges)):
        if not np.isnan(edges[line]):
            result[line] = _median(edges, line, NEIGHBOURS, window)
            near = far = 0
            for edge in edges[max(line - SUPPORT_LINES, 0) : line + SUPPORT_LINES + 1]:
                near += abs(edge - result[line]) <= max_jump_px
                far += abs(edge - result[line]) > max_jump_px
            if far > near and abs(_median(edges, line, SUPPORT_LINES, window) - result[line]) > max_jump_px:
                result[line] = NAN
    return result


@kernel
def _median(edges: np.ndarray, line: int, reach: int, window: np.ndarray) -> np.float32:
    """Of the known edges within `reach`. Of two middle ones, that nearer to the line's own."""
    count = 0
    for edge in edges[max(line - reach, 0) : line + reach + 1]:
        if not np.isnan(edge):
            at = count
            while at and window[at - 1] > edge:
                window[at] = window[at - 1]
                at -= 1
            window[at] = edge
            count += 1
    return f32(min(max(edges[line], window[(count - 1) // 2]), window[count // 2]))
