"""Silicone foils with polystyrene spheres too small to resolve, which differ in colour and not in brightness."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from liveoct import InputError
from liveoct_drivers.simulator.scenes import uneven_mm

DIAMETERS_UM = {"spheres-1um": 1.0, "spheres-3um": 3.0}
PHANTOMS = {
    "spheres-1": ("spheres-1um/spheres-3um",),
    "spheres-2": ("spheres-3um/spheres-1um/spheres-3um",),
    "spheres-3": ("spheres-3um/spheres-1um", "spheres-1um/spheres-3um"),
    "spheres-4": ("spheres-1um", "spheres-3um"),
}
FOIL_UM = 100.0
SILICONE_INDEX, POLYSTYRENE_INDEX = 1.41, 1.57
PER_MM = 2.0
"""Assumed, at the middle of the band. It is less than Mie's extinction, most of which goes straight on."""
_MIE_WAVELENGTHS = 129


class Foils:
    """Columns of equal width, with nothing beneath. "a/b" is a foil of a on one of b."""

    brightest_per_mm = PER_MM

    def __init__(self, columns: Sequence[str], width_mm: float, foil_mm: float, subject: int) -> None:
        stacks = [[name.strip().lower() for name in column.split("/")] for column in columns]
        if other := next((name for stack in stacks for name in stack if name not in DIAMETERS_UM), None):
            raise InputError(f"simulator: '{other}' can't lie beside spheres; choose from {', '.join(DIAMETERS_UM)}")
        # With a row of air above and below.
        self._materials = np.full((len(stacks), max(map(len, stacks)) + 2), -1, np.int8)
        for row, stack in zip(self._materials, stacks, strict=True):
            row[1 : len(stack) + 1] = [list(DIAMETERS_UM).index(name) for name in stack]
        self._width_mm, self._foil_mm, self._shift_mm = width_mm, foil_mm, 1.7 * subject

    def surface_mm(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return uneven_mm(x + self._shift_mm, y)

    def attenuation(self, x: np.ndarray, y: np.ndarray, depth: np.ndarray) -> np.ndarray:
        return np.where(self.material(x, depth) >= 0, np.float32(PER_MM), np.float32(0))

    def foil(self, depth: np.ndarray) -> np.ndarray:
        """Counted from 1 at the top."""
        return np.asarray(np.clip(depth // self._foil_mm + 1, 0, self._materials.shape[1] - 1), np.intp)

    def material(self, x: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """(x, depth): the index in `DIAMETERS_UM`, or -1 for air."""
        columns = len(self._materials)
        column = ((x / self._width_mm + 0.5) * columns).astype(int).clip(0, columns - 1)
        return np.asarray(self._materials[column[:, None], self.foil(depth)])


@cache
def _efficiencies(diameter_um: float, first_nm: float, last_nm: float) -> np.ndarray:
    """(2, wavelength): of backscatter and of extinction."""
    import miepython  # slow, and no other scene needs it

    wavelengths_um = np.linspace(first_nm, last_nm, _MIE_WAVELENGTHS) / 1000
    extinction, _, back, _ = miepython.efficiencies(POLYSTYRENE_INDEX, diameter_um, wavelengths_um, SILICONE_INDEX)
    return np.array([back, extinction])


def mie_spectra(wavelengths_nm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Backscatter and extinction, each (material, wavelength), with a mean of 1."""
    ends_nm = float(wavelengths_nm.min()), float(wavelengths_nm.max())
    nodes_nm = np.linspace(*ends_nm, _MIE_WAVELENGTHS)
    tables = [_efficiencies(diameter_um, *ends_nm) for diameter_um in DIAMETERS_UM.values()]
    spectra = np.array([[np.interp(wavelengths_nm, nodes_nm, table[kind]) for table in tables] for kind in range(2)])
    backscatter, extinction = spectra / spectra.mean(axis=-1, keepdims=True)
    return backscatter, extinction
