"""Calibrating an instrument."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from liveoct import InputError, System, check_output, load_system, tracks_files, whole_files
from liveoct_plugins.calibration import output
from liveoct_plugins.calibration.measurements import Measurement, fringes_of, one_each
from liveoct_plugins.calibration.session import Calibration, Mirror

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
    groups = (mirrors, reference, sample, dark, focus, [tissue] if tissue else [], [path for path, _ in phantoms])
    read = [[one if isinstance(one, Measurement) else Measurement.of(one, start) for one in group] for group in groups]
    outputs_of(out, force)  # again, now that the inputs are known
    own, references, _, _, series, scans, _ = read
    if not (own or references or series or scans or phantoms):
        raise InputError(
            "there is nothing to calibrate from; give mirrors, --reference, --focus, --tissue or --phantom"
        )
    first, *others = (measurement for group in read for measurement in group)
    if odd := next((other for other in others if other.lines.shape[1] != first.lines.shape[1]), None):
        raise InputError(f"{odd.name} has {odd.lines.shape[1]} samples a line, and {first.name} {first.lines.shape[1]}")

    known = first.description.system.model_copy(update={"scan": start.scan, "source": start.source})
    simulated = any(measurement.description.simulated for measurement in (first, *others))
    # The check of its age is about the mirrors, so a new background alone leaves the date as it is.
    dated = (
        {"calibrated_at": datetime.now().astimezone().isoformat(timespec="minutes")}
        if own or not known.calibrated_at
        else {}
    )
    facts = System(samples=first.lines.shape[1], simulated=simulated, **dated)  # type: ignore[arg-type]
    calibration = Calibration(known.overridden_by(facts), first.lines.shape[1])
    background = references[0].lines.mean(axis=0) if references else None
    if own:
        options = zip(read[1:4], ("--reference", "--sample", "--dark"), strict=True)
        arms = zip(*(one_each(group, len(own), option) for group, option in options), strict=True)
        signs = np.sign(sides or depths_mm or [0] * len(own)).astype(int).tolist()
        stated = zip(own, arms, depths_mm or (None,) * len(own), signs, strict=True)
        calibration.from_mirrors([Mirror(one, fringes_of(one, *arm), mm, side) for one, arm, mm, side in stated])
    if scans:
        calibration.from_tissue(Mirror(scans[0], fringes_of(scans[0], background, None, None)))
    if series:
        calibration.from_focus([Mirror(one, fringes_of(one, background, None, None), side=1) for one in series])
    if references:
        calibration.from_reference(references[0])
    elif own and (carried := first.description.reference_lines) is not None:
        calibration.from_reference(Measurement(first.name, carried.astype(float), first.description))
    if phantoms:
        calibration.from_phantoms([(Path(path), per_mm) for path, per_mm in phantoms])
    with whole_files(paths, force) as (system_file, report):
        system_file.write_text(output.as_toml(calibration.system))
        report.write_text(output.as_html(calibration, Path(out).name))
    return calibration
