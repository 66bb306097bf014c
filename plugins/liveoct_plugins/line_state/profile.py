"""What one frame says of each line: by the mean profile of a group of neighbouring lines that are alike."""

from typing import NamedTuple

import numpy as np

from liveoct_plugins.imaging.columns import highest, mean_of, over_floor, running_minimum, uneven_db
from liveoct_plugins.imaging.line_states import State
from liveoct_plugins.imaging.optics import Optics, sensitivity
from liveoct_plugins.numerics.kernel import f32, kernel

GROUP_SPREAD_PX = 12
GROUP_CONTRAST = 15.0
"""A group ends where the surface or the brightness has changed by this much, so an instrument's rim stays sharp."""
TOP_PX, SHADOW_PX = (0, 24), (32, 72)
"""The stretches whose brightness that is. Beside fluid, an instrument differs most by its shadow."""
GLINT_PX = 7
TOUCHING_PX = 2
"""A surface this near zero delay may lie beyond it."""
MIN_SNR = 5.0
FAINT_MM = 0.15
"""Tissue has that mean SNR over this depth."""
END_SNR, END_RANGE = 2.5, 3000.0
"""A signal ends at this SNR, or this far under its brightest, since a bright reflector lifts the floor."""
METAL_PER_MM, METAL_MM, METAL_SNR = 14.0, 0.4, 20.0
"""Metal fades faster than tissue, is gone within this depth, and is at least this bright."""
GLARING_SNR, THIN_PX, DULL_METAL_PER_MM = 500.0, 32, 18.0
"""Under a tight focus, tissue seems to fade as fast. So metal is also this bright, or this thin, or fades this fast."""
SLAB_FALL = 5.0
"""A thin slice ends as soon, but from its second fifth to its fourth it falls by less than this."""
INVERTED_CENTRE = 0.45
"""Tissue's light has its centre in the upper third of its depth. Upside down, it lies lower than this."""
EDGE_PX, MAX_RISE, MIN_CLIFF, INVERTED_EDGES = 16, 10.0, 5.0, 1.5
"""Over that many pixels, it begins by less than one factor, and ends by more than the next, and this much faster."""
DARK_RANGE = 1000.0
"""And what follows is noise, or this far under its brightest."""
FLUID_GLINT, FLUID_PER_MM, FLUID_UNEVEN_DB = 8.0, 1.3, 1.2
"""Deep fluid has a top that reflects this much more than its inside, takes less than tissue, and has no walls."""
FLUID_MM = (0.5, 1.0)
"""The least and the most depth over which that is judged."""
SLIGHT_SHARE = 0.125
"""Of the lines in a state: a gap between them that is no longer than this is slight."""


class Instrument(NamedTuple):
    pitch_mm: float
    """In tissue."""
    group_lines: int
    optics: Optics
    is_cut_out: bool
    """Its images are too shallow to be a scanner's whole range, so their top need not be zero delay."""


@kernel
def group_bounds(surface: np.ndarray, top_power: np.ndarray, shadow_power: np.ndarray, most_lines: int) -> np.ndarray:
    """(group, 2): the first line of each group, and the one after its last. Lines without a surface are in none."""
    bounds, count, first = np.empty((len(surface), 2), np.int32), 0, 0
    while first < len(surface):
        stop, low, high = first + 1, surface[first], surface[first]
        while stop < len(surface) and not np.isnan(surface[first] + surface[stop]):
            low, high = min(low, surface[stop]), max(high, surface[stop])
            differs = _differs(top_power[first], top_power[stop]) or _differs(shadow_power[first], shadow_power[stop])
            is_full = stop - first >= most_lines and len(surface) - stop >= most_lines // 2
            if is_full or high - low > GROUP_SPREAD_PX or differs:
                break
            stop += 1
        if not np.isnan(surface[first]):
            bounds[count, 0], bounds[count, 1] = first, stop
            count += 1
        first = stop
    return bounds[:count]


@kernel
def _differs(power: np.float32, other: np.float32) -> bool:
    return bool(power > GROUP_CONTRAST * other or other > GROUP_CONTRAST * power)


@kernel
def judge_groups(
    means: np.ndarray, bounds: np.ndarray, surface: np.ndarray, inverse_floor: np.ndarray, instrument: Instrument
) -> np.ndarray:
    """(line,): each line's state, from the `means` (group, depth) of the lines in `bounds`."""
    states, depths = np.full(len(surface), np.int16(State.AIR)), means.shape[1]
    snr, scratch = np.empty(depths, f32), np.empty((2, depths), f32)
    is_thin, is_gradual, has_glint = np.zeros((3, len(surface)), np.bool_)
    for group, (first, stop) in enumerate(bounds):
        over_floor(means[group], inverse_floor, snr)
        top, bottom = round(surface[first:stop].min()), round(surface[first:stop].max())
        states[first:stop] = _state(snr, top, bottom - top, instrument, scratch)
        is_thin[first:stop] = mean_of(snr, bottom + EDGE_PX, bottom + THIN_PX) < END_SNR
        is_gradual[first:stop] = _rise(snr, top) < MAX_RISE
        has_glint[first:stop] = _has_glint(snr, top, bottom + GLINT_PX)
    _close_gaps(states, State.OBSTRUCTED.value, is_thin)
    _close_gaps(states, State.FOLDED.value, is_gradual)
    _close_gaps(states, State.FLUID.value, has_glint)
    return states


@kernel
def _state(column: np.ndarray, top: int, spread_px: int, instrument: Instrument, scratch: np.ndarray) -> State:
    """The group's highest surface is at `top`, and its lowest is `spread_px` further down."""
    snr, pitch_mm = column[top:], instrument.pitch_mm
    if len(snr) <= spread_px + GLINT_PX:
        return State.FAINT
    peak = highest(running_minimum(snr, GLINT_PX, scratch))
    end = _end(snr, max(f32(END_SNR), peak / f32(END_RANGE)))
    ends_in_view = end < len(snr) - GLINT_PX
    if top <= TOUCHING_PX and not instrument.is_cut_out:
        return State.FOLDED
    if ends_in_view and _is_upside_down(column, top, end, peak):
        return State.FOLDED
    if ends_in_view and _is_metal(snr[spread_px // 2 : end], peak, pitch_mm):
        return State.OBSTRUCTED
    if mean_of(snr, spread_px // 2, spread_px // 2 + round(FAINT_MM / pitch_mm)) < MIN_SNR:
        return State.FAINT
    if _is_deep_fluid(column, top, end, spread_px + GLINT_PX, instrument):
        return State.FLUID
    return State.TISSUE


@kernel
def _end(snr: np.ndarray, level: np.float32) -> int:
    """The depth down to which bright pixels most outnumber dark ones. A ghost far below doesn't move it."""
    end = lead = most = 0
    for depth in range(len(snr)):
        lead += 1 if snr[depth] >= level else -1
        if lead > most:
            end, most = depth + 1, lead
        elif most - lead > len(snr) - depth:
            break
    return end


@kernel
def _is_upside_down(snr: np.ndarray, top: int, end: int, peak: np.float32) -> bool:
    """Judged on the stretch from `top` that is about as bright as it is there."""
    body = snr[top : top + _end(snr[top : top + end], max(f32(END_SNR), np.sqrt(peak)))]
    light = moment = f32(0)
    for depth in range(len(body)):
        own = min(body[depth], 4 * peak)  # without the glint
        light, moment = light + own, moment + own * f32(np.int32(depth))
    if len(body) < 2 * GLINT_PX or moment < INVERTED_CENTRE * light * len(body):
        return False
    bottom, rise = top + len(body), _rise(snr, top)
    fall = mean_of(snr, bottom - EDGE_PX, bottom) / max(mean_of(snr, bottom, bottom + EDGE_PX), f32(1))
    is_dark_below = mean_of(snr, bottom + EDGE_PX, bottom + 3 * EDGE_PX) < 2 * END_SNR + peak / DARK_RANGE
    return bool(is_dark_below and rise < MAX_RISE and fall > max(INVERTED_EDGES * rise, MIN_CLIFF))


@kernel
def _rise(snr: np.ndarray, top: int) -> float:
    return float(mean_of(snr, top, top + EDGE_PX) / max(mean_of(snr, top - EDGE_PX, top), f32(1)))


@kernel
def _is_metal(snr: np.ndarray, peak: np.float32, pitch_mm: float) -> bool:
    thickness_px, fifth = len(snr), len(snr) // 5
    if peak < METAL_SNR or thickness_px * pitch_mm > METAL_MM:
        return False
    per_mm = np.log(min(np.float64(peak) / END_SNR, END_RANGE)) / (2 * max(thickness_px - GLINT_PX, 1) * pitch_mm)
    if thickness_px <= THIN_PX:
        return bool(per_mm >= METAL_PER_MM)
    is_slab = mean_of(snr, fifth, 2 * fifth) < SLAB_FALL * mean_of(snr, 3 * fifth, 4 * fifth)
    return bool(not is_slab and per_mm >= (METAL_PER_MM if peak >= GLARING_SNR else DULL_METAL_PER_MM))


@kernel
def _is_deep_fluid(column: np.ndarray, top: int, end: int, inside: int, instrument: Instrument) -> bool:
    snr, pitch_mm = column[top:], instrument.pitch_mm
    half = max(min(end - inside, round(FLUID_MM[1] / pitch_mm)), round(FLUID_MM[0] / pitch_mm), 2) // 2
    if inside + 2 * half > len(snr):
        return False
    upper, lower = mean_of(snr, inside, inside + half) - 1, mean_of(snr, inside + half, inside + 2 * half) - 1
    fall = upper / lower * sensitivity(instrument.optics, top, top + inside + 3 * half // 2)
    fall /= sensitivity(instrument.optics, top, top + inside + half // 2)
    if not (lower > 1 and fall < np.exp(2 * FLUID_PER_MM * half * pitch_mm)):
        return False
    upper_part = snr[inside : inside + round(FLUID_MM[0] / 2 / pitch_mm) + 1]
    return _has_glint(column, top, top + inside) and uneven_db(upper_part) < FLUID_UNEVEN_DB


@kernel
def _has_glint(snr: np.ndarray, top: int, inside: int) -> bool:
    """A dim layer's surface may have been found some way under its glint."""
    return bool(
        highest(snr[max(top - 2 * EDGE_PX, 0) : inside]) > FLUID_GLINT * mean_of(snr, inside, inside + 2 * EDGE_PX)
    )


@kernel
def _close_gaps(states: np.ndarray, state: int, is_like: np.ndarray) -> None:
    """Lines that are like those in this state, between them or out to the frame's side, have missed it by chance.

    That holds only for a run of them that is no longer than the state is common. A slight one need not be like them.
    """
    last, max_gap = -1, np.count_nonzero(states == state)
    for line in range(len(states) + 1):
        is_the_side = line == len(states)
        ends_a_gap = last >= 0 if is_the_side else states[line] == state
        if not ends_a_gap:
            continue
        if line - last <= max_gap:
            is_slight = last >= 0 and not is_the_side and line - last <= SLIGHT_SHARE * max_gap
            for between in range(last + 1, line):
                if is_like[between] or (is_slight and states[between] != State.AIR):
                    states[between] = state
        last = line
