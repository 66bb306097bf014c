"""Scans of even phantoms of known attenuation: their mean profiles, and what a calibration reads on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import liveoct
from liveoct import Description, InputError, Pipeline, Scan, System, read_only
from liveoct_plugins.attenuation import Attenuation
from liveoct_plugins.imaging.geometry import usable_depths
from liveoct_plugins.imaging.line_states import NAMES, State, tissue_surface
from liveoct_plugins.imaging.noise import NoiseFloor, ignored_depths
from liveoct_plugins.imaging.slabs import slab_mean
from liveoct_plugins.structure import EnFace

MAX_FRAMES = 32
"""Of a longer file, so many are taken at even steps."""
PER_MM_RANGE = (0.5, 20.0)
DISTANCE_STEP_MM = 0.15
"""Lines whose surfaces lie within this are averaged."""
MIN_LINES = 32
BIN_MM, MIN_BINS = 0.03, 6
TOP_MM = 0.04
"""Left out below the surface, for its glint."""
MIN_SNR = 1.0


class Profile(NamedTuple):
    """Of the lines at one distance, from the surface down. All but `surface_px` are by bin."""

    surface_px: float
    below_px: np.ndarray
    log_power: np.ndarray
    """With the noise floor subtracted."""
    weight: np.ndarray


@dataclass(frozen=True, eq=False)
class Phantom:
    name: str
    per_mm: float
    description: Description
    intensity: np.ndarray
    """(frame, line, depth)."""
    surface: np.ndarray
    """(frame, line): NaN in lines that don't show the phantom."""

    @classmethod
    def of(cls, path: Path, per_mm: float, system: System) -> "Phantom":
        if not PER_MM_RANGE[0] <= per_mm <= PER_MM_RANGE[1]:
            low, high = PER_MM_RANGE
            raise InputError(
                f"--phantom {path.name} has {per_mm:g}; give its attenuation per mm, from {low} to {high:g}"
            )
        # The phantom is moved between frames, so they are no repeats to be compared.
        system = system.overridden_by(System(scan=Scan(compounded=True)))
        with liveoct.open(path, system) as feed:
            feed.description.tissue_pitch_mm()
            feed.description.require_scale()
            first, last = feed.span if feed.can_seek else (0, MAX_FRAMES - 1)
            numbers = np.unique(np.linspace(first, last, MAX_FRAMES).round().astype(int)).tolist()
            stages = Pipeline.load("structure").pruned_to(["line_state"])
            results = liveoct.process(feed, stages, ranges=[(number, number) for number in numbers])
        states = results["line_state"]
        if np.mean(states == State.TISSUE) < 0.25:
            commonest = NAMES[int(np.bincount(states[states > 0], minlength=1).argmax())]
            raise InputError(f"{path.name} shows no phantom in most lines: they are '{commonest}'; scan it again")
        return cls(
            path.name, per_mm, results.description, results["intensity"], tissue_surface(results["surface"], states)
        )

    def distances(self) -> Iterator[np.ndarray]:
        """For each distance that enough lines have, which those are, as (frame, line) bool."""
        step_px = DISTANCE_STEP_MM / (self.description.depth_pitch_mm or 1)
        left = np.isfinite(self.surface)
        while left.any():
            lines = left & (self.surface < self.surface[left].min() + step_px)
            left &= ~lines
            if np.count_nonzero(lines) >= MIN_LINES:
                yield lines

    def profiles(self) -> list[Profile]:
        description, noise = self.description, NoiseFloor(self.description)
        pitch_mm, usable = description.tissue_pitch_mm(), usable_depths(description)
        floors = np.array([noise.of(read_only(frame)) for frame in self.intensity])
        floors[:, ignored_depths(description)] = np.nan
        top_px = round(TOP_MM / pitch_mm)
        bin_px = max(round(BIN_MM / pitch_mm), 1)
        profiles = []
        for chosen in self.distances():
            frames, lines = np.nonzero(chosen)
            surface = self.surface[chosen].round().astype(int)
            below = top_px + np.arange(max(usable - surface.max() - top_px, 0) // bin_px * bin_px)
            depths = surface[:, None] + below
            floor = floors[frames[:, None], depths]
            power = self.intensity[frames[:, None], lines[:, None], depths] - floor
            signal, floor = (values.mean(axis=0).reshape(-1, bin_px).mean(axis=1) for values in (power, floor))
            # Down to the first bin that noise drowns. Those of ghosts are NaN, and are passed over.
            kept = (np.cumsum(signal < MIN_SNR * floor) == 0) & np.isfinite(signal)
            if np.count_nonzero(kept) >= MIN_BINS:
                weight = np.sqrt(len(lines)) * signal / (signal + 3 * floor)
                middles = below.reshape(-1, bin_px).mean(axis=1)
                profiles.append(Profile(float(surface.mean()), middles[kept], np.log(signal[kept]), weight[kept]))
        if not profiles:
            raise InputError(f"{self.name} has too little signal below its surface; scan it nearer to the focus")
        return profiles

    def readings(self, system: System) -> list[tuple[float, float]]:
        """At each distance in mm, the mean attenuation in the slab of `en_face`, under that calibration."""
        description = self.description.changed(system=system)
        attenuation, slab = Attenuation(), EnFace()
        attenuation.prepare(description)
        top_px, bottom_px = (round(um / 1000 / description.tissue_pitch_mm()) for um in (slab.top_um, slab.bottom_um))
        frames = zip(map(read_only, self.intensity), map(read_only, self.surface), strict=True)
        means = np.array([slab_mean(read_only(attenuation(i, s)[0]), s, top_px, bottom_px) for i, s in frames])
        known = (lines & np.isfinite(means) for lines in self.distances())
        pitch_mm = description.depth_pitch_mm or 1
        return [(float(self.surface[own].mean() * pitch_mm), float(means[own].mean())) for own in known if own.any()]
