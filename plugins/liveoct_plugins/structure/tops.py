"""Where the tissue begins in each column: a path through all that could be its top.

A column holds bodies, which are runs of bright pixels. Glass, film and stripes are thin ones, and a sheath or
autocorrelation is a dim one. Each body gets a score, and so does a step that may lie under turbid fluid. The path
with the highest total, less a cost for each leap, is the tissue's.
"""

from typing import NamedTuple

import numpy as np

from liveoct import Description
from liveoct_plugins.imaging.columns import (
    column_lines,
    even_bounds,
    highest,
    line_pitch_or_guess_um,
    mean_of,
    over_floor,
    pitch_or_guess_mm,
    running_minimum,
)
from liveoct_plugins.imaging.optics import Optics, optics_of
from liveoct_plugins.numerics.kernel import f32, fast_log, kernel
from liveoct_plugins.structure.fluid import step_under_fluid

MAX_CANDIDATES = 10
"""Two of them are for steps under fluid."""
RANGE_SHARE = 0.55
"""A body begins where the signal rises this share of the way, in dB, from the floor to the tissue's brightest."""
MAX_RANGE = 1e4
"""Range beyond 40 dB says more about the floor than about the tissue."""
MAX_GLINT = 10.0
"""That brightest is at most this many times what lasts twice the least thickness, which no reflection does."""
GAP_PX = 3
"""So many dark pixels end a body."""
SCORED_THICKNESSES = 3
"""A body's score is the sum of its dB over this many of the least thickness, as a share of the column's best."""
THIN_THICKNESSES = 5
THIN_SHARE = 0.5
"""A thinner body with nothing right beneath it scores in proportion, down to this share."""
COVERED_SHARE = 0.5
"""A body loses this share of the best score above it, so that of two alike the upper one is the top."""
SPECULAR = 30.0
"""A thin body whose peak stands this far over its flanks is a reflection, and no candidate."""
FLUID_SCORE_PER_DB = 0.15
MAX_FLUID_SCORE = 0.5
"""For or against. It takes as much to begin or end a path under fluid, so one column can't decide that."""
CARRIED_COLUMNS = 3
LEAP_COST = 1.0
LEAP_PX_A_LINE = 4
"""A slope that is this much steeper than the free one costs a whole leap."""
FREE_SLOPE, MAX_FREE_PX = 0.3, 24
"""If every slope had a cost, the level top of fluid would win over the tissue beneath it."""
POOLED_CONTRAST = 4.0
"""A neighbour with so much more light has an instrument in it, and is left out of the search for a step."""
_DEPTH, _LEVEL, _SCORE, _UNDER_FLUID = range(4)
TOP_PX, TOP_LEVEL, IS_UNDER_FLUID = range(3)
"""The rows of what `find_tops` gives."""


class Search(NamedTuple):
    min_snr: float
    thickness_px: int
    """Of the thinnest tissue."""
    pitch_mm: float
    bounds: np.ndarray
    """Of the columns."""
    free_px: float
    """The change of depth from one to the next that costs nothing."""
    optics: Optics
    cell_px: int = 0
    """If the tissue may be fat, its widest cell. That has a thin, bright wall over a dim inside, as fluid has."""


def search_for(description: Description, min_snr: float, thickness_px: int) -> Search:
    lines, depths = description.arrays["intensity"].shape
    pitch_mm = pitch_or_guess_mm(description)
    bounds = even_bounds(lines, column_lines(description))
    column_mm = bounds[0, 1] * line_pitch_or_guess_um(description) / 1000
    free_px = float(min(FREE_SLOPE * column_mm / pitch_mm, MAX_FREE_PX))
    return Search(min_snr, thickness_px, pitch_mm, bounds, free_px, optics_of(description.system, depths, pitch_mm))


@kernel
def find_tops(means: np.ndarray, inverse_floor: np.ndarray, search: Search) -> np.ndarray:
    """(3, column): the top's pixel or -1, the SNR that parts tissue from what lies above, and 1 if that is fluid."""
    columns, depths = means.shape
    candidates, counts = np.zeros((columns, MAX_CANDIDATES, 4), f32), np.zeros(columns, np.int64)
    snr, scratch = np.empty((columns, depths), f32), np.empty((4, depths + 1), f32)
    for column in range(columns if depths >= search.thickness_px else 0):
        over_floor(means[column], inverse_floor, snr[column])
        lasting = running_minimum(snr[column], search.thickness_px, scratch[:2])
        counts[column] = _bodies(snr[column], lasting, search, scratch[2:], candidates[column, :-2])
    leap_px = LEAP_PX_A_LINE * search.bounds[0, 1]
    outermost = _best_path(candidates, counts, search.free_px, leap_px)
    for column in range(columns):
        if counts[column]:
            _add_step(snr, outermost, column, search, leap_px, scratch, candidates[column], counts)
    _carry_steps(candidates, counts, outermost)
    chosen = _best_path(candidates, counts, search.free_px, leap_px)
    tops = np.empty((3, columns), f32)
    for column in range(columns):
        tops[TOP_PX, column], tops[TOP_LEVEL, column] = chosen[column, _DEPTH], chosen[column, _LEVEL]
        tops[IS_UNDER_FLUID, column] = chosen[column, _UNDER_FLUID]
    return tops


@kernel
def _add_step(
    snr: np.ndarray,
    path: np.ndarray,
    column: int,
    search: Search,
    leap_px: int,
    scratch: np.ndarray,
    candidates: np.ndarray,
    counts: np.ndarray,
) -> None:
    """The candidate under the body on `path`, if that may be fluid. So small a step needs the neighbours too."""
    own, pooled, count = path[column], scratch[0, : snr.shape[1]], 0
    inside = int(own[_DEPTH]) + search.thickness_px
    most_light = POOLED_CONTRAST * mean_of(snr[column], inside, len(pooled))
    pooled[:] = 0
    for other in range(max(column - 1, 0), min(column + 2, len(snr))):
        is_near = path[other, _DEPTH] >= 0 and abs(path[other, _DEPTH] - own[_DEPTH]) < leap_px
        if is_near and mean_of(snr[other], inside, len(pooled)) <= most_light:
            count += 1
            share = f32(1 / count)
            for depth in range(len(pooled)):
                pooled[depth] += (snr[other, depth] - pooled[depth]) * share
    step, level, margin_db = step_under_fluid(
        pooled, int(own[_DEPTH]), search.thickness_px, search.pitch_mm, search.cell_px, search.optics, scratch[1]
    )
    if step >= 0:
        new = candidates[counts[column]]
        new[_DEPTH], new[_LEVEL], new[_UNDER_FLUID] = step, level, 1
        new[_SCORE] = own[_SCORE] + min(max(FLUID_SCORE_PER_DB * margin_db, -MAX_FLUID_SCORE), MAX_FLUID_SCORE)
        counts[column] += 1


@kernel
def _carry_steps(candidates: np.ndarray, counts: np.ndarray, path: np.ndarray) -> None:
    """Offer each clear step to the next few columns too, at the worst score, since speckle may have hidden it there."""
    step, level, age = f32(0), f32(0), CARRIED_COLUMNS
    for column in range(len(counts)):
        if not counts[column]:
            age = CARRIED_COLUMNS
            continue
        own, new = candidates[column, counts[column] - 1], candidates[column, counts[column]]
        age += 1
        if age <= CARRIED_COLUMNS and step > path[column, _DEPTH]:
            new[_DEPTH], new[_LEVEL], new[_UNDER_FLUID] = step, level, 1
            new[_SCORE] = path[column, _SCORE] - MAX_FLUID_SCORE
            counts[column] += 1
        if own[_UNDER_FLUID] and own[_SCORE] > path[column, _SCORE]:
            step, level, age = own[_DEPTH], own[_LEVEL], 0


@kernel
def _bodies(snr: np.ndarray, lasting: np.ndarray, search: Search, scratch: np.ndarray, found: np.ndarray) -> int:
    """Fill rows of `found`, and return their number. `lasting` is the least of `snr` over the thickness."""
    thickness_px, peak = search.thickness_px, float(highest(lasting))
    if peak < search.min_snr:
        return 0
    if len(lasting) > thickness_px:
        longer = float(highest(running_minimum(lasting, thickness_px + 1, scratch)))
        peak = min(peak, MAX_GLINT * max(longer, search.min_snr))
    level = f32(max(search.min_snr, peak / min(peak, MAX_RANGE) ** (1 - RANGE_SHARE)))
    count, first = 0, _next_over(lasting, 0, level)
    while first < len(lasting) and count < len(found):
        stop, dark = first + thickness_px, 0
        while stop + dark < len(snr) and dark < GAP_PX:
            if snr[stop + dark] >= level:
                stop, dark = stop + dark + 1, 0
            else:
                dark += 1
        body = snr[first:stop]
        if len(body) >= 2 * thickness_px or highest(body) < SPECULAR * highest(lasting[first:stop]):
            score = f32(0)
            for depth in range(min(len(body), SCORED_THICKNESSES * thickness_px)):
                score += fast_log(f32(1) + min(body[depth], f32(peak)))
            beneath = mean_of(snr, stop + thickness_px, stop + 2 * thickness_px)
            if beneath < search.min_snr:
                score *= f32(min(max(len(body) / (THIN_THICKNESSES * thickness_px), THIN_SHARE), 1.0))
            found[count, _DEPTH], found[count, _LEVEL], found[count, _SCORE] = first, level, score
            count += 1
        first = _next_over(lasting, stop, level)
    best = found[:count, _SCORE].max() if count else f32(1)
    best_above = f32(0)
    for body_index in range(count):
        score = found[body_index, _SCORE] / best
        found[body_index, _SCORE] = score - f32(COVERED_SHARE) * best_above
        best_above = max(best_above, score)
    return count


@kernel
def _next_over(values: np.ndarray, first: int, level: np.float32) -> int:
    if first >= len(values) or highest(values[first:]) < level:
        return len(values)
    while values[first] < level:
        first += 1
    return first


@kernel
def _best_path(candidates: np.ndarray, counts: np.ndarray, free_px: float, leap_px: int) -> np.ndarray:
    """Each column's candidate, by Viterbi's algorithm. One without any has the depth -1, and parts the path in two."""
    columns = len(counts)
    totals, came_from = np.zeros((columns, MAX_CANDIDATES), f32), np.zeros((columns, MAX_CANDIDATES), np.int64)
    for column in range(columns):
        for index in range(counts[column]):
            own = candidates[column, index]
            best = -np.inf if column and counts[column - 1] else -MAX_FLUID_SCORE * own[_UNDER_FLUID]
            for before in range(counts[column - 1] if column else 0):
                distance_px = abs(own[_DEPTH] - candidates[column - 1, before, _DEPTH])
                total = totals[column - 1, before] - LEAP_COST * min(max(distance_px - free_px, 0) / leap_px, 1.0)
                if total > best:
                    best, came_from[column, index] = total, before
            totals[column, index] = best + own[_SCORE]
    path, chosen = np.zeros((columns, 4), f32), -1
    for column in range(columns - 1, -1, -1):
        if not counts[column]:
            path[column, _DEPTH], chosen = -1, -1
            continue
        if chosen < 0:
            chosen = int(np.argmax(totals[column, : counts[column]]))
        for quantity in range(4):
            path[column, quantity] = candidates[column, chosen, quantity]
        chosen = came_from[column, chosen]
    return path
