import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile

import liveoct
from liveoct_plugins.calibration.api import calibrate
from support import COMMAND, cli, depth_um, source_settings, system, write

DEPTHS_MM = (0.2, 0.5, 1.0, 1.5, 2.0, 2.5)


def peak(fringe, raw_positions, dispersion_rad):
    """Its pixel and its width at half of the amplitude, by a sinc interpolation and a padded FFT."""
    samples = len(fringe)
    even = np.sinc(np.asarray(raw_positions)[:, None] - np.arange(samples)) @ fringe
    spectrum = np.abs(np.fft.fft(even * np.hanning(samples) * np.exp(-1j * np.asarray(dispersion_rad)), 64 * samples))
    amplitude = spectrum[64 * 20 : 32 * samples]
    above = np.flatnonzero(amplitude > amplitude.max() / 2)
    return 20 + amplitude.argmax() / 64, (np.ptp(above) + 1) / 64


def series(data, depths_mm, **options):
    files = {
        key: [data / f"mirror-series/{mm}{end}.tif" for mm in depths_mm]
        for key, end in (("mirrors", ""), ("reference", "r"), ("sample", "s"))
    }
    calibrate(out="found.toml", depths_mm=depths_mm, **files, **options)
    return liveoct.load_system("found.toml")


@pytest.mark.parametrize("left_out", [None, 0.2, 1.5, 2.5])
def test_the_mirror_series(data, left_out):
    found = series(data, [mm for mm in DEPTHS_MM if mm != left_out])
    for mm in DEPTHS_MM:
        mirror, reference = (tifffile.imread(data / f"mirror-series/{mm}{end}.tif").astype(float) for end in ("", "r"))
        assert peak(mirror[50] - reference.mean(axis=0), found.raw_positions, found.dispersion_rad)[1] <= 2.5
    assert found.depth_pitch_um == pytest.approx(2.89, rel=0.01)
    if left_out is None:
        db = np.interp(DEPTHS_MM[:5], *found.rolloff_db.T)
        assert db - db[0] == pytest.approx([0, -0.3, -2.0, -3.9, -6.8], abs=1)


def test_two_mirrors_on_opposite_sides(data):
    folder = data / "volume/calibration"
    files = {
        name: folder / f"{name}.npy"
        for name in ("mirror1", "mirror2", "dark_sample1", "dark_sample2", "dark_ref", "dark_not")
    }
    one, two, sample1, sample2, reference, dark = files.values()
    ran = cli(
        "calibrate",
        one,
        two,
        "--sides",
        "-",
        "+",
        "--sample",
        sample1,
        sample2,
        "--reference",
        reference,
        "--dark",
        dark,
        "--out",
        "found.toml",
    )
    assert ran.returncode == 0, ran.stderr
    found, theirs = liveoct.load_system("found.toml"), json.loads((folder / "authors_calibration.json").read_text())
    assert np.abs(found.raw_positions - theirs["klinear"])[100:924].max() <= 2
    for mirror, sample, side, their_width in ((one, sample1, -1, 2.31), (two, sample2, 1, 2.25)):
        fringe = np.atleast_2d(np.load(mirror) - np.load(sample) - np.load(reference) + np.load(dark))[0]
        assert peak(fringe, found.raw_positions, side * found.dispersion_rad)[1] <= 1.05 * their_width


def taken(name, instrument, gain=1, **values):
    settings = source_settings(
        instrument=instrument, calibrated=False, lines=128, bscans=1, **{"scene": "mirror"} | values
    )
    np.save(
        name, (gain * next(iter(liveoct.open("simulator", settings=settings)))["spectra"]).clip(0, 4095).astype("u2")
    )
    return name


def hidden(instrument, range_mm, *others):
    depths = [round(share * range_mm, 2) for share in (0.1, 0.3, 0.55, 0.8)]
    mirrors = [taken(f"m{mm}.npy", instrument, mirror_mm=mm) for mm in depths]
    focus = [taken(f"f{n}.npy", instrument, mirror_mm=n * range_mm / 12, through_focus=True) for n in range(1, 7)]
    names, stated = [*mirrors, *(name for name, _ in others)], [*depths, *(mm for _, mm in others)]
    reference = taken("r.npy", instrument, scene="blocked")
    ran = cli(
        "calibrate", *names, "--depths-mm", *stated, "--reference", reference, "--focus", *focus, "--out", "found.toml"
    )
    assert ran.returncode == 0, ran.stderr
    return ran


@pytest.mark.parametrize(("instrument", "range_mm"), [("spectral-930", 1.7), ("swept-1310", 4.0)])
def test_a_hidden_instrument_then_gives_the_true_attenuation(instrument, range_mm):
    saturated = taken("bright.npy", instrument, gain=2, mirror_mm=0.4 * range_mm)
    folded = taken("deep.npy", instrument, mirror_mm=1.3 * range_mm)
    ran = hidden(instrument, range_mm, (saturated, round(0.4 * range_mm, 2)), (folded, round(1.3 * range_mm, 2)))
    assert "bright.npy is left out: it is saturated" in ran.stderr and "deep.npy is left out" in ran.stderr
    assert "bright.npy is left out" in Path("found.report.html").read_text()
    for per_mm in (2.5, 8.0):
        values = {"instrument": instrument, "calibrated": False, "scene": "phantom", "layers_per_mm": [per_mm]}
        settings = source_settings(**values, truth=True, bscans=2)
        results = liveoct.process("simulator", "attenuation", system="found.toml", settings=settings)
        depth = depth_um(results, results["true_surface"])
        measured = np.nanmean(results["attenuation_mean"][(depth > 40) & (depth < 240)])
        assert measured == pytest.approx(per_mm, rel=0.08)


def test_dispersion_from_a_scan_by_sharpness():
    wavelengths = liveoct.open("simulator").description.system.wavelengths_nm
    reference = taken("r.npy", "swept-1310", scene="blocked")
    scan = taken("fat.npy", "swept-1310", tissues=["adipose"], scene="brain")
    found = calibrate([], "found.toml", system=system(wavelengths_nm=wavelengths), reference=[reference], tissue=scan)
    terms = np.polynomial.polynomial.polyfit(np.linspace(-1, 1, 1024), found.system.dispersion_rad, 3)
    assert abs(terms[2] - 18) < 2 and abs(terms[3] - 5) < 4


def test_live_with_prompts():
    write(
        "bench.py",
        '''
import liveoct
from pathlib import Path


@liveoct.source()
class Bench:
    """Each opening is the next thing that the user has set up."""

    def open(self, system):
        step = len(list(Path().glob("step*")))
        Path(f"step{step}").touch()
        scene, mm = [("blocked", 0), ("mirror", 0.4), ("blocked", 0), ("mirror", 1.5), ("mirror", 2.5)][step]
        values = {"scene": scene, "mirror_mm": mm, "calibrated": False}
        self.feed = liveoct.open("simulator", settings={f"source.{key}": value for key, value in values.items()})
        return liveoct.Description(lines=512, samples=1024, dtype="uint16")

    def frames(self):
        return (frame["spectra"] for frame in self.feed)
''',
    )
    typed = "\n0,4\ndeep\n1.5\n1.5 mm\n2.5\n\n\n"
    ran = subprocess.run(
        [*COMMAND, "calibrate", "--live", "bench.py:Bench", "--out", "found.toml"],
        input=typed,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    assert "'deep' is no depth" in ran.stdout and "no clear reflection. Take it again" in ran.stdout
    true_mm = liveoct.open("simulator").description.depth_pitch_mm
    assert liveoct.load_system("found.toml").depth_pitch_um == pytest.approx(1000 * true_mm, rel=0.01)


@pytest.mark.parametrize(
    ("depths_mm", "message"),
    [((), "give --depths-mm or --sides"), ((0.5,), "give one each"), ((500, 1500), "give them in mm")],
)
def test_what_is_missing_is_named_and_nothing_is_written(depths_mm, message):
    mirrors = [taken(f"{mm}.npy", "swept-1310", mirror_mm=mm) for mm in (0.5, 1.5)]
    with pytest.raises(liveoct.InputError, match=message):
        calibrate(mirrors, "found.toml", depths_mm=depths_mm)
    assert not list(Path().glob("found*"))
