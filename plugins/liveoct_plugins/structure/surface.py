"""The leading edge of tissue in each line."""

import numpy as np

from liveoct_plugins.kernel import NAN, f32, kernel

NEIGHBOURS = 2
"""Lines on each side that are averaged, to tame speckle."""
SUPPORT_LINES = 10
"""Lines on each side that an edge must agree with."""
OWN_DEPTH_PX = 24
OWN_SNR = 3.0
"""A line must itself be this bright below the edge, so that tissue doesn't spill into a gap beside it."""
RANGE_SHARE = 0.55
"""The edge is where the signal first rises this share of the way, in dB, from the floor to its maximum."""
MAX_RANGE = 1e4
"""Range beyond 40 dB says more about the floor than about the tissue."""
MAX_DARK_PX = 3
MAX_JUMP_THICKNESSES = 4
EDGE_SHARE = 0.25
"""It is then moved to where the power reaches this share of the tissue's just below."""


@kernel
def find_surface(intensity: np.ndarray, inverse_floor: np.ndarray, min_snr: float, thickness_px: int) -> np.ndarray:
    """(line,): the depth pixel of the edge, or NaN.

    Only what stays `min_snr` over the floor for `thickness_px` counts as tissue, which passes over ghost
    lines and coverslips. `inverse_floor` is zero at depths to leave out.
    """
    lines, depths = intensity.shape
    edges = np.full(lines, NAN)
    ring, usable = np.zeros((2 * NEIGHBOURS + 1, depths), f32), np.zeros(2 * NEIGHBOURS + 1, f32)
    snr, lasting = np.empty(depths, f32), np.empty((2, depths), f32)
    for line in range(-NEIGHBOURS, lines):
        ahead = line + NEIGHBOURS
        slot = ahead % len(ring)
        if ahead < lines:
            usable[slot] = over_floor(intensity[ahead], inverse_floor, ring[slot])
        else:
            ring[slot] = usable[slot] = 0
        if line < 0 or not usable[line % len(ring)] or depths < thickness_px:
            continue
        scale = f32(1) / usable.sum()
        for depth in range(depths):
            total = f32(0)
            for row in range(2 * NEIGHBOURS + 1):
                total += ring[row, depth]
            snr[depth] = total * scale
        own = ring[line % len(ring)]
        # Beside a step, the mean shows the neighbours' edge, and the line has to do by itself.
        for profile in (snr, own):
            edge = _edge(profile, running_minimum(profile, thickness_px, lasting), min_snr, thickness_px)
            if edge < 0:
                break
            if own[edge : edge + OWN_DEPTH_PX].mean() >= min(OWN_SNR, min_snr):
                edges[line] = edge
                break
    return without_outliers(edges, MAX_JUMP_THICKNESSES * thickness_px)


@kernel
def over_floor(line: np.ndarray, inverse_floor: np.ndarray, snr: np.ndarray) -> bool:
    """Returns whether the line has any data."""
    any_known = False
    for depth in range(len(snr)):
        known = (line[depth] >= 0) & (line[depth] < np.inf)
        snr[depth] = min(line[depth] * inverse_floor[depth], f32(1e30)) if known else f32(0)
        any_known |= known
    return any_known


@kernel
def running_minimum(values: np.ndarray, width: int, scratch: np.ndarray) -> np.ndarray:
    """Element i is the least of values[i : i + width], by doubling the width."""
    covered, turn = 1, 0
    while covered < width:
        shift = min(covered, width - covered)
        shifted, result = values[shift:], scratch[turn, : len(values) - shift]
        for index in range(len(result)):
            result[index] = values[index] if values[index] < shifted[index] else shifted[index]
        values, covered, turn = result, covered + shift, 1 - turn
    return values


@kernel
def _edge(snr: np.ndarray, lasting: np.ndarray, min_snr: float, thickness_px: int) -> int:
    # Floats that aren't negative sort like their bits, and the maximum of integers vectorises.
    bits, most = lasting.view(np.int32), np.int32(0)
    for index in range(len(bits)):
        most = max(most, bits[index])
    peak = float(np.int32(most).view(f32))
    if peak < min_snr:
        return -1
    threshold = f32(max(min_snr, peak / min(peak, MAX_RANGE) ** (1 - RANGE_SHARE)))
    start = 0
    while lasting[start] < threshold and start < len(lasting) - 1:
        start += 1
    level = EDGE_SHARE * snr[start : start + thickness_px].mean()
    edge = start
    while snr[edge] < level:
        edge += 1
    # A dark speckle just under the surface delays the start, so look back past it.
    for above in range(start - 1, max(start - 2 * thickness_px, -1), -1):
        if edge - above > MAX_DARK_PX:
            break
        if snr[above] >= max(level, min_snr):
            edge = above
    return edge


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
                window[at], at = window[at - 1], at - 1
            window[at], count = edge, count + 1
    return f32(min(max(edges[line], window[(count - 1) // 2]), window[count // 2]))
