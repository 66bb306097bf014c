"""The `posterior` stage."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

import liveoct
from liveoct import ArraySpec, Description, Header, Place, read_only, stage
from liveoct_plugins.attenuation.layer_prior import layer_posterior
from liveoct_plugins.attenuation.local_prior import CELLS_ACROSS, local_posterior
from liveoct_plugins.attenuation.repeats import Repeats
from liveoct_plugins.attenuation.speckle import differences, grain
from liveoct_plugins.imaging.columns import line_pitch_or_guess_um

Size = Annotated[float, Field(ge=10, le=10_000)]
PerMm = Annotated[float, Field(gt=0, le=1000)]


@stage(
    gives=("attenuation_mean", "attenuation_std"), memory="repeat", cuda="liveoct_plugins.cuda.attenuation:Posterior"
)
@dataclass(kw_only=True)
class Posterior:
    """The posterior mean and standard deviation of each pixel's attenuation.

    Each repeat of a B-scan gives the result of all its repeats so far (Eq. 18), registered, and counted by how far
    their speckle differs. The looks that an image already has from averaging or filtering are measured on it.
    """

    prior: Literal["local", "layer"] = "local"
    width_um: Size = 180.0
    depth_um: Size = 120.0
    zeta_per_mm: PerMm = 6.0e-4
    layer_mean_per_mm: PerMm | None = None

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        spec = description.arrays["attenuation"]
        cell_lines = round(self.width_um / CELLS_ACROSS / line_pitch_or_guess_um(description))
        self.pitch_mm = description.tissue_pitch_mm()
        cell_px = round(self.depth_um / CELLS_ACROSS / (self.pitch_mm * 1000))
        self.cell = (min(max(cell_lines, 1), description.lines), min(max(cell_px, 1), description.depths))
        self._repeats = Repeats()
        for repeat in range(min(description.system.scan.repeats, 2)):
            self(spec.blank(), Header(place=Place(repeat=repeat)), None, np.ones((spec.shape[0], 2)))
        self._repeats = Repeats()
        name = spec.label or "attenuation"
        return {
            "attenuation_mean": spec.model_copy(update={"label": name}),
            "attenuation_std": spec.model_copy(update={"label": f"uncertainty of the {name}"}),
        }

    def __call__(
        self,
        attenuation: np.ndarray,
        header: Header,
        attenuation_noise: np.ndarray | None = None,
        repeat_shift: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        noise = read_only(np.zeros_like(attenuation)) if attenuation_noise is None else attenuation_noise
        mu, mean_noise, repeats = self._repeats.add(attenuation, noise, repeat_shift, header.place)
        speckle = grain(differences(attenuation, noise, attenuation, noise), len(mu))
        mean, std = liveoct.empty(mu.shape), liveoct.empty(mu.shape)
        if self.prior == "local":
            local_posterior(mu, mean_noise, repeats, speckle, self.pitch_mm, *self.cell, mean, std)
        else:
            known = mu[np.isfinite(mu)]
            layer_mean = self.layer_mean_per_mm or max(known.sum(dtype=np.float64) / max(known.size, 1), 1e-6)
            looks = repeats * speckle.looks
            layer_posterior(mu, mean_noise, looks, float(layer_mean), self.zeta_per_mm, mean, std)
        return mean, std
