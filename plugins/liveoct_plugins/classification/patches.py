"""The `patches` stage."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

import liveoct
from liveoct import ArraySpec, Axis, Description, InputError, stage
from liveoct_plugins.classification.correction import Correction, correct
from liveoct_plugins.classification.patch_grid import MIN_USABLE_SHARE, PatchGrid, nearest_usable
from liveoct_plugins.imaging.geometry import MIN_SKIP_PX
from liveoct_plugins.imaging.line_states import tissue_surface
from liveoct_plugins.imaging.noise import NoiseFloor
from liveoct_plugins.imaging.optics import attenuation_label_and_notes
from liveoct_plugins.numerics.kernel import NAN, brief_kernel, f32, fast_log, kernel

FIT_BINS = 10
MIN_ROWS = 2 * FIT_BINS
MIN_COLUMNS = 4
LOWER_HALF_SHARE = 0.25
"""Of the SNR that the upper half needs."""
DARKEST_SHARE = 0.01
"""Of the noise floor. It keeps the logarithm of a dark speckle finite."""
Size = Annotated[float, Field(gt=0, le=10_000)]


@stage(
    gives=("patches", "patch_attenuation", "patch_i0", "patch_contrast", "patch_of_line"),
    cuda="liveoct_plugins.cuda.patches:Patches",
)
@dataclass(kw_only=True)
class Patches:
    """Patches that follow the surface, corrected for roll-off and focus, and the fit of I0 exp(-2 mu z) to each.

    A patch is the natural logarithm of power, less the floor's share and its mean. With too little signal, or too
    few lines, it is NaN.
    """

    depth_um: Size = 300.0
    width_um: Size = 200.0
    top_um: Annotated[float, Field(ge=0, le=10_000, description="Below the surface, in tissue.")] = 40.0
    overlap_um: Annotated[float, Field(ge=0, le=10_000)] = 40.0
    min_snr_db: Annotated[float, Field(ge=-10, le=60, description="Of a patch's upper half.")] = 6.0

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        self.pitch_mm, line_pitch_um = description.tissue_pitch_mm(), description.system.line_pitch_um
        if line_pitch_um is None:
            raise InputError(f"{description.source} has no spacing of lines; give line_pitch_um in a system file")
        self.rows, columns = round(self.depth_um / 1000 / self.pitch_mm), round(self.width_um / line_pitch_um)
        self.top_px = max(round(self.top_um / 1000 / self.pitch_mm), MIN_SKIP_PX)
        self.floor, self.correction = NoiseFloor(description), Correction.of(description)
        depths = len(self.correction.inverse_rolloff) - self.top_px
        if not (MIN_ROWS <= self.rows <= depths and MIN_COLUMNS <= columns <= description.lines):
            raise InputError(
                f"a patch would be {self.rows} pixels deep and {columns} lines wide; change depth_um or width_um "
                f"to make that {MIN_ROWS} to {depths}, and from {MIN_COLUMNS} up to the frame's {description.lines}"
            )
        if self.overlap_um > 0.9 * self.width_um:
            raise InputError(f"overlap_um is {self.overlap_um:g} and width_um {self.width_um:g}; lower the overlap")
        grid = PatchGrid(description.lines, columns, round(self.overlap_um / line_pitch_um))
        self.columns, self.starts, self.nearest = columns, grid.starts, grid.nearest
        self(description.arrays["intensity"].blank(), description.arrays["surface"].blank())

        name, notes = attenuation_label_and_notes(description.system, undoes_scattering=False)
        each = ArraySpec(axes=(grid.axis,), dtype="float32", notes=notes + self.floor.notes)
        pixels = (Axis(name="row", size=self.rows), Axis(name="column", size=columns))
        return {
            "patches": each.model_copy(update={"axes": (grid.axis, *pixels), "range": (-5, 5)}),
            "patch_attenuation": each.model_copy(update={"unit": "1/mm", "label": f"{name}, fitted to patches"}),
            "patch_i0": each.model_copy(update={"unit": "counts^2", "label": "I0, fitted to patches"}),
            "patch_contrast": each.model_copy(update={"label": "speckle contrast of patches", "range": (0, 2)}),
            "patch_of_line": ArraySpec(axes=("line",), dtype="int32"),
        }

    def __call__(
        self, intensity: np.ndarray, surface: np.ndarray, line_state: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        surface = tissue_surface(surface, line_state)
        power, noise = (liveoct.empty((len(intensity), self.rows)) for _ in range(2))
        usable = _flatten(intensity, surface, self.floor.of(intensity), self.correction, self.top_px, power, noise)
        patches = liveoct.empty((len(self.starts), self.rows, self.columns))
        min_snr = 10 ** (self.min_snr_db / 10)
        fits = _cut(power, noise, usable, self.starts, patches, self.top_px, self.pitch_mm, min_snr)
        return patches, *fits, _patch_of_line(usable, fits[0], self.nearest)


@brief_kernel
def _patch_of_line(usable: np.ndarray, attenuation: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    return np.where(usable & np.isfinite(attenuation)[nearest], nearest, np.int32(-1))


@kernel
def _flatten(
    intensity: np.ndarray,
    surface: np.ndarray,
    floor: np.ndarray,
    correction: Correction,
    top_px: int,
    power: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """Each line from `top_px` below its surface. Returns which are usable."""
    usable, rows = np.zeros(len(intensity), np.bool_), power.shape[1]
    for line in range(len(intensity)):
        if 0 <= surface[line] <= len(correction.inverse_rolloff) - top_px - rows:
            start = round(surface[line]) + top_px
            correct(intensity[line], surface[line], floor, start, correction, power[line], noise[line])
            total = f32(0)
            for row in range(rows):
                total += power[line, row]
            usable[line] = total < np.inf
    return usable


@kernel
def _cut(
    power: np.ndarray,
    noise: np.ndarray,
    usable: np.ndarray,
    starts: np.ndarray,
    patches: np.ndarray,
    top_px: float,
    pitch_mm: float,
    min_snr: float,
) -> np.ndarray:
    """Fill `patches`. Returns (3, patch): attenuation in 1/mm, I0, and power's standard deviation over its mean."""
    _, rows, columns = patches.shape
    fits, logs = np.full((3, len(starts)), NAN), np.empty((columns, rows), f32)
    mean, square, floor, lift = np.empty(rows, f32), np.empty(rows, f32), np.empty(rows, f32), np.empty(rows, f32)
    lines = nearest_usable(usable)
    patches[:] = NAN
    if not usable.any():
        return fits
    for patch in range(len(starts)):
        mean[:] = square[:] = floor[:] = 0
        used, total = 0, f32(0)
        for column in range(columns):
            line = lines[starts[patch] + column]
            own, floors, log = power[line], noise[line], logs[column]
            for row in range(rows):
                log[row] = fast_log(max(own[row], max(f32(DARKEST_SHARE) * floors[row], f32(1e-35))))
                total += log[row]
            if line == starts[patch] + column:
                used += 1
                for row in range(rows):
                    mean[row], floor[row] = mean[row] + own[row], floor[row] + floors[row]
                    square[row] += own[row] / floors[row] * own[row]
        upper = mean[: rows // 2].sum() / floor[: rows // 2].sum()
        lower = mean[rows // 2 :].sum() / floor[rows // 2 :].sum()
        if used < MIN_USABLE_SHARE * columns or not (upper > 1 + min_snr and lower > 1 + LOWER_HALF_SHARE * min_snr):
            continue
        attenuation, summed_i0 = _fit(mean, floor, top_px, pitch_mm)
        if np.isnan(attenuation):
            continue
        # The floor flattens the decay, and would make dim white matter look like tumour to a network.
        for row in range(rows):
            lift[row] = np.log1p(floor[row] / (summed_i0 * np.exp(-2 * attenuation * (top_px + row) * pitch_mm)))
        level = total / f32(rows * columns) - lift.mean()
        for row in range(rows):
            for column in range(columns):
                patches[patch, row, column] = logs[column, row] - lift[row] - level
        variance = 0.0
        for row in range(rows):
            variance += square[row] * (floor[row] / mean[row]) / mean[row] - 1 if mean[row] > 0 else 0.0
        fits[0, patch] = attenuation
        fits[1, patch], fits[2, patch] = summed_i0 / used, np.sqrt(max(variance / rows, 0))
    return fits


@kernel
def _fit(power: np.ndarray, floor: np.ndarray, top_px: float, pitch_mm: float) -> tuple[float, float]:
    """A straight line through ln(power - floor) against depth. Bins near the floor count less, as they scatter more."""
    rows = len(power)
    total = sum_z = sum_y = sum_zz = sum_zy = 0.0
    for index in range(FIT_BINS):
        first, end = index * rows // FIT_BINS, (index + 1) * rows // FIT_BINS
        measured = power[first:end].mean()
        signal = measured - floor[first:end].mean()
        if signal > 0:
            weight, y = (end - first) * (signal / measured) ** 2, np.log(signal)
            z = (top_px + (first + end - 1) / 2) * pitch_mm
            total += weight
            sum_z += weight * z
            sum_y += weight * y
            sum_zz += weight * z * z
            sum_zy += weight * z * y
    spread = total * sum_zz - sum_z * sum_z
    if not spread > 1e-6 * total * sum_zz:  # all its light is in one bin: a reflector, not tissue
        return np.nan, np.nan
    slope = (total * sum_zy - sum_z * sum_y) / spread
    return -slope / 2, np.exp((sum_y - slope * sum_z) / total)
