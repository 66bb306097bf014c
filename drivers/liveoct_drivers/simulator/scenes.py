"""What lies under the probe. Lengths are in mm: x along the B-scan, y across, both from the middle."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

WHITE_MATTER_PER_MM = 6.2
TUMOUR_PER_MM = 3.5


class Scene(Protocol):
    def surface_mm(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Depth of the surface in air, for each x."""

    def attenuation(self, x: np.ndarray, y: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """In 1/mm, at geometric depths (x, depth) below the surface."""

    @property
    def brightest_per_mm(self) -> float:
        """The attenuation at the surface to which the stated SNR refers."""


def uneven_mm(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray(0.42 + 0.07 * np.sin(1.9 * x + 0.8 * y + 0.5) + 0.025 * np.sin(5.3 * x - 2.1 * y) + 0.02 * y)


@dataclass(frozen=True)
class Brain:
    """White matter under an uneven surface, with a lobed tumour whose margin infiltrates it."""

    radius_mm: float
    brightest_per_mm: float = WHITE_MATTER_PER_MM

    def surface_mm(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return uneven_mm(x, y)

    def attenuation(self, x: np.ndarray, y: np.ndarray, depth: np.ndarray) -> np.ndarray:
        across, y = x[:, None] / self.radius_mm - 0.3, y[:, None]
        angle = np.arctan2(y / self.radius_mm, across)
        lobes = 1 + 0.18 * np.sin(3 * angle + 1) + 0.08 * np.sin(5 * angle)
        lateral = ((across**2 + (y / self.radius_mm) ** 2) / lobes**2).astype(np.float32)
        distance = np.sqrt(lateral + ((depth - np.float32(0.15)) / np.float32(0.9)) ** 2)
        tumour_share = np.clip((1.2 - distance) / 0.4, 0, 1)
        return np.asarray(WHITE_MATTER_PER_MM + (TUMOUR_PER_MM - WHITE_MATTER_PER_MM) * tumour_share)


@dataclass(frozen=True)
class Phantom:
    """Layers, from the top down, with an inclusion of full depth in the middle if it has a width."""

    layers_per_mm: tuple[float, ...]
    layer_mm: float
    inclusion_per_mm: float
    inclusion_mm: float

    @property
    def brightest_per_mm(self) -> float:
        return self.layers_per_mm[0]

    def surface_mm(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return uneven_mm(x, y)

    def attenuation(self, x: np.ndarray, y: np.ndarray, depth: np.ndarray) -> np.ndarray:
        layer = np.clip(depth // self.layer_mm, 0, len(self.layers_per_mm) - 1).astype(np.intp)
        inside = abs(x[:, None]) < self.inclusion_mm / 2
        return np.where(inside, np.float32(self.inclusion_per_mm), np.array(self.layers_per_mm, np.float32)[layer])
