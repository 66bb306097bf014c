"""The two scanners of the brain infiltration study, from their published figures and typical ones."""

from dataclasses import dataclass

import numpy as np

BITS = 12


@dataclass(frozen=True)
class Instrument:
    name: str
    samples: int
    centre_nm: float
    band_nm: float
    bow: float
    """How far the wavelengths depart from a straight line, as a share of the band."""
    dispersion_rad: tuple[float, float]
    rolloff_w: float | None
    na: float
    rayleigh_mm: float
    focus_mm: float
    spot_um: float
    """Full width at half maximum of the lateral point spread, in power."""
    line_pitch_um: float
    frame_pitch_um: float

    def wavelengths_nm(self, samples: int) -> np.ndarray:
        """More samples than its own widen nothing, and so only deepen the range."""
        x = np.linspace(-1, 1, samples)
        return np.asarray(self.centre_nm + self.band_nm * (x / 2 + self.bow * (x**2 - 1) + self.bow / 2 * (x**3 - x)))


INSTRUMENTS = {
    instrument.name: instrument
    for instrument in (
        Instrument("spectral-930", 1024, 930, 127, 0.02, (-12, 4), 0.9, 0.051, 0.35, 0.45, 5.2, 4.0, 40.0),
        Instrument("swept-1310", 1024, 1310, 110, -0.03, (18, 5), None, 0.021, 0.95, 0.8, 22.0, 8.0, 80.0),
    )
}
