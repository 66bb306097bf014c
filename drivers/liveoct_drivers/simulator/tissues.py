"""Kinds of tissue, and samples made of them. Attenuation is in 1/mm, and backscatter is a fixed share of it.

The brain's values are published ones, but for the two lower grades and the spread of grey matter. The breast's are
assumed, but for the size of fat cells.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from liveoct import InputError
from liveoct_drivers.simulator.scenes import WHITE_MATTER_PER_MM, uneven_mm

Texture = Callable[[np.ndarray, np.ndarray, float, np.random.Generator], np.ndarray]
"""From x (line, 1) and depth (line, depth) in mm, and a size in mm, to a factor on attenuation, 1 on average."""

CELL_WALL_MM = 0.003
CELL_INSIDE = 0.01
"""What the inside of a fat cell scatters, as a share of its wall."""


def _even(x: np.ndarray, depth: np.ndarray, size_mm: float, random: np.random.Generator) -> np.ndarray:
    return np.ones_like(depth)


def _cells(x: np.ndarray, depth: np.ndarray, size_mm: float, random: np.random.Generator) -> np.ndarray:
    """Walls halfway between the middles of cells, which lie on a shaken brick pattern. The top cells end in a wall."""
    across, down = (x / size_mm).astype(np.float32), np.maximum(depth, 0) / np.float32(size_mm)
    across, rows = across - across.min(), down.astype(np.intp) + 1
    middles = random.uniform(-0.25, 0.25, (2, rows.max() + 2, int(across.max()) + 4)).astype(np.float32)
    middles[0] += np.arange(middles.shape[2]) - 1 + (np.arange(middles.shape[1])[:, None] % 2 + 0.5) / 2
    middles[1] += np.arange(middles.shape[1])[:, None] - 0.5
    middles[1, 0] = -10
    nearest, second = np.full((2, *depth.shape), np.inf, np.float32)
    cell = rows * middles.shape[2] + across.astype(np.intp) + 1
    for offset in (row * middles.shape[2] + column for row in (-1, 0, 1) for column in (-1, 0, 1)):
        distance = np.hypot(middles[0].take(cell + offset) - across, middles[1].take(cell + offset) - down)
        nearest, second = np.minimum(nearest, distance), np.minimum(second, np.maximum(nearest, distance))
    to_wall_mm = np.minimum((second - nearest) / 2, down) * np.float32(size_mm)
    wall = np.exp(-0.5 * (to_wall_mm / np.float32(CELL_WALL_MM)) ** 2)
    return np.asarray((wall + CELL_INSIDE) / np.float32(5 * CELL_WALL_MM / size_mm + CELL_INSIDE))


def _bands(contrast: float, slope: float) -> Texture:
    """Log-normal, of waves about `size_mm` apart that lie within `slope` of level."""

    def texture(x: np.ndarray, depth: np.ndarray, size_mm: float, random: np.random.Generator) -> np.ndarray:
        waves, field = 12, np.zeros_like(depth)
        for k, tilt, phase in random.uniform((0.7, -slope, 0), (1.4, slope, 2 * np.pi), (waves, 3)).astype(np.float32):
            field += np.cos(np.float32(2 * np.pi / size_mm) * k * (depth + tilt * x.astype(np.float32)) + phase)
        return np.asarray(np.exp(field * np.float32(contrast * (2 / waves) ** 0.5) - np.float32(contrast**2 / 2)))

    return texture


class Tissue(NamedTuple):
    per_mm: float
    spread_per_mm: float
    """The standard deviation among subjects."""
    texture: Texture = _even
    sizes_mm: tuple[float, float] = (1, 1)
    """The range among subjects."""


TISSUES = {
    "white-matter": Tissue(WHITE_MATTER_PER_MM, 0.8),
    "infiltrated-0-30": Tissue(5.3, 0.8),
    "infiltrated-30-60": Tissue(4.4, 0.8),
    "infiltrated-60": Tissue(3.5, 0.8),
    "tumour-core": Tissue(3.9, 1.6),
    "grey-matter": Tissue(2.5, 0.8),
    "adipose": Tissue(2.0, 0.3, _cells, (0.06, 0.12)),
    "stroma": Tissue(3.5, 0.6, _bands(contrast=1.0, slope=0.3), (0.03, 0.045)),
    "carcinoma": Tissue(5.5, 0.8, _bands(contrast=0.25, slope=1.5), (0.12, 0.25)),
}
BREAST = ("adipose", "stroma", "carcinoma", "adipose/carcinoma")
LEAST_PER_MM = 0.8
BRIGHTNESS_SPREAD_DB = 2.5
SURFACE_RANGE_MM = (-0.15, 0.2)


class Sample:
    """Columns of equal width. "a/b" is a layer of a over b. With no `subject`, all values are the means."""

    brightest_per_mm = WHITE_MATTER_PER_MM

    def __init__(
        self, columns: Sequence[str], width_mm: float, layer_mm: float, subject: int | None, seed: int
    ) -> None:
        self._columns = [[name.strip().lower() for name in column.split("/")] for column in columns]
        if unknown := next((name for column in self._columns for name in column if name not in TISSUES), None):
            raise InputError(f"simulator: there is no tissue '{unknown}'; choose from {', '.join(TISSUES)}")
        self._width_mm, self._layer_mm, self._seed = width_mm, layer_mm, [seed, subject or 0]
        self.brightness_db = self._lift_mm = self._shift_mm = 0.0
        self._own = {
            name: (max(own.per_mm, LEAST_PER_MM), float(np.mean(own.sizes_mm))) for name, own in TISSUES.items()
        }
        """Each tissue's attenuation in 1/mm, and the size of its texture in mm."""
        if subject is not None:
            self._vary(np.random.default_rng([subject]))

    def _vary(self, random: np.random.Generator) -> None:
        self.brightness_db = random.normal(0, BRIGHTNESS_SPREAD_DB)
        self._lift_mm = random.uniform(*SURFACE_RANGE_MM)
        self._shift_mm = random.uniform(0, 20)
        for name, tissue in TISSUES.items():
            per_mm = tissue.per_mm + random.normal(0, tissue.spread_per_mm)
            self._own[name] = (max(per_mm, LEAST_PER_MM), random.uniform(*tissue.sizes_mm))

    def surface_mm(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.asarray(uneven_mm(x + self._shift_mm, y) + self._lift_mm)

    def attenuation(self, x: np.ndarray, y: np.ndarray, depth: np.ndarray) -> np.ndarray:
        column_of = ((x / self._width_mm + 0.5) * len(self._columns)).astype(int).clip(0, len(self._columns) - 1)
        row = round(1e4 * y[len(y) // 2]) % 2**32  # so that each B-scan has a texture of its own
        random = np.random.default_rng([*self._seed, row])
        result = np.empty_like(depth)
        for index in np.unique(column_of):
            lines = column_of == index
            for layer, name in enumerate(self._columns[index]):
                per_mm, size_mm = self._own[name]
                below = depth[lines] - np.float32(layer * self._layer_mm)
                own = per_mm * TISSUES[name].texture(x[lines, None], below, size_mm, random)
                result[lines] = np.where(below >= 0, own, result[lines]) if layer else own
        return result
