"""Classes by Fourier signature, by periodicity, or by whichever of the two is more confident."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from liveoct_plugins.classification.signature import TRAITS, signature_errors
from liveoct_plugins.models.decision import Limits, Part, margin

Technique = Literal["fourier", "periodicity", "combined"]


class Templates(Part):
    """What each class looks like. The two scales turn each technique's margin into log odds."""

    frequencies_per_mm: list[float] = Field(min_length=2)
    signatures: list[list[float]]
    period_edges_um: list[float]
    log_histograms: list[list[float]]
    """By class, then by bin. The first bin is for a line with under two reflections."""
    fourier_scale: PositiveFloat
    periodicity_scale: PositiveFloat
    limits: Limits
    """Of the traits, then of the best class's error."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        rows = ((self.signatures, len(self.frequencies_per_mm)), (self.log_histograms, len(self.period_edges_um) + 1))
        if any(len(table) != len(self.signatures) or any(len(row) != size for row in table) for table, size in rows):
            raise ValueError("has tables whose sizes don't fit their axes")
        if len(self.limits.low) != len(TRAITS) + 1:
            raise ValueError(f"must have {len(TRAITS) + 1} limits")
        return self


class Matcher:
    """Templates, on the frequencies that a stream's signatures have."""

    def __init__(self, templates: Templates, frequencies_per_mm: np.ndarray, technique: Technique) -> None:
        self._templates, self._technique = templates, technique
        signatures = [np.interp(frequencies_per_mm, templates.frequencies_per_mm, row) for row in templates.signatures]
        self._signatures, self._step = np.array(signatures, np.float32), np.float32(frequencies_per_mm[0])
        self._edges_um = np.array(templates.period_edges_um, np.float32)
        self._by_bin = np.array(templates.log_histograms, np.float32).T.copy()

    def errors(self, signature: np.ndarray) -> np.ndarray:
        """(stretch, class): the area between two signatures, from 0 to 2."""
        return np.asarray(signature_errors(signature, self._signatures) * self._step)

    def log_heights(self, period_um: np.ndarray) -> np.ndarray:
        return self._by_bin.take(np.searchsorted(self._edges_um, period_um), axis=0)

    def scores(self, signature: np.ndarray, period_um: np.ndarray, traits: np.ndarray) -> np.ndarray:
        """(stretch, class): log odds, or NaN for unknown."""
        errors, templates = self.errors(signature), self._templates
        scores: np.ndarray = errors * np.float32(-templates.fourier_scale)
        if self._technique != "fourier":
            periodic = self.log_heights(period_um) * np.float32(templates.periodicity_scale)
            is_better = (margin(periodic) > margin(scores)) | (self._technique == "periodicity")
            scores = np.where(is_better[:, None], periodic, scores)
        least = np.minimum.reduce(list(errors.T))
        scores[~templates.limits.hold(np.column_stack([traits, least]))] = np.nan
        return scores
