"""The `attenuation` stage."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

import liveoct
from liveoct import ArraySpec, Description, stage
from liveoct_plugins.attenuation import multiple_scattering
from liveoct_plugins.attenuation.estimate import Model, estimate
from liveoct_plugins.imaging.geometry import MIN_SKIP_PX, usable_depths
from liveoct_plugins.imaging.line_states import tissue_surface
from liveoct_plugins.imaging.noise import NoiseFloor, ignored_depths
from liveoct_plugins.imaging.optics import attenuation_label_and_notes, optics_of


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
        optics = optics_of(system, depths, pitch_mm)
        inverse_rolloff = optics.inverse_rolloff()
        inverse_rolloff[ignored_depths(description)] = np.nan
        self.floor = NoiseFloor(description)
        self.model = Model(
            inverse_rolloff[: usable_depths(description)],
            optics.focus_px,
            optics.focus_shift,
            optics.defocus_per_px,
            pitch_mm,
            skip_px=max(math.ceil(self.skip_um / 1000 / pitch_mm), MIN_SKIP_PX if self.skip_um else 0),
            min_snr=10 ** (self.min_snr_db / 10),
            first_order=self.formula == "first-order",
            tail=self.tail,
        )
        self.scattering_tables = multiple_scattering.tables(system)
        self(description.arrays["intensity"].blank(), description.arrays["surface"].blank())
        label, notes = attenuation_label_and_notes(system)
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
