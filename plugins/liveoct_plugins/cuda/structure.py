"""The noise floor, `surface`, `line_state` and `en_face` on the GPU.

The card reduces each frame to the means of a few columns, and the CPU's own kernels judge those.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cupy
import numpy as np

from liveoct import Deferred, Description, Header, read_only
from liveoct_plugins.cuda import judging
from liveoct_plugins.cuda.program import Program, blank_batch, on_card, on_host
from liveoct_plugins.imaging import columns, noise
from liveoct_plugins.line_state import profile, stage
from liveoct_plugins.structure import en_face, surface, surface_stage


class Kernels(Program):
    def __init__(self, description: Description) -> None:
        super().__init__("structure.cu", columns, surface, LINES=description.lines, DEPTHS=description.depths)
        self._lines = description.lines

    def column_means(self, intensity: Any, bounds: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """(column, depth), on the host. Each column has its `bounds` within the frame that `frames` gives it."""
        means = cupy.empty((len(bounds), intensity.shape[2]), np.float32)
        if len(bounds):
            in_batch = on_card(bounds + self._lines * frames[:, None], np.int32)
            self("column_means", len(bounds), 128, intensity, in_batch, means)
        return on_host(means)

    def even_column_means(self, intensity: Any, bounds: np.ndarray) -> np.ndarray:
        """(frame, column, depth), on the host, where all frames have the same columns."""
        count = len(intensity)
        means = self.column_means(intensity, np.tile(bounds, (count, 1)), np.arange(count).repeat(len(bounds)))
        return means.reshape(count, len(bounds), -1)

    def slab_means(self, values: Any, surface: Any, top_px: int, bottom_px: int) -> np.ndarray:
        """(frame, line), on the host."""
        means = cupy.empty(surface.shape, np.float32)
        self("slab_mean", surface.size, 32, values, values.shape[2], surface, top_px, bottom_px, means)
        return on_host(means)


def by_frame(array: Any, frames: int) -> Sequence[Any]:
    """A small array on the host, or None for each frame if nobody gives it."""
    return [None] * frames if array is None else list(read_only(array.get()))


def blank_inputs(description: Description) -> tuple[Any, Any, Any]:
    """An image, a surface and line states, of one frame."""
    intensity = blank_batch(description.arrays["intensity"])
    return intensity, cupy.zeros(intensity.shape[:2], np.float32), cupy.zeros(intensity.shape[:2], np.int16)


class NoiseFloor:
    def __init__(self, host: noise.NoiseFloor, description: Description) -> None:
        self._host, self._kernels = host, Kernels(description)
        self._fixed = None if host.fixed is None else on_card(host.fixed)

    def of(self, intensity: Any) -> tuple[Any, int]:
        """The floors, and the step from one frame's to the next."""
        if self._fixed is not None:
            return self._fixed, 0
        return on_card(self.on_host(intensity)), intensity.shape[2]

    def on_host(self, intensity: Any) -> np.ndarray:
        """(frame, depth)."""
        (frames, lines, _), host = intensity.shape, self._host
        if host.fixed is not None:
            return np.tile(host.fixed, (frames, 1))
        means = self._kernels.even_column_means(intensity, noise.tile_bounds(lines))
        return np.array([host.checked(own) for own in judging.floors(means, min(lines, noise.TILE), host.white)])


class Surface:
    def __init__(self, host: surface_stage.Surface, description: Description) -> None:
        self._host, self._kernels, self._floor = host, Kernels(description), NoiseFloor(host.floor, description)
        self(blank_batch(description.arrays["intensity"]))

    def __call__(self, intensity: Any) -> Any:
        (frames, lines, _), search = intensity.shape, self._host.search
        inverse_floors = self._host.searched / self._floor.on_host(intensity)
        means = self._kernels.even_column_means(intensity, search.bounds)
        starts = on_card(judging.edge_starts(means, inverse_floors, search))
        edges, result = cupy.empty((frames, lines), np.float32), cupy.empty((frames, lines), np.float32)
        given = (intensity, on_card(inverse_floors), starts, search.min_snr, search.thickness_px)
        self._kernels("find_edges", frames, 512, *given, edges)
        max_jump_px = surface.MAX_JUMP_THICKNESSES * search.thickness_px
        self._kernels("without_outliers", frames, 512, edges, max_jump_px, result)
        return result


class LineState:
    """Repeats are registered on the CPU, so their images leave the card."""

    def __init__(self, host: stage.LineState, description: Description) -> None:
        self._host, self._kernels, self._floor = host, Kernels(description), NoiseFloor(host.floor, description)
        intensity, surface, _ = blank_inputs(description)
        self._judged(intensity, surface)

    def __call__(
        self, intensity: Any, headers: Sequence[Header], surface: Any = None, line_flags: Any = None
    ) -> tuple[Any, Any]:
        host, (frames, lines, _) = self._host, intensity.shape
        if surface is None:
            return on_card(np.full((frames, lines), stage.UNKNOWN), np.int16), on_card(np.zeros((frames, lines, 2)))
        states, surfaces, inverse_floors = self._judged(intensity, surface)
        flags, shifts = by_frame(line_flags, frames), np.empty((frames, lines, 2), np.float32)
        for frame, header in enumerate(headers):
            image = partial(_image_of, intensity, frame)
            given = (surfaces[frame], inverse_floors[frame], flags[frame], header)
            states[frame], shifts[frame] = host.completed(states[frame], image, *given)
        return on_card(states, np.int16), on_card(shifts)

    def _judged(self, intensity: Any, surface: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """On the host, with frames first: what each frame says of its lines, its surface, and its inverse floor."""
        instrument, kernels, surfaces = self._host.instrument, self._kernels, read_only(surface.get())
        tops = kernels.slab_means(intensity, surface, *profile.TOP_PX)
        shadows = kernels.slab_means(intensity, surface, *profile.SHADOW_PX)
        bounds, frames = judging.groups(surfaces, tops, shadows, intensity.shape[2], instrument.group_lines)
        means = kernels.column_means(intensity, bounds, frames)
        inverse_floors = self._host.searched / self._floor.on_host(intensity)
        states = judging.line_states(means, bounds, frames, surfaces, inverse_floors, instrument)
        return states, surfaces, inverse_floors


def _image_of(intensity: Any, frame: int) -> np.ndarray:
    return read_only(on_host(intensity[frame]))


class EnFace:
    """The card takes the slab's means, and the CPU keeps the map."""

    def __init__(self, host: en_face.EnFace, description: Description) -> None:
        self._host, self._kernels = host, Kernels(description)

    def __call__(
        self, values: Any, surface: Any, headers: Sequence[Header], line_state: Any = None, repeat_shift: Any = None
    ) -> list[Deferred]:
        self._host.check_shapes(values.shape[1:], surface.shape[1:])
        values, frames = values.astype(np.float32, copy=False), len(headers)
        # The rows outlive the batch, so they leave its pinned memory.
        rows = (
            self._kernels.slab_means(values, surface, *self._host.slab_px).copy() if values.ndim == 3 else values.get()
        )
        places = (header.place for header in headers)
        given = zip(rows, places, by_frame(line_state, frames), by_frame(repeat_shift, frames), strict=True)
        return [self._host.add(*own) for own in given]
