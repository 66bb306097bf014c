"""The `simulator` source."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from liveoct import SYNC, ArraySpec, Description, InputError, Pattern, Scan, System, source
from liveoct_drivers.simulator.instruments import INSTRUMENTS
from liveoct_drivers.simulator.scanner import Scanner
from liveoct_drivers.simulator.scenes import Brain, Phantom, Scene
from liveoct_drivers.simulator.spheres import DIAMETERS_UM, FOIL_UM, PHANTOMS, Foils
from liveoct_drivers.simulator.surgery import STATES, FieldSettings, SurgicalField
from liveoct_drivers.simulator.theatre import TheatreScanner
from liveoct_drivers.simulator.tissues import BREAST, Sample

REFERENCE_LINES = 256
LAYER_UM = 300.0
MAX_KEPT_BYTES = 300_000_000
_SEEDS_A_SUBJECT = 1 << 32
PerMm = Annotated[float, Field(gt=0, le=50)]


@source(endless=True)
@dataclass(kw_only=True)
class Simulator(FieldSettings):
    """Raw counts of a simulated scanner, which scans one volume over and over.

    The volume is computed once and kept, so that holding a line rate costs nothing.
    """

    instrument: Annotated[
        Literal["swept-1310", "spectral-930"] | None, Field(description="Default: the first, but for spheres.")
    ] = None
    scene: Literal[
        "brain", "surgery", "breast", "phantom", "spheres-1", "spheres-2", "spheres-3", "spheres-4", "mirror", "blocked"
    ] = "brain"
    tissues: Annotated[
        tuple[str, ...], Field(description="In place of a scene: side by side, and 'a/b' in layers.")
    ] = ()
    subject: Annotated[int, Field(ge=0, description="Draws the tissues' values, brightness and height.")] | None = None
    lines: Annotated[int, Field(ge=1, le=16_384)] = 512
    samples: Annotated[int, Field(ge=256, le=8192)] | None = None
    bscans: Annotated[int, Field(ge=1, le=4096)] = 40
    repeats: Annotated[int, Field(ge=1, le=64)] = 1
    moving: Annotated[
        bool | None, Field(description="Whether all speckle changes between repeats. Default: not in a surgical field.")
    ] = None
    snr_db: Annotated[float, Field(ge=-20, le=55, description="Of the tissue just below the surface.")] = 35.0
    layers_per_mm: Annotated[tuple[PerMm, ...], Field(min_length=1)] = (6.2,)
    layer_um: Annotated[Annotated[float, Field(gt=0)] | None, Field(description="Default: 300; of spheres, 100.")] = (
        None
    )
    inclusion_per_mm: PerMm = 3.5
    inclusion_um: Annotated[float, Field(ge=0)] = 0.0
    mirror_mm: float = 0.5
    through_focus: Annotated[bool, Field(description="The mirror itself was moved, and not the reference arm.")] = False
    lag_lines: Annotated[int, Field(ge=0, le=1000, description="Of its galvos, in a [scan] pattern.")] = 0
    calibrated: Annotated[bool, Field(description="Whether it tells its calibration.")] = True
    truth: Annotated[bool, Field(description="Also give the true surface, attenuation and material.")] = False
    seed: Annotated[int, Field(ge=0)] = 0

    def open(self, system: System) -> Description:
        columns = self.tissues or PHANTOMS.get(self.scene, BREAST if self.scene == "breast" else ())
        has_spheres = any("spheres" in column.lower() for column in columns)
        instrument = INSTRUMENTS[self.instrument or ("spectral-930" if has_spheres else "swept-1310")]
        layer_mm = (self.layer_um or (FOIL_UM if has_spheres else LAYER_UM)) / 1000
        samples = self.samples or instrument.samples
        asked = system.scan.model_dump(exclude_unset=True)
        bscans = 1 if system.scan.pattern in ("none", "line") else self.bscans
        field = self.field_in(self.scene)
        in_theatre = self.scene == "surgery" or field != SurgicalField()
        if in_theatre and has_spheres:
            raise InputError("simulator: foils of spheres can't lie in a surgical field; choose another scene")
        self._moving = not in_theatre if self.moving is None else self.moving
        own: dict[str, object] = {"frames_per_volume": bscans, "repeats": self.repeats}
        if self._moving and asked.get("repeats", self.repeats) > 1:
            own["compounded"] = True
        self._scan = scan = Scan.model_validate(own | asked)
        self._pattern = pattern = Pattern(scan) if scan.pattern else None
        self._frames, self._lines = frames, lines = (
            (pattern.cycle, pattern.period) if pattern else (scan.frames_per_volume * scan.repeats, self.lines)
        )
        if frames * lines * samples * (4 if self.truth else 2) > MAX_KEPT_BYTES:
            raise InputError(
                f"simulator: a volume of {frames} frames of {lines} by {samples} is over the limit of "
                f"{MAX_KEPT_BYTES // 10**6} MB; lower source.bscans, source.repeats or source.lines"
            )
        if pattern:
            self._path_mm = np.roll(pattern.waveform_mm(), self.lag_lines, axis=0)
            instrument = replace(
                instrument, line_pitch_um=pattern.pitches_um.get("line_pitch_um", instrument.spot_um / 4)
            )
        scene: Scene = Phantom(self.layers_per_mm, layer_mm, self.inclusion_per_mm, self.inclusion_um / 1000)
        width_mm, snr_db, seed = (scan.lines or lines) * instrument.line_pitch_um / 1000, self.snr_db, self.seed
        if has_spheres:
            scene, seed = (
                Foils(columns, width_mm, layer_mm, self.subject or 0),
                seed + _SEEDS_A_SUBJECT * (self.subject or 0),
            )
        elif columns:
            scene = Sample(columns, width_mm, layer_mm, self.subject, seed)
            snr_db, seed = snr_db + scene.brightness_db, seed + _SEEDS_A_SUBJECT * (self.subject or 0)
        elif self.subject is not None:
            raise InputError("simulator: subject varies tissues; give source.tissues, or source.scene=breast")
        elif self.scene in ("brain", "surgery"):
            scene = Brain(radius_mm=0.22 * width_mm)
        bench = (instrument, scene, lines, samples, snr_db, seed)
        self._scanner = TheatreScanner(*bench, field, scan.repeats) if in_theatre else Scanner(*bench)
        self._volume: list[dict[str, np.ndarray]] = []
        truth = {
            "true_surface": ArraySpec(axes=("line",), dtype="float32", unit="px"),
            "true_attenuation": ArraySpec(axes=("line", "depth"), dtype="float32", unit="1/mm"),
        }
        if has_spheres:
            truth["true_material"] = ArraySpec(axes=("line", "depth"), dtype="int8", class_names=tuple(DIAMETERS_UM))
        if in_theatre:
            truth["true_state"] = ArraySpec(axes=("line",), dtype="int8", class_names=STATES)
        self._given = frames
        if pattern and scan.lag_lines > scan.flyback_lines:  # the last sweep then ends in further buffers
            self._given += math.ceil((scan.lag_lines - scan.flyback_lines) / lines)
        calibration = self._scanner.calibration()
        untold = System(**calibration.model_dump(include={"simulated", "bits", "line_pitch_um", "frame_pitch_um"}))
        return Description(
            frames=self._given,
            lines=lines,
            samples=samples,
            dtype="uint16",
            live=True,
            system=(calibration if self.calibrated else untold).model_copy(update={"scan": scan}),
            reference_lines=self._scanner.reference_lines(REFERENCE_LINES) if self.calibrated else None,
            arrays=truth if self.truth and self.scene not in ("mirror", "blocked") else {},
        )

    def warm_up(self, frame_period_s: float) -> None:
        """Compute frames ahead, until the rest can be computed as they come due, with half of the time to spare."""
        start_s, total = time.perf_counter(), self._frames
        for done, _ in enumerate(self.frames(), 1):
            if (time.perf_counter() - start_s) / done * (total - done) < 0.5 * total * frame_period_s:
                return

    def frames(self) -> Iterator[dict[str, np.ndarray]]:
        """In a pattern, each is a sweep with its flyback. The lag may reach into those of the next volume."""
        for index in range(self._given):
            if index == len(self._volume) < self._frames:
                self._volume.append(self._computed(index))
            yield self._volume[index % self._frames]

    def _computed(self, index: int) -> dict[str, np.ndarray]:
        scan, scanner, bscan = self._scan, self._scanner, index // self._scan.repeats
        if self.scene in ("mirror", "blocked"):
            depth_mm = self.mirror_mm if self.scene == "mirror" else None
            return {"spectra": scanner.mirror(self._lines, depth_mm, self.through_focus, index)}
        if self._pattern:
            places_mm = self._path_mm[index * self._lines : (index + 1) * self._lines]
        else:
            places_mm = scanner.row_mm(
                (bscan - (scan.frames_per_volume - 1) / 2) * scanner.instrument.frame_pitch_um / 1000
            )
        arrays = {"spectra": scanner.frame(places_mm, speckle=index if self._moving else bscan, number=index)}
        if self.truth:
            arrays |= scanner.truths(places_mm, index)
        if scan.sync == "line":
            arrays[SYNC] = np.zeros(self._lines, bool)
            arrays[SYNC][0] = not scan.resonant or index % 2 == 0  # a resonant scanner marks only forward sweeps
        return arrays
