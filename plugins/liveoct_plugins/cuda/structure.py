"""The noise floor, `surface`, `line_state` and `en_face` on the GPU.

The card reduces each frame to the means of a few columns, and the CPU's own kernels judge those.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cupy
import numpy as np

from liveoct import Deferred, Description, Header, read_only
from liveoct_plugins.cuda.program import Program, on_card
from liveoct_plugins.imaging import columns, noise
from liveoct_plugins.line_state import profile, stage
from liveoct_plugins.structure import en_face, surface, surface_stage
from liveoct_plugins.structure.tops import find_tops


class Kernels(Program):
    def __init__(self, description: Description) -> None:
        super().__init__("structure.cu", columns, surface, LINES=description.lines, DEPTHS=description.depths)

    def column_means(self, intensity: Any, bounds: Sequence[np.ndarray]) -> list[np.ndarray]:
        """On the host, for each frame, with its own bounds."""
        _, lines, depths = intensity.shape
        together = np.concatenate([own + index * lines for index, own in enumerate(bounds)])
        means = cupy.empty((len(together), depths), np.float32)
        if len(together):
            self("column_means", len(together), 128, intensity, on_card(together, np.int32), means)
        return np.split(means.get(), np.cumsum([len(own) for own in bounds])[:-1])

    def slab_means(self, values: Any, surface: Any, top_px: int, bottom_px: int) -> np.ndarray:
        """(frame, line), on the host."""
        means = cupy.empty(surface.shape, np.float32)
        self("slab_mean", surface.size, 32, values, values.shape[2], surface, top_px, bottom_px, means)
        return np.asarray(means.get())


def by_frame(array: Any, frames: int) -> Sequence[Any]:
    """A small array on the host, or None for each frame if nobody gives it."""
    return [None] * frames if array is None else [read_only(own) for own in array.get()]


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
        if self._fixed is not None:
            return np.array([host.fixed] * frames)
        all_means = self._kernels.column_means(intensity, [noise.tile_bounds(lines)] * frames)
        estimates = (noise.floor_from_means(means, min(lines, noise.TILE), host.white) for means in all_means)
        return np.array([host.checked(estimate) for estimate in estimates])


class Surface:
    def __init__(self, host: surface_stage.Surface, description: Description) -> None:
        self._host, self._kernels, self._floor = host, Kernels(description), NoiseFloor(host.floor, description)

    def __call__(self, intensity: Any) -> Any:
        (frames, lines, _), search = intensity.shape, self._host.search
        inverse_floors = self._host.searched / self._floor.on_host(intensity)
        all_means = self._kernels.column_means(intensity, [search.bounds] * frames)
        tops = (find_tops(*own, search) for own in zip(all_means, inverse_floors, strict=True))
        starts = on_card(np.array([surface.starts_by_line(own, search) for own in tops]))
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

    def __call__(
        self, intensity: Any, headers: Sequence[Header], surface: Any = None, line_flags: Any = None
    ) -> tuple[Any, Any]:
        host, (frames, lines, depths) = self._host, intensity.shape
        if surface is None:
            return on_card(np.full((frames, lines), stage.UNKNOWN), np.int16), on_card(np.zeros((frames, lines, 2)))
        surfaces = [stage.in_range(own, depths) for own in by_frame(surface, frames)]
        tops = self._kernels.slab_means(intensity, surface, *profile.TOP_PX)
        shadows = self._kernels.slab_means(intensity, surface, *profile.SHADOW_PX)
        most_lines = host.instrument.group_lines
        bounds = [profile.group_bounds(*own, most_lines) for own in zip(surfaces, tops, shadows, strict=True)]
        all_means = self._kernels.column_means(intensity, bounds)
        inverse_floors, flags = host.searched / self._floor.on_host(intensity), by_frame(line_flags, frames)
        results = []
        for index, (own, inverse_floor) in enumerate(zip(surfaces, inverse_floors, strict=True)):
            states = profile.judge_groups(all_means[index], bounds[index], own, inverse_floor, host.instrument)
            image = partial(_on_host, intensity[index])
            results.append(host.completed(states, image, read_only(own), inverse_floor, flags[index], headers[index]))
        all_states, shifts = zip(*results, strict=True)
        return on_card(np.array(all_states), np.int16), on_card(np.array(shifts))


def _on_host(array: Any) -> np.ndarray:
    return read_only(array.get())


class EnFace:
    """The card takes the slab's means, and the CPU keeps the map."""

    def __init__(self, host: en_face.EnFace, description: Description) -> None:
        self._host, self._kernels = host, Kernels(description)

    def __call__(
        self, values: Any, surface: Any, headers: Sequence[Header], line_state: Any = None, repeat_shift: Any = None
    ) -> list[Deferred]:
        self._host.check_shapes(values.shape[1:], surface.shape[1:])
        values, frames = values.astype(np.float32, copy=False), len(headers)
        rows = self._kernels.slab_means(values, surface, *self._host.slab_px) if values.ndim == 3 else values.get()
        places = (header.place for header in headers)
        given = zip(rows, places, by_frame(line_state, frames), by_frame(repeat_shift, frames), strict=True)
        return [self._host.add(*own) for own in given]
