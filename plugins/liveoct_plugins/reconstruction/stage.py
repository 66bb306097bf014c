"""The `reconstruct` stage."""

import logging
from dataclasses import dataclass

import numpy as np

import liveoct
from liveoct import ArraySpec, Description, Header, InputError, LineFlag, stage
from liveoct_plugins.numerics.kernel import f32
from liveoct_plugins.reconstruction.background import SMOOTH_DEGREE, count_limits, mean_spectrum, smoothing_basis
from liveoct_plugins.reconstruction.clipping import clipped_lines, may_clip_unseen
from liveoct_plugins.reconstruction.transform import Interpolation, Transform, Window

log = logging.getLogger(__name__)

MIN_REFERENCE_LINES = 8
_NOISE_SAMPLES = 300  # reference lines times depth pixels behind each value of the floor
KERNEL_DTYPES = tuple(map(np.dtype, ("uint8", "uint16", "int16", "float32")))


@stage(gives=("intensity", "line_flags"), cuda="liveoct_plugins.cuda.reconstruct:Reconstruct")
@dataclass(kw_only=True)
class Reconstruct:
    """Raw spectra to linear power. Saturated, flat and non-finite lines are flagged, and are NaN."""

    window: Window = "hann"
    interpolation: Interpolation = "quintic"

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        system, samples = description.system, description.samples
        self.transform = Transform(
            system.sample_places(samples), system.dispersion_phase_rad(samples), self.window, self.interpolation
        )
        stored = system.background if isinstance(system.background, np.ndarray) else description.reference_lines
        self._frame_mean, self._takes_references = isinstance(system.background, str), system.background is None
        if self._frame_mean and description.lines < 2:
            raise InputError("background is frame-mean, which leaves nothing of a single line; give a background file")
        background = None if stored is None or self._frame_mean else stored.mean(axis=0, dtype=np.float64)
        self.background = None if background is None else background.astype(f32)
        dtype = np.dtype(description.arrays["spectra"].dtype or f32)
        self.limits = count_limits(dtype, system, background, samples)
        ends = (1,) if dtype.kind == "u" else (1, -1)
        self.unseen_limits = ends if may_clip_unseen(system, dtype) else ()
        """The ends of the counts' range, 1 for the top, at which each frame is searched for clipping."""
        self.smoothing = smoothing_basis(samples) if background is None and not self._frame_mean else None
        self._first_frame = False
        self(description.arrays["spectra"].blank(), Header())
        self._first_frame = True

        attrs = {"white_noise": self.transform.white_noise}
        for lines in (description.reference_lines, stored):
            if lines is not None and len(lines) >= MIN_REFERENCE_LINES and np.ptp(lines, axis=0).any():
                attrs["noise_floor"] = self._noise_floor(lines)
        return {"intensity": ArraySpec(axes=("line", "depth"), dtype="float32", unit="counts^2", attrs=attrs)}

    def __call__(self, spectra: np.ndarray, header: Header) -> tuple[np.ndarray, np.ndarray]:
        spectra, background = self.with_background(spectra, header)
        intensity = liveoct.empty((len(spectra), spectra.shape[1] // 2))
        flags = np.zeros(len(spectra), np.uint8) if header.line_flags is None else header.line_flags.astype(np.uint8)
        for sign in self.unseen_limits:
            extremes = spectra.max(axis=1) if sign > 0 else spectra.min(axis=1)
            flags[clipped_lines(extremes, spectra.__getitem__, sign)] |= LineFlag.SATURATED.value
        self.transform(spectra, background, self.limits, intensity, flags)
        if self._first_frame:
            self._first_frame = False
            self._advise(spectra, background, intensity, flags)
        return intensity, flags

    def with_background(self, spectra: np.ndarray, header: Header) -> tuple[np.ndarray, np.ndarray]:
        """The spectra in a type that the kernels take, and what to subtract from them."""
        if spectra.dtype not in KERNEL_DTYPES:
            with np.errstate(over="ignore"):
                spectra = liveoct.read_only(spectra.astype(f32))
        own = self.reference_of(header)
        if own is not None:
            return spectra, own
        if self.background is not None:
            return spectra, self.background
        mean = mean_spectrum(spectra, self.limits)
        if self.smoothing:
            fit, basis = self.smoothing
            mean = mean @ fit @ basis
        return spectra, mean.astype(f32)

    def reference_of(self, header: Header) -> np.ndarray | None:
        """The frame's own, unless the user has given a background."""
        own = header.reference if self._takes_references else None
        return own.astype(f32) if own is not None and own.shape == self.limits.shape[1:] else None

    def _noise_floor(self, lines: np.ndarray) -> np.ndarray:
        """From the scatter of the reference lines, smoothed along depth as far as their number demands."""
        power = self.transform.power(lines - lines.mean(axis=0, dtype=np.float64)).sum(axis=0) / (len(lines) - 1)
        if self.background is not None:
            power *= 1 + 1 / len(lines)  # their mean is subtracted from each line, and brings its noise along
        # The first pixels hold the flicker of the source, far above the floor, so they stay out of the smoothing.
        rest = power[4:]
        taper = np.hanning(min(2 * (_NOISE_SAMPLES // len(lines)) + 3, len(rest)))
        rest[:] = np.convolve(rest, taper, "same") / np.convolve(np.ones(len(rest)), taper, "same")
        return np.asarray(power)

    def _advise(self, spectra: np.ndarray, background: np.ndarray, intensity: np.ndarray, flags: np.ndarray) -> None:
        if (flags & LineFlag.SATURATED).all():
            limit = min(spectra.max(), self.limits[1, 0]) if self.unseen_limits else self.limits[1, 0]
            log.warning(
                "every line is saturated: counts reach %g, and the limit is %g; lower the light, or correct bits",
                spectra.max(),
                limit,
            )
        if self.smoothing and np.count_nonzero(flags == 0) >= 16:
            shared = self.transform.power(mean_spectrum(spectra, self.limits)[None] - background)[0]
            typical = intensity[flags == 0].mean(axis=0)
            fixed = np.flatnonzero((shared > 0.5 * typical)[SMOOTH_DEGREE:]) + SMOOTH_DEGREE
            if fixed.size:
                log.warning(
                    "the scan has no background, and a fixed pattern or a flat reflector remains at depth pixel %d; "
                    "give a background file, or remove it with --set system.background=frame-mean",
                    fixed[np.argmax(shared[fixed])],
                )
