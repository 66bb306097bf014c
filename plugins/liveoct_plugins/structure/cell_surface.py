"""The `cell_surface` stage."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from liveoct import Description, stage
from liveoct_plugins.imaging.columns import column_means, highest, over_floor, running_minimum
from liveoct_plugins.imaging.noise import NoiseFloor, searched_depths
from liveoct_plugins.numerics.kernel import NAN, f32, kernel
from liveoct_plugins.structure.surface import without_outliers
from liveoct_plugins.structure.tops import IS_UNDER_FLUID, TOP_PX, Search, find_tops, search_for

THICKNESS_PX = 10
"""More than any one reflection is wide."""
BELOW_BRIGHTEST = 1 / 50


@stage(gives="surface")
@dataclass(kw_only=True)
class CellSurface:
    """The leading edge of tissue that may be dark inside, as fat is: the first reflection of an unbroken run of them.

    The top of a coverslip has a wider gap behind it, and is passed over. So is turbid fluid.
    """

    max_cell_um: Annotated[float, Field(gt=0, le=1000, description="The widest gap within tissue.")] = 125.0
    min_snr_db: Annotated[float, Field(ge=0, le=100, description="How far a wall rises over the noise floor.")] = 10.0

    def prepare(self, description: Description) -> None:
        self._gap_px = max(round(self.max_cell_um / 1000 / description.tissue_pitch_mm()), 1)
        self._floor, self._searched = NoiseFloor(description), searched_depths(description)
        search = search_for(description, 10 ** (self.min_snr_db / 10), THICKNESS_PX)
        self._search = search._replace(cell_px=self._gap_px)
        self(description.arrays["intensity"].blank())

    def __call__(self, intensity: np.ndarray) -> np.ndarray:
        return _find(intensity, self._searched / self._floor.of(intensity), self._search, self._gap_px)


@kernel
def _find(intensity: np.ndarray, inverse_floor: np.ndarray, search: Search, gap_px: int) -> np.ndarray:
    """A closing over the gap, then an opening over the thickness."""
    lines, depths = intensity.shape
    edges, scratch = np.full(lines, NAN), np.empty((2, depths + gap_px), f32)
    snr, negated, dilated = np.empty(depths, f32), np.zeros(depths + gap_px - 1, f32), np.empty(depths, f32)
    if depths < gap_px + THICKNESS_PX:
        return edges
    tops = find_tops(column_means(intensity, search.bounds), inverse_floor, search)
    column = 0
    for line in range(lines):
        if line >= search.bounds[column, 1]:
            column += 1
        over_floor(intensity[line], inverse_floor, snr)
        if tops[IS_UNDER_FLUID, column]:
            snr[: int(tops[TOP_PX, column])] = 0
        behind = negated[gap_px - 1 :]
        for depth in range(depths):
            behind[depth] = -snr[depth]
        lowest = running_minimum(negated, gap_px, scratch)
        for depth in range(depths):
            dilated[depth] = -lowest[depth]  # the brightest pixel up to a gap above
        lasting = running_minimum(dilated, gap_px + THICKNESS_PX, scratch)
        peak = highest(lasting)
        if peak >= search.min_snr:
            edge, threshold = 0, max(f32(search.min_snr), f32(BELOW_BRIGHTEST) * peak)
            while lasting[edge] < threshold and edge < len(lasting) - 1:
                edge += 1
            edges[line] = edge
    return without_outliers(edges, gap_px // 2)
