"""The `surface` stage."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from liveoct import Description, stage
from liveoct_plugins.imaging.columns import column_means
from liveoct_plugins.imaging.noise import NoiseFloor, searched_depths
from liveoct_plugins.numerics.kernel import kernel
from liveoct_plugins.structure.surface import MAX_JUMP_THICKNESSES, find_edges, starts_by_line, without_outliers
from liveoct_plugins.structure.tops import Search, find_tops, search_for


@stage(gives="surface", cuda="liveoct_plugins.cuda.structure:Surface")
@dataclass(kw_only=True)
class Surface:
    """The depth pixel of the tissue's own edge in each line, below glass, film, sheath and fluid. NaN for none."""

    min_snr_db: Annotated[float, Field(ge=0, le=100, description="How far tissue rises over the noise floor.")] = 6.0
    min_thickness_px: Annotated[int, Field(ge=1, le=256, description="Thinner reflections are not tissue.")] = 7

    def prepare(self, description: Description) -> None:
        self.floor = NoiseFloor(description)
        self.searched = searched_depths(description)
        self.search = search_for(description, 10 ** (self.min_snr_db / 10), self.min_thickness_px)
        self(description.arrays["intensity"].blank())

    def __call__(self, intensity: np.ndarray) -> np.ndarray:
        return _find(intensity, self.searched / self.floor.of(intensity), self.search)


@kernel
def _find(intensity: np.ndarray, inverse_floor: np.ndarray, search: Search) -> np.ndarray:
    tops = find_tops(column_means(intensity, search.bounds), inverse_floor, search)
    edges = find_edges(intensity, inverse_floor, starts_by_line(tops, search), search)
    return without_outliers(edges, MAX_JUMP_THICKNESSES * search.thickness_px)
