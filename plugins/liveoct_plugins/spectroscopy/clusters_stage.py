"""The `spectral_clusters` stage."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from liveoct import ArraySpec, Description, InputError, stage
from liveoct_plugins.models.model import model_for
from liveoct_plugins.models.pca import Pca
from liveoct_plugins.models.reach import Reach
from liveoct_plugins.models.svm import Svm
from liveoct_plugins.render.colours import CLASS_COLOURS
from liveoct_plugins.spectroscopy import patterns
from liveoct_plugins.spectroscopy.fitting import Fit, Fitting, Seen
from liveoct_plugins.spectroscopy.metrics import Metric, PhasorUm, measured

CONTRAST_MARGIN = 1.2


@stage(gives="spectral_cluster", memory="run", run_in="process")
@dataclass(kw_only=True)
class SpectralClusters(Fitting):
    """Groups alike spectra. It fits on the first tissue, and holds that until `ctl refit`.

    A spectrum unlike all that it was fitted on is unknown. With a `model`, its classes take the clusters' place.
    """

    metric: Metric = "pca"
    method: Literal["kmeans", "som"] = "kmeans"
    clusters: Annotated[int, Field(ge=1, le=len(CLASS_COLOURS), description="At most, if they shrink.")] = 5
    shrink: Annotated[
        float, Field(ge=0, lt=1, description="Closer than this share of the widest pair, two merge. 0: none do.")
    ] = 0.25
    components: Annotated[int, Field(ge=1, le=64, description="Of pca, and of acf's widths.")] = 3
    phasor_um: PhasorUm = 7.88
    model: Annotated[Path | None, Field(description="From liveoct train svm.")] = None

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        spec = description.arrays["depth_spectra"]
        self._expect(spec)
        self._cell_px, self._depths = spec.attrs["cell_px"], description.depths
        names = tuple(f"cluster {number}" for number in range(self.clusters))
        label, notes = "spectral cluster", spec.notes
        self._svm: Svm | None = None
        if self.model:
            model, path = model_for(self.model, "spectroscopy", description, "depth_spectra")
            self._svm = model.svm
            declared = model.specs(description, ["tissue_layers"])["tissue_layers"]
            if not self._svm or len(self._svm.pca.mean) != spec.shape[2]:
                raise InputError(f"{path}: its svm doesn't fit its setups; copy or train it again")
            names, notes = declared.class_names, notes + declared.notes
            label = declared.label.replace("tissue class by depth", "spectral class")
        elif not self._held:
            import_module("sklearn.cluster")  # now, and not while a frame waits
        own: dict[str, Any] = {"class_names": names, "label": label, "notes": notes}
        return {"spectral_cluster": ArraySpec(axes=("line", "depth"), dtype="int8", tints=True, **own)}

    def __call__(self, depth_spectra: np.ndarray, spectral_contrast: np.ndarray, surface: np.ndarray) -> np.ndarray:
        known = np.isfinite(depth_spectra[..., 0])
        spectra = depth_spectra[known]
        across, down = known.shape
        cells = np.full((across, down + 1), -1, np.int8)  # one more, for the depths past the last whole cell
        if self._svm:
            scores = self._svm.scores(spectra)
            cells[:, :-1][known] = np.where(np.isnan(scores[:, 0]), -1, scores.argmax(axis=1))
        elif fit := self._fit_for(depth_spectra, spectral_contrast):
            cells[:, :-1][known] = self._labels(spectra, spectral_contrast[known], fit)
        pixels = cells.repeat(self._cell_px[1], axis=1).repeat(self._cell_px[0], axis=0)[: len(surface), : self._depths]
        return np.where(np.arange(self._depths, dtype=np.float32) >= surface[:, None], pixels, np.int8(-1))

    def _features(self, spectra: np.ndarray, pca: Pca | None) -> np.ndarray:
        values = measured(self.metric, spectra, self._wavelengths_nm, self.phasor_um)
        return pca.scores(values) if pca else values

    def _labels(self, spectra: np.ndarray, contrast: np.ndarray, fit: Fit) -> np.ndarray:
        labels = patterns.nearest(self._features(spectra, fit.pca), np.array(fit.centres))
        is_known = fit.reach.holds(spectra, labels) if fit.reach else True
        return np.where(is_known & (contrast <= np.take(fit.contrasts, labels)), labels, -1)

    def _fitted(self, seen: Seen) -> dict[str, Any]:
        features = self._features(seen.spectra, None)
        pca = Pca.fit(features, self.components) if self.metric in ("pca", "acf") else None
        features = pca.scores(features) if pca else features
        is_som = self.method == "som"
        centres = patterns.som(features, (self.clusters,)) if is_som else patterns.k_means(features, self.clusters)
        if self.shrink and not is_som:
            pairs = ((others, np.isfinite(others[:, 0])) for others in (seen.beside, seen.below))
            speckle = [features[paired] - self._features(others[paired], pca) for others, paired in pairs]
            centres = patterns.shrunk(features, centres, self.shrink, speckle)
        used, labels = np.unique(patterns.nearest(features, centres), return_inverse=True)
        order = patterns.ordered(centres[used], np.array(Reach.fit(seen.spectra, labels).means))
        reach = Reach.fit(seen.spectra, np.argsort(order)[labels])
        contrasts = [CONTRAST_MARGIN * np.percentile(seen.contrast[labels == label], 99) for label in order]
        return {"pca": pca, "centres": centres[used][order].tolist(), "reach": reach, "contrasts": contrasts}
