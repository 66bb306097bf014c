"""The `simulator` source."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from liveoct import ArraySpec, Description, InputError, Scan, System, source
from liveoct_drivers.simulator.instruments import INSTRUMENTS
from liveoct_drivers.simulator.scanner import Scanner
from liveoct_drivers.simulator.scenes import Brain, Phantom, Scene
from liveoct_drivers.simulator.tissues import BREAST, Sample

REFERENCE_LINES = 256
MAX_KEPT_BYTES = 300_000_000
_SEEDS_A_SUBJECT = 1 << 32
PerMm = Annotated[float, Field(gt=0, le=50)]


@source(endless=True)
@dataclass(kw_only=True)
class Simulator:
    """Raw counts of a simulated scanner, which scans one volume over and over.

    The volume is computed once and kept, so that holding a line rate costs nothing.
    """

    instrument: Literal["swept-1310", "spectral-930"] = "swept-1310"
    scene: Literal["brain", "breast", "phantom"] = "brain"
    tissues: Annotated[
        tuple[str, ...], Field(description="In place of a scene: side by side, and 'a/b' in layers.")
    ] = ()
    subject: Annotated[int, Field(ge=0, description="Draws the tissues' values, brightness and height.")] | None = None
    lines: Annotated[int, Field(ge=1, le=16_384)] = 512
    samples: Annotated[int, Field(ge=256, le=8192)] | None = None
    bscans: Annotated[int, Field(ge=1, le=4096)] = 40
    repeats: Annotated[int, Field(ge=1, le=64)] = 1
    moving: Annotated[bool, Field(description="Whether speckle changes between repeats.")] = True
    snr_db: Annotated[float, Field(ge=-20, le=55, description="Of the tissue just below the surface.")] = 35.0
    layers_per_mm: Annotated[tuple[PerMm, ...], Field(min_length=1)] = (6.2,)
    layer_um: Annotated[float, Field(gt=0)] = 300.0
    inclusion_per_mm: PerMm = 3.5
    inclusion_um: Annotated[float, Field(ge=0)] = 0.0
    truth: Annotated[bool, Field(description="Also give true_surface and true_attenuation.")] = False
    seed: Annotated[int, Field(ge=0)] = 0

    def open(self, system: System) -> Description:
        instrument = INSTRUMENTS[self.instrument]
        samples = self.samples or instrument.samples
        asked = system.scan.model_dump(exclude_unset=True)
        self._scan = Scan(**{"frames_per_volume": self.bscans, "repeats": self.repeats} | asked)
        frames = self._scan.frames_per_volume * self._scan.repeats
        if frames * self.lines * samples * (4 if self.truth else 2) > MAX_KEPT_BYTES:
            raise InputError(
                f"simulator: a volume of {frames} frames of {self.lines} by {samples} is over the limit of "
                f"{MAX_KEPT_BYTES // 10**6} MB; lower source.bscans, source.repeats or source.lines"
            )
        scene: Scene = Phantom(
            self.layers_per_mm, self.layer_um / 1000, self.inclusion_per_mm, self.inclusion_um / 1000
        )
        width_mm, snr_db, seed = self.lines * instrument.line_pitch_um / 1000, self.snr_db, self.seed
        if self.tissues or self.scene == "breast":
            scene = Sample(self.tissues or BREAST, width_mm, self.layer_um / 1000, self.subject, seed)
            snr_db, seed = snr_db + scene.brightness_db, seed + _SEEDS_A_SUBJECT * (self.subject or 0)
        elif self.subject is not None:
            raise InputError("simulator: subject varies tissues; give source.tissues, or source.scene=breast")
        elif self.scene == "brain":
            scene = Brain(radius_mm=0.22 * width_mm)
        self._scanner = Scanner(instrument, scene, self.lines, samples, snr_db, seed)
        self._volume: list[dict[str, np.ndarray]] = []
        truth = {
            "true_surface": ArraySpec(axes=("line",), dtype="float32", unit="px"),
            "true_attenuation": ArraySpec(axes=("line", "depth"), dtype="float32", unit="1/mm"),
        }
        return Description(
            frames=frames,
            lines=self.lines,
            samples=samples,
            dtype="uint16",
            live=True,
            system=self._scanner.calibration().model_copy(update={"scan": self._scan}),
            reference_lines=self._scanner.reference_lines(REFERENCE_LINES),
            arrays=truth if self.truth else {},
        )

    def warm_up(self, frame_period_s: float) -> None:
        """Compute frames ahead, until the rest can be computed as they come due, with half of the time to spare."""
        start_s, total = time.perf_counter(), self._scan.frames_per_volume * self._scan.repeats
        for done, _ in enumerate(self.frames(), 1):
            if (time.perf_counter() - start_s) / done * (total - done) < 0.5 * total * frame_period_s:
                return

    def frames(self) -> Iterator[dict[str, np.ndarray]]:
        scan, scanner = self._scan, self._scanner
        for index in range(scan.frames_per_volume * scan.repeats):
            if index == len(self._volume):
                bscan = index // scan.repeats
                y_mm = (bscan - (scan.frames_per_volume - 1) / 2) * scanner.instrument.frame_pitch_um / 1000
                arrays = {"spectra": scanner.scan(y_mm, speckle=index if self.moving else bscan, noise=index)}
                if self.truth:
                    arrays["true_surface"], arrays["true_attenuation"] = scanner.truth(y_mm)
                self._volume.append(arrays)
            yield self._volume[index]
