"""A calibration as a system file, and as a report."""

import json
from typing import Any

import numpy as np
import tomli_w
from matplotlib.figure import Figure

from liveoct import System
from liveoct_plugins.calibration.fits import focus_curve
from liveoct_plugins.calibration.peaks import STEPS_A_PIXEL
from liveoct_plugins.calibration.session import Calibration
from liveoct_plugins.render import page, picture

_LEFT_OUT = """<p>Readings are per mm, from 40 to 240 µm below the surface. "Left out" is by a fit to the other phantoms
alone, so it shows what to expect of tissue.</p>"""


def as_toml(system: System) -> str:
    """One file that needs no other. Each table of numbers is one long line, after the keys that people read."""
    values: dict[str, Any] = {"version": system.version} | system.model_dump(exclude_defaults=False, exclude_none=True)
    tables = {key: values.pop(key) for key in list(values) if isinstance(values[key], np.ndarray)}
    defaults = System().model_dump()
    values["scan"] = system.scan.model_dump(exclude_unset=True, exclude_none=True)
    values = {key: value for key, value in values.items() if key == "version" or value not in (defaults[key], {})}
    sections = {key: values.pop(key) for key in list(values) if isinstance(values[key], dict)}
    rounded = {key: np.vectorize(lambda value: float(f"{value:.8g}"))(table).tolist() for key, table in tables.items()}
    lines = "".join(f"{key} = {json.dumps(table)}\n" for key, table in rounded.items())
    return "\n".join(filter(None, (tomli_w.dumps(values), lines, tomli_w.dumps(sections))))


def summary(calibration: Calibration) -> list[tuple[str, str]]:
    system, samples = calibration.system, calibration.samples
    x = np.linspace(-1, 1, samples)
    phase = system.dispersion_phase_rad(samples)
    a2, a3 = np.polynomial.polynomial.polyfit(x, phase if system.k_rises else -phase[::-1], 3)[2:]
    pitch_mm = system.depth_pitch_mm(samples)
    rows = {
        "k table": f"up to {np.abs(system.sample_places(samples) - np.arange(samples)).max():.1f} samples from even",
        "dispersion": f"about [{a2:.1f}, {a3:.1f}] rad",
        "pixel pitch": pitch_mm and f"{1000 * pitch_mm:.4g} um in air",
        "roll-off": system.rolloff_db is not None and "{1:.1f} dB at {0:.2f} mm".format(*system.rolloff_db[-1]),
        "focus": system.rayleigh_mm and f"at {system.focus_mm} mm, with a Rayleigh length of {system.rayleigh_mm} mm",
        "scattering": system.multiple_scattering is not None
        and "multiple scattering adds {1:.1f} dB at an optical depth of {0:g}".format(*system.multiple_scattering[-1]),
        "noise floor": system.noise_db is not None and f"{np.median(system.noise_db):.1f} dB",
    }
    return [(name, text or "not known") for name, text in rows.items()]


def mirror_rows(calibration: Calibration) -> list[tuple[str, ...]]:
    """With their heading."""
    most = max((found.after.power for found in calibration.mirrors), default=1)
    rows = (
        (found.depth_px, found.before.width_px, found.after.width_px, 10 * np.log10(found.after.power / most))
        for found in calibration.mirrors
    )
    names = (found.mirror.measurement.name for found in calibration.mirrors)
    body = [(name, *(f"{value:.1f}" for value in row)) for name, row in zip(names, rows, strict=True)]
    return [("mirror", "pixel", "width before", "width after", "dB"), *body] if body else []


def phantom_rows(calibration: Calibration) -> list[tuple[str, ...]]:
    """With their heading. All are in 1/mm, but the distance."""
    rows: list[tuple[str, ...]] = [("phantom", "given", "at mm", "before", "after", "left out")]
    for name, per_mm, distance_mm, before, after, left_out in calibration.readings:
        tested = "-" if np.isnan(left_out) else f"{left_out:.2f} ({left_out / per_mm - 1:+.1%})"
        rows.append((name, f"{per_mm:g}", f"{distance_mm:.2f}", f"{before:.2f}", f"{after:.2f}", tested))
    return rows if calibration.readings else []


def as_html(calibration: Calibration, name: str) -> str:
    system, rows = calibration.system, mirror_rows(calibration)
    parts = [page.warning(f"{own} is left out: it {reason}.") for own, reason in calibration.left_out.items()]
    parts += [
        page.facts([("date", system.calibrated_at), *summary(calibration)]),
        *map(page.warning, calibration.notes),
    ]
    parts += (
        [page.table(rows[0], rows[1:]), "<p>Widths are in pixels, in full, at half of the amplitude.</p>"]
        if rows
        else []
    )
    if rows := phantom_rows(calibration):
        parts += [page.table(rows[0], rows[1:]), _LEFT_OUT, page.figure(_phantom_plots(calibration), "Phantoms")]
    return page.whole(
        f"Calibration: {name}", "SIMULATED" * system.simulated, [*parts, page.figure(_plots(calibration), "Plots")]
    )


def _phantom_plots(calibration: Calibration) -> Figure:
    figure, table = Figure((11, 3.6), layout="constrained"), calibration.system.multiple_scattering
    by_distance, curve = figure.subplots(1, 2)
    _, given, distances_mm, before, _, left_out = zip(*calibration.readings, strict=True)
    by_distance.plot(distances_mm, before, "x", color="0.55", label="before")
    by_distance.plot(distances_mm, left_out, "o", label="left out of the fit")
    by_distance.hlines(given, min(distances_mm), max(distances_mm), "k", lw=0.7, label="given")
    by_distance.set(xlabel="distance (mm)", ylabel="attenuation (1/mm)", ylim=(0, None))
    by_distance.legend(ncols=3, loc="lower center")
    curve.plot(*np.transpose([] if table is None else table), ".-")
    curve.set(xlabel="optical depth", ylabel="multiple scattering (dB)")
    return figure


def _plots(calibration: Calibration) -> Figure:
    system, samples = calibration.system, calibration.samples
    figure = Figure((11, 9 if calibration.mirrors else 5), layout="constrained")
    top: list[Any] = [["before"] * 2, ["after"] * 2] * bool(calibration.mirrors)
    panes = figure.subplot_mosaic([*top, ["k", "dispersion"], ["roll-off", "noise"]])
    most = max((found.after.power for found in calibration.mirrors), default=1)
    for found, when in ((found, when) for found in calibration.mirrors for when in ("before", "after")):
        profile = getattr(found, when).profile
        panes[when].plot(np.arange(len(profile)) / STEPS_A_PIXEL, picture.decibels(profile / most), lw=0.8)
        panes[when].set(
            title=when.capitalize(), xlabel="depth (pixel)", ylabel="dB", ylim=(-70, 3), xlim=(0, samples / 2)
        )
    panes["k"].plot(system.sample_places(samples) - np.arange(samples))
    panes["k"].set(xlabel="raw sample", ylabel="place in k, less the sample")
    panes["dispersion"].plot(system.dispersion_phase_rad(samples))
    panes["dispersion"].set(xlabel="even sample", ylabel="dispersion (rad)")
    if system.rolloff_db is not None:
        panes["roll-off"].plot(*system.rolloff_db.T, label="roll-off")
    if calibration.focus and system.focus_mm is not None and system.rayleigh_mm:
        depths_mm, db, top_db = calibration.focus
        grid = np.linspace(depths_mm.min(), depths_mm.max())
        panes["roll-off"].plot(grid, focus_curve(grid, 0, system.focus_mm, system.rayleigh_mm), "C1", label="focus")
        panes["roll-off"].plot(depths_mm, db - top_db, "C1o")
    if panes["roll-off"].lines:
        panes["roll-off"].legend()
    panes["roll-off"].set(xlabel="depth (mm)", ylabel="dB")
    panes["noise"].plot([] if system.noise_db is None else system.noise_db)
    panes["noise"].set(xlabel="depth (pixel)", ylabel="noise floor (dB)")
    return figure
