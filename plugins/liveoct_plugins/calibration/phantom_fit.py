"""Multiple scattering, focus and roll-off from phantoms.

In a phantom of attenuation mu, the log of power at the depth d is a constant, less 2 mu d, plus three terms: focus
and roll-off, which follow the distance from the probe, and multiple scattering, which follows the optical depth 2 mu d.
Phantoms that differ, each at several distances, tell them apart. The last is a smooth curve of no assumed form.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from liveoct import InputError, System
from liveoct_plugins.calibration.phantoms import Phantom, Profile
from liveoct_plugins.imaging.columns import DB_PER_LN
from liveoct_plugins.imaging.optics import defocus, focus_loss, optics_of

KNOTS = np.array([0, 1, 2, 3, 4.5, 6, 8, 10, 13, 16, 20])
"""Of optical depth."""
STIFFNESS = 30.0
"""The cost of a bend in that curve, against weights of about the root of a profile's lines."""
MAX_SLOPE = 0.85
ROLLOFF_COST = 0.3
"""For each dB. It only settles what focus would explain as well."""
ROLLOFF_ROWS = 17
MIN_CONTRAST = 1.25
"""Between the densest phantom and the clearest."""
MIN_SPREAD_MM = 0.2
MAX_ERROR, DOUBTFUL_ERROR = 0.15, 0.08
"""Of a phantom's mean reading: the first, in the fit itself, is refused, and the second, left out, is noted."""


class Reading(NamedTuple):
    """Of one phantom at one distance, in 1/mm."""

    name: str
    per_mm: float
    distance_mm: float
    before: float
    after: float
    left_out: float
    """By a fit to the others alone. NaN where they are too few."""


def calibrated(system: System, phantoms: Sequence[Phantom]) -> tuple[System, list[Reading]]:
    """With what the phantoms show. A focus or a roll-off that the system has stays as it is."""
    profiles = {phantom: phantom.profiles() for phantom in phantoms}
    if fault := _too_few(system, profiles):
        raise InputError(fault)
    fitted, readings = _fit(system, profiles), []
    for phantom in phantoms:
        others = {other: own for other, own in profiles.items() if other is not phantom}
        before, after = dict(phantom.readings(system)), dict(phantom.readings(fitted))
        left_out = {} if _too_few(system, others) else dict(phantom.readings(_fit(system, others)))
        mean = np.mean([*after.values()] or [np.nan])
        if not abs(mean / phantom.per_mm - 1) <= MAX_ERROR:
            raise InputError(
                f"no calibration fits these phantoms: {phantom.name} is given as {phantom.per_mm:g} per mm, and would "
                f"read {mean:.2g}; check each file's value, and that each phantom is even and thick"
            )
        for mm, value in after.items():
            readings.append(
                Reading(phantom.name, phantom.per_mm, mm, before.get(mm, np.nan), value, left_out.get(mm, np.nan))
            )
    return fitted, readings


def _too_few(system: System, profiles: dict[Phantom, list[Profile]]) -> str:
    """What is missing for a fit, if anything."""
    if not profiles:
        return "there is no phantom"
    if system.has_focus and system.has_rolloff:
        return ""
    values = [phantom.per_mm for phantom in profiles]
    if max(values) < MIN_CONTRAST * min(values):
        return "it takes two phantoms that differ by a quarter or more, to tell focus from multiple scattering"
    spreads_mm = (
        np.ptp([own.surface_px for own in owns]) * (phantom.description.depth_pitch_mm or 0)
        for phantom, owns in profiles.items()
    )
    if max(spreads_mm) < MIN_SPREAD_MM:
        return (
            f"the focus needs a phantom at distances that differ by {MIN_SPREAD_MM} mm or more; move it between frames"
        )
    return ""


def _fit(system: System, profiles: dict[Phantom, list[Profile]]) -> System:
    description = next(iter(profiles)).description
    depths, tissue_pitch_mm = description.depths, description.tissue_pitch_mm()
    pitch_mm = tissue_pitch_mm * system.refractive_index
    range_mm = depths * pitch_mm
    all_profiles = [(phantom.per_mm, own) for phantom, owns in profiles.items() for own in owns]
    deepest = max(2 * per_mm * own.below_px[-1] * tissue_pitch_mm for per_mm, own in all_profiles)
    knots = KNOTS[: max(np.count_nonzero(deepest > KNOTS), 2)]

    def keys_of(values: np.ndarray) -> dict[str, Any]:
        """`values` are the focus, the inverse of its Rayleigh length, the dB of roll-off, and the curve's slopes."""
        gains_db = DB_PER_LN * np.append(0, np.cumsum(values[3:] * np.diff(knots)))
        keys: dict[str, Any] = {"multiple_scattering": np.column_stack([knots, gains_db])}
        if not system.has_focus:
            keys |= {"focus_mm": float(values[0]), "rayleigh_mm": float(1 / values[1])}
        if not system.has_rolloff:
            shares = np.linspace(0, 1, ROLLOFF_ROWS)
            keys["rolloff_db"] = np.column_stack([shares * range_mm, -values[2] * shares**2])
        return keys

    def misfit(values: np.ndarray) -> np.ndarray:
        trial = system.model_copy(update=keys_of(values))
        optics = optics_of(trial, depths, tissue_pitch_mm)
        parts = [STIFFNESS * np.diff(values[3:]), ROLLOFF_COST * values[2:3]]
        for per_mm, (surface_px, below_px, log_power, weight) in all_profiles:
            optical_depth = 2 * per_mm * below_px * tissue_pitch_mm
            gain = np.diff(np.minimum(optical_depth[:, None], [*knots[:-1], np.inf]), axis=1) @ values[3:]
            depth_px = surface_px + below_px
            rolloff = np.interp(depth_px, np.arange(depths), optics.rolloff)
            sensitivity = rolloff / focus_loss(defocus(optics, surface_px, depth_px))
            rest = log_power + optical_depth - gain - np.log(sensitivity)
            # Each profile has its own brightness, so a phantom may be tilted or swapped between distances.
            parts.append(weight * (rest - np.average(rest, weights=weight**2)))
        return np.concatenate(parts)

    slopes = np.ones(len(knots) - 1)
    bounds = ([-range_mm, 0.011, 0, *-MAX_SLOPE * slopes], [2 * range_mm, 50, 60, *MAX_SLOPE * slopes])
    starts = ([share * range_mm, 2 / range_mm, 1, *0.1 * slopes] for share in (0.1, 0.35, 0.7))
    best = min(
        (least_squares(misfit, np.clip(start, *bounds), bounds=bounds) for start in starts), key=lambda fit: fit.cost
    )
    keys = {key: np.round(value, 4) + 0 for key, value in keys_of(best.x).items()}  # + 0 turns -0.0 to 0.0
    return system.overridden_by(System(**keys))
