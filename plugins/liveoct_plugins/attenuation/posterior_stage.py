"""The `posterior` stage."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

import liveoct
from liveoct import ArraySpec, Description, Header, Place, read_only, stage
from liveoct_plugins.attenuation.layer_prior import layer_posterior
from liveoct_plugins.attenuation.local_prior import CELLS_ACROSS, local_posterior
from liveoct_plugins.attenuation.speckle import correlation, grain

ASSUMED_LINE_PITCH_UM = 6.0
Size = Annotated[float, Field(ge=10, le=10_000)]
PerMm = Annotated[float, Field(gt=0, le=1000)]


@stage(
    gives=("attenuation_mean", "attenuation_std"), memory="repeat", cuda="liveoct_plugins.cuda.attenuation:Posterior"
)
@dataclass(kw_only=True)
class Posterior:
    """The posterior mean and standard deviation of each pixel's attenuation.

    Each repeat of a B-scan gives the result of all its repeats so far (Eq. 18), counted by how far their
    speckle differs.
    """

    prior: Literal["local", "layer"] = "local"
    width_um: Size = 180.0
    depth_um: Size = 120.0
    zeta_per_mm: PerMm = 6.0e-4
    layer_mean_per_mm: PerMm | None = None

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        line_pitch_um, spec = description.system.line_pitch_um, description.arrays["attenuation"]
        cell_lines = round(self.width_um / CELLS_ACROSS / (line_pitch_um or ASSUMED_LINE_PITCH_UM))
        self.pitch_mm = description.tissue_pitch_mm()
        cell_px = round(self.depth_um / CELLS_ACROSS / (self.pitch_mm * 1000))
        self.cell = (min(max(cell_lines, 1), description.lines), min(max(cell_px, 1), description.depths))
        self._repeats = Repeats()
        for repeat in range(min(description.system.scan.repeats, 2)):
            self(spec.blank(), Header(place=Place(repeat=repeat)))
        self._repeats = Repeats()
        name = spec.label or "attenuation"
        return {
            "attenuation_mean": spec.model_copy(update={"label": name}),
            "attenuation_std": spec.model_copy(update={"label": f"uncertainty of the {name}"}),
        }

    def __call__(
        self, attenuation: np.ndarray, header: Header, attenuation_noise: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        noise = read_only(np.zeros_like(attenuation)) if attenuation_noise is None else attenuation_noise
        mu, mean_noise, looks = self._repeats.add(attenuation, noise, header.place)
        mu, mean_noise = read_only(mu), read_only(mean_noise)
        mean, std = liveoct.empty(mu.shape), liveoct.empty(mu.shape)
        if self.prior == "local":
            speckle = grain(attenuation, noise, *(CELLS_ACROSS * size for size in self.cell))
            local_posterior(mu, mean_noise, looks, speckle, self.pitch_mm, *self.cell, mean, std)
        else:
            known = mu[np.isfinite(mu)]
            layer_mean = self.layer_mean_per_mm or max(known.sum(dtype=np.float64) / max(known.size, 1), 1e-6)
            layer_posterior(mu, mean_noise, looks, float(layer_mean), self.zeta_per_mm, mean, std)
        return mean, std


class Repeats:
    """The running mean over the repeats of one B-scan."""

    def __init__(self, correlation: Callable[..., float] = correlation) -> None:
        self._correlation = correlation
        self._place: Place | None = None

    def add(self, mu: np.ndarray, noise: np.ndarray, place: Place) -> tuple[np.ndarray, np.ndarray, float]:
        """The means so far, NaN where any repeat is, and the number of independent looks in them."""
        earlier, self._place = self._place, place
        if not place.repeats(earlier):
            self._count, self._correlations = 1, 0.0
            self._last = self._means = (mu, noise)
            return mu, noise, 1.0
        self._correlations += self._correlation(*self._last, mu, noise, 0, 0)
        self._count += 1
        mean_mu, mean_noise = (
            mean + (new - mean) / np.float32(self._count) for mean, new in zip(self._means, (mu, noise), strict=True)
        )
        self._last, self._means = (mu, noise), (mean_mu, mean_noise)
        # All pairs are taken to be as alike as consecutive ones, which errs on the wide side.
        return mean_mu, mean_noise, self._count / (1 + self._correlations)
