"""Sinks for formats of volumes: images on one grid of time, B-scan, depth and line."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from liveoct import Description, InputError, RunError, check_output
from liveoct_plugins.console.planes import grid_of
from liveoct_plugins.export.provenance import provenance
from liveoct_plugins.export.spool import Spooling
from liveoct_plugins.geometry import DepthsIn, spacing_mm

log = logging.getLogger(__name__)

_USUAL = ("attenuation", "attenuation_mean", "attenuation_std", "tissue_layers", "spectral_cluster", "spectral_metric")
_PLACES = ("seq", "volume", "bscan", "repeat")


@dataclass(kw_only=True)
class Volumes(Spooling):
    """A volume that is repeated, and a repeat of its B-scans, is another time. A missing B-scan is unknown."""

    arrays: Annotated[tuple[str, ...], Field(description="Default: all that have lines and depths.")] = ()
    depths_in: DepthsIn = "air"

    def prepare(self, description: Description) -> None:
        super().prepare(description)
        if not (image := description.arrays.get("intensity")):
            raise InputError(f"{self.path} needs 'intensity', which nobody gives; add the reconstruct stage")
        grids = {name: grid_of(spec, spec.shape, image) for name, spec in description.arrays.items() if spec.axes}
        usable = [name for name, grid in grids.items() if grid and grid.depths is not None]
        if other := next((name for name in self.arrays if name not in usable), None):
            raise InputError(f"arrays has '{other}', which is no image; choose from {', '.join(usable)}, or write .h5")
        self._names = list(dict.fromkeys(self.arrays)) or self._usual(sorted(usable, key=lambda n: n != "intensity"))
        self._grids, self._description = grids, description
        self._spacing_mm: tuple[float | None, ...]
        if self._spools and self._spacing_mm != spacing_mm(description, self.depths_in):
            raise RunError(
                f"{self.path}: the size of a voxel changes within the recording; write it in parts, with --range"
            )
        self._spacing_mm = spacing_mm(description, self.depths_in)

    def _usual(self, images: list[str]) -> list[str]:
        return [name for name in images if name != "attenuation_noise"]

    def _one_file_each(self) -> list[Path]:
        """For a format that holds one array: the first has the name given, and the others NAME-ARRAY."""
        paths = {name: self.path.with_stem(f"{self.path.stem}-{name}") for name in (*_USUAL, *self._names)}
        for name in paths.keys() - set(self._names[1:]) if self.path.exists() else ():
            if paths[name].exists():
                log.warning("%s is of an earlier export, and stays as it is", paths[name])
        return [self.path, *(check_output(paths[name], self.overwrite) for name in self._names[1:])]

    def _keeps(self, name: str) -> bool:
        return name in (*_PLACES, *self._names)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, int]:
        """(time, B-scan): each one's row in the spools, or -1. And the number of the first B-scan."""
        volume, bscan, repeat = (self._spools[name].read() for name in _PLACES[1:])
        time = np.unique(volume * (repeat.max() + 1) + repeat, return_inverse=True)[1]
        rows = np.full((time.max() + 1, np.ptp(bscan) + 1), -1)
        rows[time, bscan - bscan.min()] = np.arange(len(time))
        return rows, int(bscan.min())

    @property
    def _shape(self) -> tuple[int, int, int, int]:
        """Times, B-scans, depths and lines."""
        (times, bscans), (lines, depths) = self._layout[0].shape, self._description.arrays["intensity"].shape
        return times, bscans, depths, lines

    @property
    def _first_bscan_mm(self) -> float:
        return self._layout[1] * (self._spacing_mm[2] or 0.0)

    def _planes(self, name: str) -> Iterator[np.ndarray]:
        """(depth, line) float32, time by time. What is unknown is NaN, or -1 among classes."""
        spool, grid = self._spools[name], self._grids[name]
        unknown = -1 if self._description.arrays[name].class_names else np.nan
        assert grid
        for row in self._layout[0].ravel().tolist():
            if row < 0:
                yield np.full(self._shape[2:], unknown, np.float32)
            else:
                yield np.ascontiguousarray(grid.spread(spool.read(row, 1)[0].astype(np.float32), unknown).T)

    def _provenance(self, names: list[str], **more: Any) -> str:
        """`seq` has the number of each plane's frame, and -1 for one that is missing."""
        seq = np.append(self._spools["seq"].read(), -1)[self._layout[0]]
        return provenance(self._stacker, names, depths_in=self.depths_in, seq=seq.tolist(), **more)
