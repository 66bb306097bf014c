"""One calibration. Each step improves `system`, and notes what it has found."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import InputError, System
from liveoct_plugins.calibration import fits, phantom_fit
from liveoct_plugins.calibration.measurements import Measurement
from liveoct_plugins.calibration.peaks import Peak, Profiler
from liveoct_plugins.calibration.phantoms import Phantom
from liveoct_plugins.calibration.phases import Fringe, fit_chirp
from liveoct_plugins.imaging import optics
from liveoct_plugins.reconstruction import Reconstruct
from liveoct_plugins.render import picture

log = logging.getLogger(__name__)

MIN_ROLLOFF_DEPTHS = 3
OFF_THE_LINE_SHARE = 0.02
"""Of the range. A mirror that is further from where its stated depth puts it has folded back, or was mistyped."""


@dataclass(frozen=True)
class Mirror:
    measurement: Measurement
    fringes: np.ndarray
    depth_mm: float | None = None
    side: int = 0


@dataclass(frozen=True)
class Found:
    mirror: Mirror
    depth_px: float
    """Signed."""
    before: Peak
    after: Peak


@dataclass
class Calibration:
    system: System
    samples: int
    mirrors: list[Found] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason, by name."""
    notes: list[str] = field(default_factory=list)
    focus: tuple[np.ndarray, np.ndarray, float] | None = None
    """Depths in mm, their power in dB, and the curve's top."""
    readings: list[phantom_fit.Reading] = field(default_factory=list)
    """Of the phantoms."""

    def from_mirrors(self, mirrors: Sequence[Mirror]) -> None:
        with_fringes = [(mirror, self._fringe(mirror)) for mirror in mirrors]
        usable = [(mirror, fringe) for mirror, fringe in with_fringes if fringe]
        while True:
            if len(usable) < 2:
                reasons = "".join(f"; {name} {reason}" for name, reason in self.left_out.items())
                raise InputError(f"it takes two usable mirrors at different depths{reasons}")
            if len(usable) == 2 and not usable[0][0].side:
                raise InputError(
                    "two mirrors can't show whether they lie on one side of zero delay; give --depths-mm or --sides, "
                    "positive on the tissue's side"
                )
            chirp, depths_px = fit_chirp([fringe for _, fringe in usable])
            worst = self._worst([mirror for mirror, _ in usable], depths_px)
            if worst is None:
                break
            del usable[worst]
        even = np.arange(self.samples)
        ends = self.system.end_wavelengths_nm
        self._set(raw_positions=np.interp(even, chirp.places, even), band_nm=ends)
        self._set_dispersion(np.interp(even, chirp.places, chirp.dispersion_rad))
        plain = Profiler(System(), self.samples)
        profilers = {side: Profiler(self.system, self.samples, side) for side in (1, -1)}
        for (mirror, _), depth_px in zip(usable, depths_px, strict=True):
            assert depth_px
            after = profilers[int(np.sign(depth_px))].peak(mirror.fringes)
            before = plain.peak(mirror.fringes, after.pixel / 3)  # a broad peak may be lower than the source's own
            self.mirrors.append(Found(mirror, np.sign(depth_px) * after.pixel, before, after))
        self._pitch_and_rolloff()

    def from_reference(self, reference: Measurement) -> None:
        if reference.is_saturated:
            raise InputError(f"{reference.name} is saturated; lower the reference arm's light, and measure it again")
        if not isinstance(self.system.background, str):
            self._set(background=reference.lines.mean(axis=0))
        described = reference.description.changed(system=self.system, reference_lines=reference.lines)
        floor = Reconstruct().prepare(described)["intensity"].attrs.get("noise_floor")
        self._set(noise_db=None if floor is None else picture.decibels(floor))
        if floor is None:
            self.notes.append("The reference has too few lines for a noise floor, so each frame's own is estimated.")

    def from_focus(self, series: Sequence[Mirror]) -> None:
        pitch_mm = self.system.depth_pitch_mm(self.samples)
        if not pitch_mm:
            raise InputError("the focus needs the pixel pitch; give --depths-mm, or a system file that has it")
        profiler, depths = Profiler(self.system, self.samples), self.samples // 2
        peaks = [profiler.peak(mirror.fringes) for mirror in series if self._fringe(mirror)]
        if not peaks:
            raise InputError("the focus series has no usable mirror; measure it again")
        pixels, power = np.array([(peak.pixel, peak.power) for peak in peaks]).T
        db = 10 * np.log10(power / np.interp(pixels, np.arange(depths), optics.rolloff(self.system, depths, pitch_mm)))
        top_db, focus_mm, rayleigh_mm = fits.fit_focus(pixels * pitch_mm, db)
        self._set(focus_mm=round(focus_mm, 4), rayleigh_mm=round(rayleigh_mm, 4))
        self.focus = (pixels * pitch_mm, db, top_db)

    def from_tissue(self, tissue: Mirror) -> None:
        phase_rad, factor = fits.sharpest_dispersion(tissue.fringes, self.system)
        if factor >= fits.MIN_SHARPENING:
            self._set_dispersion(phase_rad)
        verdict = f"makes it {factor - 1:.0%} sharper" if factor >= fits.MIN_SHARPENING else "stays: none is sharper"
        self.notes.append(f"The dispersion from {tissue.measurement.name} {verdict}.")

    def from_phantoms(self, given: Sequence[tuple[Path, float]]) -> None:
        """Each is a file, and its attenuation in 1/mm."""
        phantoms = [Phantom.of(path, per_mm, self.system) for path, per_mm in given]
        self.system, self.readings = phantom_fit.calibrated(self.system, phantoms)
        for phantom in phantoms:
            own = [reading for reading in self.readings if reading[:2] == (phantom.name, phantom.per_mm)]
            error = np.mean([reading.left_out for reading in own]) / phantom.per_mm - 1
            if np.isnan(error):
                self.notes.append(
                    f"{phantom.name} can't be left out of the fit, so it is no test of it; add a phantom."
                )
            elif abs(error) > phantom_fit.DOUBTFUL_ERROR:
                self.notes.append(f"Left out, {phantom.name} reads {error:+.0%}; check its value, or add a phantom.")

    def _fringe(self, mirror: Mirror) -> Fringe | None:
        fringe = None if mirror.measurement.is_saturated else Fringe.of(mirror.fringes, mirror.side)
        if not fringe:
            faint = "has no clear reflection: it is faint, or folded at zero delay"
            self._leave_out(mirror, "is saturated" if mirror.measurement.is_saturated else faint)
        return fringe

    def _worst(self, mirrors: Sequence[Mirror], depths_px: Sequence[float | None]) -> int | None:
        """The one to leave out next, if any."""
        if None in depths_px:
            index = depths_px.index(None)
            self._leave_out(mirrors[index], "stays broad: it is folded, or on the other side")
            return index
        if len(mirrors) < 3 or mirrors[0].depth_mm is None:
            return None
        mm, pixels = np.array([mirror.depth_mm for mirror in mirrors]), np.array(depths_px)
        if np.abs(fits.line_through(mm, pixels)[1]).max() <= OFF_THE_LINE_SHARE * self.samples / 2:
            return None
        if len(mirrors) == 3:
            raise InputError(
                f"the depths {mm.tolist()} don't fit the pixels {pixels.round().tolist()}; check their order"
            )
        rests = [np.abs(fits.line_through(np.delete(mm, n), np.delete(pixels, n))[1]).max() for n in range(len(mm))]
        index = int(np.argmin(rests))
        self._leave_out(mirrors[index], "is not at its stated depth: it is folded, or mistyped")
        return index

    def _pitch_and_rolloff(self) -> None:
        pixels = np.array([found.depth_px for found in self.mirrors])
        if self.mirrors[0].mirror.depth_mm is not None:
            pitch_mm, _ = fits.line_through(np.array([found.mirror.depth_mm for found in self.mirrors]), pixels)
            if not 5e-5 <= pitch_mm <= 1:
                raise InputError(
                    f"the depths give a pixel of {1000 * pitch_mm:.3g} um; give them in mm, in the files' order"
                )
            self._set(depth_pitch_um=round(1000 * pitch_mm, 5))
        known_mm = self.system.depth_pitch_mm(self.samples)
        if known_mm and len(np.unique(np.abs(pixels * known_mm).round(2))) >= MIN_ROLLOFF_DEPTHS:
            self._set(rolloff_db=fits.rolloff_table(pixels * known_mm, np.array([m.after.power for m in self.mirrors])))
        else:
            self.notes.append(
                f"Roll-off needs {MIN_ROLLOFF_DEPTHS} depths and the pixel pitch, so it was not measured."
            )

    def _set_dispersion(self, along_the_line_rad: np.ndarray) -> None:
        self._set(dispersion_rad=along_the_line_rad if self.system.k_rises else -along_the_line_rad[::-1])

    def _set(self, **keys: Any) -> None:
        self.system = self.system.overridden_by(System(**keys))

    def _leave_out(self, mirror: Mirror, reason: str) -> None:
        self.left_out[mirror.measurement.name] = reason
        log.warning("%s is left out: it %s", mirror.measurement.name, reason)
