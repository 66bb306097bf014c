"""What the instrument does to power with depth: roll-off and focus."""

from typing import NamedTuple

import numpy as np

from liveoct import System
from liveoct_plugins.numerics.kernel import kernel


class Optics(NamedTuple):
    """Both as the functions of those names give them."""

    rolloff: np.ndarray
    focus: tuple[float, float, float]


def optics_of(system: System, depths: int, tissue_pitch_mm: float) -> Optics:
    pitch_mm = tissue_pitch_mm * system.refractive_index
    return Optics(rolloff(system, depths, pitch_mm), focus(system, pitch_mm))


@kernel
def sensitivity(optics: Optics, surface_px: int, depth_px: int) -> float:
    focus_px, shift, defocus_per_px = optics.focus
    defocus = (depth_px - surface_px - shift * (focus_px - surface_px)) * defocus_per_px
    return float(optics.rolloff[depth_px] / (1 + defocus**2))


def rolloff(system: System, depths: int, pitch_mm: float) -> np.ndarray:
    """(depth,): from the measured table, else (sin(s)/s)^2 exp(-s^2 w^2 / (2 ln 2)) with s = (pi/2) z/z_max."""
    pixels = np.arange(depths)
    if system.rolloff_db is not None:
        mm, db = system.rolloff_db.T
        beyond = np.maximum(pixels * pitch_mm - mm[-1], 0) * (db[-1] - db[-2]) / (mm[-1] - mm[-2])
        return np.asarray(10 ** ((np.interp(pixels * pitch_mm, mm, db) + beyond) / 10))
    if system.rolloff_w is None:
        return np.ones(depths)
    s = np.pi / 2 * pixels / depths
    return np.asarray(np.sinc(s / np.pi) ** 2 * np.exp(-((s * system.rolloff_w) ** 2) / (2 * np.log(2))))


def focus(system: System, pitch_mm: float) -> tuple[float, float, float]:
    """The focus in air in pixels, its shift in tissue, and a pixel over the Rayleigh length in tissue.

    With them, the defocus of pixel i under a surface at pixel s, in Rayleigh lengths, is
    `(i - s - shift * (focus - s)) * scale`, and power falls as 1 / (1 + defocus^2).
    """
    if system.focus_mm is None or system.rayleigh_mm is None:
        return 0.0, 0.0, 0.0
    above, tissue, na = system.medium_index, system.refractive_index, system.na or 1e-6
    refraction = np.tan(np.arcsin(na / above)) / np.tan(np.arcsin(na / tissue))
    return (
        system.focus_mm / pitch_mm,
        float(refraction * tissue / above),
        pitch_mm / tissue / (tissue * system.rayleigh_mm),
    )
