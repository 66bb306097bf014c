"""The `a_lines` and `a_line_windows` stages: features of each line by itself, so a needle probe's one line will do."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

import liveoct
from liveoct import ArraySpec, Axis, Description, InputError, stage
from liveoct_plugins.classification.correction import Correction
from liveoct_plugins.classification.signature import TRAITS, Windows, measure
from liveoct_plugins.imaging.geometry import MIN_SKIP_PX
from liveoct_plugins.imaging.line_states import tissue_surface
from liveoct_plugins.imaging.noise import NoiseFloor
from liveoct_plugins.numerics import fftw

MIN_PIXELS = 8
MAX_VALUES = 64_000_000
_ROWS = 16
Size = Annotated[float, Field(gt=0, le=10_000)]
Blur = Annotated[float, Field(ge=0, le=10, description="Smooths the signature, in cycles a stretch.")]


@dataclass(kw_only=True)
class _Features:
    top_um: Annotated[float, Field(ge=0, le=10_000, description="Left out below the surface, for its glint.")] = 20.0
    smoothing_um: Annotated[float, Field(ge=0, le=100, description="Before reflections are counted.")] = 10.0
    min_width_um: Annotated[float, Field(ge=0, le=100, description="A reflection must be wider.")] = 4.0
    blur_cycles: Blur = 2.0
    min_snr_db: Annotated[float, Field(ge=-10, le=60, description="Of a stretch's mean power.")] = 6.0

    def _prepare(self, description: Description, length_um: float, offsets_um: np.ndarray) -> None:
        pitch_um = 1000 * description.tissue_pitch_mm()
        length = round(length_um / pitch_um)
        top_px = max(round(self.top_um / pitch_um), MIN_SKIP_PX)
        smoothing = max(round(self.smoothing_um / pitch_um), 1)
        min_run = int(self.min_width_um / pitch_um) + 1
        self._floor, self._correction = NoiseFloor(description), Correction.of(description)
        least = max(MIN_PIXELS, 2 * (smoothing + min_run))
        most = len(self._correction.inverse_rolloff) - top_px
        if not least <= length <= most:
            raise InputError(f"{length_um:g} um are {length} pixels here; give a length of {least} to {most} pixels")
        size = fftw.fast_length(length)
        if description.lines * len(offsets_um) * size > 2 * MAX_VALUES:
            raise InputError(
                f"{len(offsets_um)} windows in each of {description.lines} lines are too many; raise step_um"
            )
        starts = top_px + np.rint(offsets_um / pitch_um).astype(np.int64)
        sigma = self.blur_cycles * size / length
        reach = min(round(2 * sigma), size // 2)
        taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (sigma or 1)) ** 2).astype(np.float32)
        self.windows = Windows(
            starts, length, smoothing, min_run, pitch_um, 10 ** (self.min_snr_db / 10), taps / taps.sum()
        )
        self._plan = fftw.Plan(_ROWS, size)
        self._buffers = [
            array.view(np.float32).reshape(_ROWS, size, 2) for array in (self._plan.input, self._plan.output)
        ]
        step = 1000 / (size * pitch_um)
        self._frequency = Axis(name="frequency", size=size // 2, origin=step, step=step, unit="1/mm")
        self._measure(description.arrays["intensity"].blank(), description.arrays["surface"].blank())

    def _measure(self, intensity: np.ndarray, surface: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = len(intensity) * len(self.windows.starts)
        results = (
            liveoct.empty((count, self._frequency.size)),
            liveoct.empty(count),
            liveoct.empty((count, len(TRAITS))),
        )
        given = intensity, surface, self._floor.of(intensity), self._correction, self.windows
        measure(*given, self._plan.handle, self._buffers[0], self._buffers[1], *results)
        return results

    def _specs(self, of: str, *axes: Axis | str) -> dict[str, ArraySpec]:
        attrs = {"starts_px": self.windows.starts, "length_px": self.windows.length}
        label = "distance between reflections"
        if of == "window":
            label += ", by window"
        return {
            f"{of}_signature": ArraySpec(axes=(*axes, self._frequency), dtype="float32", unit="mm", attrs=attrs),
            f"{of}_period": ArraySpec(axes=axes, dtype="float32", unit="µm", label=label, range=(0, 200)),
            f"{of}_traits": ArraySpec(axes=(*axes, Axis(name="trait", size=len(TRAITS))), dtype="float32"),
        }


@stage(gives=("line_signature", "line_period", "line_traits"))
@dataclass(kw_only=True)
class ALines(_Features):
    """Each line's Fourier signature, and the mean distance between its bright reflections, over a span of tissue."""

    span_um: Size = 500.0

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        self._prepare(description, self.span_um, np.zeros(1))
        return self._specs("line", "line")

    def __call__(
        self, intensity: np.ndarray, surface: np.ndarray, line_state: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        return self._measure(intensity, tissue_surface(surface, line_state))


@stage(gives=("window_signature", "window_period", "window_traits"))
@dataclass(kw_only=True)
class ALineWindows(_Features):
    """The same features in a window that slides down each line."""

    blur_cycles: Blur = 0.5
    window_um: Size = 100.0
    step_um: Annotated[float, Field(ge=1, le=10_000)] = 10.0
    depth_um: Annotated[Size, Field(description="The depth that the windows cover.")] = 800.0

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        if self.depth_um < self.window_um:
            raise InputError(f"depth_um is {self.depth_um:g} and window_um {self.window_um:g}; raise the depth")
        offsets_um = np.arange(0, self.depth_um - self.window_um + 1e-6, self.step_um)
        self._prepare(description, self.window_um, offsets_um)
        middle_um = self.windows.starts[0] * self.windows.pitch_um + self.window_um / 2
        axis = Axis(name="window", size=len(offsets_um), origin=middle_um, step=self.step_um, unit="um")
        return self._specs("window", "line", axis)

    def __call__(
        self, intensity: np.ndarray, surface: np.ndarray, line_state: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        arrays = self._measure(intensity, tissue_surface(surface, line_state))
        return tuple(array.reshape(len(intensity), -1, *array.shape[1:]) for array in arrays)
