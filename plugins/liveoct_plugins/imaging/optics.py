"""What the instrument does to power with depth: roll-off and focus. And the correction for both."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from liveoct import UNCORRECTED, System
from liveoct_plugins.numerics.kernel import f32, formula, inlined, kernel

_LEAST_ROLLOFF = 1e-12


class Focused(Protocol):
    """A kernel's tuple of constants that has the three numbers of `focus`."""

    @property
    def focus_px(self) -> float: ...
    @property
    def focus_shift(self) -> float: ...
    @property
    def defocus_per_px(self) -> float: ...


class Optics(NamedTuple):
    """As `rolloff` and `focus` give them."""

    rolloff: np.ndarray
    focus_px: float
    focus_shift: float
    defocus_per_px: float

    def inverse_rolloff(self) -> np.ndarray:
        """(depth,) float32."""
        return np.asarray(1 / np.maximum(self.rolloff, _LEAST_ROLLOFF), f32)


def optics_of(system: System, depths: int, tissue_pitch_mm: float) -> Optics:
    pitch_mm = tissue_pitch_mm * system.refractive_index
    return Optics(rolloff(system, depths, pitch_mm), *focus(system, pitch_mm))


@formula
def defocus(beam: Focused, surface_px: float, depth_px: Any) -> Any:
    """How far that depth lies below the focus, in Rayleigh lengths. Refraction at the surface moves the focus."""
    return (depth_px - surface_px - beam.focus_shift * (beam.focus_px - surface_px)) * beam.defocus_per_px


@formula
def focus_loss(rayleigh_lengths: Any) -> Any:
    """The factor by which power is lower, so far from the focus."""
    return f32(1) + rayleigh_lengths * rayleigh_lengths


@kernel
def sensitivity(optics: Optics, surface_px: int, depth_px: int) -> float:
    """The share of the power from that depth that roll-off and focus leave."""
    return float(optics.rolloff[depth_px] / focus_loss(defocus(optics, surface_px, depth_px)))


@inlined
def gain(inverse_rolloff: np.float32, first_defocus: np.float32, defocus_per_px: np.float32, steps: int) -> np.float32:
    """1 / sensitivity, `steps` pixels below the one with `first_defocus`. All in float32, so that loops vectorise."""
    return f32(inverse_rolloff * focus_loss(first_defocus + defocus_per_px * f32(np.int32(steps))))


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
    """The focus in air in pixels, its shift in tissue, and a pixel over the Rayleigh length in tissue."""
    if system.focus_mm is None or system.rayleigh_mm is None:
        return 0.0, 0.0, 0.0
    above, tissue, na = system.medium_index, system.refractive_index, system.na or 1e-6
    refraction = np.tan(np.arcsin(na / above)) / np.tan(np.arcsin(na / tissue))
    return (
        system.focus_mm / pitch_mm,
        float(refraction * tissue / above),
        pitch_mm / tissue / (tissue * system.rayleigh_mm),
    )


def attenuation_label_and_notes(system: System, undoes_scattering: bool = True) -> tuple[str, tuple[str, ...]]:
    """The notes say what the values are not corrected for."""
    table, notes = system.multiple_scattering, []
    if not system.has_rolloff:
        notes.append(f"{UNCORRECTED}roll-off (rolloff_w or rolloff_db)")
    if not system.has_focus:
        notes.append(f"{UNCORRECTED}focus (focus_mm and rayleigh_mm)")
    if table is None:
        notes.append(f"{UNCORRECTED}multiple scattering (calibrate --phantom)")
    elif not undoes_scattering and table[:, 1].any():
        notes.append(f"{UNCORRECTED}multiple scattering (a fit to a patch never is)")
    # A swept source has no roll-off to correct, so its absence alone is only noted.
    return "attenuation" if system.has_focus else "apparent attenuation", tuple(notes)
