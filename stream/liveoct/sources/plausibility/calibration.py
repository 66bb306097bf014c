"""Whether an instrument could have this calibration. It catches wrong units, signs and columns."""

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from liveoct.model.errors import InputError
from liveoct.model.system import System

WAY_OUT = "If all is as declared, give check_plausibility = false"
_ROLLOFF_COLUMNS = "give depth in mm first, then dB that fall with depth"


class _Quantity(NamedTuple):
    key: str
    what: str
    value: float
    low: float
    high: float
    unit: str
    remedy: str


def check_calibration(system: System, keys: Container[str], samples: int) -> None:
    """Of these keys only, since a recording must keep opening with those that it was made with."""
    if not system.check_plausibility:
        return
    for key, what, value, low, high, unit, remedy in _quantities(system, samples):
        if key in keys and not low <= value <= high:
            raise InputError(
                f"{system.origins.get(key, 'system')}: {key} gives {what} of {value:.5g} {unit}, where {low:g} to "
                f"{high:g} is plausible; {remedy}. {WAY_OUT}"
            )


def _quantities(system: System, samples: int) -> Iterator[_Quantity]:
    if ends := system.end_wavelengths_nm:
        key, centre_nm = "band_nm" if system.wavelengths_nm is None else "wavelengths_nm", sum(ends) / 2
        yield _Quantity(key, "a centre", centre_nm, 350, 4500, "nm", "give nanometres, not angstroms or wavenumbers")
        width_nm, remedy = abs(ends[1] - ends[0]), "give the wavelengths of the first and the last sample"
        yield _Quantity(key, "a band", width_nm, 1, round(1.2 * centre_nm), "nm", remedy)
    for key, low, high in (("depth_pitch_um", 0.1, 500), ("line_pitch_um", 0.05, 5000), ("frame_pitch_um", 0.05, 5000)):
        if pitch_um := getattr(system, key):
            yield _Quantity(key, "a pixel", pitch_um, low, high, "um", "give micrometres")
    if system.rayleigh_mm:
        yield _Quantity("rayleigh_mm", "a length", system.rayleigh_mm, 0.002, 50, "mm", "give millimetres")
    if system.dispersion_rad is not None and system.content == "spectra":
        slope = np.abs(np.diff(system.dispersion_phase_rad(samples))).mean()
        remedy = "give radians, as a table or as terms in x from -1 to 1"
        yield _Quantity("dispersion_rad", "a mean slope", slope, 0, 1.5, "rad a sample", remedy)
    if system.rolloff_db is not None and np.ptp(system.rolloff_db[:, 1]):
        yield from _of_rolloff(*system.rolloff_db.T)


def _of_rolloff(mm: np.ndarray, db: np.ndarray) -> Iterator[_Quantity]:
    yield _Quantity("rolloff_db", "a first depth", mm[0], 0, 5, "mm", _ROLLOFF_COLUMNS)
    yield _Quantity("rolloff_db", "a last depth", mm[-1], 0.05, 100, "mm", _ROLLOFF_COLUMNS)
    yield _Quantity("rolloff_db", "a change with depth", db[-1] - db[0], -100, 2.5, "dB", _ROLLOFF_COLUMNS)
    if db[0] in (1, 100) and db.min() > 0 and db[-1] < 0.6 * db[0]:
        remedy = "these look like shares of the first; give 10 log10 of them"
        yield _Quantity("rolloff_db", "a first value", db[0], -0.5, 0.5, "dB", remedy)
