"""The `attenuation` stage."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

import liveoct
from liveoct import UNCORRECTED, ArraySpec, Description, System, stage
from liveoct_plugins.attenuation import multiple_scattering
from liveoct_plugins.attenuation.estimate import Model, estimate
from liveoct_plugins.imaging import optics
from liveoct_plugins.imaging.geometry import usable_depths
from liveoct_plugins.imaging.line_states import tissue_surface
from liveoct_plugins.imaging.noise import NoiseFloor, ignored_depths
from liveoct_plugins.numerics.kernel import f32

MIN_SKIP_PX = 3


@stage(gives=("attenuation", "attenuation_noise"), cuda="liveoct_plugins.cuda.attenuation:Attenuation")
@dataclass(kw_only=True)
class Attenuation:
    """The attenuation coefficient of each pixel, in 1/mm of tissue, and the noise floor in the same units.

    Values are as speckled as the intensity, and noise makes some negative. Their means are unbiased.
    """

    skip_um: Annotated[float, Field(ge=0, le=1000, description="Left out below the surface, for its glint.")] = 25.0
    min_snr_db: Annotated[float, Field(ge=-10, le=60, description="Where the signal is taken to end.")] = -4.0
    formula: Literal["log", "first-order"] = "log"
    tail: bool = True

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        system, depths, pitch_mm = description.system, description.depths, description.tissue_pitch_mm()
        description.require_scale()
        air_pitch_mm = pitch_mm * system.refractive_index
        inverse_rolloff = 1 / np.maximum(optics.rolloff(system, depths, air_pitch_mm), 1e-12)
        inverse_rolloff[ignored_depths(description)] = np.nan
        self.floor = NoiseFloor(description)
        self.model = Model(
            inverse_rolloff[: usable_depths(description)].astype(f32),
            *optics.focus(system, air_pitch_mm),
            pitch_mm,
            skip_px=max(math.ceil(self.skip_um / 1000 / pitch_mm), MIN_SKIP_PX if self.skip_um else 0),
            min_snr=10 ** (self.min_snr_db / 10),
            first_order=self.formula == "first-order",
            tail=self.tail,
        )
        self.scattering_tables = multiple_scattering.tables(system)
        self(description.arrays["intensity"].blank(), description.arrays["surface"].blank())
        label, notes = label_and_notes(system)
        spec = ArraySpec(axes=("line", "depth"), dtype="float32", unit="1/mm", notes=notes + self.floor.notes)
        return {
            "attenuation": spec.model_copy(update={"label": label}),
            "attenuation_noise": spec.model_copy(update={"label": f"noise floor of the {label}"}),
        }

    def __call__(
        self, intensity: np.ndarray, surface: np.ndarray, line_state: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        surface = tissue_surface(surface, line_state)
        mu, noise = liveoct.empty(intensity.shape), liveoct.empty(intensity.shape)
        estimate(intensity, surface, self.floor.of(intensity), self.model, mu, noise)
        if len(self.scattering_tables):
            multiple_scattering.undo(
                mu, noise, surface, self.scattering_tables, self.model.skip_px, self.model.pitch_mm
            )
        return mu, noise


def label_and_notes(system: System, undoes_scattering: bool = True) -> tuple[str, tuple[str, ...]]:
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
