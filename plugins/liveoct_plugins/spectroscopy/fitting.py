"""What the stages that learn from the first frames share: gathering tissue, and then holding the fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from liveoct import ArraySpec, validate
from liveoct_plugins.classification.decision import Part
from liveoct_plugins.spectroscopy.metrics import Pca
from liveoct_plugins.spectroscopy.reach import Reach

MIN_AREAS = 4
"""A fit waits until it has seen tissue of so many times the smoothing's area."""
MAX_CELLS = 20_000


class Fit(Part):
    spectra: list[float]
    """What kind it was made for: the axis of wavelengths, then the windows."""
    pca: Pca | None = None
    centres: list[list[float]] = Field(default=[])
    """Of clusters, or of a map's units."""
    reach: Reach | None = None


class Seen(NamedTuple):
    spectra: np.ndarray
    """(cell, band)."""
    neighbours: np.ndarray
    """(cell, band): the spectrum one smoothing width to the side, which has other speckle. NaN where there is none."""


@dataclass(kw_only=True)
class Fitting(ABC):
    """The fit is made in the call that brings the last frame needed, in the stage's own process."""

    fit_frames: Annotated[int, Field(ge=1, le=1000, description="The frames with tissue to fit on, at least.")] = 1

    fit = None  # type: dict[str, Any] | None

    @abstractmethod
    def _fitted(self, seen: Seen) -> dict[str, Any]:
        """The fields of a `Fit`."""

    def _expect(self, spec: ArraySpec) -> None:
        """A fit outlasts every change that leaves the spectra the same kind."""
        band, self._wavelengths_nm = spec[2], spec[2].values()
        self._kind = [band.size, round(band.origin, 1), round(band.step, 3), *spec.attrs.get("windows_nm", ())]
        self._width_cells, height_cells = spec.attrs.get("smoothing_cells", (1, 1))
        self._min_cells = max(MIN_AREAS * min(self._width_cells, spec.shape[0]) * height_cells, 64)
        self._seen: list[Seen] = []
        held = validate(Fit, self.fit, "its recorded fit") if self.fit else None
        self._held = held if held and held.spectra == self._kind else None

    def _fit_for(self, depth_spectra: np.ndarray, known: np.ndarray) -> Fit | None:
        if self._held or not known.any():
            return self._held
        across, down = (index[:: -(-known.sum() * self.fit_frames // MAX_CELLS)] for index in np.nonzero(known))
        beside = across + self._width_cells
        neighbours = np.where((beside < len(known))[:, None], depth_spectra[beside % len(known), down], np.nan)
        self._seen.append(Seen(depth_spectra[across, down], neighbours))
        if len(self._seen) >= self.fit_frames and sum(len(seen.spectra) for seen in self._seen) >= self._min_cells:
            whole, self._seen = Seen(*map(np.concatenate, zip(*self._seen, strict=True))), []
            self._held = Fit(spectra=self._kind, **self._fitted(whole))
            self.fit = self._held.model_dump()
        return self._held
