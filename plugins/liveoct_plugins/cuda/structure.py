"""The noise floor, `surface` and `en_face` on the GPU."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from liveoct import Deferred, Description, Header
from liveoct_plugins.cuda.program import Program, on_card
from liveoct_plugins.structure import en_face, noise, surface, surface_stage


def _program(description: Description) -> Program:
    return Program("structure.cu", noise, surface, LINES=description.lines, DEPTHS=description.depths)


class NoiseFloor:
    """Where the floor is estimated, the card reduces each frame to tiles, and the CPU does the rest."""

    def __init__(self, host: noise.NoiseFloor, description: Description) -> None:
        self._host, self._program = host, _program(description)
        self._known = None if host.known is None else on_card(host.known)
        self._white = on_card(host.white)

    def of(self, intensity: Any) -> tuple[Any, int]:
        """The floors, and the step from one frame's to the next."""
        if self._known is not None:
            return self._known, 0
        frames, lines, depths = intensity.shape
        down, rows = noise.tile_counts(lines, depths)
        tiles = cupy.empty((frames, down, rows), np.float32)
        self._program("tile_means", frames * rows, 128, intensity, self._white, rows, down, tiles)
        tile_lines, white = min(lines, noise.TILE), self._host.white
        return on_card(
            np.array([noise.floor_from_tiles(t, tile_lines, white) for t in tiles.get().astype(float)])
        ), depths


class Surface:
    def __init__(self, host: surface_stage.Surface, description: Description) -> None:
        self._host, self._program, self._floor = host, _program(description), NoiseFloor(host.floor, description)
        self._searched = on_card(host.searched)

    def __call__(self, intensity: Any) -> Any:
        frames, lines, _ = intensity.shape
        min_snr, thickness_px = 10 ** (self._host.min_snr_db / 10), self._host.min_thickness_px
        edges, result = cupy.empty((frames, lines), np.float32), cupy.empty((frames, lines), np.float32)
        floor = self._floor.of(intensity)
        self._program("find_edges", frames * lines, 64, intensity, *floor, self._searched, min_snr, thickness_px, edges)
        self._program("without_outliers", frames, 512, edges, surface.MAX_JUMP_THICKNESSES * thickness_px, result)
        return result


class EnFace:
    """The card takes the slab's means, and the CPU keeps the map."""

    def __init__(self, host: en_face.EnFace, description: Description) -> None:
        self._host, self._program = host, _program(description)

    def __call__(self, values: Any, surface: Any, headers: Sequence[Header]) -> list[Deferred]:
        self._host.check_shapes(values.shape[1:], surface.shape[1:])
        rows = values = values.astype(np.float32, copy=False)
        if values.ndim == 3:
            rows = cupy.empty(surface.shape, np.float32)
            self._program("slab_mean", surface.size, 32, values, values.shape[2], surface, *self._host.slab_px, rows)
        return [self._host.add(row, header.place) for row, header in zip(rows.get(), headers, strict=True)]
