"""A calibration as tables for the terminal, and as a page with plots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from liveoct_plugins.calibration.fits import focus_curve
from liveoct_plugins.calibration.peaks import STEPS_A_PIXEL, Peak
from liveoct_plugins.calibration.steps import Calibration
from liveoct_plugins.render import page, picture

_LEFT_OUT = """<p>Readings are per mm, from 40 to 240 µm below the surface. "Left out" is by a fit to the other phantoms
alone, so it shows what to expect of tissue.</p>"""


def summary(calibration: Calibration) -> list[tuple[str, str]]:
    system, samples = calibration.system, calibration.samples
    x = np.linspace(-1, 1, samples)
    phase = system.dispersion_phase_rad(samples)
    a2, a3 = np.polynomial.polynomial.polyfit(x, phase if system.k_rises else -phase[::-1], 3)[2:]
    pitch_mm = system.depth_pitch_mm(samples)
    most_uneven = np.abs(system.sample_places(samples) - np.arange(samples)).max()
    rows = {
        "k table": f"up to {most_uneven:.1f} samples from even",
        "dispersion": f"about [{a2:.1f}, {a3:.1f}] rad",
        **dict.fromkeys(("pixel pitch", "roll-off", "focus", "scattering", "noise floor"), "not known"),
    }
    if pitch_mm:
        rows["pixel pitch"] = f"{1000 * pitch_mm:.4g} um in air"
    if system.rolloff_db is not None:
        depth_mm, db = system.rolloff_db[-1]
        rows["roll-off"] = f"{db:.1f} dB at {depth_mm:.2f} mm"
    if system.rayleigh_mm:
        rows["focus"] = f"at {system.focus_mm} mm, with a Rayleigh length of {system.rayleigh_mm} mm"
    if system.multiple_scattering is not None:
        optical_depth, db = system.multiple_scattering[-1]
        rows["scattering"] = f"multiple scattering adds {db:.1f} dB at an optical depth of {optical_depth:g}"
    if system.noise_db is not None:
        rows["noise floor"] = f"{np.median(system.noise_db):.1f} dB"
    return list(rows.items())


def mirror_rows(calibration: Calibration) -> list[tuple[str, ...]]:
    """With their heading."""
    most = max((found.after.power for found in calibration.mirrors), default=1)
    rows: list[tuple[str, ...]] = [("mirror", "pixel", "width before", "width after", "dB")]
    for found in calibration.mirrors:
        values = (found.depth_px, found.before.width_px, found.after.width_px, 10 * np.log10(found.after.power / most))
        rows.append((found.mirror.measurement.name, *(f"{value:.1f}" for value in values)))
    return rows if calibration.mirrors else []


def phantom_rows(calibration: Calibration) -> list[tuple[str, ...]]:
    """With their heading. All are in 1/mm, but the distance."""
    rows: list[tuple[str, ...]] = [("phantom", "given", "at mm", "before", "after", "left out")]
    for name, per_mm, distance_mm, before, after, left_out in calibration.readings:
        tested = "-" if np.isnan(left_out) else f"{left_out:.2f} ({left_out / per_mm - 1:+.1%})"
        rows.append((name, f"{per_mm:g}", f"{distance_mm:.2f}", f"{before:.2f}", f"{after:.2f}", tested))
    return rows if calibration.readings else []


def as_html(calibration: Calibration, name: str) -> str:
    system = calibration.system
    parts = [page.warning(f"{own} is left out: it {reason}.") for own, reason in calibration.left_out.items()]
    parts += [
        page.facts([("date", system.calibrated_at), *summary(calibration)]),
        *map(page.warning, calibration.notes),
    ]
    if rows := mirror_rows(calibration):
        parts += [page.table(rows[0], rows[1:]), "<p>Widths are in pixels, in full, at half of the amplitude.</p>"]
    if rows := phantom_rows(calibration):
        parts += [page.table(rows[0], rows[1:]), _LEFT_OUT, page.figure(_phantom_plots(calibration), "Phantoms")]
    parts.append(page.figure(_plots(calibration), "Plots"))
    return page.whole(f"Calibration: {name}", "SIMULATED" if system.simulated else "", parts)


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
    layout: list[Any] = [["k", "dispersion"], ["roll-off", "noise"]]
    if calibration.mirrors:
        layout = [["before", "before"], ["after", "after"], *layout]
    panes = figure.subplot_mosaic(layout)
    if calibration.mirrors:
        most = max(found.after.power for found in calibration.mirrors)
        _plot_peaks(panes["before"], "Before", [found.before for found in calibration.mirrors], most, samples // 2)
        _plot_peaks(panes["after"], "After", [found.after for found in calibration.mirrors], most, samples // 2)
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


def _plot_peaks(pane: Axes, title: str, peaks: list[Peak], power_at_0_db: float, depths: int) -> None:
    for peak in peaks:
        pane.plot(np.arange(len(peak.profile)) / STEPS_A_PIXEL, picture.decibels(peak.profile / power_at_0_db), lw=0.8)
    pane.set(title=title, xlabel="depth (pixel)", ylabel="dB", ylim=(-70, 3), xlim=(0, depths))
