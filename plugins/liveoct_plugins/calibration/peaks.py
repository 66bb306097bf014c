"""A mirror's peak as the `reconstruct` stage gives it, between whole pixels too."""

from dataclasses import dataclass

import numpy as np

from liveoct import System
from liveoct_plugins.reconstruction import Transform

STEPS_A_PIXEL = 8
NEAREST_PX = 6
MAX_LINES = 32


@dataclass(frozen=True)
class Peak:
    pixel: float
    power: float
    width_px: float
    """In full, at half of the amplitude."""
    profile: np.ndarray
    """Power, in steps of a fraction of a pixel."""


class Profiler:
    """A phase that rises along the line moves the image by part of a pixel."""

    def __init__(self, system: System, samples: int, side: int = 1) -> None:
        places, phase = system.sample_places(samples), side * system.dispersion_phase_rad(samples)
        ramp = 2 * np.pi * np.arange(samples) / samples / STEPS_A_PIXEL
        self._transforms = [Transform(places, phase + step * ramp) for step in range(STEPS_A_PIXEL)]

    def peak(self, fringes: np.ndarray, beyond_px: float = 0) -> Peak:
        profile = np.column_stack(
            [transform.power(fringes[:MAX_LINES]).mean(axis=0) for transform in self._transforms]
        ).ravel()
        nearest = round(max(NEAREST_PX, beyond_px) * STEPS_A_PIXEL)
        top = nearest + int(np.argmax(profile[nearest:]))
        amplitude = np.sqrt(np.pad(profile, 1) / profile[top])
        # From the first to the last place above half, so that a peak with dips in it doesn't pass for a narrow one.
        above = np.flatnonzero(amplitude > 0.5)
        above = above[(above > max(top / 2, nearest / 2)) & (above < 1.5 * top + nearest)]
        left = np.interp(0.5, amplitude[above[0] - 1 : above[0] + 1], [above[0] - 1, above[0]])
        right = np.interp(-0.5, -amplitude[above[-1] : above[-1] + 2], [above[-1], above[-1] + 1])
        return Peak(top / STEPS_A_PIXEL, float(profile[top]), float(right - left) / STEPS_A_PIXEL, profile)
