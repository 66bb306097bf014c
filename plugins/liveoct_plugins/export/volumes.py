"""Sinks for formats of volumes: images on one right-handed grid of time, slice, depth and line."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from liveoct import Description, Frame, FrameError, InputError, Place, RunError
from liveoct_plugins.export.complex_parts import Part, parts_of
from liveoct_plugins.export.provenance import provenance
from liveoct_plugins.export.spool import Spooling
from liveoct_plugins.export.stamps import Stamp, by_key
from liveoct_plugins.imaging.geometry import DepthsIn, spacing_mm, z_per_bscan
from liveoct_plugins.render.planes import grid_of

_PLACES = ("volume", "bscan", "repeat", "group_volume", "group_bscan")


@dataclass(kw_only=True)
class Volumes(Spooling):
    """A volume that is repeated, and a repeat of its B-scans, is another time. A missing B-scan is unknown.

    A result by group stands beside each of its repeats. If the file has only such results, a group is one plane.
    """

    arrays: Annotated[tuple[str, ...], Field(description="Default: all that have lines and depths.")] = ()
    depths_in: DepthsIn = "air"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._stamps: list[Stamp] = []

    def write(self, frame: Frame) -> None:
        if self._has_other_voxel:
            raise FrameError(f"{self.path}: the size or order of voxels changes; write it in parts, with --range")
        super().write(frame)
        self._stamps.append(Stamp.of(frame.header))

    def prepare(self, description: Description) -> None:
        super().prepare(description)
        self._has_other_voxel = spacing_mm(description, self.depths_in) != self._spacing_mm
        self._has_other_voxel |= z_per_bscan(description) != self._z_per_bscan

    def _lay_out(self, description: Description) -> None:
        if not (image := description.arrays.get("intensity")):
            raise InputError(f"{self.path} needs 'intensity', which nobody gives; add the reconstruct stage")
        grids = {name: grid_of(spec, spec.shape, image) for name, spec in description.arrays.items() if spec.axes}
        usable = [name for name, grid in grids.items() if grid and grid.depths is not None]
        usable = [name for name in usable if description.arrays[name].per != "volume"]
        if other := next((name for name in self.arrays if name not in usable), None):
            raise InputError(f"arrays has '{other}', which is no image; choose from {', '.join(usable)}, or write .h5")
        self._names = list(dict.fromkeys(self.arrays)) or self._usual(sorted(usable, key=lambda n: n != "intensity"))
        self._grids, self._description = grids, description
        self._spacing_mm, self._z_per_bscan = spacing_mm(description, self.depths_in), z_per_bscan(description)

    def _usual(self, images: list[str]) -> list[str]:
        return [name for name in images if name != "attenuation_noise"]

    @cached_property
    def _parts(self) -> list[Part]:
        """From the first frame on, since a stage needn't declare that its result is complex."""
        if absent := next((name for name in self._names if name not in self._spools), None):
            raise RunError(f"{self.path}: no frame gave '{absent}'; take more frames")
        return [part for name in self._names for part in parts_of(name, self._spools[name].dtype)]

    def _keeps(self, name: str) -> bool:
        return name in (*_PLACES, *self._names)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, int]:
        """(time, slice): each one's row in the spools, or -1. And the first one's z, in slices from B-scan 0."""
        volume, bscan, repeat = (self._spools[name].read() for name in Place._fields)
        if all(self._description.arrays[name].per == "group" for name in self._names):
            repeat[:] = 0
        time = np.unique(volume * (repeat.max() + 1) + repeat, return_inverse=True)[1]
        z = bscan * self._z_per_bscan
        rows = np.full((time.max() + 1, np.ptp(z) + 1), -1)
        rows[time, z - z.min()] = np.arange(len(time))
        return rows, int(z.min())

    def _rows_of(self, array: str) -> np.ndarray:
        """(time, slice): each plane's row in that array's spool, or -1."""
        frame_rows = self._layout[0]
        if self._description.arrays[array].per == "frame":
            return frame_rows
        volume, bscan, group_volume, group_bscan = (
            self._spools[name].read().tolist() for name in ("volume", "bscan", "group_volume", "group_bscan")
        )
        row_of_group = {place: row for row, place in enumerate(zip(group_volume, group_bscan, strict=True))}
        group_rows = [row_of_group[place] for place in zip(volume, bscan, strict=True)]
        return np.take([*group_rows, -1], frame_rows)

    @property
    def _shape(self) -> tuple[int, int, int, int]:
        """Times, B-scans, depths and lines."""
        (times, bscans), (lines, depths) = self._layout[0].shape, self._description.arrays["intensity"].shape
        return times, bscans, depths, lines

    @property
    def _first_z_mm(self) -> float:
        return self._layout[1] * (self._spacing_mm[2] or 0.0)

    def _planes(self, part: Part) -> Iterator[np.ndarray]:
        """(depth, line) float32, time by time. What is unknown is NaN, or -1 among classes."""
        spool, grid = self._spools[part.array], self._grids[part.array]
        unknown = -1 if self._description.arrays[part.array].class_names else np.nan
        assert grid
        for row in self._rows_of(part.array).ravel().tolist():
            if row < 0:
                yield np.full(self._shape[2:], unknown, np.float32)
            else:
                values = part.of(spool.read(row, 1)[0]).astype(np.float32)
                yield np.ascontiguousarray(grid.spread(values, unknown).T)

    def _provenance(self, parts: list[Part], **more: Any) -> str:
        """With each slice's B-scan, and the number, the time and the line positions of each plane's frame."""
        rows, first_z = self._layout
        more["bscan"] = [(first_z + index) * self._z_per_bscan for index in range(rows.shape[1])]
        stamps = [Stamp() if row < 0 else self._stamps[row] for row in rows.ravel().tolist()]
        return provenance(self._stacker, parts, depths_in=self.depths_in, **by_key(stamps, rows.shape), **more)
