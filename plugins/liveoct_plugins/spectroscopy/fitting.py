"""What the stages that learn from the first frames share: gathering tissue, and then holding the fit."""

import logging
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from liveoct import ArraySpec, validate
from liveoct_plugins.models.decision import Part
from liveoct_plugins.models.pca import Pca
from liveoct_plugins.models.reach import Reach

log = logging.getLogger(__name__)

MIN_AREAS = 2
"""A fit waits until it has seen tissue of so many times the smoothing's area."""
MAX_CELLS = 20_000


class Fit(Part):
    spectra: list[float]
    """What kind it was made for: the axis of wavelengths, then the windows."""
    pca: Pca | None = None
    centres: list[list[float]] = Field(default=[])
    """Of clusters, or of a map's units."""
    reach: Reach | None = None
    contrasts: list[float] = Field(default=[])
    """Of each cluster, the most that belongs to it. Scaled, a flat spectrum's speckle would pass for any shape."""


class Seen(NamedTuple):
    spectra: np.ndarray
    """(cell, band)."""
    beside: np.ndarray
    below: np.ndarray
    """Both the same: the spectra one smoothing away, which have other speckle. NaN where there is none."""
    contrast: np.ndarray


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
        self._smoothing_cells = spec.attrs.get("smoothing_cells", (1, 1))
        width, height = self._smoothing_cells
        self._min_cells = max(MIN_AREAS * min(width, spec.shape[0]) * height, 64)
        self._seen: list[Seen] = []
        held = validate(Fit, self.fit, "its recorded fit") if self.fit else None
        self._held = held if held and held.spectra == self._kind else None

    def _fit_for(self, depth_spectra: np.ndarray, contrast: np.ndarray) -> Fit | None:
        known = np.isfinite(contrast)
        if self._held or not known.any():
            return self._held
        step = math.ceil(known.sum() * self.fit_frames / MAX_CELLS)
        across, down = (index[::step] for index in np.nonzero(known))
        width, height = self._smoothing_cells
        padded = np.pad(depth_spectra, ((0, width), (0, height), (0, 0)), constant_values=np.nan)
        cells = (padded[across, down], padded[across + width, down], padded[across, down + height])
        self._seen.append(Seen(*cells, contrast[across, down]))
        if len(self._seen) >= self.fit_frames and sum(len(seen.spectra) for seen in self._seen) >= self._min_cells:
            whole = Seen(*map(np.concatenate, zip(*self._seen, strict=True)))
            self._seen = []
            self._held = Fit(spectra=self._kind, **self._fitted(whole))
            self.fit = self._held.model_dump()
        elif len(self._seen) == 1:
            reason = f"fit_frames is {self.fit_frames}" if self.fit_frames > 1 else "this one has too little tissue"
            log.warning("the stain waits for more frames to fit on, since %s; until then it is unknown", reason)
        return self._held
