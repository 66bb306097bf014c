"""The continuous stains: `spectral_metric`, whose value is drawn as a hue, and `spectral_rgb`."""

from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from liveoct import ArraySpec, Axis, Description, stage
from liveoct_plugins.models.pca import Pca
from liveoct_plugins.spectroscopy import patterns
from liveoct_plugins.spectroscopy.fitting import Fitting, Seen
from liveoct_plugins.spectroscopy.metrics import (
    ACF_LEVELS,
    PhasorUm,
    acf_widths,
    centre_of_mass,
    phasor,
    sub_bands,
)

COM_RANGE_SHARE = 0.3
"""Of the band, to each side of its middle."""
PCA_FULL_SCORE = 0.25
"""Fixed, so that what speckle does to one material stays pale."""


@stage(gives="spectral_metric")
@dataclass(kw_only=True)
class SpectralMetric:
    """One number for each spectrum: its centre of mass, the width of its autocorrelation, or a part of its phasor."""

    metric: Literal["com", "acf", "phasor-g", "phasor-s"] = "com"
    acf_level: Annotated[float, Field(ge=0.05, le=0.95, description="To the nearest 0.05.")] = 0.5
    phasor_um: PhasorUm = 7.88

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        spec = description.arrays["depth_spectra"]
        self._wavelengths_nm = spec[2].values()
        middle_nm, band_nm = self._wavelengths_nm.mean(), np.ptp(self._wavelengths_nm)
        if self.metric == "com":
            label, unit = "centre of mass", "nm"
            ends = (middle_nm - COM_RANGE_SHARE * band_nm, middle_nm + COM_RANGE_SHARE * band_nm)
        elif self.metric == "acf":
            label, unit = "autocorrelation width", "nm"
            ends = (0, 2 * (1 - self.acf_level) * band_nm)
        else:
            label, unit = self.metric.replace("-", " "), ""
            ends = (-0.6, 0.6)
        own: dict[str, Any] = {"label": label, "unit": unit, "range": ends, "notes": spec.notes}
        return {"spectral_metric": ArraySpec(axes=(spec[0], spec[1]), dtype="float32", tints=True, **own)}

    def __call__(self, depth_spectra: np.ndarray) -> np.ndarray:
        result = depth_spectra[..., 0].copy()
        known = np.isfinite(result)
        spectra, wavelengths_nm = depth_spectra[known], self._wavelengths_nm
        if self.metric == "com":
            result[known] = centre_of_mass(spectra, wavelengths_nm)[:, 0]
        elif self.metric == "acf":
            level = np.abs(ACF_LEVELS - self.acf_level).argmin()
            result[known] = acf_widths(spectra, wavelengths_nm[1] - wavelengths_nm[0])[:, level]
        else:
            g, s = phasor(spectra, wavelengths_nm, self.phasor_um).T
            result[known] = s if self.metric == "phasor-s" else g
        return result


@stage(gives="spectral_rgb", memory="run", run_in="process")
@dataclass(kw_only=True)
class SpectralRgb(Fitting):
    """Red, green and blue from 0 to 1: three principal components, thirds of the band, or a place in a cubic map.

    `pca` and `som` fit on the first tissue, and hold that until `ctl refit`.
    """

    method: Literal["pca", "sub", "som"] = "pca"
    som_units: Annotated[int, Field(ge=2, le=12, description="Along each side.")] = 10

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        spec = description.arrays["depth_spectra"]
        self._expect(spec)
        if self.method != "sub" and not self._held:
            import_module("sklearn.decomposition")  # now, and not while a frame waits
        label = {"pca": "PCA", "sub": "sub-bands", "som": "SOM"}[self.method] + " as colour"
        axes = (spec[0], spec[1], Axis(name="colour", size=3, unit=""))
        return {"spectral_rgb": ArraySpec(axes=axes, dtype="float32", tints=True, label=label, notes=spec.notes)}

    def __call__(self, depth_spectra: np.ndarray, spectral_contrast: np.ndarray) -> np.ndarray:
        known = np.isfinite(depth_spectra[..., 0])
        spectra = depth_spectra[known]
        colours = np.full((*known.shape, 3), np.nan, np.float32)
        if self.method == "sub":
            colours[known] = sub_bands(spectra)[:, ::-1]
            return colours
        fit = self._fit_for(depth_spectra, spectral_contrast)
        if not (fit and fit.pca):
            return colours
        scores = fit.pca.scores(spectra)
        if self.method == "pca":
            colours[known] = np.clip(0.5 + scores / PCA_FULL_SCORE / 2, 0, 1)
        else:
            places = patterns.som_places((self.som_units,) * 3) / (self.som_units - 1)
            colours[known] = places[patterns.nearest(scores, np.array(fit.centres))]
        return colours

    def _fitted(self, seen: Seen) -> dict[str, Any]:
        pca = Pca.fit(seen.spectra, 3)
        if self.method == "pca":
            return {"pca": pca}
        return {"pca": pca, "centres": patterns.som(pca.scores(seen.spectra), (self.som_units,) * 3).tolist()}
