"""Calibrating an instrument."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import InputError, System, check_output, load_system, tracks_files, whole_files
from liveoct_plugins.calibration.measurements import Measurement, fringes_of, one_each
from liveoct_plugins.calibration.report import as_html
from liveoct_plugins.calibration.steps import Calibration, Mirror
from liveoct_plugins.calibration.system_file import as_toml

Given = str | Path | Measurement


def outputs_of(out: str | Path, force: bool) -> list[Path]:
    """The system file and its report."""
    return [check_output(path, force) for path in (Path(out), Path(out).with_suffix(".report.html"))]


@tracks_files
def calibrate(
    mirrors: Sequence[Given],
    out: str | Path,
    *,
    system: str | Path | System | None = None,
    depths_mm: Sequence[float] = (),
    sides: Sequence[int] = (),
    reference: Sequence[Given] = (),
    sample: Sequence[Given] = (),
    dark: Sequence[Given] = (),
    focus: Sequence[Given] = (),
    tissue: Given | None = None,
    phantoms: Sequence[tuple[str | Path, float]] = (),
    force: bool = False,
) -> Calibration:
    """Write the system file `out`, and a report beside it. What is not measured stays as `system` has it.

    Each of the `phantoms` is a file, and its attenuation in 1/mm.
    """
    paths = outputs_of(out, force)
    start = load_system(system) if isinstance(system, str | Path) else system or System()
    for option, values in (("--depths-mm", depths_mm), ("--sides", sides)):
        if values and len(values) != len(mirrors):
            raise InputError(f"{option} has {len(values)} values, and there are {len(mirrors)} mirrors; give one each")
    if not (np.isfinite(depths_mm).all() and all(depths_mm)) or (depths_mm and len(set(depths_mm)) < 2):
        raise InputError("--depths-mm must be from zero delay, so not 0, and have two that differ")

    def read(group: Sequence[Given]) -> list[Measurement]:
        return [one if isinstance(one, Measurement) else Measurement.of(one, start) for one in group]

    reflections, references, sample_arms, darks = read(mirrors), read(reference), read(sample), read(dark)
    series, scans = read(focus), read([tissue] if tissue else [])
    of_phantoms = read([path for path, _ in phantoms])
    outputs_of(out, force)  # again, now that the inputs are known
    if not (reflections or references or series or scans or phantoms):
        raise InputError(
            "there is nothing to calibrate from; give mirrors, --reference, --focus, --tissue or --phantom"
        )
    measurements = [*reflections, *references, *sample_arms, *darks, *series, *scans, *of_phantoms]
    calibration = _begun(start, measurements, has_mirrors=bool(reflections))
    background = references[0].lines.mean(axis=0) if references else None
    if reflections:
        arms = zip(
            one_each(references, len(reflections), "--reference"),
            one_each(sample_arms, len(reflections), "--sample"),
            one_each(darks, len(reflections), "--dark"),
            strict=True,
        )
        signs = np.sign(sides or depths_mm or [0] * len(reflections)).astype(int).tolist()
        stated = zip(reflections, arms, depths_mm or (None,) * len(reflections), signs, strict=True)
        calibration.from_mirrors([Mirror(one, fringes_of(one, *arm), mm, side) for one, arm, mm, side in stated])
    if scans:
        calibration.from_tissue(Mirror(scans[0], fringes_of(scans[0], background, None, None)))
    if series:
        calibration.from_focus([Mirror(one, fringes_of(one, background, None, None), side=1) for one in series])
    if references:
        calibration.from_reference(references[0])
    elif reflections and reflections[0].description.reference_lines is not None:
        first = reflections[0]
        calibration.from_reference(replace(first, lines=np.asarray(first.description.reference_lines, float)))
    if phantoms:
        calibration.from_phantoms([(Path(path), per_mm) for path, per_mm in phantoms])
    with whole_files(paths, force) as (system_file, report):
        system_file.write_text(as_toml(calibration.system))
        report.write_text(as_html(calibration, Path(out).name))
    return calibration


def _begun(start: System, measurements: Sequence[Measurement], has_mirrors: bool) -> Calibration:
    """From what the first measurement knows of the instrument."""
    first = measurements[0]
    samples = first.lines.shape[1]
    for other in measurements:
        if other.lines.shape[1] != samples:
            raise InputError(f"{other.name} has {other.lines.shape[1]} samples a line, and {first.name} {samples}")
    known = first.description.system.model_copy(update={"scan": start.scan, "source": start.source})
    facts: dict[str, Any] = {"samples": samples, "simulated": any(one.description.simulated for one in measurements)}
    # The check of its age is about the mirrors, so a new background alone leaves the date as it is.
    if has_mirrors or not known.calibrated_at:
        facts["calibrated_at"] = datetime.now().astimezone().isoformat(timespec="minutes")
    return Calibration(known.overridden_by(System(**facts)), samples)
