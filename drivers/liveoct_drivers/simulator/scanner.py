"""The forward model: from a scene, by single scattering, to the counts of a detector."""

import numpy as np

import liveoct
from liveoct import System
from liveoct_drivers.simulator.instruments import BITS, Instrument
from liveoct_drivers.simulator.scenes import Scene
from liveoct_drivers.simulator.spheres import SILICONE_INDEX, Foils, mie_spectra

TISSUE_INDEX = 1.36
DARK_COUNTS = 300.0
REFERENCE_COUNTS = 2000.0
ELECTRONS_PER_COUNT = 200.0
READ_NOISE_COUNTS = 1.0
MIRROR_COUNTS = 500.0
GLINT_DB = 6.0  # of the surface, over the tissue below it
_BAND_NODES = 5  # what depth does to a spectrum is smooth, so it is computed at a few wavelengths


class Scanner:
    """One random scatterer for each depth pixel and line. Their fringes are summed at the true, uneven k."""

    def __init__(
        self, instrument: Instrument, scene: Scene, lines: int, samples: int, snr_db: float, seed: int
    ) -> None:
        self.instrument, self.scene, self._seed = instrument, scene, seed
        self._index = SILICONE_INDEX if isinstance(scene, Foils) else TISSUE_INDEX
        self.x_mm = (np.arange(lines) - (lines - 1) / 2) * instrument.line_pitch_um / 1000
        self._wavelengths_nm = instrument.wavelengths_nm(samples)
        k_per_mm = 2 * np.pi / (self._wavelengths_nm * 1e-6)
        self.pitch_mm = np.pi * (samples - 1) / (samples * np.ptp(k_per_mm))
        self._z_mm = (np.arange(samples // 2) * self.pitch_mm).astype(np.float32)
        self._k_per_mm = k_per_mm
        x = 2 * (k_per_mm - k_per_mm.min()) / np.ptp(k_per_mm) - 1
        source = np.exp(-0.5 * (x / 0.75) ** 2)
        fixed_pattern = 1 + 0.004 * self._random(0).standard_normal(samples) + 0.01 * np.cos(2 * k_per_mm * 0.17)
        self._background = (DARK_COUNTS + REFERENCE_COUNTS * source * fixed_pattern).astype(np.float32)
        variance = (self._background - DARK_COUNTS) / ELECTRONS_PER_COUNT + READ_NOISE_COUNTS**2
        self._noise_counts = np.sqrt(variance).astype(np.float32)

        a2, a3 = instrument.dispersion_rad
        self._dispersion_rad, self._source = a2 * x**2 + a3 * x**3, source
        phase = 2 * np.outer(np.arange(samples // 2) * self.pitch_mm, k_per_mm) + self._dispersion_rad
        phase = (phase % (2 * np.pi)).astype(np.float32)
        self._fringes = np.concatenate([np.cos(phase), np.sin(phase)]) * source.astype(np.float32)
        # The power of one scatterer that gives the SNR asked for, under a Hann window.
        window = np.cos(np.pi / 2 * x) ** 4
        self._image_weights = window * source**2 / np.sum(window * source**2)
        self._unit_power = (
            10 ** (snr_db / 10) * 4 / samples * np.sum(window * (variance + 1 / 12)) / np.sum(window * source**2)
        )
        middle_mm = np.median(scene.surface_mm(self.x_mm, 0 * self.x_mm), keepdims=True)
        sensitivity = self._sensitivity(middle_mm[:, None], self._z_mm)[0]
        self._unit_power /= float(np.interp(middle_mm, self._z_mm, sensitivity)[0])

    def calibration(self) -> System:
        instrument = self.instrument
        keys = ("name", "rolloff_w", "na", "rayleigh_mm", "focus_mm", "line_pitch_um", "frame_pitch_um")
        return System(
            simulated=True,
            bits=BITS,
            wavelengths_nm=self._wavelengths_nm,
            dispersion_rad=np.array(instrument.dispersion_rad),
            rolloff_db=np.array([[0, 0], [1, 0]]) if instrument.rolloff_w is None else None,
            multiple_scattering=np.array([[0, 0], [1, 0]]),
            refractive_index=self._index,
            **{key: getattr(instrument, key) for key in keys},
        )

    def reference_lines(self, count: int) -> np.ndarray:
        return self._detect(np.zeros((count, len(self._background)), np.float32), self._random(1))

    def row_mm(self, y_mm: float) -> np.ndarray:
        """(line, 2): x and y of a plain B-scan."""
        return np.column_stack([self.x_mm, np.full(len(self.x_mm), y_mm)])

    def truths(self, places_mm: np.ndarray, number: int) -> dict[str, np.ndarray]:
        """Of the frame with that number, by the names of their arrays."""
        arrays = dict(zip(("true_surface", "true_attenuation"), self.truth(places_mm), strict=True))
        if isinstance(self.scene, Foils):
            arrays["true_material"] = self.material(places_mm)
        return arrays

    def truth(self, places_mm: np.ndarray, offset_mm: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The surface (line,) in depth pixels, and the attenuation (line, depth) in 1/mm, NaN in air."""
        surface_mm, depth_mm = self._depths_mm(places_mm, offset_mm)
        attenuation = self.scene.attenuation(places_mm[:, 0], places_mm[:, 1], depth_mm)
        in_tissue = depth_mm >= -0.5 * self.pitch_mm / self._index
        return surface_mm / np.float32(self.pitch_mm), np.where(in_tissue, attenuation, np.float32(np.nan))

    def material(self, places_mm: np.ndarray) -> np.ndarray:
        """(line, depth), of foils."""
        assert isinstance(self.scene, Foils)
        return self.scene.material(places_mm[:, 0], self._depths_mm(places_mm)[1])

    def _depths_mm(self, places_mm: np.ndarray, offset_mm: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Of the surface (line,) in air, and of each pixel (line, depth) below it."""
        surface_mm = (self.scene.surface_mm(*places_mm.T) + offset_mm).astype(np.float32)
        return surface_mm, (self._z_mm - surface_mm[:, None]) / np.float32(self._index)

    def frame(self, places_mm: np.ndarray, speckle: int, number: int) -> np.ndarray:
        """Counts (line, sample). The two numbers pick the scatterers and the noise."""
        surface_px, attenuation = self.truth(places_mm)
        mu = np.nan_to_num(attenuation)
        filled = np.clip(np.arange(0.5, mu.shape[1], dtype=np.float32) - surface_px[:, None], 0, 1)
        loss = np.float32(2 * self.pitch_mm / self._index) * mu * filled
        power = self._backscatter(loss)
        power[np.arange(len(power)), np.argmax(mu > 0, axis=1)] *= 10 ** (GLINT_DB / 10)
        surface_mm = surface_px[:, None] * np.float32(self.pitch_mm)
        power *= self._sensitivity(surface_mm, self._z_mm) * np.float32(self._unit_power / 2)
        lit = np.flatnonzero(power.max(axis=0) > 1e-7 * power.max())
        field = self._speckle(len(power), len(lit), self._random(2, speckle)) * np.tile(np.sqrt(power[:, lit]), 2)
        basis = self._fringes[np.concatenate([lit, lit + len(self._z_mm)])]
        if not isinstance(self.scene, Foils):
            return self._detect(field @ basis, self._random(3, number))
        foil = self.scene.foil(self._depths_mm(places_mm)[1][:, lit])
        field *= np.tile(np.sqrt(_levelling(power[:, lit], foil, self._unit_power / 2)), 2)
        fringes = self._coloured(field, basis, self.material(places_mm)[:, lit], loss[:, lit], self._z_mm[lit])
        return self._detect(fringes, self._random(3, number))

    def _backscatter(self, loss: np.ndarray) -> np.ndarray:
        """Each pixel sends back a fixed share of the light that it takes out of the beam. 1 at the brightest top."""
        taken = np.exp(loss - np.cumsum(loss, axis=1)) * -np.expm1(-loss)
        return np.asarray(taken / np.float32(2 * self.pitch_mm / self._index * self.scene.brightest_per_mm))

    def _coloured(
        self, field: np.ndarray, basis: np.ndarray, material: np.ndarray, loss: np.ndarray, z_mm: np.ndarray
    ) -> np.ndarray:
        """Fringes whose backscatter, extinction and roll-off all vary with the wavelength."""
        backscatter, extinction = mie_spectra(self._wavelengths_nm)
        backscatter /= backscatter @ self._image_weights[:, None]
        samples = np.arange(len(self._source))
        nodes = np.linspace(0, samples[-1], _BAND_NODES).round().astype(int)
        shares = np.polynomial.polynomial.polyfit(nodes / samples[-1], np.eye(_BAND_NODES), _BAND_NODES - 1)
        shares = np.polynomial.polynomial.polyval(samples / samples[-1], shares)
        spacing = abs(np.gradient(self._k_per_mm))  # a pixel that spans more of k blurs deep fringes more
        fringes = np.zeros((len(field), len(samples)), np.float32)
        for node, share in zip(nodes, shares, strict=True):
            gain = np.exp(-np.cumsum(loss * (extinction[material, node] - 1), axis=1))
            gain *= self._rolloff(z_mm * spacing[node] / spacing.mean()) / self._rolloff(z_mm)
            for index, spectrum in enumerate(backscatter):
                own = field * np.tile(np.sqrt(gain, dtype=np.float32) * (material == index), 2)
                fringes += own @ basis * (share * np.sqrt(spectrum)).astype(np.float32)
        return fringes

    def _sensitivity(self, surface_mm: np.ndarray, z_mm: np.ndarray) -> np.ndarray:
        """(line, depth): focus, which refraction moves deeper, times roll-off."""
        instrument = self.instrument
        in_air, in_tissue = np.arcsin(instrument.na), np.arcsin(instrument.na / self._index)
        focus_mm = (instrument.focus_mm - surface_mm) * np.float32(np.tan(in_air) / np.tan(in_tissue))
        defocus = ((z_mm - surface_mm) / self._index - focus_mm) / (self._index * instrument.rayleigh_mm)
        return np.asarray(self._rolloff(z_mm) / (1 + defocus**2))

    def _rolloff(self, z_mm: np.ndarray) -> np.ndarray:
        if (w := self.instrument.rolloff_w) is None:
            return np.ones_like(z_mm)
        share = z_mm / np.float32(len(self._z_mm) * self.pitch_mm)
        return np.asarray(np.sinc(share / 2) ** 2 * np.exp(-((np.pi / 2 * share * w) ** 2) / np.log(4)))

    def mirror(self, lines: int, depth_mm: float | None, through_focus: bool, noise: int) -> np.ndarray:
        """Counts with a mirror that trembles a little, or with the sample arm blocked."""
        random, fringes = self._random(4, noise), np.zeros((lines, len(self._source)), np.float32)
        if depth_mm is not None:
            defocus = through_focus * (depth_mm - self.instrument.focus_mm) / self.instrument.rayleigh_mm
            amplitude = MIRROR_COUNTS * np.sqrt(self._rolloff(np.array(depth_mm)) / (1 + defocus**2)) * self._source
            phase = 2 * depth_mm * self._k_per_mm + self._dispersion_rad + random.normal(0, 0.5, (lines, 1))
            fringes += amplitude * np.cos(phase)
        return self._detect(fringes, random)

    def _speckle(self, lines: int, depths: int, random: np.random.Generator) -> np.ndarray:
        """(line, 2 * depth): real and imaginary parts of variance 1, shared between lines within the spot."""
        sigma_lines = self.instrument.spot_um / self.instrument.line_pitch_um / (2 * np.sqrt(np.log(2)))
        reach = int(3 * sigma_lines)
        spot = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma_lines) ** 2).astype(np.float32)
        white = random.standard_normal((lines + 2 * reach, 2 * depths), np.float32)
        field = np.zeros((lines, 2 * depths), np.float32)
        for offset, weight in enumerate(spot / np.linalg.norm(spot)):
            field += weight * white[offset : offset + lines]
        return field

    def _detect(self, fringes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        # At thousands of electrons, shot noise is normal.
        fringes += self._background + self._noise_counts * random.standard_normal(fringes.shape, np.float32)
        counts = liveoct.empty(fringes.shape, np.uint16)
        counts[:] = np.rint(fringes).clip(0, 2**BITS - 1)
        return counts

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *purpose])


def _levelling(power: np.ndarray, foil: np.ndarray, mean: float) -> np.ndarray:
    """(line, depth): the factor that gives each foil in each line that mean power, whatever lies above it."""
    factor = np.zeros_like(power)
    for number in np.unique(foil):
        inside = (foil == number) & (power > 0)
        total = (power * inside).sum(axis=1, keepdims=True)
        factor += inside * mean * inside.sum(axis=1, keepdims=True) / np.maximum(total, 1e-30)
    return factor
