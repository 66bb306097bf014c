"""Power as it would be with no roll-off and no focus, for the stages that classifiers read."""

from typing import NamedTuple

import numpy as np

from liveoct import Description
from liveoct_plugins.classification.patch_grid import nearest_usable
from liveoct_plugins.imaging import optics
from liveoct_plugins.imaging.geometry import usable_depths
from liveoct_plugins.imaging.noise import ignored_depths
from liveoct_plugins.numerics.kernel import f32, inlined

MAX_CLIPPED_SHARE = 0.05


class Correction(NamedTuple):
    inverse_rolloff: np.ndarray
    """(depth,) float32, down to the last usable pixel."""
    source_px: np.ndarray
    """(depth,): the pixel itself or, in an instrument's ghost, the nearest outside it. Empty if there is no ghost."""
    clipped_at: float
    """The power of an image's highest count. Saturated spectra are NaN already."""
    focus_px: float
    focus_shift: float
    defocus_per_px: float

    @classmethod
    def of(cls, description: Description) -> "Correction":
        system, depths = description.system, description.arrays["intensity"].shape[1]
        air_pitch_mm = description.tissue_pitch_mm() * system.refractive_index
        description.require_scale()
        usable = usable_depths(description)
        inverse_rolloff = 1 / np.maximum(optics.rolloff(system, depths, air_pitch_mm)[:usable], 1e-12)
        clear = ~ignored_depths(description)[:usable]
        source_px = nearest_usable(clear) if clear.any() and not clear.all() else np.zeros(0, np.intp)
        return cls(
            inverse_rolloff.astype(f32), source_px, _clipped_at(description), *optics.focus(system, air_pitch_mm)
        )


def _clipped_at(description: Description) -> float:
    system, dtype = description.system, np.dtype(description.dtype)
    if system.content == "spectra" or dtype.kind not in "iu":
        return np.inf
    most = system.highest_count(dtype) - 0.5
    return float(
        {"intensity": most, "amplitude": most**2, "db": 10 ** min(most * system.db_per_count / 10, 38)}[system.content]
    )


@inlined
def correct(
    line: np.ndarray,
    surface_px: float,
    floor: np.ndarray,
    start: int,
    how: Correction,
    power: np.ndarray,
    noise: np.ndarray,
) -> None:
    """Fill `power`, and `noise` with the floor in the same units, from the pixel `start` on.

    If too much of that is clipped, the power is infinite.
    """
    count, clipped = len(power), f32(0)
    own, floors, gains = line[start : start + count], floor[start : start + count], how.inverse_rolloff[start:]
    step = f32(how.defocus_per_px)
    first = f32(start - surface_px - how.focus_shift * (how.focus_px - surface_px)) * step
    for depth in range(count):
        defocus = first + f32(np.int32(depth)) * step
        gain = gains[depth] * (f32(1) + defocus * defocus)
        power[depth], noise[depth] = own[depth] * gain, floors[depth] * gain
        clipped += f32(own[depth] >= f32(how.clipped_at))
    for depth in range(count if len(how.source_px) else 0):
        power[depth] = line[how.source_px[start + depth]] * noise[depth] / floors[depth]
    if clipped > MAX_CLIPPED_SHARE * count:
        power[:] = np.inf
