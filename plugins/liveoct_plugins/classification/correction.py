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
        depths, usable = description.arrays["intensity"].shape[1], usable_depths(description)
        own = optics.optics_of(description.system, depths, description.tissue_pitch_mm())
        description.require_scale()
        clear = ~ignored_depths(description)[:usable]
        return cls(
            inverse_rolloff=own.inverse_rolloff()[:usable],
            source_px=nearest_usable(clear) if clear.any() and not clear.all() else np.zeros(0, np.intp),
            clipped_at=_clipped_at(description),
            focus_px=own.focus_px,
            focus_shift=own.focus_shift,
            defocus_per_px=own.defocus_per_px,
        )


def _clipped_at(description: Description) -> float:
    system, dtype = description.system, np.dtype(description.dtype)
    if system.content == "spectra" or dtype.kind not in "iu":
        return np.inf
    most = system.highest_count(dtype) - 0.5
    if system.content == "db":
        return float(10 ** min(most * system.db_per_count / 10, 38))
    return float(most**2 if system.content == "amplitude" else most)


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
    own, floors = line[start : start + count], floor[start : start + count]
    inverse_rolloff = how.inverse_rolloff[start:]
    first_defocus, defocus_per_px = f32(optics.defocus(how, surface_px, start)), f32(how.defocus_per_px)
    for depth in range(count):
        gain = optics.gain(inverse_rolloff[depth], first_defocus, defocus_per_px, depth)
        power[depth], noise[depth] = own[depth] * gain, floors[depth] * gain
        clipped += f32(own[depth] >= f32(how.clipped_at))
    if len(how.source_px):
        for depth in range(count):
            power[depth] = line[how.source_px[start + depth]] * noise[depth] / floors[depth]
    if clipped > MAX_CLIPPED_SHARE * count:
        power[:] = np.inf
