"""The `surface` stage."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from liveoct import Description, stage
from liveoct_plugins.kernel import f32
from liveoct_plugins.structure.noise import NoiseFloor, ignored_depths
from liveoct_plugins.structure.surface import find_surface


@stage(gives="surface", cuda="liveoct_plugins.cuda.structure:Surface")
@dataclass(kw_only=True)
class Surface:
    """The depth pixel of the tissue's leading edge in each line, or NaN where there is none."""

    min_snr_db: Annotated[float, Field(ge=0, le=100, description="How far tissue rises over the noise floor.")] = 6.0
    min_thickness_px: Annotated[int, Field(ge=1, le=256, description="Thinner reflections are not tissue.")] = 7

    def prepare(self, description: Description) -> None:
        self.floor = NoiseFloor(description)
        self.searched = (~ignored_depths(description)).astype(f32)
        self(description.arrays["intensity"].blank())

    def __call__(self, intensity: np.ndarray) -> np.ndarray:
        inverse_floor = self.searched / self.floor.of(intensity)
        return find_surface(intensity, inverse_floor, 10 ** (self.min_snr_db / 10), self.min_thickness_px)
