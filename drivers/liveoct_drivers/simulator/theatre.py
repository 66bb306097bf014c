"""The forward model of a surgical field: the scanner's, with what covers the tissue, and with motion."""

import numpy as np

from liveoct import System
from liveoct_drivers.simulator.instruments import Instrument
from liveoct_drivers.simulator.scanner import GLINT_DB, REFERENCE_COUNTS, Scanner
from liveoct_drivers.simulator.scenes import Scene
from liveoct_drivers.simulator.surgery import SurgicalField

FRAMES_A_PULSE = 7.3
"""No whole number, so that repeats meet every phase of it."""


class TheatreScanner(Scanner):
    """The field is built where the scene puts it, and then moved along depth by a phase ramp on its spectrum.

    That moves speckle by fractions of a pixel, and what passes zero delay folds over as it does in a real scanner.
    """

    def __init__(
        self, instrument: Instrument, scene: Scene, lines: int, samples: int, snr_db: float, seed: int,
        field: SurgicalField, repeats: int,
    ) -> None:  # fmt: skip
        super().__init__(instrument, scene, lines, samples, snr_db, seed)
        self._field, self._repeats, self._width_mm = field, repeats, lines * instrument.line_pitch_um / 1000
        # The scene reaches up through all that covers it, and down to whatever a lowered probe brings into range.
        above_um, below_um = 1.5 * (field.fluid_um + field.blood_um), max(field.closer_um, 0)
        first, beyond = (round(length_um / 1000 / self.pitch_mm) for length_um in (above_um, below_um))
        self._scene_z_mm = (np.arange(-first, len(self._z_mm) + beyond) * self.pitch_mm).astype(np.float32)
        self._mirror = (self._source * np.exp(1j * self._dispersion_rad)).astype(np.complex64)
        """The spectrum of a reflector at zero delay."""
        self._waves = np.array([self._mirror * self._wave(depth_mm) for depth_mm in self._scene_z_mm])

    def calibration(self) -> System:
        known = super().calibration()
        return known.model_copy(update={"multiple_scattering": None}) if self._field.multiple_scattering else known

    def frame(self, places_mm: np.ndarray, speckle: int, number: int) -> np.ndarray:
        """Counts (line, sample). `speckle` picks the tissue's scatterers, and `number` all that changes."""
        field, places_mm, offset_mm = self._field, self._slipped(places_mm, number), self._offset_mm(number)
        surface_mm = self.scene.surface_mm(*places_mm.T).astype(np.float32)
        z_mm = self._scene_z_mm
        below_mm = (z_mm - surface_mm[:, None]) / np.float32(self._index)
        in_tissue = below_mm >= -0.5 * self.pitch_mm / self._index
        tissue = np.where(in_tissue, self.scene.attenuation(places_mm[:, 0], places_mm[:, 1], below_mm), np.nan)
        covered = field.cover(tissue, below_mm, places_mm, self._width_mm, float(surface_mm.min()), z_mm, self._index)

        loss = np.float32(2 * self.pitch_mm / self._index) * covered.per_mm
        power = self._backscatter(loss) * covered.brightness * _forward_gain(loss, field.multiple_scattering)
        power[np.arange(len(power)), np.argmax(loss > 0, axis=1)] *= 10 ** (GLINT_DB / 10)
        power *= self._sensitivity(surface_mm[:, None] + offset_mm, z_mm + offset_mm) * np.float32(self._unit_power / 2)
        power[:, np.abs(z_mm + offset_mm) > self._z_mm[-1]] = 0

        first = self._slip_lines(number)
        still = self._scatterers(len(power) + self._slip_lines(self._repeats - 1), 2, speckle)[first:][: len(power)]
        amplitudes = np.where(covered.flows, self._scatterers(len(power), 5, number), still) * np.sqrt(power)
        spectra = amplitudes.astype(np.complex64) @ self._waves
        for depth_mm in covered.reflectors_mm:
            amplitude = np.sqrt(self._unit_power * 10 ** (field.reflection_db / 10))
            spectra += self._mirror * self._wave(depth_mm) * np.float32(amplitude)
        fringes = (spectra * self._wave(offset_mm)).real
        if field.autocorrelation:
            fringes += np.abs(spectra) ** 2 / (4 * REFERENCE_COUNTS * self._source)
        return self._detect(np.ascontiguousarray(fringes), self._random(3, number))

    def truths(self, places_mm: np.ndarray, number: int) -> dict[str, np.ndarray]:
        places_mm, offset_mm = self._slipped(places_mm, number), self._offset_mm(number)
        surface_px, attenuation = self.truth(places_mm, offset_mm)
        states = self._field.states(places_mm, self._width_mm, surface_px)
        return {"true_surface": surface_px, "true_attenuation": attenuation, "true_state": states}

    def _offset_mm(self, number: int) -> float:
        pulse_um = self._field.pulsation_um * float(np.sin(2 * np.pi * number / FRAMES_A_PULSE))
        return (pulse_um - self._field.closer_um) / 1000

    def _slip_lines(self, number: int) -> int:
        return number % self._repeats * self._field.drift_lines

    def _slipped(self, places_mm: np.ndarray, number: int) -> np.ndarray:
        slip_mm = self._slip_lines(number) * self.instrument.line_pitch_um / 1000
        return np.asarray(places_mm + np.array([slip_mm, 0]))

    def _scatterers(self, lines: int, *purpose: int) -> np.ndarray:
        return self._speckle(lines, len(self._scene_z_mm), self._random(*purpose)).view(np.complex64)

    def _wave(self, depth_mm: float) -> np.ndarray:
        """(sample,): the factor that moves a spectrum's reflectors this much deeper."""
        return np.asarray(np.exp(2j * self._k_per_mm * float(depth_mm)), np.complex64)


def _forward_gain(loss: np.ndarray, share: float) -> np.ndarray:
    """Light that was scattered forward n times still interferes, 1 / (n + 1) as well. This is the sum over n."""
    mean_count = np.clip(share * (np.cumsum(loss, axis=1) - loss / 2), 1e-6, 60)
    return np.asarray(np.expm1(mean_count) / mean_count)
