"""The `depth_spectra` stage."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from liveoct import ArraySpec, Axis, Description, Header, InputError, stage
from liveoct_plugins.imaging.geometry import USABLE_RANGE
from liveoct_plugins.imaging.line_states import tissue_surface
from liveoct_plugins.imaging.noise import NoiseFloor, searched_depths
from liveoct_plugins.numerics.kernel import f32
from liveoct_plugins.reconstruction import Reconstruct, smoothing_basis
from liveoct_plugins.spectroscopy.cells import Cells, level_each, scale_each
from liveoct_plugins.spectroscopy.windows import Windows

UNCALIBRATED_UM_A_LINE = 169 / 51
"""The paper's, so that the smoothing spans as many lines as there."""
LEAST_REFERENCE_SHARE = 0.3
"""Of its peak. To lift weaker bands all the way would lift their noise, which colours dim tissue."""
MAX_VALUES = 64_000_000
MIN_WINDOW_SAMPLES = 4
Nanometres = Annotated[float, Field(gt=0, description="Where its power has halved.")]
Micrometres = Annotated[float, Field(ge=30, le=2000, description="The smoothing's full width, in air.")]


@stage(gives=("depth_spectra", "spectral_contrast"))
@dataclass(kw_only=True)
class DepthSpectra:
    """The spectrum that each cell of the tissue sends back, smoothed, and scaled from 0 to 1. NaN in air and noise.

    `dual` multiplies the transforms under the wide and the narrow window. `stft` squares that under the narrow one.
    The contrast is what the scaling has taken out: a spectrum's range over its mean.
    """

    method: Literal["dual", "stft"] = "dual"
    wide_nm: Nanometres = 48.0
    narrow_nm: Nanometres = 8.0
    bands: Annotated[int, Field(ge=4, le=4096)] = 32
    trim: Annotated[float, Field(ge=0, le=0.4, description="The share of the band left out at each end.")] = 0.05
    height_um: Micrometres = 123.0
    width_um: Micrometres = 169.0
    min_snr_db: Annotated[float, Field(ge=0, le=100)] = 10.0

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        system, image = description.system, description.arrays["intensity"]
        ends_nm, notes = _band_of(description)
        self._check_windows(ends_nm, description)
        self._reconstruct = Reconstruct(window="none")
        self._reconstruct.prepare(description)
        self._floor, self._searched = NoiseFloor(description), searched_depths(description)
        self._searched[round(USABLE_RANGE * description.depths) :] = 0  # what folds back leaves ghosts in colour
        self._smoothing = smoothing_basis(description.samples)
        self._dark_counts = description.arrays["spectra"].attrs.get("dark_counts", 0.0)

        short_nm, long_nm = sorted(ends_nm)
        span_per_nm = 1 / ends_nm[1] - 1 / ends_nm[0]
        pitch_um = 1000 * (description.depth_pitch_mm or 0.5e-6 / abs(span_per_nm))
        line_um = system.line_pitch_um or UNCALIBRATED_UM_A_LINE
        if not system.line_pitch_um:
            notes.append(f"no line_pitch_um, so smoothed over {self.width_um / line_um:.0f} lines")
        self._cells = Cells.for_smoothing(min(self.width_um / line_um, 2 * image.shape[0]), self.height_um / pitch_um)
        margin_nm = self.trim * (long_nm - short_nm)
        step_nm = (long_nm - short_nm - 2 * margin_nm) / (self.bands - 1)
        band = Axis(name="wavelength", size=self.bands, origin=short_nm + margin_nm, step=step_nm, unit="nm")
        axes = (*self._cells.axes(image[0], image[1]), band)
        values = np.prod([axis.size for axis in axes])
        if values > MAX_VALUES:
            raise InputError(f"a frame's spectra would be {values:,} values, over {MAX_VALUES:,}; give fewer bands")

        places = self._reconstruct.transform.resampling.grid / (description.samples - 1)
        centres = (1 / band.values() - 1 / ends_nm[0]) / span_per_nm
        wide, narrow = (width_nm / (long_nm - short_nm) for width_nm in (self.wide_nm, self.narrow_nm))
        self._windows = Windows(places, centres, wide if self.method == "dual" else None, narrow, self._cells.size_px)
        self(description.arrays["spectra"].blank(), image.blank(), ArraySpec(axes=(image[0],)).blank(), Header())
        attrs = {
            "cell_px": self._cells.size_px,
            "smoothing_cells": [len(taps) for taps in self._cells.taps],
            "windows_nm": list(self._windows_nm().values()),
        }
        return {
            "depth_spectra": ArraySpec(axes=axes, dtype="float32", notes=tuple(notes), attrs=attrs),
            "spectral_contrast": ArraySpec(axes=axes[:2], dtype="float32", range=(0, 3), tints=True),
        }

    def __call__(
        self,
        spectra: np.ndarray,
        intensity: np.ndarray,
        surface: np.ndarray,
        header: Header,
        line_state: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        spectra, background = self._reconstruct.with_background(spectra, header)
        even, flags = self._reconstruct.transform.even(spectra, background, self._reconstruct.limits)
        usable = np.isfinite(tissue_surface(surface, line_state)) & (flags == 0)
        inverse_floor, min_snr = self._searched / self._floor.of(intensity), 10 ** (self.min_snr_db / 10)
        known = self._cells.tissue(intensity, inverse_floor, np.where(usable, surface, np.nan), min_snr)
        if line_state is not None:  # a cell's colour is drawn on all its lines
            starts = np.arange(0, len(usable), self._cells.size_px[0])
            known &= np.logical_and.reduceat(usable, starts)[:, None]
        power = self._windows(even, self._inverse_reference(background), usable, known)
        level_each(power)
        result = self._cells.smoothed(power)
        return result, scale_each(result, known)

    def _inverse_reference(self, background: np.ndarray) -> np.ndarray:
        """On the even axis. A balanced detector's background says nothing of the source, and changes nothing."""
        resampling = self._reconstruct.transform.resampling
        smooth = (background - self._dark_counts) @ self._smoothing[0] @ self._smoothing[1]
        reference = np.interp(resampling.grid, resampling.places, smooth)
        if np.percentile(reference, 25) <= 0:
            return np.ones(len(reference), f32)
        return np.asarray(1 / np.maximum(reference / reference.max(), LEAST_REFERENCE_SHARE), f32)

    def _windows_nm(self) -> dict[str, float]:
        """The widths that the method uses, by their settings."""
        if self.method == "dual":
            return {"wide_nm": self.wide_nm, "narrow_nm": self.narrow_nm}
        return {"narrow_nm": self.narrow_nm}

    def _check_windows(self, ends_nm: tuple[float, float], description: Description) -> None:
        band_nm = abs(ends_nm[1] - ends_nm[0])
        least_nm = MIN_WINDOW_SAMPLES * band_nm / description.samples
        for key, width_nm in self._windows_nm().items():
            if width_nm > band_nm:
                raise InputError(f"{key} is {width_nm:g}, wider than the band of {band_nm:.4g} nm; give less")
            if width_nm < least_nm:
                raise InputError(f"{key} is {width_nm:g}, under {MIN_WINDOW_SAMPLES} samples; give over {least_nm:.2g}")
        if self.method == "dual" and self.narrow_nm > self.wide_nm:
            raise InputError(f"narrow_nm is {self.narrow_nm:g}, and wide_nm only {self.wide_nm:g}; swap them")


def _band_of(description: Description) -> tuple[tuple[float, float], list[str]]:
    """The wavelengths of the first and the last sample, and what must be said about them."""
    if ends_nm := description.system.end_wavelengths_nm:
        return ends_nm, []
    if assumed_nm := description.arrays["spectra"].attrs.get("assumed_band_nm"):
        return (assumed_nm[0], assumed_nm[1]), ["the first sample is assumed to be the shortest wavelength"]
    raise InputError(
        f"{description.source} has no wavelengths; give wavelengths_nm or band_nm in a system file (--system FILE.toml)"
    )
